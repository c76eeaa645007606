"""Pairs instructions with readbacks on one channel. The results depend on that channel's events alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from atcsense.flights.similarity import is_short_form
from atcsense.follow import clearances
from atcsense.follow.calls import join_readback
from atcsense.follow.events import get_all_instructions, get_start_time, is_first_call
from atcsense.follow.exchange import Exchange, StatusChange
from atcsense.follow.expiry import SILENCE_TIMEOUT_SECONDS
from atcsense.follow.flight_history import FlightRecord, SortKey
from atcsense.follow.flight_registry import resolve_callsign
from atcsense.v1.event_pb2 import ROLE_PILOT, Event
from atcsense.v1.follow_pb2 import Alert
from atcsense.v1.instruction_pb2 import Instruction

MAX_ENTRIES = 1000
MAX_CONTEXT_ENTRIES = 200
"""How many events before and after an event can affect it, or be affected by it."""

_MAX_OPEN_EXCHANGES = 16  # only events without times can exceed this


@dataclass(eq=False)
class Entry:
    """One event, and the results of pairing it."""

    key: SortKey
    """The event's position in the histories of flights."""
    time: float | None
    """Seconds since 1970. None if neither the event nor its arrival has a time."""
    calls: list[Event]
    start_time: float
    """On the producer's clock, which spaces a channel's events correctly even if it is skewed."""
    records: dict[str, FlightRecord] = field(default_factory=dict)
    """The record of each flight, by callsign."""
    alerts: list[Alert] = field(default_factory=list)
    open_exchanges: list[Exchange] = field(default_factory=list)
    """The channel's state after this event."""

    @cached_property
    def names(self) -> list[str]:
        """The callsigns of its calls, before abbreviations are resolved."""
        return [call.callsign.icao for call in self.calls if call.callsign.icao]

    def clear_results(self) -> None:
        """Reset `records`, `alerts` and `open_exchanges` to new, empty collections."""
        self.records = {}
        self.alerts = []
        self.open_exchanges = []

    def get_record(self, callsign: str) -> FlightRecord:
        """Return the record for `callsign`, created if necessary."""
        return self.records.setdefault(callsign, FlightRecord(self.time))


