"""Computes the totals that an airport reports: by day, hour and runway, in the airport's time zone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from atcsense.core.site import Channel
from atcsense.v1.operation_pb2 import OPERATION_LANDING, AirfieldOperation, Doubt

UNKNOWN = "unknown"
COLUMNS = "landings", "takeoffs", "operations", "touch_and_goes", "uncertain", "confirmed"

_MAX_HOUR_UNCERTAINTY_SECONDS = 3600
_MIN_AIRFIELD_FRACTION = 0.1  # a name on a smaller fraction of the operations may be a misrecognition
_MAX_LISTED_AIRFIELDS = 5


@dataclass(frozen=True)
class LocalOperation:
    """An operation with its local time. The properties are its labels in a report."""

    operation: AirfieldOperation
    time: datetime | None
    """The local time, in the airport's time zone."""

    @property
    def day(self) -> str:
        """The local date as YYYY-MM-DD, or `UNKNOWN`."""
        return f"{self.time:%Y-%m-%d}" if self.time else UNKNOWN

    @property
    def hour(self) -> str:
        """The local hour as HH:00, or `UNKNOWN`."""
        is_known = self.operation.time_uncertainty.ToSeconds() <= _MAX_HOUR_UNCERTAINTY_SECONDS
        return f"{self.time:%H}:00" if self.time and is_known else UNKNOWN

    @property
    def clock_time(self) -> str:
        """The local time of day, or an empty string if the operation has no time."""
        return format_clock_time(self.time, self.operation.time_uncertainty.ToSeconds()) if self.time else ""

    @property
    def runway(self) -> str:
        """The runway, or `UNKNOWN`."""
        return self.operation.runway or UNKNOWN

    @property
    def kind(self) -> str:
        """Either "landing" or "takeoff"."""
        return "landing" if self.operation.kind == OPERATION_LANDING else "takeoff"

    @property
    def doubts(self) -> list[str]:
        """The names of the operation's doubts, such as "weak call"."""
        return [Doubt.Name(doubt).removeprefix("DOUBT_").replace("_", " ").lower() for doubt in self.operation.doubts]


def format_clock_time(time: datetime, uncertainty_seconds: int) -> str:
    """Return `time` as HH:MM:SS, with dashes for the fields that `uncertainty_seconds` leaves unknown."""
    if uncertainty_seconds > _MAX_HOUR_UNCERTAINTY_SECONDS:
        return "--:--:--"
    return f"{time:%H}:--:--" if uncertainty_seconds else f"{time:%H:%M:%S}"


def get_natural_sort_key(source: str) -> str:
    """Return a key that sorts "clip9" before "clip10"."""
    return re.sub(r"\d+", lambda match: match[0].zfill(20), source)


def convert_to_local_time(
    operations: Iterable[AirfieldOperation], channels: Mapping[str, Channel]
) -> list[LocalOperation]:
    """Return `operations` sorted by time. Those with no time are last, in the order of their calls."""
    local_operations = []
    for operation in sorted(operations, key=_get_sort_key):
        timezone = channels[operation.channel].timezone
        time = operation.time.ToDatetime(timezone) if operation.HasField("time") else None
        local_operations.append(LocalOperation(operation, time))
    return local_operations


def _get_sort_key(operation: AirfieldOperation) -> tuple[bool, int, str, int]:
    if operation.HasField("time"):
        return False, operation.time.ToMilliseconds(), "", 0
    last_call = operation.calls[-1]
    return True, 0, get_natural_sort_key(last_call.source), last_call.offset.seconds


def find_shared_channels(operations: Sequence[LocalOperation], channels: Mapping[str, Channel]) -> dict[str, list[str]]:
    """Return the airfields of each channel that has operations at several, and no `airport_names` to select one."""
    counts_by_channel = {name: Counter[str]() for name, channel in channels.items() if not channel.airport_names}
    for local_operation in operations:
        operation = local_operation.operation
        if operation.channel in counts_by_channel and operation.airport:
            counts_by_channel[operation.channel][operation.airport] += 1
    shared_channels = {}
    for name, counts in counts_by_channel.items():
        min_count = _MIN_AIRFIELD_FRACTION * counts.total()
        airfields = [airfield for airfield, count in counts.most_common(_MAX_LISTED_AIRFIELDS) if count >= min_count]
        if len(airfields) > 1:
            shared_channels[name] = airfields
    return shared_channels


def compute_totals(operations: Iterable[LocalOperation]) -> dict[str, int]:
    """Return the count for each of `COLUMNS`."""
    totals = dict.fromkeys(COLUMNS, 0)
    for local_operation in operations:
        operation = local_operation.operation
        is_landing = operation.kind == OPERATION_LANDING
        totals["landings" if is_landing else "takeoffs"] += 1
        totals["operations"] += 1
        if operation.touch_and_go and is_landing:
            totals["touch_and_goes"] += 1
        if operation.doubts:
            totals["uncertain"] += 1
        if operation.confirmed:
            totals["confirmed"] += 1
    return totals


def compute_grouped_totals(
    operations: Sequence[LocalOperation], key: Callable[[LocalOperation], tuple[str, ...]]
) -> dict[tuple[str, ...], dict[str, int]]:
    """Return the totals for each value of `key`, sorted by that value."""
    groups: dict[tuple[str, ...], list[LocalOperation]] = {}
    for operation in operations:
        groups.setdefault(key(operation), []).append(operation)
    return {group_key: compute_totals(groups[group_key]) for group_key in sorted(groups)}
