"""Finds a flight's events: those with its callsign, those with a short form of it, and the replies to both.

Matches are inferred when they are read, so they do not depend on the order in which the events were stored.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from atcsense.archive import schema
from atcsense.archive.keys import MICROSECONDS_PER_SECOND
from atcsense.archive.tokens import build_callsign_tag, compute_tag_term, strip_leading_zeros
from atcsense.errors import InputError
from atcsense.flights.formats.reports import normalise_callsign
from atcsense.flights.similarity import is_short_form
from atcsense.follow.exchange import READBACK_TIMEOUT_SECONDS
from atcsense.follow.expiry import SILENCE_TIMEOUT_SECONDS
from atcsense.follow.flight_registry import resolve_callsign
from atcsense.v1 import archive_pb2 as pb
from atcsense.v1.event_pb2 import ROLE_UNSPECIFIED, Callsign

MAX_EXCHANGE_SECONDS = 120
"""How long after the start of a call with the callsign a reply without one can start."""

_SHORT_FORM_RANGE = SILENCE_TIMEOUT_SECONDS * MICROSECONDS_PER_SECOND
_REPLY_RANGE = MAX_EXCHANGE_SECONDS * MICROSECONDS_PER_SECOND
_MAX_REPLY_GAP = READBACK_TIMEOUT_SECONDS * MICROSECONDS_PER_SECOND
_MATCH_RANGE = _SHORT_FORM_RANGE + _REPLY_RANGE  # every match is this close to an event with the full callsign
_WINDOW_LENGTH = 3 * 3600 * MICROSECONDS_PER_SECOND

_events = schema.events.c
_terms = schema.terms.c


class Match(NamedTuple):
    """An event of the flight."""

    time: int
    row_id: int
    match_type: pb.CallsignMatch


class _Call(NamedTuple):
    """The columns of an event that matching needs."""

    time: int
    row_id: int
    channel_key: int
    producer_start_time: int
    producer_end_time: int
    role: int
    callsigns: str
    is_in_pool: bool
    is_first_call: bool


def parse_callsign(text: str) -> str:
    """Return `text` in capitals and digits. Raise InputError if it is no callsign."""
    callsign = normalise_callsign(text)
    if not callsign:
        raise InputError(f"{text[:40]!r} is not a callsign; write it in letters and digits, such as CSA123")
    return callsign


def iter_matches(
    connection: Connection,
    callsign: str,
    start_time: int,
    end_time: int,
    newest_first: bool,
    *,
    ignore_leading_zeros: bool = False,
) -> Iterator[Match]:
    """Yield the events of `callsign` from `start_time` (inclusive) to `end_time` (exclusive), in microseconds.

    With `ignore_leading_zeros`, BAW041 and BAW41 are the same callsign.
    """

    def is_callsign(name: str) -> bool:
        return strip_leading_zeros(name) == strip_leading_zeros(callsign) if ignore_leading_zeros else name == callsign

    term = compute_tag_term(build_callsign_tag(callsign))
    nearest_time = func.max(_terms.time) if newest_first else func.min(_terms.time)
    while start_time < end_time:
        is_in_range = _terms.time.between(start_time - _MATCH_RANGE, end_time + _MATCH_RANGE)
        anchor_time = connection.scalar(select(nearest_time).where(_terms.term == term, is_in_range))
        if anchor_time is None:
            return
        if newest_first:
            window_end = min(end_time, anchor_time + _MATCH_RANGE + 1)
            window_start = max(start_time, window_end - _WINDOW_LENGTH)
            end_time = window_start
        else:
            window_start = max(start_time, anchor_time - _MATCH_RANGE)
            window_end = min(end_time, window_start + _WINDOW_LENGTH)
            start_time = window_end
        yield from sorted(_match_window(connection, is_callsign, term, window_start, window_end), reverse=newest_first)


def _match_window(
    connection: Connection, is_callsign: Callable[[str], bool], term: int, start_time: int, end_time: int
) -> Iterator[Match]:
    frequencies = (
        select(_events.frequency_key, func.min(_terms.time), func.max(_terms.time))
        .join_from(schema.terms, schema.events, _events.row_id == _terms.event_row_id)
        .where(_terms.term == term, _terms.time.between(start_time - _MATCH_RANGE, end_time + _MATCH_RANGE))
        .group_by(_events.frequency_key)
    )
    for frequency_key, first_time, last_time in connection.execute(frequencies).all():
        # A short form at the edge of the range is resolved with the callsigns beyond that edge.
        context_start = max(start_time, first_time - _MATCH_RANGE) - _MATCH_RANGE
        context_end = min(end_time, last_time + _MATCH_RANGE) + _MATCH_RANGE
        query = (
            select(*(_events[name] for name in _Call._fields))
            .where(_events.frequency_key == frequency_key, _events.time.between(context_start, context_end))
            .order_by(_events.time, _events.row_id)
        )
        calls = list(map(_Call._make, connection.execute(query).all()))
        yield from (match for match in _match_calls(is_callsign, calls) if start_time <= match.time < end_time)


def _match_calls(is_callsign: Callable[[str], bool], calls: Sequence[_Call]) -> Iterator[Match]:
    """Yield the matches among `calls`, which are the consecutive events of one frequency or of coupled channels."""
    names = {name for call in calls for name in call.callsigns.split()}
    full_forms = set(filter(is_callsign, names))
    short_forms = {name for name in names for full_form in full_forms if is_short_form(name, full_form)}
    exchange_start_time = 0
    previous_matches: list[_Call] = []
    for indexes in _group_simultaneous_calls(calls):
        matched_calls = []
        for index in indexes:
            call = calls[index]
            call_names = call.callsigns.split()
            if not call_names:
                is_in_exchange = call.time - exchange_start_time <= _REPLY_RANGE
                if not (is_in_exchange and any(_is_reply(call, previous) for previous in previous_matches)):
                    continue
                match_type = pb.CALLSIGN_MATCH_INFERRED_REPLY
            elif full_forms.intersection(call_names):
                match_type = pb.CALLSIGN_MATCH_EXACT
            elif short_forms.intersection(call_names) and full_forms.intersection(_resolve_callsigns(calls, index)):
                match_type = pb.CALLSIGN_MATCH_INFERRED_SHORT_FORM
            else:
                continue
            if call_names:
                exchange_start_time = call.time
            matched_calls.append(call)
            yield Match(call.time, call.row_id, match_type)
        previous_matches = matched_calls


def _group_simultaneous_calls(calls: Sequence[_Call]) -> list[list[int]]:
    """Return the indexes of `calls` in groups. The copies of one transmission on coupled channels are one group."""
    groups: list[list[int]] = []
    for index, call in enumerate(calls):
        if groups and all(_is_simultaneous(call, calls[other_index]) for other_index in groups[-1]):
            groups[-1].append(index)
        else:
            groups.append([index])
    return groups


def _is_simultaneous(call: _Call, earlier: _Call) -> bool:
    """Return whether the calls are on different channels, and overlap for at least half of the shorter one."""
    if call.channel_key == earlier.channel_key:
        return False
    overlap = min(call.producer_end_time, earlier.producer_end_time) - call.producer_start_time
    return 2 * overlap >= min(item.producer_end_time - item.producer_start_time for item in (call, earlier))


def _is_reply(call: _Call, previous: _Call) -> bool:
    is_same_party = call.role == previous.role != ROLE_UNSPECIFIED
    is_in_time = previous.producer_start_time <= call.producer_start_time <= previous.producer_end_time + _MAX_REPLY_GAP
    return is_in_time and not is_same_party and not call.is_first_call


def _resolve_callsigns(calls: Sequence[_Call], index: int) -> Iterator[str]:
    """Yield the full form of each callsign of the call at `index`, by the follower's rule."""
    call = calls[index]

    def get_nearby_names(others: Sequence[_Call]) -> list[str]:
        nearby_calls = (other for other in others if abs(other.time - call.time) <= _SHORT_FORM_RANGE)
        return [name for other in nearby_calls for name in other.callsigns.split()]

    earlier_names = get_nearby_names(calls[:index])
    later_names = get_nearby_names(calls[index + 1 :])
    for position, name in enumerate(call.callsigns.split()):
        is_in_pool = call.is_in_pool and position == 0  # only the first callsign is checked against the pool
        yield resolve_callsign(Callsign(icao=name, in_pool=is_in_pool), earlier_names, later_names)
