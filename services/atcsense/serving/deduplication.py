"""Drops the copies of a transmission that several `ingest` replicas send, before recognition."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from atcsense.audio.copies import MAX_DELAY_SECONDS, Copy, remove_repeated_speech
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.audio.transmissions import decode_audio
from atcsense.core.site import normalise_channel_name
from atcsense.core.types import Seconds, to_seconds
from atcsense.serving.telemetry import metrics
from atcsense.v1.transmission_pb2 import Transmission

MAX_START_DIFFERENCE_SECONDS = MAX_TRANSMISSION_SECONDS + MAX_DELAY_SECONDS
"""Two transmissions whose starts are further apart share no speech."""

_MAX_ENTRIES = 10_000
_BYTES_PER_SAMPLE = 2
_MAX_AUDIO_BYTES = 2 * MAX_TRANSMISSION_SECONDS * SAMPLE_RATE * _BYTES_PER_SAMPLE

type HistoryLoader = Callable[[Transmission], Iterable[Transmission]]
"""Returns stored transmissions, among which are any earlier copies of its argument."""


@dataclass(eq=False)
class _Entry:
    transmission_id: str
    channel: str
    copy: Copy | None
    """None if the transmission has no exact time, so that only its id identifies it."""
    is_stored: bool = False


@dataclass
class Claim:
    """The right to process a transmission."""

    transmission: Transmission | None
    """The audio to recognise, or None if all of its speech already has an event."""
    is_stored: bool = False
    """The caller sets this once the result is stored. Until then, a later copy is processed under the same id."""


class Deduplicator:
    """Remembers the fingerprints of the latest transmissions that have `deduplicate` set. Thread-safe.

    `load_history` is called for a transmission whose copy may have been processed before this object was created.
    """

    def __init__(self, load_history: HistoryLoader = lambda transmission: ()) -> None:
        self._load_history = load_history
        self._lock = threading.Lock()
        self._channel_locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._entries_by_bucket: dict[tuple[str, int], list[_Entry]] = {}
        self._complete_after = time.time() + MAX_START_DIFFERENCE_SECONDS
        """The entries include every earlier copy of a transmission that starts after this time."""

    def add_stored(self, transmissions: Iterable[Transmission]) -> None:
        """Remember `transmissions`, whose results are already stored."""
        for transmission in filter(_is_eligible, transmissions):
            entry = self._entries.get(transmission.id) or self._add_entry(_build_entry(transmission))
            entry.is_stored = True

    @contextmanager
    def claim_transmission(self, transmission: Transmission) -> Iterator[Claim]:
        """Yield the claim on `transmission`. Other copies on its channel wait until the block has ended."""
        if not _is_eligible(transmission):
            yield Claim(transmission)
            return
        with self._lock:
            channel_lock = self._channel_locks.setdefault(_get_channel(transmission), threading.RLock())
        with channel_lock:
            if to_seconds(transmission.start_time) < self._complete_after:
                self.add_stored(self._load_history(transmission))
            entry, new_audio = self._find_new_audio(transmission)
            if new_audio is None:
                metrics.duplicate_transmissions.add(1, {"channel": transmission.channel})
            claim = Claim(new_audio)
            yield claim
            entry.is_stored |= claim.is_stored

    def _find_new_audio(self, transmission: Transmission) -> tuple[_Entry, Transmission | None]:
        """Return the entry that stands for `transmission`, and the audio to recognise, if any."""
        known_entry = self._entries.get(transmission.id)
        if known_entry and known_entry.is_stored:
            return known_entry, None
        entry = known_entry or _build_entry(transmission)
        new_audio: Transmission | None = transmission
        if entry.copy:
            nearby_entries = self._get_nearby_entries(entry, entry.copy.start)
            matches = entry.copy.find_matches(nearby_entries)
            stored_matches = [match for match in matches if nearby_entries[match.copy].is_stored]
            new_audio = remove_repeated_speech(transmission, entry.copy, stored_matches)
            unconfirmed_entries = [nearby_entries[match.copy] for match in matches if match not in stored_matches]
            if new_audio is not None and unconfirmed_entries and not known_entry:
                # The first copy's event may yet be stored, and only an equal id then makes this one a repeat.
                renamed = Transmission()
                renamed.CopyFrom(new_audio)
                renamed.id = unconfirmed_entries[0].transmission_id
                return unconfirmed_entries[0], renamed
        if new_audio is not None and not known_entry:
            self._add_entry(entry)
        return entry, new_audio

    def _get_nearby_entries(self, entry: _Entry, start: Seconds) -> dict[Copy, _Entry]:
        buckets = [(entry.channel, _get_bucket_index(start) + step) for step in (-1, 0, 1)]
        with self._lock:
            others = [other for bucket in buckets for other in self._entries_by_bucket.get(bucket, [])]
        return {other.copy: other for other in others if other.copy and other is not entry}

    def _add_entry(self, entry: _Entry) -> _Entry:
        with self._lock:
            self._entries[entry.transmission_id] = entry
            if entry.copy:
                self._entries_by_bucket.setdefault((entry.channel, _get_bucket_index(entry.copy.start)), []).append(
                    entry
                )
            if len(self._entries) > _MAX_ENTRIES:
                self._remove_oldest_entry()
        return entry

    def _remove_oldest_entry(self) -> None:
        _, entry = self._entries.popitem(last=False)
        if entry.copy is None:
            return
        self._complete_after = max(self._complete_after, entry.copy.start + MAX_START_DIFFERENCE_SECONDS)
        bucket = entry.channel, _get_bucket_index(entry.copy.start)
        self._entries_by_bucket[bucket].remove(entry)
        if not self._entries_by_bucket[bucket]:
            del self._entries_by_bucket[bucket]


def _is_eligible(transmission: Transmission) -> bool:
    """Invalid audio is not eligible, so that the pipeline rejects it with its usual error."""
    size = len(transmission.audio)
    has_valid_audio = 0 < size <= _MAX_AUDIO_BYTES and size % _BYTES_PER_SAMPLE == 0
    return transmission.deduplicate and not transmission.unfollowed and bool(transmission.id) and has_valid_audio


def _get_channel(transmission: Transmission) -> str:
    return normalise_channel_name(transmission.channel or transmission.source)


def _get_bucket_index(start: Seconds) -> int:
    return int(start // MAX_START_DIFFERENCE_SECONDS)


def _build_entry(transmission: Transmission) -> _Entry:
    copy = None
    if transmission.HasField("start_time") and not transmission.HasField("time_uncertainty"):
        copy = Copy.from_samples(decode_audio(transmission.audio), to_seconds(transmission.start_time))
    return _Entry(transmission.id, _get_channel(transmission), copy)
