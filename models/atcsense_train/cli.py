"""The command `atcsense train`. Training libraries are imported lazily, so that other commands work without them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import get_cache_directory
from atcsense.cli.terminal import require_extra
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow, read_manifest
from atcsense_train.recipe import CASCADE_RECIPE, Recipe

commands = typer.Typer()


class RecipeName(StrEnum):
    """The values of `--recipe`."""

    DEFAULT = auto()
    CASCADE = auto()


class Stage(StrEnum):
    """The values of `--stage`."""

    SPEECH = auto()
    ACOUSTIC = auto()
    LANGUAGE = auto()
    UNDERSTANDING = auto()
    COMPARISON = auto()


def read_corpora(manifest_paths: Sequence[Path]) -> dict[str, Sequence[ManifestRow]]:
    """Return the rows of each distinct manifest, by corpus name. Raise InputError for an invalid manifest.

    The name is stored in the bundle's provenance, so it contains only the file's name and that of its directory.
    """
    corpora: dict[str, Sequence[ManifestRow]] = {}
    distinct_paths = {path.resolve(): path for path in manifest_paths}
    for resolved_path, path in distinct_paths.items():
        name = f"{resolved_path.parent.name}/{path.name}"
        if name in corpora:
            name = f"{name}#{len(corpora) + 1}"
        corpora[name] = read_manifest(path, "audio", "text")
    return corpora


@commands.callback(invoke_without_command=True)
def train(
    out: Annotated[Path, typer.Option(help="The bundle's directory. Files that no stage rebuilds are kept.")],
    corpus: Annotated[
        list[Path] | None, typer.Option(help="A manifest of real transcribed speech. May be repeated.")
    ] = None,
    stage: Annotated[list[Stage] | None, typer.Option(help="Run only this stage. May be repeated.")] = None,
    recipe: Annotated[
        RecipeName, typer.Option(help="The shipped model, or the paper's cascade of four networks.")
    ] = RecipeName.DEFAULT,
    name: Annotated[str, typer.Option(help="The bundle's name, which its events carry.")] = "custom",
    scale: Annotated[
        float, typer.Option(min=1e-4, max=1000, help="Multiplies the amounts of speech and text, and the step counts.")
    ] = 1,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Annotated[
        str | None, typer.Option(help="The torch device for the acoustic model.  [default: cuda if available]")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, help="The maximum number of cores to use.")] = os.cpu_count() or 1,
) -> None:
    """Train a model bundle. An interrupted run resumes when the command is repeated."""
    with require_extra("train"):
        import torch

        from atcsense_train.cascade.stages import CascadeTrainer
        from atcsense_train.stages import Trainer

    corpora = read_corpora(corpus or [])
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        # Allocating a tensor verifies that the device exists.
        torch_device = torch.empty(0, device=device or default_device).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot train on {device!r}; pass `--device cpu`, or an available CUDA device") from error
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}; name a writable directory") from error
    torch.set_num_threads(threads)

    trainer_class = CascadeTrainer if recipe == RecipeName.CASCADE else Trainer
    base_recipe = CASCADE_RECIPE if recipe == RecipeName.CASCADE else Recipe()
    scaled_recipe = replace(base_recipe, seed=seed).scale_sizes(scale)
    trainer = trainer_class(scaled_recipe, corpora, out, get_cache_directory() / "train", torch_device, threads)
    stage_functions = {
        Stage.SPEECH: trainer.synthesise_speech,
        Stage.ACOUSTIC: trainer.build_acoustic_model,
        Stage.LANGUAGE: trainer.build_language_models,
        Stage.UNDERSTANDING: trainer.build_tagger,
        Stage.COMPARISON: trainer.print_tagger_comparison,
    }
    selected_stages = stage or list(Stage)
    for stage_name, run_stage in stage_functions.items():
        if stage_name in selected_stages:
            run_stage()
    bundle = trainer.write_manifest(name)
    if bundle:
        print(f"{bundle.label} is in {out}")
    else:
        print(f"{out} is not a complete bundle yet: run the remaining stages")
