"""Runs an engine on labelled rows: either on each row's excerpt, or on whole recordings through the segmenter."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from pathlib import Path

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.cli.terminal import track_progress
from atcsense.core.types import Seconds, to_seconds
from atcsense.phraseology.callsigns import get_flight_identifiers
from atcsense.pipeline.engine import Engine
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.evaluation.labels import LabelledRow

_BYTES_PER_SAMPLE = 2


@dataclass
class Prediction:
    """Labelled rows and the events that are scored against them: usually one of each."""

    rows: list[LabelledRow]
    events: list[Event]
    pool_callsigns: frozenset[str] = frozenset()


@dataclass
class EvaluationRun:
    """The predictions for a manifest, and the time that the engine took."""

    by_row: list[Prediction] = field(default_factory=list)
    by_passage: list[Prediction] = field(default_factory=list)
    """The input to word error counting. A recording is one passage, so that segment boundaries cause no errors."""
    processing_seconds: Seconds = 0.0

    @property
    def real_time_factor(self) -> float | None:
        """The processing time divided by the duration of the speech, or None if there was no audio."""
        events = [event for prediction in self.by_passage for event in prediction.events]
        speech_seconds = sum(to_seconds(event.duration) for event in events)
        return round(self.processing_seconds / speech_seconds, 4) if speech_seconds else None

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Add the elapsed time of the block to `processing_seconds`."""
        start_time = time.perf_counter()
        yield
        self.processing_seconds += time.perf_counter() - start_time


def predict_rows(engine: Engine, rows: Sequence[LabelledRow], channel: str) -> EvaluationRun:
    """Return a run with one event for each row, from its `audio` or else from its `text`.

    Raises InputError for audio that cannot be read.
    """
    run = EvaluationRun()
    for row in track_progress(rows, "Evaluating"):
        process_row = engine.transcribe_row if row.audio else engine.understand_row
        with run.measure_time():
            event = process_row(row, channel=channel)
        prediction = Prediction([row], [event], _get_pool_callsigns(engine, row, channel))
        run.by_row.append(prediction)
        if row.audio:
            run.by_passage.append(prediction)
    return run


def predict_recordings(engine: Engine, rows: Sequence[LabelledRow], channel: str) -> EvaluationRun:
    """Return a run in which each recording is segmented, and each transmission is matched to a row.

    A transmission is processed with its row's context. Raises InputError for audio that cannot be read.
    """
    rows_by_path: dict[Path, list[LabelledRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.start):
        assert row.audio is not None
        rows_by_path[row.audio].append(row)
    run = EvaluationRun()
    for path, recording_rows in track_progress(rows_by_path.items(), "Evaluating"):
        predictions = [Prediction([row], [], _get_pool_callsigns(engine, row, channel)) for row in recording_rows]
        passage = Prediction(recording_rows, [])
        recording = Recording(path, recording_rows[0].time, recording_rows[0].channel or channel)
        with run.measure_time():
            for transmission in find_transmissions(recording, None):
                row_index = _find_row_index(transmission, recording_rows)
                event = engine.process_audio(transmission, recording_rows[row_index].build_context())
                if event.words:
                    predictions[row_index].events.append(event)
                    passage.events.append(event)
        run.by_row += predictions
        run.by_passage.append(passage)
    return run


def _find_row_index(transmission: Transmission, rows: Sequence[LabelledRow]) -> int:
    """Return the index of the row that overlaps `transmission` most, or of the nearest row if none overlaps it."""
    start = to_seconds(transmission.offset)
    end = start + len(transmission.audio) / _BYTES_PER_SAMPLE / SAMPLE_RATE
    overlap_seconds = [min(end, row.end or inf) - max(start, row.start) for row in rows]
    return overlap_seconds.index(max(overlap_seconds))


def _get_pool_callsigns(engine: Engine, row: LabelledRow, channel: str) -> frozenset[str]:
    start_time = row.time + timedelta(seconds=row.start) if row.time else None
    feed_flights = engine.get_flights(row.channel or channel, start_time)
    return frozenset(
        name for flight in (*row.build_context().flights, *feed_flights) for name in get_flight_identifiers(flight)
    )
