"""Adapts a bundle to a site, and writes the result only if its word error rate on held-out rows is lower."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from random import Random

from atcsense.bundle.build import build_bundle
from atcsense.bundle.manifest import Bundle, NgramFile, TunedLayers
from atcsense.cli.terminal import track_progress
from atcsense.errors import InputError, ModelError
from atcsense.phraseology.text import count_word_errors, normalise_for_scoring
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.lexicon import Lexicon
from atcsense.recognition.ngram import Ngram, load_ngram, save_ngram
from atcsense.understanding.understander import Understander
from atcsense_train.acoustic.clips import load_clips
from atcsense_train.adaptation.acoustic import adapt_acoustic_model
from atcsense_train.adaptation.language import adapt_language_model

# The names of the candidate bundles. They are keys in the output of `atcsense adapt --json`.
UNADAPTED = "before"
_LANGUAGE_ONLY = "language"
_LANGUAGE_AND_ACOUSTICS = "language and acoustics"

_MIN_ROW_COUNT = 10
_MAX_HELD_OUT_ROW_COUNT = 500


@dataclass(frozen=True)
class AdaptationResult:
    """The result of `adapt_bundle`. Field names are keys in the output of `atcsense adapt --json`."""

    training_rows: int
    held_out_rows: int
    error_percent: dict[str, float]
    """The word error rate on the held-out rows, by candidate name."""
    kept: str
    """The name of the candidate with the lowest word error rate."""


def split_rows(
    rows: Sequence[ManifestRow], held_out_fraction: float, seed: int
) -> tuple[list[ManifestRow], list[ManifestRow]]:
    """Return the training rows and the held-out rows.

    Whole recordings are held out if there are enough, because the rows of a recording share speakers and flights.
    """
    rows_by_recording: dict[Path | None, list[ManifestRow]] = defaultdict(list)
    for row in rows:
        rows_by_recording[row.audio].append(row)
    target_count = min(max(1, round(held_out_fraction * len(rows))), _MAX_HELD_OUT_ROW_COUNT)
    groups = [
        group for recording in rows_by_recording.values() for group in batched(recording, target_count, strict=False)
    ]
    Random(seed).shuffle(groups)
    held_out_ids: set[str] = set()
    while len(held_out_ids) < target_count and len(groups) > 1:
        held_out_ids |= {row.id for row in groups.pop()}
    training_rows = [row for row in rows if row.id not in held_out_ids]
    held_out_rows = [row for row in rows if row.id in held_out_ids]
    return training_rows, held_out_rows


def adapt_bundle(
    source_bundle: Bundle,
    rows: Sequence[ManifestRow],
    output_directory: Path,
    name: str,
    *,
    held_out_fraction: float,
    epochs: float,
    seed: int,
    thread_count: int,
) -> AdaptationResult:
    """Write the best adapted bundle to `output_directory`, unless none is better than `source_bundle`.

    Return the word error rates. Raise ModelError if `source_bundle` cannot be adapted, and InputError if too few
    `rows` are usable.
    """
    slots = source_bundle.manifest.slots
    if not (isinstance(slots.am, TunedLayers) and isinstance(slots.wlm, NgramFile)):
        remedy = "name the bundle that it was built from with --model, or unset ATCSENSE_MODEL for the shipped one"
        raise ModelError(f"{source_bundle.directory} has no tuned layers to adapt; {remedy}")
    rows = [row for row in rows if normalise_for_scoring(row.text or "")]
    if len(rows) < _MIN_ROW_COUNT:
        raise InputError(f"adapting needs at least {_MIN_ROW_COUNT} rows with words, and there are {len(rows)}")
    training_rows, held_out_rows = split_rows(rows, held_out_fraction, seed)
    clips = load_clips(training_rows)
    if not clips:
        raise InputError("every row is too long to train on; split the recordings into single transmissions")
    error_rates = {UNADAPTED: _measure_error_percent(source_bundle.directory, held_out_rows, thread_count)}
    if error_rates[UNADAPTED] == 0:
        return AdaptationResult(len(training_rows), len(held_out_rows), error_rates, UNADAPTED)

    origin = f"{source_bundle.label} on {len(training_rows)} transmissions"
    provenance = source_bundle.manifest.provenance | {"adapted_from": origin}
    manifest = source_bundle.manifest.model_copy(update={"name": name, "provenance": provenance})
    lexicon, word_lm = _adapt_language_files(source_bundle, slots.wlm, training_rows)

    with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_path:
        work_directory = Path(temporary_path)
        for candidate in (_LANGUAGE_ONLY, _LANGUAGE_AND_ACOUSTICS):
            candidate_directory = work_directory / candidate
            _copy_bundle_files(source_bundle, candidate_directory)
            lexicon.save(candidate_directory / slots.pm.lexicon)
            save_ngram(word_lm, candidate_directory / slots.wlm.file)
            if candidate == _LANGUAGE_AND_ACOUSTICS:
                layers_path = candidate_directory / slots.am.file
                adapt_acoustic_model(source_bundle, slots.am, clips, epochs, seed, work_directory, layers_path)
            built_bundle = build_bundle(
                Bundle.write_manifest(candidate_directory, manifest), work_directory / f"built {candidate}"
            )
            error_rates[candidate] = _measure_error_percent(built_bundle.directory, held_out_rows, thread_count)

        best_candidate = min(error_rates, key=lambda candidate: error_rates[candidate])
        if best_candidate != UNADAPTED:
            (work_directory / best_candidate).replace(output_directory)
    rounded_rates = {candidate: round(rate, 1) for candidate, rate in error_rates.items()}
    return AdaptationResult(len(training_rows), len(held_out_rows), rounded_rates, best_candidate)


def _adapt_language_files(
    bundle: Bundle, word_lm_slot: NgramFile, rows: Sequence[ManifestRow]
) -> tuple[Lexicon, Ngram]:
    lexicon = Lexicon.load(bundle.get_verified_path(bundle.manifest.slots.pm.lexicon))
    word_lm = load_ngram(bundle.get_verified_path(word_lm_slot.file), len(lexicon.tokens))
    transcripts = [row.text or "" for row in rows]
    return adapt_language_model(
        lexicon, word_lm, transcripts, Understander.load(bundle, bundle.create_runner_factory())
    )


def _copy_bundle_files(bundle: Bundle, directory: Path) -> None:
    directory.mkdir()
    for file_name in bundle.manifest.slots.file_names:
        shutil.copyfile(bundle.get_verified_path(file_name), directory / file_name)


def _measure_error_percent(bundle_directory: Path, rows: Sequence[ManifestRow], thread_count: int) -> float:
    error_count = 0
    word_count = 0
    with Engine(model=bundle_directory, threads=thread_count) as engine:
        for row in track_progress(rows, "Evaluating on the held-out rows"):
            row_error_count, row_word_count = count_word_errors(row.text or "", engine.transcribe_row(row).text)
            error_count += row_error_count
            word_count += row_word_count
    return 100 * error_count / word_count
