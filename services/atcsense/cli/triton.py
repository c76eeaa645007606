"""The `atcsense models triton` command."""

from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.cli import options


def write_triton_repository(
    repository_directory: Annotated[
        Path, typer.Argument(help="The Triton model repository. Models of other bundles in it are kept.")
    ],
    model_directory: options.Model = None,
    use_native_backend: Annotated[
        bool, typer.Option("--native", help="Use the onnxruntime backend of NVIDIA's image, not the Python backend.")
    ] = False,
    use_gpu: Annotated[
        bool, typer.Option("--gpu", help="Run the acoustic model on the GPU, in float32. Implies --native.")
    ] = False,
    instance_count: Annotated[
        int | None,
        typer.Option(
            "--instances", min=1, max=256, help="Instances of the acoustic model.  [default: one per local CPU core]"
        ),
    ] = None,
) -> None:
    """Write a Triton model for each network in a bundle, and print the model names."""
    from atcsense.serving.concurrency import get_usable_core_count
    from atcsense.transport.triton.repository import write_repository

    bundle = ensure_built(open_bundle(model_directory))
    if instance_count is None:
        instance_count = 1 if use_gpu else get_usable_core_count()
    model_names = write_repository(
        bundle, repository_directory, native=use_native_backend or use_gpu, gpu=use_gpu, instance_count=instance_count
    )
    print("\n".join(model_names))
