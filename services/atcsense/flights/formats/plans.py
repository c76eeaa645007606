"""Tracks ICAO flight plans (FPL) through their follow-up messages (CHG, DLA, DEP, ARR and CNL)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from atcsense.core.types import Seconds
from atcsense.flights.formats import plan_messages
from atcsense.flights.formats.plan_messages import (
    CALLSIGN_FIELD,
    DEPARTURE_FIELD,
    OTHER_INFORMATION_FIELD,
    Fields,
    MessageParser,
    PlanMessage,
    parse_aerodrome,
    parse_date_of_flight,
    parse_destination,
    parse_route_fixes,
    parse_time,
)
from atcsense.flights.formats.reports import Epoch, build_report, normalise_callsign, resolve_time_of_day
from atcsense.v1.flight_pb2 import Flight

_HOUR = 3600
_DAY = 24 * _HOUR
_MARGIN_BEFORE_OFF_BLOCK_SECONDS = _HOUR  # a crew requests its clearance well in advance
_MARGIN_AFTER_ESTIMATED_ARRIVAL_SECONDS = 2 * _HOUR  # flights are delayed, and arrival messages are not always sent
_MARGIN_AFTER_ARRIVAL_SECONDS = _HOUR / 2  # the aircraft still has to taxi in
_DEFAULT_FLIGHT_DURATION_SECONDS = 6 * _HOUR
_REFILING_WINDOW_SECONDS = 3 * _HOUR  # an FPL replaces a plan whose off-block time is this close
_RETENTION_AFTER_EXPIRY_SECONDS = _DAY
_EVICTION_INTERVAL_SECONDS = _HOUR
# A time of day resolves to within 12 h of a reference time. These shift the reference: an off-block time is more likely
# in the future than in the past, and a landing follows its off-block time.
_OFF_BLOCK_REFERENCE_OFFSET_SECONDS = 3 * _HOUR
_LANDING_REFERENCE_OFFSET_SECONDS = 9 * _HOUR
# How far the time in a follow-up's field 13 may be before and after its plan's off-block time. In CNL and CHG it is the
# plan's filed time, in DLA the new one, and in DEP and ARR the actual one.
_SAME_TIME_WINDOW = (_HOUR / 2, _HOUR / 2)
_TIME_WINDOW_BY_TYPE = {
    "CNL": _SAME_TIME_WINDOW,
    "CHG": _SAME_TIME_WINDOW,
    "DLA": (_HOUR / 2, 12 * _HOUR),
    "DEP": (_HOUR, 3 * _HOUR),
    "ARR": (_HOUR, 3 * _HOUR),
}
# How far after its receipt the off-block time of a live follow-up with no date of flight may be.
_MAX_UNDATED_LEAD_SECONDS = {
    "CNL": 15 * _HOUR,
    "CHG": 15 * _HOUR,
    "DLA": 15 * _HOUR,
    "DEP": 3 * _HOUR,
    "ARR": 3 * _HOUR,
}
_ID_TIME_FORMAT = "%Y%m%d%H%M"

_PlanKey = tuple[str, str]
"""A callsign and a departure aerodrome."""


@dataclass(eq=False)
class _Plan:
    """The current state of one flight plan."""

    id: str
    """Ends with the originally filed off-block time, in _ID_TIME_FORMAT."""
    off_block_time: Epoch
    date_of_flight: Epoch | None
    """None if no message has stated it."""
    flight_duration: Seconds = _DEFAULT_FLIGHT_DURATION_SECONDS
    flight: Flight = field(default_factory=Flight)
    """The callsign, route and other values accumulated from the messages."""
    has_departed: bool = False

    @classmethod
    def from_report(cls, report: Flight) -> Self:
        """Return the plan whose `to_report` produced `report`."""
        off_block_time = report.time.seconds + _MARGIN_BEFORE_OFF_BLOCK_SECONDS
        original_date = report.id[-10:-4]  # YYMMDD
        date_of_flight = parse_date_of_flight({OTHER_INFORMATION_FIELD: f"DOF/{original_date}"})
        flight_duration = report.valid_until.seconds - off_block_time - _MARGIN_AFTER_ESTIMATED_ARRIVAL_SECONDS
        return cls(report.id, off_block_time, date_of_flight, flight_duration, report)

    @property
    def original_off_block_time(self) -> Epoch:
        """The off-block time as first filed."""
        return datetime.strptime(self.id[-12:], _ID_TIME_FORMAT).replace(tzinfo=UTC).timestamp()

    @property
    def expiry_time(self) -> Epoch:
        """The time at which the flight leaves the pool if no ARR or CNL arrives."""
        return self.off_block_time + self.flight_duration + _MARGIN_AFTER_ESTIMATED_ARRIVAL_SECONDS

    def matches_date(self, date: Epoch | None) -> bool:
        """Return whether `date` is unstated or this plan's. After a delay past midnight, either date is accepted."""
        filed_date = self.date_of_flight or _truncate_to_date(self.original_off_block_time)
        return date in {None, filed_date, _truncate_to_date(self.off_block_time)}

    def matches_follow_up(self, message_type: str, fields: Fields) -> bool:
        """Return whether the date, destination and time in `fields` all match this plan, as far as they are stated."""
        destination = parse_destination(fields)
        if destination and self.flight.destination not in {"", destination}:
            return False
        if not self.matches_date(parse_date_of_flight(fields)):
            return False
        time_of_day = parse_time(fields[DEPARTURE_FIELD])
        if time_of_day is None:
            return True
        window = _SAME_TIME_WINDOW if self.has_departed else _TIME_WINDOW_BY_TYPE[message_type]
        if _is_in_window(time_of_day, self.off_block_time, window):
            return True
        return _is_in_window(time_of_day, self.original_off_block_time, _SAME_TIME_WINDOW)

    def apply_fields(self, fields: Fields) -> None:
        """Update `flight` and `flight_duration` from `fields`."""
        for field_number, text in fields.items():
            match field_number:
                case plan_messages.CALLSIGN_FIELD:
                    callsign, _, ssr_mode_and_code = text.partition("/")
                    self.flight.MergeFrom(build_report(0, callsign=callsign, squawk=ssr_mode_and_code[1:]))
                case plan_messages.AIRCRAFT_TYPE_FIELD:
                    count_and_type = text.partition("/")[0]
                    self.flight.aircraft_type = count_and_type.lstrip("0123456789")
                case plan_messages.DEPARTURE_FIELD:
                    self.flight.departure = parse_aerodrome(text)
                case plan_messages.ROUTE_FIELD:
                    self.flight.route[:] = parse_route_fixes(text)
                case plan_messages.DESTINATION_FIELD:
                    self.flight.destination = parse_aerodrome(text)
                    self.flight_duration = parse_time(text) or self.flight_duration
                case plan_messages.OTHER_INFORMATION_FIELD:
                    values = dict(re.findall(r"\b(REG|CODE)/ ?(\w+)", text))
                    self.flight.MergeFrom(build_report(0, registration=values.get("REG"), address=values.get("CODE")))

    def to_report(self, end_time: Epoch | None = None) -> Flight:
        """Return a report that adds the flight to the pool or, if `end_time` is given, removes it at that time."""
        report_time = self.off_block_time - _MARGIN_BEFORE_OFF_BLOCK_SECONDS if end_time is None else end_time
        report = Flight()
        report.CopyFrom(self.flight)
        report.MergeFrom(build_report(report_time, id=self.id))
        report.valid_until.FromSeconds(round(self.expiry_time))
        report.ended = end_time is not None
        return report


