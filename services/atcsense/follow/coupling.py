"""Finds the events that are one transmission on several coupled channels, so that only the best one is followed."""

from collections import OrderedDict
from difflib import SequenceMatcher

from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.core.types import to_seconds
from atcsense.follow.channel_history import MAX_ENTRIES, Entry
from atcsense.follow.events import get_end_time
from atcsense.v1.follow_pb2 import Alert

_TIME_TOLERANCE_SECONDS = 0.25
# Both are fractions of the shorter event.
_MIN_OVERLAP_FRACTION = 0.5
_MIN_SHARED_WORD_FRACTION = 0.5


class CopyIndex:
    """The latest entries of one group of coupled channels, including the superseded ones.

    An entry is superseded if any copy of it ranks higher, which does not depend on their order of arrival.
    """

    def __init__(self) -> None:
        self._entries_by_id: OrderedDict[str, Entry] = OrderedDict()
        self._first_copy_ids: dict[str, str] = {}

    def add_entry(self, entry: Entry) -> list[Entry]:
        """Add `entry`, and return the entries that are now superseded. They can include `entry`."""
        event_id = entry.calls[0].id or str(entry.key.sequence_number)
        copies = {other_id: other for other_id, other in self._entries_by_id.items() if _is_copy(entry, other)}
        self._entries_by_id[event_id] = entry
        self._first_copy_ids[event_id] = self._get_first_copy_id(next(iter(copies), event_id))
        if len(self._entries_by_id) > MAX_ENTRIES:
            oldest_id, _ = self._entries_by_id.popitem(last=False)
            del self._first_copy_ids[oldest_id]
        superseded = [other for other in copies.values() if _get_rank(other) < _get_rank(entry)]
        return superseded if len(superseded) == len(copies) else [*superseded, entry]

    def get_alert_key(self, alert: Alert) -> str:
        """Return a key that is equal for the alerts that the copies of one instruction and readback cause."""
        instruction_id = self._get_first_copy_id(alert.instruction_event_id)
        readback_id = self._get_first_copy_id(alert.readback_event_id)
        return f"{alert.kind}\n{instruction_id}\n{alert.instruction.code}\n{readback_id}"

    def _get_first_copy_id(self, event_id: str) -> str:
        return self._first_copy_ids.get(event_id, event_id)


def _is_copy(entry: Entry, other: Entry) -> bool:
    """Return whether the entries are simultaneous on different channels, and share most of their words."""
    if abs(entry.start_time - other.start_time) > MAX_TRANSMISSION_SECONDS:
        return False
    if entry.key.channel_key == other.key.channel_key:
        return False
    events = entry.calls[0], other.calls[0]
    overlap_seconds = min(map(get_end_time, events)) - max(entry.start_time, other.start_time)
    shorter_seconds = min(to_seconds(event.duration) for event in events)
    if overlap_seconds + _TIME_TOLERANCE_SECONDS < _MIN_OVERLAP_FRACTION * shorter_seconds:
        return False
    # Sorted, since SequenceMatcher's result can depend on the order of its arguments.
    first_words, second_words = sorted([word.text for word in event.words] for event in events)
    shared_count = sum(block.size for block in SequenceMatcher(None, first_words, second_words).get_matching_blocks())
    return shared_count >= _MIN_SHARED_WORD_FRACTION * min(len(first_words), len(second_words))


def _get_rank(entry: Entry) -> tuple[bool, float, str]:
    """Prefer undamaged audio, and then the greater expected number of correct words."""
    event = entry.calls[0]
    is_undamaged = not (event.overlapped or event.HasField("lost_audio"))
    confidence = event.confidence if event.HasField("confidence") else 1
    return is_undamaged, confidence * len(event.words), entry.key.channel_key
