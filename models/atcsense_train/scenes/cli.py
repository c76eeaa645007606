"""The `atcsense synthesise` commands.

Each command imports its libraries when it runs, so that the other commands work without the `train` extra.
"""

from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import get_cache_directory
from atcsense.cli.terminal import require_extra
from atcsense.core.text_files import read_text
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import read_manifest

commands = typer.Typer(no_args_is_help=True, help="Synthesise radio recordings in voices held out of training.")
_Seed = Annotated[int, typer.Option(min=0)]


@commands.command("script")
def synthesise_script(text_file: Path, recording: Path, seed: _Seed = 0) -> None:
    """Synthesise each line of a text file as one transmission, into a FLAC file."""
    lines = [line for line in read_text(text_file).lower().splitlines() if any(map(str.isalnum, line))]
    if not lines:
        raise InputError(f"{text_file}: has no words to speak")
    with require_extra("train"):
        from atcsense_train.scenes.renderer import render_script

    render_script(lines, recording, get_cache_directory() / "train", str(seed))


@commands.command("held-out")
def synthesise_held_out_sets(output_directory: Path, seed: _Seed = 0) -> None:
    """Write Mandarin and English test sets, with their manifests."""
    with require_extra("train"):
        from atcsense_train.scenes.held_out import write_held_out_sets

    write_held_out_sets(output_directory, get_cache_directory() / "train", seed)


@commands.command("sentences")
def synthesise_sentences(manifest: Path, output_directory: Path, seed: _Seed = 0) -> None:
    """Synthesise the text of each row of a manifest, and write a manifest of the recordings."""
    with require_extra("train"):
        from atcsense_train.scenes.held_out import write_sentences

    write_sentences(read_manifest(manifest, "text"), output_directory, get_cache_directory() / "train", seed)


@commands.command("exchanges")
def synthesise_exchanges(
    output_directory: Path, count: Annotated[int, typer.Option(min=1)] = 120, seed: _Seed = 0
) -> None:
    """Write instructions and readbacks, some with an injected error, for `atcsense benchmark alerts`."""
    with require_extra("train"):
        from atcsense_train.scenes.exchanges import write_exchanges

    write_exchanges(output_directory, get_cache_directory() / "train", count, seed)
