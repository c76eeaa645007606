"""The `atcsense operations` commands that train and score classifiers, and that synthesise their data.

Each command imports its libraries when it runs, so that the other commands work without the `train` extra.
"""

import json
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import ensure_built, get_cache_directory, open_bundle
from atcsense.bundle.operation_slot import SPECTRAL_FEATURES, TEXT_FEATURES
from atcsense.cli import options
from atcsense.cli.terminal import require_extra, track_progress
from atcsense.errors import InputError

commands = typer.Typer()
_CallsPath = Annotated[
    Path, typer.Argument(help="A manifest with `operation`, or a directory with a subdirectory for each label.")
]
_Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]


class Feature(StrEnum):
    """The choices of `--features`."""

    TFIDF = "tfidf"
    BERT = "bert"
    MEL = "mel"
    LOG_MEL = "log-mel"


class Classifier(StrEnum):
    """The choices of `--classifier`."""

    LOGISTIC_REGRESSION = "logistic-regression"
    DECISION_TREE = "decision-tree"
    RANDOM_FOREST = "random-forest"
    SVM = "svm"
    KNN = "knn"
    GRADIENT_BOOSTING = "gradient-boosting"
    VOTING = "voting"
    LSTM = "lstm"
    CNN = "cnn"
    FUSION = "fusion"


@commands.command("train")
def train_classifiers(
    calls: _CallsPath,
    output_directory: Annotated[
        Path, typer.Option("--out", help="A new directory for the bundle, or the one that --model names.")
    ],
    report_directory: Annotated[
        Path | None, typer.Option("--report", help="The report's directory.  [default: OUT/report]")
    ] = None,
    features: Annotated[list[Feature] | None, typer.Option(help="Use only this feature. May be repeated.")] = None,
    classifiers: Annotated[
        list[Classifier] | None, typer.Option("--classifier", help="Train only this classifier. May be repeated.")
    ] = None,
    augment: Annotated[bool, typer.Option(help="Also train on stretched, noisy and shifted copies.")] = True,
    model: options.Model = None,
    seed: _Seed = 0,
    threads: options.Threads = 1,
) -> None:
    """Compare classifiers of landing and takeoff calls, and save the best in a bundle."""
    with require_extra("train"):
        from threadpoolctl import threadpool_limits

        from atcsense_train.operations.clips import CachingTranscriber, build_audio_clips, build_text_clips
        from atcsense_train.operations.comparison import Comparison
        from atcsense_train.operations.examples import read_examples, split_examples
        from atcsense_train.operations.report import write_report
        from atcsense_train.operations.saving import prepare_output_directory, save_classifier

    examples = read_examples(calls)
    base_bundle = open_bundle(model)
    splits = split_examples(examples, seed)
    has_audio = examples[0].row.audio is not None
    available_features = TEXT_FEATURES + SPECTRAL_FEATURES if has_audio else TEXT_FEATURES
    if not set(features or ()) <= set(available_features):
        raise InputError(f"{calls}: spectrograms need `audio`, and the rows have only text")
    feature_names = [name for name in available_features if not features or name in features]
    prepare_output_directory(output_directory, base_bundle)

    if has_audio:
        transcriber = None
        if not set(feature_names).isdisjoint(TEXT_FEATURES):
            transcriber = CachingTranscriber(base_bundle, get_cache_directory() / "train", threads)
            if not output_directory.samefile(base_bundle.directory):
                base_bundle = ensure_built(base_bundle)  # so that the new bundle needs no build step
        clips = build_audio_clips(splits, transcriber, augment, seed)
    else:
        clips = build_text_clips(splits)
    comparison = Comparison(clips, seed)
    with threadpool_limits(threads):
        comparison.train_candidates(feature_names, classifiers or list(Classifier))

    best_candidate = comparison.select_best(comparison.candidates)
    data_description = f"{len(examples)} calls of {calls.resolve().name}"
    bundle = save_classifier(best_candidate, comparison.labels, base_bundle, output_directory, data_description)
    metrics = write_report(comparison, best_candidate, report_directory or output_directory / "report")
    print(json.dumps({"bundle": bundle.label, "chosen": best_candidate.name} | _round_metrics(metrics)))


@commands.command("score")
def score_classifier(calls: _CallsPath, model: options.Model = None, threads: options.Threads = 1) -> None:
    """Score a bundle's classifier on labelled calls, as a baseline for training."""
    with require_extra("train"):
        from atcsense_train.operations.assessment import score_bundle_classifier
        from atcsense_train.operations.examples import read_examples

    metrics = score_bundle_classifier(
        read_examples(calls), open_bundle(model), get_cache_directory() / "train", threads
    )
    print(json.dumps(_round_metrics(metrics)))


@commands.command()
def synthesise_clips(
    output_directory: Path,
    train_count: Annotated[int, typer.Option("--train", min=0, help="The number of calls in Piper's voices.")] = 200,
    test_count: Annotated[
        int, typer.Option("--test", min=0, help="The number of calls in held-out voices and wordings.")
    ] = 150,
    seed: _Seed = 0,
) -> None:
    """Write labelled calls as audio, with the manifest calls.jsonl."""
    with require_extra("train"):
        from atcsense_train.operations.recordings import write_clips

    write_clips(output_directory, get_cache_directory() / "train", {"train": train_count, "test": test_count}, seed)


@commands.command()
def synthesise_text(
    manifest: Path, count: Annotated[int, typer.Option(min=1, max=300_000)] = 80_000, seed: _Seed = 0
) -> None:
    """Write labelled calls as text with recognition errors, like the shipped classifier's training data."""
    with require_extra("train"):
        from atcsense.recognition.lexicon import Lexicon
        from atcsense_train.operations.transcripts import RecognitionErrorSimulator, draw_transcripts
        from atcsense_train.scenes.renderer import write_manifest

    bundle = open_bundle()
    error_simulator = RecognitionErrorSimulator(Lexicon.load(bundle.get_verified_path(bundle.manifest.slots.pm.file)))
    manifest.parent.mkdir(parents=True, exist_ok=True)
    write_manifest(draw_transcripts(track_progress(range(count), "Writing calls"), error_simulator, seed), manifest)


@commands.command()
def synthesise_day(
    output_directory: Path,
    operation_count: Annotated[
        int, typer.Option("--operations", min=1, max=400, help="The approximate number at the home airfield.")
    ] = 100,
    loss_probability: Annotated[
        float, typer.Option("--missed", min=0, max=1, help="The fraction of calls that are not received.")
    ] = 0.15,
    held_out: Annotated[bool, typer.Option(help="Use voices held out of training, or Piper's faster ones.")] = True,
    seed: _Seed = 0,
) -> None:
    """Write a day of circuit traffic at two airfields, with its site file and the true counts."""
    with require_extra("train"):
        from atcsense_train.operations.recordings import write_day
        from atcsense_train.operations.traffic import simulate_day

    day = simulate_day(operation_count, loss_probability, seed)
    write_day(day, output_directory, get_cache_directory() / "train", "kokoro-held-out" if held_out else "piper")


def _round_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: round(value, 3) for name, value in metrics.items()}
