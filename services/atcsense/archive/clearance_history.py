"""Reads a flight's clearance at a past time."""

from sqlalchemy import Connection, func, select

from atcsense.archive import schema
from atcsense.archive.callsigns import iter_matches
from atcsense.archive.keys import MICROSECONDS_PER_SECOND, compute_integer_key, to_microseconds
from atcsense.follow.expiry import SILENCE_TIMEOUT_SECONDS, remove_expired_items
from atcsense.v1.archive_pb2 import CALLSIGN_MATCH_INFERRED_REPLY
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Clearance

_SILENCE_TIMEOUT = SILENCE_TIMEOUT_SECONDS * MICROSECONDS_PER_SECOND
_MAX_REORDERING = 60 * MICROSECONDS_PER_SECOND

_clearances = schema.clearances.c


def read_clearance(connection: Connection, callsign: str, time: float) -> Clearance | None:
    """Return the clearance of `callsign` at `time`, in seconds since 1970, or None if the flight had expired.

    Expiry is applied here, because a follower that was stopped has stored no version for it.
    """
    end_time = to_microseconds(time)
    is_candidate = (_clearances.callsign_key == compute_integer_key(callsign)) & (_clearances.time <= end_time)
    version_time = connection.scalar(select(func.max(_clearances.time)).where(is_candidate))
    earliest_time = end_time if version_time is None else version_time

    last_row_id = None
    first_call_time = end_time
    for match in iter_matches(connection, callsign, earliest_time - _SILENCE_TIMEOUT, end_time + 1, newest_first=True):
        if first_call_time - match.time > _SILENCE_TIMEOUT:
            break
        if match.match_type != CALLSIGN_MATCH_INFERRED_REPLY:
            last_row_id = last_row_id or match.row_id
            first_call_time = match.time
    if last_row_id is None:
        return None

    if version_time is None or version_time < first_call_time:  # the version belongs to an earlier flight
        event_query = select(schema.events.c.message).where(schema.events.c.row_id == last_row_id)
        event = Event.FromString(connection.execute(event_query).scalar_one())
        return Clearance(callsign=callsign, channel=event.channel or event.source)
    # Events on different channels can arrive out of order. The version that was stored last includes all of them.
    version_query = select(_clearances.row_id, _clearances.message)
    versions = connection.execute(version_query.where(is_candidate, _clearances.time >= version_time - _MAX_REORDERING))
    clearance = Clearance.FromString(max(versions, key=lambda version: version.row_id).message)
    remove_expired_items(clearance, time)
    return clearance
