"""Finds the copies of one transmission from several receivers, ranks them, and removes the repeated speech."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from atcsense.audio.dropouts import Interval, find_dropouts, get_lost_spans, set_lost_spans
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.fingerprint import FRAME_SECONDS, HOP_SAMPLES, Fingerprint, FrameMask
from atcsense.core.types import Samples, Seconds
from atcsense.v1.transmission_pb2 import Transmission

MAX_DELAY_SECONDS = 2.0
"""The largest difference between the timestamps that two receivers, or two hosts, give to the same sound."""

_BYTES_PER_SAMPLE = 2
_BYTES_PER_FRAME = HOP_SAMPLES * _BYTES_PER_SAMPLE
_MAX_IGNORED_FRAMES = 7  # less speech than a word, by which the boundaries of two complete copies can differ
_PAUSE_FRAMES = 5  # on each side of a boundary between two transmissions
_MAX_UNKEYED_BYTES = SAMPLE_RATE * _BYTES_PER_SAMPLE // 2  # a longer excess over a keyed copy may be the pilot's reply
_MAX_RECENT_COPIES = 64


@dataclass(frozen=True, eq=False)
class Copy:
    """One receiver's version of a transmission, without its audio."""

    receiver: int
    start: Seconds
    fingerprint: Fingerprint
    is_lost: FrameMask

    @classmethod
    def from_samples(
        cls, samples: Samples, start: Seconds, receiver: int = 0, lost_spans: Iterable[Interval] = ()
    ) -> Self:
        """Return the copy for `samples`. All copies that are compared must have `start` on the same clock."""
        fingerprint = Fingerprint.compute(samples)
        is_lost = np.zeros(len(fingerprint), np.bool_)
        for span in (*lost_spans, *find_dropouts(samples)):
            is_lost[max(0, round(span.start / FRAME_SECONDS)) : round(span.end / FRAME_SECONDS) + 1] = True
        return cls(receiver, start, fingerprint, is_lost)

    def find_matches(self, others: Iterable[Copy], max_delay: Seconds = MAX_DELAY_SECONDS) -> list[Match]:
        """Return those of `others` that have some of this copy's speech, at most `max_delay` earlier or later."""
        matches = []
        for other in others:
            shift = self.fingerprint.find_shift(other.fingerprint, other.start - self.start, max_delay)
            if shift is not None:
                matches.append(Match(other, shift))
        return matches

    def compute_coverage(self, matches: Iterable[Match], exclude_lost: bool = False) -> FrameMask:
        """Return which of this copy's frames are also in one of `matches`."""
        is_covered = np.zeros(len(self.fingerprint), np.bool_)
        for other, shift in matches:
            indices = np.arange(len(is_covered)) - shift
            is_inside = (indices >= 0) & (indices < len(other.fingerprint))
            is_covered |= is_inside & ~other.is_lost.take(indices, mode="clip") if exclude_lost else is_inside
        return is_covered


class Match(NamedTuple):
    """A copy that shares speech with another, and the other's frame index at which it starts."""

    copy: Copy
    shift: int


class Selection(NamedTuple):
    """A transmission to recognise, and how the copies of it compared."""

    transmission: Transmission
    receiver: int
    complete_receivers: set[int]
    """The receivers that have all of its speech."""
    partial_receivers: set[int]
    """The receivers that have only some of it."""