class ChannelHistory:
    """The latest entries of one channel, sorted by `start_time` if `is_timed`, and otherwise in order of arrival."""

    def __init__(self, channel: str, is_timed: bool) -> None:
        self.channel = channel
        self.is_timed = is_timed
        self.last_key_time = 0.0
        self._entries: list[Entry] = []
        self._last_inserted: Entry | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def insert(self, entry: Entry, superseded: Sequence[Entry] = ()) -> Iterator[tuple[Entry, dict[str, FlightRecord]]]:
        """Add `entry`, remove `superseded`, which may include it, and pair the affected entries again.

        Yield each affected or removed entry with its previous records.
        """
        self.last_key_time = max(self.last_key_time, entry.key.time)
        index = self._find_index(entry)
        self._entries.insert(index, entry)
        removed_entries = [other for other in superseded if other in self._entries]
        changed_indices = list(map(self._find_index, [entry, *removed_entries]))
        first_index = min(map(self._find_first_affected_index, changed_indices))
        last_index = max(changed + len(self._get_later_entries(changed)) for changed in changed_indices)
        if entry not in removed_entries:
            self._last_inserted = entry
        for removed in removed_entries:
            self.remove(removed)
            previous_records = removed.records
            removed.clear_results()
            yield removed, previous_records
        for affected_index in range(first_index, last_index + 1 - len(removed_entries)):
            affected = self._entries[affected_index]
            previous_records = affected.records
            self._pair_entry(affected_index)
            yield affected, previous_records
        if len(self._entries) > MAX_ENTRIES:
            # The end that is farther from `entry` is dropped, so that a replay of older events is still paired.
            del self._entries[0 if index > MAX_ENTRIES // 2 else -1]

    def remove(self, entry: Entry) -> None:
        """Remove `entry`, if it is still present. Other entries are not paired again."""
        index = self._find_index(entry)
        if index < len(self._entries) and self._entries[index] is entry:
            del self._entries[index]

    def check_missing_readbacks(self, time: float) -> Iterator[Alert]:
        """Yield an alert for each open exchange whose deadline is before `time`. The state is unchanged."""
        for entry in dict.fromkeys([*self._entries[-1:], self._last_inserted]):
            if entry is None:
                continue
            for exchange in self._get_final_exchanges(entry):
                if time > exchange.deadline:
                    yield from exchange.check_missing_readback()

    def _get_final_exchanges(self, entry: Entry) -> list[Exchange]:
        """Return the exchanges that are open after `entry` and the events that closely follow it."""
        later = self._get_later_entries(self._find_index(entry)) if entry in self._entries else []
        return (later[-1] if later else entry).open_exchanges

    def _find_index(self, entry: Entry) -> int:
        return bisect_left(self._entries, self._get_sort_key(entry), key=self._get_sort_key)

    def _get_sort_key(self, entry: Entry) -> tuple[float, str, int]:
        start_time = entry.start_time if self.is_timed else 0
        return start_time, entry.key.channel_key, entry.key.sequence_number

    def _get_earlier_entries(self, index: int) -> list[Entry]:
        return self._select_nearby_entries(index, self._entries[max(0, index - MAX_CONTEXT_ENTRIES) : index])

    def _get_later_entries(self, index: int) -> list[Entry]:
        return self._select_nearby_entries(index, self._entries[index + 1 : index + 1 + MAX_CONTEXT_ENTRIES])

    def _select_nearby_entries(self, index: int, entries: list[Entry]) -> list[Entry]:
        start_time = self._entries[index].start_time
        if self.is_timed:  # the entries are sorted by time
            get_time = attrgetter("start_time")
            first_index = bisect_left(entries, start_time - SILENCE_TIMEOUT_SECONDS, key=get_time)
            return entries[first_index : bisect_right(entries, start_time + SILENCE_TIMEOUT_SECONDS, key=get_time)]
        return [entry for entry in entries if abs(entry.start_time - start_time) <= SILENCE_TIMEOUT_SECONDS]

    def _find_first_affected_index(self, index: int) -> int:
        """A new full callsign renames its earlier abbreviations, and a callsign can complete the previous call."""
        earlier = self._get_earlier_entries(index)
        earlier_names = set(_get_names(earlier))
        new_names = set(self._entries[index].names) - earlier_names
        short_names = {name for new_name in new_names for name in earlier_names if is_short_form(name, new_name)}
        if short_names:
            index = self._find_index(next(entry for entry in earlier if short_names.intersection(entry.names)))
        # The previous entry may also have been joined to the one that this entry now separates it from.
        return index - 1 if index and not self._entries[index - 1].calls[0].callsign.icao else index

    def _join_next_call(self, index: int) -> Event | None:
        """Return the call at `index` joined to the next one, if they can be two fragments of one readback."""
        if index + 1 == len(self._entries) or len(self._entries[index].calls) > 1:
            return None
        return join_readback(self._entries[index].calls[0], self._entries[index + 1].calls[0])

    def _pair_entry(self, index: int) -> None:
        entry = self._entries[index]
        entry.clear_results()
        previous_exchanges = self._entries[index - 1].open_exchanges if index else []
        for exchange in previous_exchanges:
            if entry.start_time > exchange.deadline:
                entry.alerts += exchange.check_missing_readback()
            elif entry.start_time >= get_start_time(exchange.event):  # otherwise an untimed recording has restarted
                entry.open_exchanges.append(exchange.copy())
        joined = self._join_next_call(index) if _get_unanswered_exchange(entry.open_exchanges) else None
        earlier = self._get_earlier_entries(index)
        calls = [joined] if joined else entry.calls
        for call in calls:
            callsign = resolve_callsign(call.callsign, _get_names(earlier), _get_names(self._get_later_entries(index)))
            if callsign:
                entry.get_record(callsign).calls.append(call)
            if call.HasField("time_uncertainty"):
                continue
            if call.role != ROLE_PILOT:
                _open_exchange(entry, call, callsign)
                continue
            for result in _pair_reply(entry, call, callsign, earlier):
                if isinstance(result, Alert):
                    entry.alerts.append(result)
                elif result.callsign:
                    entry.get_record(result.callsign).status_changes.append(result)


def _get_names(entries: Iterable[Entry]) -> Iterator[str]:
    return (name for entry in entries for name in entry.names)


def _get_unanswered_exchange(exchanges: list[Exchange]) -> Exchange | None:
    """Return the latest exchange, unless it has been answered or the controller has spoken since."""
    if exchanges and not (exchanges[-1].is_interrupted or exchanges[-1].is_answered):
        return exchanges[-1]
    return None


def _open_exchange(entry: Entry, call: Event, callsign: str) -> None:
    for exchange in entry.open_exchanges:
        if not any(exchange.event is other for other in entry.calls):
            exchange.record_controller_call(call, is_same_flight=bool(callsign) and exchange.callsign == callsign)
    entry.open_exchanges = [
        exchange for exchange in entry.open_exchanges[-_MAX_OPEN_EXCHANGES:] if exchange.pending_instructions
    ]
    # If its callsign was not recognised, an instruction sets no clearance, but its readback can still be checked.
    readback_instructions = clearances.get_readback_instructions(call)
    if readback_instructions:
        entry.open_exchanges.append(Exchange(call, callsign, readback_instructions))


def _pair_reply(entry: Entry, reply: Event, callsign: str, earlier: list[Entry]) -> Iterator[Alert | StatusChange]:
    flight_exchanges = [exchange for exchange in entry.open_exchanges if callsign and exchange.callsign == callsign]
    latest = _get_unanswered_exchange(entry.open_exchanges)
    if latest and latest not in flight_exchanges and callsign and latest.names_another_aircraft(reply):
        flight_calls = [
            call for other in earlier if callsign in other.records for call in other.records[callsign].calls
        ]
        # A flight that checks in states the clearance that it was given on its previous channel.
        if flight_calls or not reply.HasField("unit"):
            yield from latest.check_other_aircraft(reply, _get_current_instructions(flight_calls))
        if latest.is_answered:
            return
    elif latest and not flight_exchanges:
        if callsign and _may_be_addressee(latest, reply):
            entry.get_record(callsign).possible_instructions += latest.pending_instructions
        yield from latest.check_readback(reply, is_identified=not is_first_call(reply))
    for exchange in flight_exchanges:
        yield from exchange.check_readback(reply, is_identified=True)


def _may_be_addressee(exchange: Exchange, reply: Event) -> bool:
    """Return whether `reply` suggests that the instructions of `exchange` were for the flight that it names."""
    if is_first_call(reply):
        return False
    reply_kinds = set(map(clearances.get_item_kind, get_all_instructions(reply)))
    pending_kinds = map(clearances.get_item_kind, exchange.pending_instructions)
    return not exchange.callsign or not reply_kinds.isdisjoint(pending_kinds)


def _get_current_instructions(calls: list[Event]) -> list[Instruction]:
    """Return the latest instruction of each kind that a controller gave in `calls`, or the first call reported."""
    instructions = {}
    for index, call in enumerate(calls):
        if call.role == ROLE_PILOT and index > 0:
            continue
        for instruction in get_all_instructions(call):
            kind = clearances.get_item_kind(instruction)
            if kind:
                instructions[kind, clearances.is_conditional(instruction)] = instruction
    return list(instructions.values())
