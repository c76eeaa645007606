"""Measures the word error rate and CPU time of recognition on a manifest's rows."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from atcsense.audio.excerpts import ExcerptReader
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.transmissions import Recording
from atcsense.bundle.manifest import Bundle
from atcsense.cli.terminal import track_progress
from atcsense.core.types import LogProbabilities, Samples, Seconds
from atcsense.phraseology.text import count_word_errors
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.front_end import FrontEnd
from atcsense.recognition.recogniser import Recogniser


@dataclass(frozen=True)
class RecognitionResult:
    """One system's accuracy and speed. The field names are JSON output keys."""

    error_percent: float
    """Per word in English, per character in Mandarin."""
    cpu_seconds_per_second: float


def measure_recognition(
    system_name: str, rows: Sequence[ManifestRow], transcribe: Callable[[ManifestRow, Samples], str]
) -> RecognitionResult:
    """Return the error rate of `transcribe` on `rows`, and the whole process's CPU time during its calls.

    Raises InputError for audio that cannot be read.
    """
    hypotheses = []
    cpu_seconds = 0.0
    speech_seconds = 0.0
    for row, samples in read_clips(track_progress(rows, system_name)):
        start_cpu_time = time.process_time()
        hypotheses.append(transcribe(row, samples))
        cpu_seconds += time.process_time() - start_cpu_time
        speech_seconds += len(samples) / SAMPLE_RATE
    error_percent = compute_error_percent([row.text or "" for row in rows], hypotheses)
    return RecognitionResult(error_percent, round(cpu_seconds / speech_seconds, 5))


def compute_error_percent(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Return the word error rate of `hypotheses`, in percent and rounded to one decimal."""
    counts = list(map(count_word_errors, references, hypotheses, strict=True))
    total_error_count = sum(error_count for error_count, _ in counts)
    total_word_count = sum(word_count for _, word_count in counts)
    return round(100 * total_error_count / max(total_word_count, 1), 1)


def read_clips[AnyRow: ManifestRow](rows: Iterable[AnyRow]) -> Iterator[tuple[AnyRow, Samples]]:
    """Yield each row, which must have `audio`, with its samples. Raises InputError for audio that cannot be read."""
    with closing(ExcerptReader()) as reader:
        for row in rows:
            assert row.audio is not None
            yield row, reader.read(Recording(row.audio), row.start, row.end).samples


def run_acoustic_model(bundle: Bundle, clips: Sequence[Samples]) -> tuple[list[LogProbabilities], Seconds]:
    """Return the acoustic model's output for each clip, and the CPU time of computing it from the samples."""
    front_end = FrontEnd(bundle)
    recogniser = Recogniser.load(bundle, bundle.create_runner_factory())
    start_cpu_time = time.process_time()
    log_probabilities = [recogniser.compute_log_probabilities(front_end.extract(samples)) for samples in clips]
    return log_probabilities, time.process_time() - start_cpu_time
