"""Slides a gap over recordings that contain values, and counts the wrong trusted instructions that result."""

from collections import Counter
from pathlib import Path

from atcsense.audio.dropouts import Interval, set_lost_spans
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.transmissions import encode_audio
from atcsense.core.types import Samples
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import ManifestRow, read_rows
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.recognition import read_clips

_GAP_SAMPLES = SAMPLE_RATE * 300 // 1000
_STEP_SAMPLES = SAMPLE_RATE * 50 // 1000


class _LabelledRow(ManifestRow):
    codes: tuple[str, ...] = ()


def measure_gaps(engine: Engine, manifest: Path, recording_count: int) -> dict[str, int]:
    """Return the summed `count_gap_errors` of the `recording_count` shortest rows that give a correct trusted value."""
    rows = [row for row in read_rows(manifest, _LabelledRow, ["audio"]) if any(map(_has_value, row.codes))]
    clips = sorted(read_clips(rows), key=lambda clip: len(clip[1]))
    totals = Counter(recordings=0)
    for row, samples in clips:
        if totals["recordings"] >= recording_count:
            break
        intact_event = engine.process_audio(Transmission(audio=encode_audio(samples)), row.build_context())
        codes = {instruction.code for instruction in intact_event.instructions}
        if codes <= set(row.codes) and any(map(_has_value, codes)):
            totals.update(count_gap_errors(engine, samples, intact_event, row.build_context()), recordings=1)
    return dict(totals)


def count_gap_errors(
    engine: Engine,
    samples: Samples,
    intact_event: Event,
    context: Context | None = None,
    step_samples: int = _STEP_SAMPLES,
) -> Counter[str]:
    """Return counts of the trusted instructions at each position of a 300 ms gap, both flagged as lost and unflagged.

    `intact_event` is the event of the undamaged `samples`. An instruction is `wrong` if `intact_event` lacks its code,
    and has a `changed_callsign` if its event has a callsign that `intact_event` does not.
    """
    expected_codes = {
        instruction.code for instruction in (*intact_event.instructions, *intact_event.uncertain_instructions)
    }
    counts = Counter[str]()
    for start in range(0, len(samples) - _GAP_SAMPLES + 1, step_samples):
        damaged = samples.copy()
        damaged[start : start + _GAP_SAMPLES] = 0
        unflagged = Transmission(audio=encode_audio(damaged))
        flagged = Transmission(audio=unflagged.audio)
        set_lost_spans(flagged, [Interval(start / SAMPLE_RATE, (start + _GAP_SAMPLES) / SAMPLE_RATE)])
        counts["positions"] += 1
        for name, transmission in (("flagged", flagged), ("unflagged", unflagged)):
            event = engine.process_audio(transmission, context)
            counts[f"{name}_trusted"] += len(event.instructions)
            counts[f"{name}_wrong"] += sum(instruction.code not in expected_codes for instruction in event.instructions)
            is_callsign_changed = event.callsign.icao not in {"", intact_event.callsign.icao}
            counts[f"{name}_changed_callsign"] += len(event.instructions) if is_callsign_changed else 0
    return counts


def _has_value(code: str) -> bool:
    return any(character.isdigit() for character in code)