class PlanDecoder:
    """Decodes flight plan messages. It stores the open plans, because a follow-up contains only the changed fields.

    `open_plans` is the last report of each plan that was open before a restart. If `recorded`, the `now` of `decode` is
    the start of the recording, not the time at which a message was sent.
    """

    def __init__(self, open_plans: Iterable[Flight] = (), *, recorded: bool = False) -> None:
        self._is_recorded = recorded
        self._parser = MessageParser()
        # A key may have several plans: the next day's plan is often filed before the current flight has landed.
        self._plans: dict[_PlanKey, list[_Plan]] = {}
        self._last_eviction_time: Epoch = 0
        for report in open_plans:
            self._store_plan(_Plan.from_report(report))

    def decode(self, data: bytes, now: Epoch) -> list[Flight]:
        """Return a report for each plan that the messages completed by `data` create, change or end."""
        messages = self._parser.parse(data)
        self._evict_expired_plans(now)
        return [report for message in messages for report in self._apply_message(message, now)]

    def _store_plan(self, plan: _Plan) -> None:
        self._plans.setdefault((plan.flight.callsign, plan.flight.departure), []).append(plan)

    def _evict_expired_plans(self, now: Epoch) -> None:
        if now <= self._last_eviction_time + _EVICTION_INTERVAL_SECONDS:
            return
        retained_plans = {
            key: [plan for plan in plans if plan.expiry_time + _RETENTION_AFTER_EXPIRY_SECONDS > now]
            for key, plans in self._plans.items()
        }
        self._plans = {key: plans for key, plans in retained_plans.items() if plans}
        self._last_eviction_time = now

    def _apply_message(self, message: PlanMessage, now: Epoch) -> list[Flight]:
        fields = message.fields
        callsign = normalise_callsign(fields[CALLSIGN_FIELD].partition("/")[0])
        departure = parse_aerodrome(fields[DEPARTURE_FIELD])
        if not (callsign and departure):
            return []
        plan = self._pop_or_create_plan(message, (callsign, departure), now)
        plan.apply_fields(fields)
        if message.type == "CNL":
            return [plan.to_report(end_time=now - 1)]
        if message.type == "ARR":
            landing_time = _resolve_landing_time(message, plan, now)
            return [plan.to_report(end_time=landing_time + _MARGIN_AFTER_ARRIVAL_SECONDS)]

        previous_callsign_report = plan.to_report(end_time=now - 1)
        if message.type == "DEP":
            plan.has_departed = True
        if message.type == "CHG":
            amendments = message.amendments
            plan.apply_fields(amendments)
            plan.date_of_flight = parse_date_of_flight(amendments) or plan.date_of_flight
            fields = {**fields, **amendments}
        if message.type in {"DLA", "DEP"}:
            # The date in these messages is the originally filed one, but their time may be after midnight.
            fields = {DEPARTURE_FIELD: fields[DEPARTURE_FIELD]}
        plan.off_block_time = _resolve_off_block_time(fields, plan.off_block_time)
        self._store_plan(plan)
        if previous_callsign_report.callsign != plan.flight.callsign:
            return [previous_callsign_report, plan.to_report()]
        return [plan.to_report()]

    def _pop_or_create_plan(self, message: PlanMessage, key: _PlanKey, now: Epoch) -> _Plan:
        """Remove and return the stored plan that `message` refers to. If none matches, return a new plan."""
        fields = message.fields
        is_follow_up = message.type != "FPL"
        off_block_time = _resolve_off_block_time(fields, now)
        date_of_flight = parse_date_of_flight(fields)
        stored_plans = self._plans.get(key, [])
        candidates = [plan for plan in stored_plans if not is_follow_up or plan.matches_follow_up(message.type, fields)]
        if is_follow_up and date_of_flight is None and not self._is_recorded:
            max_off_block_time = now + _MAX_UNDATED_LEAD_SECONDS[message.type]
            candidates = [plan for plan in candidates if plan.off_block_time <= max_off_block_time]
            if off_block_time > max_off_block_time:
                off_block_time -= _DAY

        nearest_plan = min(candidates, key=lambda plan: abs(plan.off_block_time - off_block_time), default=None)
        if nearest_plan and is_follow_up:
            stored_plans.remove(nearest_plan)
            return nearest_plan
        if nearest_plan and abs(nearest_plan.off_block_time - off_block_time) < _REFILING_WINDOW_SECONDS:
            stored_plans.remove(nearest_plan)
            return _Plan(nearest_plan.id, off_block_time, date_of_flight)

        id_prefix = "-".join(key)
        id_suffix = datetime.fromtimestamp(off_block_time, UTC).strftime(_ID_TIME_FORMAT)
        if any(plan.id == f"{id_prefix}-{id_suffix}" for plan in stored_plans):  # the pool would replace that plan
            id_prefix += f"-{parse_destination(fields)}"
        return _Plan(f"{id_prefix}-{id_suffix}", off_block_time, date_of_flight)


