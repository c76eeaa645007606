"""The flight pool: an index of the flights in each channel's sector over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from atcsense.core.site import Channel
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.sectors import may_be_on_channel
from atcsense.v1.flight_pb2 import Flight

WHOLE_POOL = ""
"""The channel name that selects the flights of all sectors."""
STALE_SECONDS = 300
"""How long a track is valid after its last report. Coverage is poor near the ground, where most calls are made."""
HANDOVER_SECONDS = 60
"""The margin before and after a flight's time in a sector, because handovers do not occur exactly at the boundary."""
HISTORY_SECONDS = 3600
"""How long past intervals are retained."""


@dataclass
class _SectorInterval:
    """An interval that a flight spent in one sector, with one callsign and squawk."""

    flight: Flight
    start: Epoch
    end: Epoch


_SectorIndex = dict[str, list[_SectorInterval]]
"""The intervals of one sector, by report key."""


@dataclass
class _Query:
    """A query at `time`. Its result also holds strictly between the nearest interval boundaries that it examined."""

    time: Epoch | None
    previous_boundary: Epoch = -inf
    next_boundary: Epoch = inf
    flights: list[Flight] = field(default_factory=list)

    def is_valid_at(self, time: Epoch | None) -> bool:
        """Return whether a query at `time` has the same result."""
        if time is None or self.time is None:
            return time is self.time
        return time == self.time or self.previous_boundary < time < self.next_boundary

    def select_flights(self, intervals: Sequence[_SectorInterval]) -> list[Flight]:
        """Return the flight of the last interval that contains `time` or, without a time, one flight per callsign."""
        time = self.time
        if time is None:
            flights = {interval.flight.callsign: interval.flight for interval in intervals if not interval.flight.ended}
            return list(flights.values())
        selected_flights = []
        for interval in intervals:
            if interval.start <= time <= interval.end:
                selected_flights = [interval.flight]
            for boundary in (interval.start, interval.end):
                if self.previous_boundary < boundary <= time:
                    self.previous_boundary = boundary
                if time <= boundary < self.next_boundary:
                    self.next_boundary = boundary
        return selected_flights


