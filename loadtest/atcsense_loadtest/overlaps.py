"""Measures the overlap detector's false alarms on a manifest's rows, and its detections on mixes of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.overlap import has_overlap
from atcsense.audio.transmissions import encode_audio
from atcsense.core.types import Samples
from atcsense.errors import InputError
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.recognition import read_clips

_MIX_COUNT = 100
_MIN_MIXED_SECONDS = 2.5
_MIX_PEAK = 0.5


class _MixCondition(NamedTuple):
    name: str
    max_level_difference_decibels: float
    max_delay_fraction: float
    """The latest start of the second row, as a fraction of the first row's length."""


_MIX_CONDITIONS = _MixCondition("mixes", 3, 0), _MixCondition("partial_mixes", 6, 0.6)


def measure_overlaps(engine: Engine, manifest: Path) -> dict[str, int]:
    """Return the counts of rows and of mixes, how many are marked as overlapped, and how many mixes give a wrong code.

    A trusted code is wrong if neither of the mix's rows gives it. Raises InputError if there are not two rows to mix.
    """
    clips = [samples for _, samples in read_clips(read_manifest(manifest, "audio"))]
    long_clips = [clip for clip in clips if len(clip) > _MIN_MIXED_SECONDS * SAMPLE_RATE and clip.any()]
    if len(long_clips) < 2:
        raise InputError(f"{manifest}: needs two rows of over {_MIN_MIXED_SECONDS} s")
    counts = {"rows": len(clips), "rows_marked": sum(_is_marked(engine, clip) for clip in clips)}
    for condition in _MIX_CONDITIONS:
        marked_count = 0
        wrong_count = 0
        for mix, sources in _draw_mixes(long_clips, condition):
            if has_overlap(mix, confidence=1):
                marked_count += 1
                continue
            event = _recognise_samples(engine, mix)
            marked_count += event.overlapped
            wrong_count += _has_wrong_code(engine, event, sources)
        counts[condition.name] = _MIX_COUNT
        counts[f"{condition.name}_marked"] = marked_count
        counts[f"{condition.name}_wrong"] = wrong_count
    return counts


def mix_clips(first: Samples, second: Samples, gain_decibels: float = 0, delay_samples: int = 0) -> Samples:
    """Return the sum of both clips, with `second` delayed and at `gain_decibels` relative to the level of `first`."""
    mix = np.pad(first / first.std(), (0, max(0, delay_samples + len(second) - len(first))))
    mix[delay_samples : delay_samples + len(second)] += 10 ** (gain_decibels / 20) * second / second.std()
    return np.asarray(mix * _MIX_PEAK / np.abs(mix).max(), np.float32)


def _draw_mixes(clips: Sequence[Samples], condition: _MixCondition) -> Iterator[tuple[Samples, list[Samples]]]:
    """Yield each mix and its two clips. Without a delay, a mix ends with its first clip."""
    rng = np.random.default_rng(0)
    for _ in range(_MIX_COUNT):
        first, second = (clips[index] for index in rng.choice(len(clips), 2, replace=False))
        gain_decibels = rng.uniform(-condition.max_level_difference_decibels, condition.max_level_difference_decibels)
        if condition.max_delay_fraction:
            delay_samples = int(rng.uniform(0, condition.max_delay_fraction) * len(first))
            yield mix_clips(first, second, gain_decibels, delay_samples), [first, second]
        else:
            yield mix_clips(first, second, gain_decibels)[: len(first)], [first, second]


def _has_wrong_code(engine: Engine, event: Event, sources: Sequence[Samples]) -> bool:
    """Return whether `event` has a trusted code that none of `sources` gives, whether trusted or uncertain."""
    unexplained_codes = {instruction.code for instruction in event.instructions}
    for source in sources:
        if unexplained_codes:
            source_event = _recognise_samples(engine, source)
            instructions = [*source_event.instructions, *source_event.uncertain_instructions]
            unexplained_codes -= {instruction.code for instruction in instructions}
    return bool(unexplained_codes)


def _is_marked(engine: Engine, samples: Samples) -> bool:
    """Return whether `samples` is marked as overlapped, skipping recognition if its confidence cannot matter."""
    if not has_overlap(samples, confidence=0):
        return False
    return has_overlap(samples, confidence=1) or _recognise_samples(engine, samples).overlapped


def _recognise_samples(engine: Engine, samples: Samples) -> Event:
    return engine.process_audio(Transmission(audio=encode_audio(samples)))
