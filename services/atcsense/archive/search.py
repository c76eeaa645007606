"""Executes a search.

The filters on the events table decide what matches. The inverted index only selects the candidates.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, islice

from sqlalchemy import ColumnElement, Connection, Select, exists, or_, select

from atcsense.archive import schema
from atcsense.archive.callsigns import Match, iter_matches
from atcsense.archive.index_plan import choose_index_plan
from atcsense.archive.limits import MAX_PAGE_BYTES
from atcsense.archive.query import Position, Query
from atcsense.archive.tokens import TermRange, join_tokens
from atcsense.v1.archive_pb2 import CALLSIGN_MATCH_UNSPECIFIED, SearchEventsResponse

_events = schema.events.c
_terms = schema.terms.c
_alerts = schema.alerts.c


def search_events(connection: Connection, query: Query) -> SearchEventsResponse:
    """Return one page of the results of `query`."""
    find_matches = _find_callsign_matches if query.callsign else _find_matches
    matches = list(islice(find_matches(connection, query), query.page_size + 1))
    response = _load_results(connection, matches[: query.page_size])
    if len(response.results) < len(matches):
        last_match = matches[len(response.results) - 1]
        response.next_cursor = query.format_cursor(Position(last_match.time, last_match.row_id))
    return response


def _find_callsign_matches(connection: Connection, query: Query) -> Iterator[Match]:
    candidates = iter_matches(
        connection, query.callsign, query.start_time, query.end_time, query.newest_first, ignore_leading_zeros=True
    )
    filters = [*_build_filters(query), *_build_cursor_filters(query, _events.time, _events.row_id)]
    if not filters:
        yield from candidates
        return
    for batch in batched(candidates, query.page_size + 1, strict=False):
        is_candidate = _events.row_id.in_([match.row_id for match in batch])
        row_ids = set(connection.scalars(select(_events.row_id).where(is_candidate, *filters)))
        yield from (match for match in batch if match.row_id in row_ids)


def _find_matches(connection: Connection, query: Query) -> Iterator[Match]:
    plan = choose_index_plan(connection, query)
    if plan is None:
        statements = [_select_page(query, _events.time, _events.row_id)]
    else:
        is_indexed_event = _events.row_id == _terms.event_row_id
        indexed_page = _select_page(query, _terms.time, _terms.event_row_id)
        indexed_page = indexed_page.join_from(schema.terms, schema.events, is_indexed_event)
        indexed_page = indexed_page.where(*map(_build_term_filter, plan.required_terms))
        statements = [_restrict_to_range(indexed_page, term_range) for term_range in plan.ranges]
    positions = {Position(*row) for statement in statements for row in connection.execute(statement)}
    for position in sorted(positions, reverse=query.newest_first):
        yield Match(position.time, position.row_id, CALLSIGN_MATCH_UNSPECIFIED)


def _restrict_to_range(statement: Select[int, int], term_range: TermRange) -> Select[int, int]:
    if term_range.is_single_term:
        return statement.where(_terms.term == term_range.first)
    return statement.where(_terms.term.between(*term_range)).distinct()  # an event can have several terms in a range


def _select_page(query: Query, time: ColumnElement[int], row_id: ColumnElement[int]) -> Select[int, int]:
    order = [time.desc(), row_id.desc()] if query.newest_first else [time, row_id]
    return (
        select(time, row_id)
        .where(time >= query.start_time, time < query.end_time)
        .where(*_build_filters(query), *_build_cursor_filters(query, time, row_id))
        .order_by(*order)
        .limit(query.page_size + 1)
    )


def _build_filters(query: Query) -> Iterator[ColumnElement[bool]]:
    if query.role:
        yield _events.role == query.role
    for phrase in query.phrases:
        yield _build_token_filter(phrase)
    for tags in query.tag_groups:
        yield or_(*(_build_token_filter([tag]) for tag in tags))
    if query.alert_kinds:
        yield _events.key.in_(select(_alerts.event_key).where(_alerts.kind.in_(query.alert_kinds)))


def _build_token_filter(tokens: Sequence[str]) -> ColumnElement[bool]:
    return _events.tokens.contains(join_tokens(tokens), autoescape=True)


def _build_cursor_filters(
    query: Query, time: ColumnElement[int], row_id: ColumnElement[int]
) -> Iterator[ColumnElement[bool]]:
    previous = query.previous_position
    if previous and query.newest_first:
        yield or_(time < previous.time, row_id < previous.row_id)
    elif previous:
        yield or_(time > previous.time, row_id > previous.row_id)


def _build_term_filter(term: int) -> ColumnElement[bool]:
    """Return whether the event of a row of the inverted index also has `term`."""
    other = schema.terms.alias().c
    return exists().where(other.term == term, other.time == _terms.time, other.event_row_id == _terms.event_row_id)


def _load_results(connection: Connection, matches: Sequence[Match]) -> SearchEventsResponse:
    """Return the results for `matches`, or for as many of the first ones as fit in `MAX_PAGE_BYTES`."""
    is_match = _events.row_id.in_([match.row_id for match in matches])
    has_audio = exists().where(schema.audio.c.key == _events.key).label("has_audio")
    event_query = select(_events.row_id, _events.key, _events.message, has_audio).where(is_match)
    rows = {row.row_id: row for row in connection.execute(event_query).all()}
    alert_query = select(_alerts.event_key, _alerts.message).order_by(_alerts.row_id)
    alerts_by_event = defaultdict(list)
    for alert in connection.execute(alert_query.where(_alerts.event_key.in_([row.key for row in rows.values()]))):
        alerts_by_event[alert.event_key].append(alert.message)

    response = SearchEventsResponse()
    size_bytes = 0
    for match in matches:
        row = rows[match.row_id]
        size_bytes += len(row.message) + sum(map(len, alerts_by_event[row.key]))
        if size_bytes > MAX_PAGE_BYTES and response.results:
            break
        result = response.results.add(callsign_match=match.match_type, has_audio=row.has_audio)
        result.event.ParseFromString(row.message)
        result.time.FromMicroseconds(match.time)
        for message in alerts_by_event[row.key]:
            result.alerts.add().ParseFromString(message)
    return response