def _truncate_to_date(timestamp: Epoch) -> Epoch:
    return timestamp // _DAY * _DAY


def _is_in_window(time_of_day: Seconds, reference_time: Epoch, window: tuple[Seconds, Seconds]) -> bool:
    seconds_before, seconds_after = window
    return (time_of_day - reference_time + seconds_before) % _DAY <= seconds_before + seconds_after


def _resolve_off_block_time(fields: Fields, reference_time: Epoch) -> Epoch:
    """Return the off-block time in `fields`. `reference_time` supplies a missing date or time."""
    time_of_day = parse_time(fields[DEPARTURE_FIELD])
    if time_of_day is None:
        return reference_time
    date_of_flight = parse_date_of_flight(fields)
    if date_of_flight is None:
        return resolve_time_of_day(time_of_day, reference_time + _OFF_BLOCK_REFERENCE_OFFSET_SECONDS)
    return date_of_flight + time_of_day


def _resolve_landing_time(arrival_message: PlanMessage, plan: _Plan, now: Epoch) -> Epoch:
    """Return the time in the last field of `arrival_message`, or `now` if it has none."""
    time_of_day = parse_time(arrival_message.values[-1])
    if time_of_day is None:
        return now
    return resolve_time_of_day(time_of_day, plan.off_block_time + _LANDING_REFERENCE_OFFSET_SECONDS)