class CopySelector:
    """Selects the best copy of each transmission on one frequency. Not thread-safe."""

    def __init__(self) -> None:
        self._recent_copies: deque[Copy] = deque(maxlen=_MAX_RECENT_COPIES)

    def select_transmissions(self, candidates: dict[Copy, Transmission]) -> list[Selection]:
        """Return the best of `candidates` in order of their start, without speech that an earlier call returned.

        The best copy has the most speech, then the least lost audio, and then the least noise.
        """
        matches = {copy: copy.find_matches(_exclude_receiver(candidates, copy.receiver)) for copy in candidates}
        missing_counts = {copy: _count_missing_frames(copy, matches) for copy in candidates}

        def get_rank(copy: Copy) -> tuple[int, bool, float, int]:
            return missing_counts[copy], bool(copy.is_lost.any()), -copy.fingerprint.snr_decibels, copy.receiver

        selections = {}
        for copy in sorted(candidates, key=get_rank):
            earlier_matches = copy.find_matches(_exclude_receiver(self._recent_copies, copy.receiver))
            transmission = remove_repeated_speech(candidates[copy], copy, earlier_matches)
            if transmission is None:
                continue
            self._recent_copies.append(copy)
            others = [match.copy for match in matches[copy]]
            _merge_flags(transmission, [candidates[other] for other in others])
            complete_receivers = {other.receiver for other in (copy, *others) if not missing_counts[other]}
            partial_receivers = {other.receiver for other in others} - complete_receivers
            selections[copy] = Selection(transmission, copy.receiver, complete_receivers, partial_receivers)
        return [selections[copy] for copy in sorted(selections, key=lambda copy: copy.start)]


def remove_repeated_speech(transmission: Transmission, copy: Copy, matches: Sequence[Match]) -> Transmission | None:
    """Return `transmission`, whose copy is `copy`, without the speech of `matches`, or None if no other remains.

    It is trimmed only at a pause. If `matches` end inside a word, they were truncated, and the whole is returned.
    """
    if not matches:
        return transmission
    is_speech = copy.fingerprint.is_speech
    is_covered = copy.compute_coverage(matches)
    uncovered_runs = np.flatnonzero(np.diff(~is_covered, prepend=False, append=False)).reshape(-1, 2).tolist()
    new_runs = [(start, end) for start, end in uncovered_runs if is_speech[start:end].sum() > _MAX_IGNORED_FRAMES]
    if not new_runs:
        return None
    start, end = new_runs[0]
    boundaries = [index for index in (start, end) if 0 < index < len(is_speech)]
    splits_word = any(is_speech[max(0, index - _PAUSE_FRAMES) : index + _PAUSE_FRAMES].any() for index in boundaries)
    if splits_word or len(new_runs) > 1:
        return transmission
    return _trim_transmission(transmission, start, end)


def _exclude_receiver(copies: Iterable[Copy], receiver: int) -> Iterator[Copy]:
    return (copy for copy in copies if copy.receiver != receiver)


def _count_missing_frames(copy: Copy, matches: dict[Copy, list[Match]]) -> int:
    """Return how many speech frames of the copies that match `copy` its receiver lacks. A few count as none."""
    missing_count = 0
    for other, _ in matches[copy]:
        own_matches = [match for match in matches[other] if match.copy.receiver == copy.receiver]
        is_missing = other.fingerprint.is_speech & ~other.compute_coverage(own_matches, exclude_lost=True)
        missing_count = max(missing_count, int(is_missing.sum()))
    return missing_count if missing_count > _MAX_IGNORED_FRAMES else 0


def _merge_flags(transmission: Transmission, copies: Sequence[Transmission]) -> None:
    """Add what only some radios report: simultaneous transmissions, and the ground station's key."""
    transmission.overlapped |= any(copy.overlapped for copy in copies)
    if any(copy.ptt and len(transmission.audio) - len(copy.audio) < _MAX_UNKEYED_BYTES for copy in copies):
        transmission.ptt = True


def _trim_transmission(transmission: Transmission, start_frame: int, end_frame: int) -> Transmission:
    trimmed = Transmission()
    trimmed.CopyFrom(transmission)
    trimmed.audio = transmission.audio[start_frame * _BYTES_PER_FRAME : end_frame * _BYTES_PER_FRAME]
    start = start_frame * FRAME_SECONDS
    end = end_frame * FRAME_SECONDS
    trimmed.offset.FromNanoseconds(transmission.offset.ToNanoseconds() + round(start * 1e9))
    if transmission.HasField("start_time") and not transmission.HasField("time_uncertainty"):
        trimmed.start_time.FromNanoseconds(transmission.start_time.ToNanoseconds() + round(start * 1e9))
    if transmission.lost_spans:
        spans = [span for span in get_lost_spans(transmission) if span.end > start and span.start < end]
        set_lost_spans(
            trimmed, [Interval(max(span.start, start) - start, min(span.end, end) - start) for span in spans]
        )
    return trimmed