class FlightPool:
    """Assigns reports to sectors on arrival, so that a query's cost does not depend on the flights in other sectors."""

    def __init__(self, channels: Sequence[Channel] = ()) -> None:
        self._channels = channels
        self._latest_states: dict[str, Flight] = {}
        """By report key, the merged fields of the reports so far."""
        self._sector_indexes: dict[str, _SectorIndex] = {WHOLE_POOL: {}} | {channel.name: {} for channel in channels}
        self._track_keys: dict[str, str] = {}
        """By callsign or registration, the report key of the track that last had a position."""
        self._last_queries: dict[str, _Query] = {}
        """By channel, the last query since the pool changed."""

    def update(self, reports: Iterable[Flight]) -> None:
        """Add `reports` in order. A report with `ended` ends its flight."""
        for report in reports:
            self._add_report(report)

    def withdraw(self, listed_flights: Iterable[Flight]) -> None:
        """Remove flights that came from a flight list."""
        self.update(_combine_flights(flight, Flight(ended=True)) for flight in listed_flights)

    def has_capacity(self, reports: Sequence[Flight], limit: int) -> bool:
        """Return whether `reports` add no flight, or leave the pool with at most `limit` flights."""
        new_keys = {get_report_key(report) for report in reports if not report.ended} - self._latest_states.keys()
        return not new_keys or len(self._latest_states) + len(new_keys) <= limit

    def set_channels(self, channels: Sequence[Channel]) -> None:
        """Replace the channels. A new or changed sector is initialised with the flights last reported inside it."""
        sector_indexes = {WHOLE_POOL: self._sector_indexes[WHOLE_POOL]}
        for channel in channels:
            if channel in self._channels:
                sector_indexes[channel.name] = self._sector_indexes[channel.name]
            else:
                sector_indexes[channel.name] = self._build_sector_index(channel)
        self._channels = channels
        self._sector_indexes = sector_indexes
        self._last_queries.clear()

    def get_flights(self, channel: str = WHOLE_POOL, time: Epoch | None = None) -> list[Flight]:
        """Return one flight per callsign in the sector of `channel` at `time`.

        If `time` is None, return every flight that has been in the sector and has not ended.
        """
        channel = channel if channel in self._sector_indexes else WHOLE_POOL
        query = self._last_queries.get(channel)
        if query is None or not query.is_valid_at(time):
            query = _Query(time)
            query.flights = self._find_flights(channel, query)
            self._last_queries[channel] = query
        return list(query.flights)

    def evict_before(self, time: Epoch) -> None:
        """Delete the intervals and flights that ended before `time`."""
        self._last_queries.clear()
        for channel_name, sector_index in self._sector_indexes.items():
            retained_intervals = {
                key: [interval for interval in intervals if interval.end >= time]
                for key, intervals in sector_index.items()
            }
            self._sector_indexes[channel_name] = {
                key: intervals for key, intervals in retained_intervals.items() if intervals
            }
        self._latest_states = {
            key: flight for key, flight in self._latest_states.items() if get_expiry_time(flight) >= time
        }
        self._track_keys = {name: key for name, key in self._track_keys.items() if key in self._latest_states}

    def _find_flights(self, channel: str, query: _Query) -> list[Flight]:
        flights_by_name: dict[str, Flight] = {}
        global_index = self._sector_indexes[WHOLE_POOL]
        sector_index = self._sector_indexes[channel]
        for key, intervals in sector_index.items():
            for flight in query.select_flights(intervals):
                name = get_flight_name(flight)
                track_key = self._track_keys.get(name, key)
                # A plan or a list entry has no position, so the flight's track, if any, determines its sector.
                if track_key != key and not flight.HasField("position"):
                    is_tracked = bool(query.select_flights(global_index.get(track_key, ())))
                    if is_tracked and not query.select_flights(sector_index.get(track_key, ())):
                        continue
                if name in flights_by_name:
                    flights_by_name[name] = _combine_flights(flights_by_name[name], flight)
                else:
                    flights_by_name[name] = flight
        return list(flights_by_name.values())

    def _build_sector_index(self, channel: Channel) -> _SectorIndex:
        sector_index = {}
        for key, intervals in self._sector_indexes[WHOLE_POOL].items():
            copies = [replace(interval) for interval in intervals if may_be_on_channel(channel, interval.flight)]
            if copies:
                sector_index[key] = copies
        return sector_index

    def _add_report(self, report: Flight) -> None:
        self._last_queries.clear()
        key = get_report_key(report)
        start = get_start_time(report)
        if report.ended:
            self._end_flight(key, start)
            return
        is_track = is_track_report(report)
        flight = Flight()
        # Formats such as SBS-1 send the callsign, the position and the squawk in separate messages.
        if is_track and key in self._latest_states and get_expiry_time(self._latest_states[key]) >= start:
            flight.CopyFrom(self._latest_states[key])
        merge_report(flight, report)
        self._latest_states[key] = flight
        name = get_flight_name(flight)
        if not name:
            return
        if flight.HasField("position"):
            self._track_keys[name] = key

        report_interval = _SectorInterval(flight, start, get_expiry_time(report))
        is_inside_by_channel = {channel.name: may_be_on_channel(channel, flight) for channel in self._channels}
        is_inside_by_channel[WHOLE_POOL] = True
        for channel_name, is_inside in is_inside_by_channel.items():
            sector_index = self._sector_indexes[channel_name]
            if not is_track:
                _replace_intervals(sector_index, key, report_interval if is_inside else None)
            elif is_inside:
                _extend_track(sector_index.setdefault(key, []), report_interval)
            elif key in sector_index:
                _close_track(sector_index[key], start)

    def _end_flight(self, key: str, end_time: Epoch) -> None:
        """End the flight at `end_time`, or delete its history if the ending report had no time."""
        if end_time == -inf:
            self._latest_states.pop(key, None)
            for sector_index in self._sector_indexes.values():
                sector_index.pop(key, None)
            return
        for sector_index in self._sector_indexes.values():
            for interval in sector_index.get(key, ()):
                interval.end = min(interval.end, end_time)
                interval.flight = _combine_flights(interval.flight, Flight(ended=True))


