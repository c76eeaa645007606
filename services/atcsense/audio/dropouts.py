"""Finds dropouts of digital silence in a transmission, and records where its audio is missing."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from atcsense.audio.features import PITCH_LAGS, SAMPLE_RATE
from atcsense.core.types import Samples, Seconds
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission

END_PADDING_SECONDS = 0.15
"""The silence to append to a feed that has stopped, so that a truncated word is detected as a dropout."""

_FRAME_SAMPLES = SAMPLE_RATE // 100
_MIN_SILENT_FRAMES = 9  # a plosive's closure is shorter, and some synthesisers render it as digital silence
_MAX_SQUELCH_FRAMES = 20  # a receiver mutes for less than this between a quiet channel and a new carrier
_EDGE_FRAMES = 3
_SPEECH_PERCENTILE = 90
# The power thresholds are relative to the speech level.
_MAX_SILENT_POWER = 1e-6
_MIN_NOISE_POWER = 1e-5
_MIN_EDGE_POWER = 1e-4
_MIN_VOWEL_POWER = 0.05
_MIN_VOWEL_CORRELATION = 0.55
_LOSS_TOLERANCE_SECONDS = 0.001


class Interval(NamedTuple):
    """A time range, in seconds from the start of a transmission."""

    start: Seconds
    end: Seconds


def get_lost_spans(message: Event | Transmission) -> list[Interval]:
    """Return `message.lost_spans` in seconds."""
    intervals = []
    for span in message.lost_spans:
        start_microseconds = span.start.ToMicroseconds()
        end_microseconds = start_microseconds + span.duration.ToMicroseconds()
        intervals.append(Interval(start_microseconds / 1e6, end_microseconds / 1e6))
    return intervals


def set_lost_spans(message: Event | Transmission, intervals: Iterable[Interval]) -> None:
    """Set `message.lost_spans` to the union of `intervals`, and `message.lost_audio` to its length."""
    merged: list[list[int]] = []
    microsecond_ranges = sorted((round(interval.start * 1e6), round(interval.end * 1e6)) for interval in intervals)
    for start, end in microsecond_ranges:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    message.ClearField("lost_spans")
    message.ClearField("lost_audio")
    for start, end in merged:
        span = message.lost_spans.add()
        span.start.FromMicroseconds(start)
        span.duration.FromMicroseconds(end - start)
    if merged:
        message.lost_audio.FromMicroseconds(sum(end - start for start, end in merged))


def has_unlocated_loss(event: Event) -> bool:
    """Return whether `event.lost_audio` exceeds its `lost_spans`, as in a record that has no spans."""
    located_seconds = sum(span.end - span.start for span in get_lost_spans(event))
    return event.lost_audio.ToMicroseconds() / 1e6 > located_seconds + _LOSS_TOLERANCE_SECONDS


def add_dropouts(event: Event, samples: Samples) -> None:
    """Add the dropouts in `samples` to `event.lost_spans`, unless the event has a loss of unknown position."""
    if not has_unlocated_loss(event):
        set_lost_spans(event, [*get_lost_spans(event), *find_dropouts(samples)])


def find_dropouts(samples: Samples) -> list[Interval]:
    """Return the runs of digital silence that interrupt the signal.

    A closed squelch is also silent, so a run at the start never counts, and a run at the end counts only if it
    truncates a vowel. A run that the signal fades into and out of does not count either.
    """
    frames = samples[: len(samples) - len(samples) % _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    if not len(frames):
        return []
    power = frames.var(axis=1)
    speech_power = float(np.percentile(power, _SPEECH_PERCENTILE))
    is_silent = power <= _MAX_SILENT_POWER * speech_power
    dropouts = []
    silent_runs = np.flatnonzero(np.diff(is_silent, prepend=False, append=False)).reshape(-1, 2).tolist()
    for start, end in silent_runs:
        if end - start < _MIN_SILENT_FRAMES or start == 0:
            continue
        leading_edge = slice(max(0, start - _EDGE_FRAMES), start)
        if end - start < _MAX_SQUELCH_FRAMES and power[leading_edge].max() < _MIN_NOISE_POWER * speech_power:
            continue
        if end == len(frames):
            is_dropout = _is_vowel(frames[leading_edge].ravel(), speech_power)
        else:
            edge_power = float(power[leading_edge.start : end + _EDGE_FRAMES].max())
            is_dropout = edge_power > _MIN_EDGE_POWER * speech_power
        if is_dropout:
            dropouts.append(Interval(start * _FRAME_SAMPLES / SAMPLE_RATE, end * _FRAME_SAMPLES / SAMPLE_RATE))
    return dropouts


def ends_in_vowel(samples: Samples) -> bool:
    """Return whether `samples` stop in the middle of a vowel."""
    padding = np.zeros(round(END_PADDING_SECONDS * SAMPLE_RATE), samples.dtype)
    duration = len(samples) / SAMPLE_RATE
    return any(dropout.end > duration for dropout in find_dropouts(np.concatenate([samples, padding])))


def _is_vowel(samples: Samples, speech_power: float) -> bool:
    """Return whether `samples` are loud and periodic, which a squelch tail is not."""
    centred = samples - samples.mean()
    correlation = np.correlate(centred, centred, "full")[len(centred) - 1 :] / np.arange(len(centred), 0, -1)
    is_loud = centred.var() > _MIN_VOWEL_POWER * speech_power
    return bool(is_loud and correlation[PITCH_LAGS].max() > _MIN_VOWEL_CORRELATION * correlation[0])
