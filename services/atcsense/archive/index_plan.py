"""Chooses the terms of the inverted index that a search reads.

The most selective terms are found by counting their entries, because neither database has statistics for each term.
"""

from typing import NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, Select, bindparam, func, select

from atcsense.archive import schema
from atcsense.archive.query import Query
from atcsense.archive.tokens import TermRange, compute_phrase_ranges, compute_tag_term

MAX_COUNTED_ENTRIES = 5000
"""A range with this many entries is so common that a scan in time order soon fills a page."""

_MAX_PHRASE_RANGES = 16
_MAX_REQUIRED_TERMS = 2

_terms = schema.terms.c


class IndexPlan(NamedTuple):
    """Every result has a term in one of `ranges`, and all of `required_terms`."""

    ranges: list[TermRange]
    required_terms: list[int]


def _select_count(*conditions: ColumnElement[bool]) -> Select[int]:
    entries = select(_terms.term).where(*conditions).order_by(_terms.term).limit(bindparam("limit", type_=BigInteger))
    return select(func.count()).select_from(entries.subquery())


_COUNT_RANGE_ENTRIES = _select_count(_terms.term.between(bindparam("first"), bindparam("last")))
_COUNT_TERM_ENTRIES = _select_count(
    _terms.term == bindparam("first"), _terms.time >= bindparam("start_time"), _terms.time < bindparam("end_time")
)


def choose_index_plan(connection: Connection, query: Query) -> IndexPlan | None:
    """Return the plan for `query`, or None if a scan of the events in time order is faster."""
    phrase_ranges = dict.fromkeys(item for phrase in query.phrases for item in compute_phrase_ranges(phrase))
    options = [[term_range] for term_range in phrase_ranges][:_MAX_PHRASE_RANGES]
    options += [[TermRange(term, term) for term in map(compute_tag_term, tags)] for tags in query.tag_groups]
    counted_options = []
    for ranges in options:
        entry_count = sum(_count_entries(connection, query, term_range) for term_range in ranges)
        if entry_count <= query.page_size:
            return IndexPlan(ranges, [])
        # The entries of a single term need no sorting, so reading them is never slower than the scan.
        if entry_count < MAX_COUNTED_ENTRIES or ranges[0].is_single_term:
            counted_options.append((entry_count, ranges))
    if not counted_options:
        return None
    best_ranges, *other_options = (ranges for _, ranges in sorted(counted_options))
    # Testing another term reads adjacent index pages, which is cheaper than reading the event.
    required_terms = [ranges[0].first for ranges in other_options if len(ranges) == 1 and ranges[0].is_single_term]
    return IndexPlan(best_ranges, required_terms[:_MAX_REQUIRED_TERMS])


def _count_entries(connection: Connection, query: Query, term_range: TermRange) -> int:
    """Return how many index entries a search of `term_range` reads, up to `MAX_COUNTED_ENTRIES`."""
    statement = _COUNT_TERM_ENTRIES if term_range.is_single_term else _COUNT_RANGE_ENTRIES
    parameters = {"start_time": query.start_time, "end_time": query.end_time, "limit": MAX_COUNTED_ENTRIES}
    return connection.execute(statement, parameters | term_range._asdict()).scalar_one()
