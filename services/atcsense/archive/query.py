"""Validates a search request, and encodes its cursor."""

from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from atcsense.archive import limits
from atcsense.archive.callsigns import parse_callsign
from atcsense.archive.keys import MAX_TIME, MIN_TIME, compute_key
from atcsense.archive.tokens import build_channel_tag, build_intent_tag, parse_phrases
from atcsense.errors import InputError
from atcsense.v1.archive_pb2 import SearchEventsRequest

_MAX_CURSOR_LENGTH = 60


class Position(NamedTuple):
    """An event's position in the order of results."""

    time: int
    row_id: int


@dataclass(frozen=True)
class Query:
    """A valid request. Times are in microseconds, and exclude those that earlier pages have passed."""

    start_time: int
    end_time: int
    callsign: str
    role: int
    alert_kinds: list[int]
    tag_groups: list[list[str]]
    """An event must have a tag of each group."""
    phrases: list[list[str]]
    newest_first: bool
    page_size: int
    previous_position: Position | None
    """Of the last result of the previous page."""
    fingerprint: str
    """A hash of the request's filters and order."""

    def format_cursor(self, position: Position) -> str:
        """Return the cursor for the results after `position`."""
        return f"{self.fingerprint}.{position.time}.{position.row_id}"


def parse_request(request: SearchEventsRequest) -> Query:
    """Return the query for `request`. Raise InputError if a field is invalid or exceeds its limit."""
    _check_limits(request)
    start_time = _parse_time(request.start_time, "start_time") if request.HasField("start_time") else MIN_TIME
    end_time = _parse_time(request.end_time, "end_time") if request.HasField("end_time") else MAX_TIME
    if end_time < start_time:
        raise InputError("the search's end_time is before its start_time")
    phrases = parse_phrases(request.words)
    if request.words.strip() and not phrases:
        raise InputError("the search's words contain no English or Mandarin word and no number")
    fingerprint = _compute_fingerprint(request)
    position = _parse_cursor(request.cursor, fingerprint) if request.cursor else None
    if position and request.newest_first:
        end_time = min(end_time, position.time + 1)
    elif position:
        start_time = max(start_time, position.time)
    tag_groups = [set(map(build_channel_tag, request.channels)), set(map(build_intent_tag, request.intents))]
    return Query(
        start_time=start_time,
        end_time=end_time,
        callsign=parse_callsign(request.callsign) if request.callsign else "",
        role=request.role,
        alert_kinds=list(request.alert_kinds),
        tag_groups=[sorted(tags) for tags in tag_groups if tags],
        phrases=phrases,
        newest_first=request.newest_first,
        page_size=request.page_size or limits.DEFAULT_PAGE_SIZE,
        previous_position=position,
        fingerprint=fingerprint,
    )


def _check_limits(request: SearchEventsRequest) -> None:
    if request.page_size > limits.MAX_PAGE_SIZE:
        raise InputError(f"page_size is {request.page_size}, but the limit is {limits.MAX_PAGE_SIZE}; use the cursor")
    if len(request.words) > limits.MAX_WORDS_LENGTH:
        raise InputError(f"words has {len(request.words)} characters, but the limit is {limits.MAX_WORDS_LENGTH}")
    for field_name in ("channels", "intents", "alert_kinds"):
        value_count = len(getattr(request, field_name))
        if value_count > limits.MAX_FILTER_VALUES:
            raise InputError(f"{field_name} has {value_count} values, but the limit is {limits.MAX_FILTER_VALUES}")


def _parse_time(time: Timestamp, field_name: str) -> int:
    try:
        return time.ToMicroseconds()
    except ValueError:
        raise InputError(f"the search's {field_name} is not a valid timestamp from year 1 to 9999") from None


def _compute_fingerprint(request: SearchEventsRequest) -> str:
    filters = SearchEventsRequest()
    filters.CopyFrom(request)
    filters.ClearField("cursor")
    filters.ClearField("page_size")
    return compute_key(filters.SerializeToString(deterministic=True))[:4].hex()


def _parse_cursor(cursor: str, fingerprint: str) -> Position:
    malformed_error = InputError("the cursor is malformed; pass the next_cursor of the previous page")
    try:
        cursor_fingerprint, time, row_id = cursor[:_MAX_CURSOR_LENGTH].split(".")
        position = Position(int(time), int(row_id))
    except ValueError:
        raise malformed_error from None
    if not all(MIN_TIME <= value <= MAX_TIME for value in position):
        raise malformed_error
    if cursor_fingerprint != fingerprint:
        raise InputError("the cursor belongs to another search; only page_size may change between pages")
    return position
