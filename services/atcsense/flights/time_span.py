"""Builds the context of a transmission whose time is known only to lie within an interval."""

from math import ceil

from atcsense.core.types import Seconds
from atcsense.flights.correction import EventCorrector
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.pool import HANDOVER_SECONDS, get_flight_name
from atcsense.v1.flight_pb2 import Context, Flight

_MAX_STEP_COUNT = 180


def get_context_during(corrector: EventCorrector, channel: str, start: Epoch | None, duration: Seconds) -> Context:
    """Return the context with every flight on `channel` from `start` until `duration` later.

    A flight is in the pool for at least HANDOVER_SECONDS, so querying at that interval finds each one. A `duration` of
    over three hours is queried at longer intervals. Raises UnavailableError if `corrector` does.
    """
    context = corrector.get_context(channel, start)
    if start is None or duration <= 0:
        return context
    step_count = min(ceil(duration / HANDOVER_SECONDS), _MAX_STEP_COUNT)
    flights = _index_by_name(context)
    for step in range(1, step_count + 1):
        later_context = corrector.get_context(channel, start + duration * step / step_count)
        context.incomplete |= later_context.incomplete
        flights = _index_by_name(later_context) | flights
    merged_context = Context(flights=flights.values())
    for flight in merged_context.flights:
        flight.ClearField("on_ground")  # valid for one instant, which may not be the time of the transmission
    context.ClearField("flights")
    context.MergeFrom(merged_context)
    return context


def _index_by_name(context: Context) -> dict[str, Flight]:
    return {get_flight_name(flight): flight for flight in context.flights}