def is_track_report(report: Flight) -> bool:
    """Return whether `report` describes one instant. A plan is valid for hours, and a list entry indefinitely."""
    return report.HasField("time") and not report.HasField("valid_until")


def get_flight_name(flight: Flight) -> str:
    """Return the callsign, or the registration if there is no callsign."""
    return flight.callsign or flight.registration


def get_report_key(report: Flight) -> str:
    """Return a key that is equal for successive reports of one track, plan or list entry."""
    identifier = report.id or report.callsign or report.registration
    if is_track_report(report):
        return report.mode_s_address or identifier
    return f"{report.callsign}/{identifier}"


def merge_report(flight: Flight, report: Flight) -> None:
    """Overwrite each field of `flight` that `report` has.

    `MergeFrom` alone would concatenate routes, and would keep an old coordinate or time where the new one is zero.
    """
    for field_name in ("time", "position"):
        if report.HasField(field_name):
            flight.ClearField(field_name)
    if report.route:
        del flight.route[:]
    flight.MergeFrom(report)


def _replace_intervals(sector_index: _SectorIndex, key: str, report_interval: _SectorInterval | None) -> None:
    """Store a plan or list entry, which supersedes its earlier versions. None means that it is outside the sector."""
    if report_interval is None:
        sector_index.pop(key, None)
    else:
        start_with_margin = report_interval.start - HANDOVER_SECONDS
        sector_index[key] = [_SectorInterval(report_interval.flight, start_with_margin, report_interval.end)]


def _extend_track(intervals: list[_SectorInterval], report_interval: _SectorInterval) -> None:
    """Add a track report from inside the sector. A new callsign or squawk starts a new interval."""
    flight = report_interval.flight
    start_with_margin = report_interval.start - HANDOVER_SECONDS
    if not intervals or intervals[-1].end < report_interval.start:
        intervals.append(_SectorInterval(flight, start_with_margin, report_interval.end))
        return
    current = intervals[-1]
    if current.flight.callsign == flight.callsign and current.flight.squawk in {"", flight.squawk}:
        current.flight = flight
        current.start = min(current.start, start_with_margin)
        current.end = max(current.end, report_interval.end)
    else:
        current.end = report_interval.start
        intervals.append(_SectorInterval(flight, report_interval.start, report_interval.end))


def _close_track(intervals: list[_SectorInterval], exit_time: Epoch) -> None:
    """End the current interval of a track that was outside the sector at `exit_time`."""
    current = intervals[-1]
    # Without a position the flight was only assumed to be in the sector, so there is no handover.
    margin_seconds = HANDOVER_SECONDS if current.flight.HasField("position") else 0
    current.end = min(current.end, exit_time + margin_seconds)


def get_start_time(flight: Flight) -> Epoch:
    """Return the time of the report, or -inf if it has none."""
    return flight.time.seconds + flight.time.nanos / 1e9 if flight.HasField("time") else -inf


def get_expiry_time(flight: Flight) -> Epoch:
    """Return the time until which the report is valid, or inf if it has no time."""
    if not flight.HasField("time"):
        return inf
    if flight.HasField("valid_until"):
        return flight.valid_until.seconds
    return get_start_time(flight) + STALE_SECONDS


def _combine_flights(first: Flight, second: Flight) -> Flight:
    """Return the union of the fields. On a conflict the flight with a position has priority, as it is more recent."""
    combined = Flight()
    for flight in sorted((first, second), key=lambda flight: flight.HasField("position")):
        merge_report(combined, flight)
    return combined
