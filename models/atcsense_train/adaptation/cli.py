"""The command `atcsense adapt`. Training libraries are imported lazily, so that other commands work without them."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import open_bundle
from atcsense.cli import options
from atcsense.cli.terminal import require_extra
from atcsense.errors import AtcsenseError, InputError
from atcsense.pipeline.input_manifest import read_manifest

_CPU_COUNT = os.cpu_count() or 1

commands = typer.Typer(context_settings={"allow_interspersed_args": True}, subcommand_metavar="")


@commands.callback(invoke_without_command=True)
def adapt(
    manifest: Annotated[Path, typer.Argument(help="Rows with `audio` and `text`, in words or with digits.")],
    out: Annotated[Path, typer.Option(help="A new directory for the adapted bundle.")],
    model: options.Model = None,
    name: Annotated[str, typer.Option(help="The bundle's name, which its events carry.")] = "site",
    hold_out: Annotated[float, typer.Option(min=0.02, max=0.5, help="The fraction of rows to evaluate on.")] = 0.15,
    passes: Annotated[float, typer.Option(min=0.01, max=100, help="The number of epochs of acoustic training.")] = 8,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    threads: options.Threads = _CPU_COUNT,
    as_json: options.AsJson = False,
) -> None:
    """Tune the acoustic model, lexicon and word LM on a site's transcribed recordings."""
    rows = read_manifest(manifest, "audio", "text")
    source_bundle = open_bundle(model)
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty; name a new directory for the bundle")
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        with require_extra("train"):
            import torch

            from atcsense_train.adaptation.workflow import UNADAPTED, adapt_bundle

        torch.set_num_threads(threads)
        result = adapt_bundle(
            source_bundle,
            rows,
            out.resolve(),
            name,
            held_out_fraction=hold_out,
            epochs=passes,
            seed=seed,
            thread_count=threads,
        )
    except OSError as error:
        raise InputError(f"cannot write the bundle to {out}: {error.strerror}") from error

    is_improved = result.kept != UNADAPTED
    if as_json:
        print(json.dumps(asdict(result)))
    else:
        print(f"Trained on {result.training_rows} rows. Word errors on the {result.held_out_rows} held out:")
        for candidate, error_percent in result.error_percent.items():
            suffix = f"  written to {out}" if is_improved and candidate == result.kept else ""
            print(f"  {candidate:<24}{error_percent:5.1f}%{suffix}")
    if not is_improved:
        raise AtcsenseError(
            "adapting did not reduce the word error rate, so no bundle was written; check the transcripts, or add more"
        )
