"""Derives clearances, alerts and operations from a site's events.

Invariant: the state is a function of the set of events, not of their order of arrival across channels.

1. `ChannelHistory` pairs a channel's instructions and readbacks in time order, from that channel's events alone.
   That gives the alerts, and a record for each flight that an event concerns. Coupled channels share one history.
2. `FlightHistory` applies a flight's records from all channels in time order. That gives its clearance.
3. The clock only hides expired items and reports missing readbacks. It changes neither history.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import inf

from atcsense.core.site import Site, normalise_channel_name
from atcsense.core.types import to_seconds
from atcsense.follow import clearances
from atcsense.follow.calls import extract_calls
from atcsense.follow.channel_history import MAX_ENTRIES, ChannelHistory, Entry
from atcsense.follow.coupling import CopyIndex
from atcsense.follow.events import get_coupled_key, get_frequency_key, get_start_time, get_utc_time
from atcsense.follow.flight_history import FlightHistory, SortKey
from atcsense.follow.operations.tracker import OperationTracker
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import ALERT_KIND_MISSING_READBACK, Alert, Clearance, Update

MAX_FLIGHTS = 20_000
MAX_RETAINED_EVENTS = 20_000
"""How many of the latest events can be reordered."""

_MAX_IDS = 100_000
_UNTIMED_CHANNEL_KEY = "\U0010ffff"  # sorts after every timed event of the same time


@dataclass
class _Flight:
    history: FlightHistory
    last_key_time: float = 0
    published: Clearance | None = None
    """The last clearance that was returned in an update, if it had items."""
    next_expiry_time: float = inf


@dataclass
class _Channel:
    history: ChannelHistory
    copy_index: CopyIndex | None
    """Only coupled channels have one."""
    delay: float | None = None
    """The seconds from the `start_time` of the last event to its arrival, or None if unknown."""
    clock_skew: float = 0
    cleared_flights: dict[str, _Flight] = field(default_factory=dict)
    """The flights with published items whose last call was on this channel. Its later events can expire them."""


class _IdSet:
    """A set of the latest `_MAX_IDS` ids."""

    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()

    def __contains__(self, identifier: str) -> bool:
        return identifier in self._ids

    def add(self, identifier: str) -> None:
        self._ids[identifier] = None
        if len(self._ids) > _MAX_IDS:
            self._ids.popitem(last=False)


class Follower:
    """Tracks clearances, readbacks and operations. Not thread-safe.

    The state depends only on the events, so replaying them after a restart rebuilds it.
    """

    def __init__(self, site: Site | None = None) -> None:
        self._operation_tracker = OperationTracker()
        self._channels: dict[str, _Channel] = {}
        self._flights: OrderedDict[str, _Flight] = OrderedDict()
        self._retained_entries: deque[tuple[str, Entry]] = deque()
        self._event_ids = _IdSet()
        self._alert_ids = _IdSet()
        self._sequence_number = 0
        self._time = -inf
        self.use_site(site or Site())

    def use_site(self, site: Site) -> None:
        """Apply `site` from the next event on. The existing state is kept."""
        self._site = site

    def clearance(self, callsign: str, time: float | None = None) -> Clearance | None:
        """Return a copy of a flight's clearance, or None if the flight is unknown or its clearance has expired.

        Items expire by `time`, in seconds since 1970. The default is the later of the last `advance` and the latest
        event on the flight's channel.
        """
        flight = self._flights.get(callsign)
        if flight is None:
            return None
        return flight.history.get_clearance(self._get_flight_time(flight) if time is None else time)

    def has_followed(self, event_id: str) -> bool:
        """Return whether `event_id` is the id of a recently followed event."""
        return event_id in self._event_ids

    def follow(self, event: Event, arrival_time: float | None = None) -> list[Update]:
        """Return the alerts, changed clearances and final operations that `event` causes. A repeat causes none.

        `arrival_time`, in seconds since 1970, is used as the time of an event that has no `start_time`.
        """
        if not event.words or event.id in self._event_ids:
            return []
        if event.id:
            self._event_ids.add(event.id)
        channel = self._site.get_channel(event.channel)
        operations = self._operation_tracker.process_event(event, channel) if channel and channel.self_announce else []
        return self._follow_clearances(event, arrival_time) + [Update(operation=operation) for operation in operations]

    def advance(self, time: float) -> list[Update]:
        """Return the updates from timeouts up to `time`, in seconds since 1970. No later event may precede `time`."""
        self._time = max(self._time, time)
        return self._advance_channels(lambda channel: time)

    def advance_by_arrival(self, arrival_time: float) -> list[Update]:
        """As `advance`, but each channel's clock lags `arrival_time` by as much as the channel's last event did."""

        def get_channel_time(channel: _Channel | None) -> float:
            delay = channel.delay + channel.clock_skew if channel and channel.delay is not None else 0
            return arrival_time - max(0, delay)

        return self._advance_channels(get_channel_time)

    def finish(self) -> list[Update]:
        """Return the operations that were waiting for another call. Call this after the last event."""
        return [Update(operation=operation) for operation in self._operation_tracker.finish()]

    def _follow_clearances(self, event: Event, arrival_time: float | None) -> list[Update]:
        coupled_key = get_coupled_key(event, self._site)
        channel_key = coupled_key or _get_channel_key(event)
        if channel_key not in self._channels:
            history = ChannelHistory(event.channel, event.HasField("start_time"))
            self._channels[channel_key] = _Channel(history, CopyIndex() if coupled_key else None)
        channel = self._channels[channel_key]
        entry = self._create_entry(event, channel_key, arrival_time)
        if channel.history.is_timed:
            channel.clock_skew = to_seconds(event.clock_skew)
            channel.delay = None if arrival_time is None else arrival_time - entry.start_time
        alerts: list[Alert] = []
        changed_flights: dict[str, _Flight] = {}
        superseded = channel.copy_index.add_entry(entry) if channel.copy_index else []
        for paired, previous_records in channel.history.insert(entry, superseded):
            alerts += paired.alerts
            for callsign in previous_records | paired.records:
                record = paired.records.get(callsign)
                if record != previous_records.get(callsign):
                    flight = self._touch_flight(callsign)
                    flight.history.set_record(paired.key, record)
                    flight.last_key_time = max(flight.last_key_time, paired.key.time)
                    changed_flights[callsign] = flight
        updates = list(self._publish_alerts(alerts, channel))
        if channel.history.is_timed:
            changed_flights = self._pop_expired_flights(channel) | changed_flights
        for callsign, flight in changed_flights.items():
            updates += self._publish_clearance(callsign, flight, self._get_flight_time(flight))
            if flight.published is not None and self._get_flight_channel(flight) is channel:
                channel.cleared_flights[callsign] = flight
        self._retain_entry(channel_key, entry)
        return updates

    def _pop_expired_flights(self, channel: _Channel) -> dict[str, _Flight]:
        """Remove and return the flights of `channel` that have an item which expires before its latest event."""
        flights = channel.cleared_flights
        time = channel.history.last_key_time
        expired = {callsign: flight for callsign, flight in flights.items() if flight.next_expiry_time < time}
        for callsign in expired:
            del flights[callsign]
        while len(flights) > MAX_ENTRIES:
            del flights[next(iter(flights))]
        return {callsign: flight for callsign, flight in expired.items() if self._flights.get(callsign) is flight}

    def _create_entry(self, event: Event, channel_key: str, arrival_time: float | None) -> Entry:
        self._sequence_number += 1
        calls = extract_calls(event)
        time = get_utc_time(event)
        if time is not None:
            key = SortKey(time, _get_channel_key(event), self._sequence_number)
            return Entry(key, time, calls, get_start_time(event))
        # An untimed event sorts after everything that has been followed for its flights and on its channel.
        flights = filter(None, (self._flights.get(call.callsign.icao) for call in calls))
        history = self._channels[channel_key].history
        key_time = max(arrival_time or 0, history.last_key_time, *(flight.last_key_time for flight in flights))
        return Entry(
            SortKey(key_time, _UNTIMED_CHANNEL_KEY, self._sequence_number), arrival_time, calls, get_start_time(event)
        )

    def _touch_flight(self, callsign: str) -> _Flight:
        """Return the flight, created if necessary, and mark it as the most recently used."""
        flight = self._flights.pop(callsign, None) or _Flight(FlightHistory(callsign))
        self._flights[callsign] = flight
        if len(self._flights) > MAX_FLIGHTS:
            self._flights.popitem(last=False)
        return flight

    def _retain_entry(self, channel_key: str, entry: Entry) -> None:
        self._retained_entries.append((channel_key, entry))
        if len(self._retained_entries) <= MAX_RETAINED_EVENTS:
            return
        oldest_channel_key, oldest = self._retained_entries.popleft()
        for callsign in oldest.records:
            if callsign in self._flights:
                self._flights[callsign].history.compact(oldest.key)
        channel = self._channels.get(oldest_channel_key)
        if channel:
            channel.history.remove(oldest)
            if len(channel.history) == 0:
                del self._channels[oldest_channel_key]

    def _get_flight_channel(self, flight: _Flight) -> _Channel | None:
        call = flight.history.get_last_call()
        return self._channels.get(get_coupled_key(call, self._site) or _get_channel_key(call)) if call else None

    def _get_flight_time(self, flight: _Flight) -> float:
        """Other channels' events are ignored, so that a wrong clock on one channel expires nothing on another."""
        channel = self._get_flight_channel(flight)
        if channel is None or not channel.history.is_timed:
            return self._time
        return max(self._time, channel.history.last_key_time)

    def _advance_channels(self, get_channel_time: Callable[[_Channel | None], float]) -> list[Update]:
        """Apply timeouts. `get_channel_time` returns a channel's UTC time. Its events' times differ by their skew."""
        updates: list[Update] = []
        producer_times: dict[str, float] = {}
        for channel in self._channels.values():
            if channel.history.is_timed:
                time = get_channel_time(channel) + channel.clock_skew
                name = normalise_channel_name(channel.history.channel)
                for member_name in self._site.get_coupled_names(name) or [name]:
                    producer_times[member_name] = min(time, producer_times.get(member_name, inf))
                updates += self._publish_alerts(channel.history.check_missing_readbacks(time), channel)
        latest_time = get_channel_time(None)
        for callsign, flight in self._flights.items():
            if flight.next_expiry_time < latest_time:
                time = get_channel_time(self._get_flight_channel(flight))
                if flight.next_expiry_time < time:
                    updates += self._publish_clearance(callsign, flight, time)
        operations = self._operation_tracker.advance(
            lambda name: producer_times.get(normalise_channel_name(name), latest_time)
        )
        return updates + [Update(operation=operation) for operation in operations]

    def _publish_alerts(self, alerts: Iterable[Alert], channel: _Channel) -> Iterator[Update]:
        """Yield an update for each of `alerts` that the site enables and that has not been raised."""
        for alert in alerts:
            channel_settings = self._site.get_channel(alert.channel if channel.copy_index else channel.history.channel)
            is_missing_readback_enabled = channel_settings is not None and channel_settings.alert_on_missing_readback
            if alert.kind == ALERT_KIND_MISSING_READBACK and not is_missing_readback_enabled:
                continue
            # Events with no id all produce the same alert id.
            identifier = alert.id if alert.instruction_event_id else alert.SerializeToString().hex()
            if channel.copy_index and alert.instruction_event_id:
                identifier = channel.copy_index.get_alert_key(alert)
            if identifier not in self._alert_ids:
                self._alert_ids.add(identifier)
                yield Update(alert=alert)

    def _publish_clearance(self, callsign: str, flight: _Flight, time: float) -> list[Update]:
        """Return an update if the clearance at `time` differs from the last one published."""
        clearance = flight.history.get_clearance(time)
        if clearance is not None and not clearances.get_all_items(clearance):
            clearance = None
        previous = flight.published
        flight.published = clearance
        flight.next_expiry_time = inf if clearance is None else flight.history.get_next_expiry_time(clearance)
        if clearance is not None:
            return [] if clearance == previous else [Update(clearance=clearance)]
        if previous is None:
            return []
        return [Update(clearance=Clearance(callsign=callsign, channel=previous.channel))]


def _get_channel_key(event: Event) -> str:
    """Return the key of the history of `event`. Events are paired only with others on the same type of clock."""
    if not event.HasField("start_time"):
        return f"untimed/{get_frequency_key(event)}"
    clock_type = "inexact" if event.HasField("time_uncertainty") else "timed"
    return f"{clock_type}/{get_frequency_key(event)}"
