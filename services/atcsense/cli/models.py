"""The `atcsense models` command group, and its `build` command."""

from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import ensure_built, get_shipped_bundle_directory, open_bundle, resolve_bundle_directory
from atcsense.cli import options
from atcsense.pipeline.engine import Engine

commands = typer.Typer(no_args_is_help=True, help="Build and export model bundles.")


@commands.command("build")
def build_model(
    output_directory: Annotated[
        Path | None, typer.Argument(help="A new directory for the bundle.  [default: the cache]")
    ] = None,
    model_directory: options.Model = None,
    use_float: Annotated[
        bool, typer.Option("--float", help="Do not quantise the acoustic model: for a GPU, or as a baseline for int8.")
    ] = False,
) -> None:
    """Build the model bundle for offline use, and print its directory."""
    # Imported lazily: onnx and the Hugging Face client would slow every other command.
    from atcsense.bundle.build import build_bundle

    if use_float and not output_directory:
        raise typer.BadParameter("--float needs an output directory, because the cache is for the int8 model")
    # ATCSENSE_MODEL often names the output directory before the bundle in it is built.
    if output_directory and output_directory.resolve() == resolve_bundle_directory(model_directory).resolve():
        model_directory = get_shipped_bundle_directory()
    bundle = open_bundle(model_directory)
    if not use_float:
        bundle = ensure_built(bundle)
    if output_directory:
        bundle = build_bundle(bundle, output_directory, use_float)
    with Engine(model=bundle.directory) as engine:
        engine.prepare()
    print(bundle.directory)
