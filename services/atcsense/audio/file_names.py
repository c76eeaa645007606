"""Parses the start time and frequency that recorders write into a file's name."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath
from typing import NamedTuple

from atcsense.core.name_pattern import MONTH_NAMES, FileNaming, compile_pattern
from atcsense.v1.transmission_pb2 import Transmission

DEFAULT_NAMING = FileNaming()

_FLAGS = re.IGNORECASE | re.ASCII
_MONTH = rf"(?P<month>{'|'.join(MONTH_NAMES)})[a-z]{{0,6}}"
_YEAR = r"(?P<year>20\d\d)"
# All-numeric dates with the year last are not supported, since the order of their day and month is ambiguous.
_DATES = (
    rf"(?<!\d){_YEAR}(?P<date_separator>[-_.]?)(?P<month>\d\d)(?P=date_separator)(?P<day>\d\d)",
    rf"(?<![a-z]){_MONTH}[-_. ](?P<day>\d\d?),?[-_. ]{_YEAR}",
    rf"(?<!\d)(?P<day>\d\d?)[-_. ]?{_MONTH}[-_. ]?{_YEAR}",
)
_CLOCK = (
    r"(?P<time_separator>[-_T ]|--|__|[_ ]at[_ ]|(?=\d{6}(?!\d)))(?P<hour>\d\d|\d(?=[-_.:]\d\d(?!\d)))"
    r"(?:(?P<clock_separator>[-_.:]?|h)(?P<minute>\d\d)"
    r"(?:(?:(?P=clock_separator)|m)(?P<second>\d\d)(?:\.(?P<fraction>\d{1,6})(?![\d.]*[km]?hz)|s(?![a-z]))?)?)?(?!\d)"
    r"(?:[-_ ]?(?P<meridiem>[ap]m)(?![a-z]))?"
)
_OFFSET_MINUTES = r":?(?:00|30|45)"
_ZONE = (
    r"(?:(?:[-_ ]?(?:utc|gmt)|[_ ]?(?=\+))(?P<labelled_zone>[+-]\d\d?(?::?\d\d)?)(?!\d)"
    r"|[-_ ]?(?P<zone>z|utc|gmt)(?![a-z])"
    rf"|(?P<negative_zone>-(?:0\d|1[0-2])(?:{_OFFSET_MINUTES})?)(?!\d)"
    r"|[-_ ]?(?P<local_zone>(?:[ecmp]|a[ecwk]|nz)[sd]t|[cew]es?t|[bhijk]st|local)(?![a-z]))?"
)
_TIME_FORMATS = [
    re.compile(expression, _FLAGS)
    for expression in (
        # SDR++ always writes the day first.
        rf"\dHz_(?P<hour>\d\d)-(?P<minute>\d\d)-(?P<second>\d\d)_(?P<day>\d\d)-(?P<month>\d\d)-{_YEAR}(?!\d)",
        # trunk-recorder writes the talkgroup, Unix time and frequency.
        r"^\d+-(?P<epoch>1\d{9}|2\d{9})(?:\.(?P<fraction>\d{1,6}))?_\d{8,9}(?!\d)",
        *(date + _CLOCK + _ZONE for date in _DATES),
    )
]
_FREQUENCY_FORMATS = [
    re.compile(expression, _FLAGS)
    for expression in (
        r"(?<!\d)0*(?P<hz>[1-3]\d{8})[_ ]?hz",
        r"(?<!\d)0*(?P<khz>[1-3]\d{5}(?:\.\d{1,3})?)[_ ]?khz",
        r"(?<!\d)0?(?P<mhz>[1-3]\d\d(?:[._,]\d{1,6})?)[_ ]?mhz",
        r"_(?P<hz>1[0-3]\d{7}|[23]\d{8})(?!\d)",
    )
]
_HERTZ_PER_UNIT = {"hz": 1, "khz": 1000, "mhz": 1_000_000}
_MAX_FREQUENCY_HZ = 2**31 - 1
_MAX_ZONE_OFFSET = timedelta(hours=14)
_VALID_YEARS = range(1971, 2199)

type _Fields = Mapping[str, str]


class NameTime(NamedTuple):
    """The time in a file's name."""

    start: datetime
    """The earliest instant at which the file can start, in UTC."""
    period: timedelta | None = None
    """The hour or day that the file covers, if silence may have been removed from it."""
    ambiguity: timedelta = timedelta(0)
    """The interval between the two instants that a local time denotes when daylight saving time ends."""


def parse_time(path: PurePath, naming: FileNaming = DEFAULT_NAMING) -> NameTime | None:
    """Return the time in the name of `path`, or None if it is absent, impossible or ambiguous."""
    fields = _match_site_pattern(path, naming)
    if not ("year" in fields or "epoch" in fields):
        # The leftmost match takes precedence, since the end of Jan-02-2027_01_02_03 also looks like a date and an hour.
        leftmost_match = min(_search_formats(path, _TIME_FORMATS), key=re.Match.start, default=None)
        fields = _get_fields(leftmost_match)
    try:
        time = _build_time(fields, naming) if fields else None
    except ValueError, OverflowError:  # digits that only look like a date
        return None
    return time if time and time.start.year in _VALID_YEARS else None


def parse_start_time(path: PurePath, naming: FileNaming = DEFAULT_NAMING) -> datetime | None:
    """Return the `start` of `parse_time`, or None."""
    time = parse_time(path, naming)
    return time.start if time else None


def parse_frequency_hz(path: PurePath, naming: FileNaming = DEFAULT_NAMING) -> int | None:
    """Return the frequency in a name such as `twr_118700000.mp3` or `twr_118.7MHz.wav`, or None."""
    fields = {**_match_site_pattern(path, naming)}
    if fields.keys().isdisjoint(_HERTZ_PER_UNIT):
        fields.update(_get_fields(next(_search_formats(path, _FREQUENCY_FORMATS), None)))
    for unit, hertz_per_unit in _HERTZ_PER_UNIT.items():
        if unit in fields:
            hertz = round(float(re.sub("[_,]", ".", fields[unit])) * hertz_per_unit)
            return hertz if 0 < hertz <= _MAX_FREQUENCY_HZ else None
    return None


def set_transmission_time(transmission: Transmission, time: NameTime | None) -> None:
    """Set `start_time` and `time_uncertainty` from the transmission's `offset` in a file that starts at `time`."""
    transmission.ClearField("start_time")
    transmission.ClearField("time_uncertainty")
    if time is None:
        return
    offset = transmission.offset.ToTimedelta()
    transmission.start_time.FromDatetime(time.start + offset)
    uncertainty = time.ambiguity
    if time.period and offset < time.period:
        uncertainty += time.period - offset
    if uncertainty:
        transmission.time_uncertainty.FromTimedelta(uncertainty)


def _match_site_pattern(path: PurePath, naming: FileNaming) -> _Fields:
    if not naming.pattern:
        return {}
    component_count = naming.pattern.count("/") + 1
    path_tail = "/".join(path.parts[-component_count:])
    return _get_fields(compile_pattern(naming.pattern).match(path_tail))


def _search_formats(path: PurePath, formats: list[re.Pattern[str]]) -> Iterator[re.Match[str]]:
    return filter(None, (pattern.search(path.name) for pattern in formats))


def _get_fields(match: re.Match[str] | None) -> _Fields:
    return {group: text.lower() for group, text in match.groupdict().items() if text} if match else {}


def _build_time(fields: _Fields, naming: FileNaming) -> NameTime:
    """Return the time that `fields` denote. Raises ValueError if it is impossible or ambiguous."""
    microsecond = int(fields.get("fraction", "").ljust(6, "0"))
    if "epoch" in fields:
        return NameTime(datetime.fromtimestamp(int(fields["epoch"]), UTC).replace(microsecond=microsecond))
    year = fields["year"]
    month = fields["month"]
    local_time = datetime(
        int(year) if len(year) == 4 else 2000 + int(year),
        int(month) if month.isdigit() else MONTH_NAMES.index(month) + 1,
        int(fields["day"]),
        _get_hour(fields),
        int(fields.get("minute", 0)),
        int(fields.get("second", 0)),
        microsecond,
        _get_zone(fields, naming),
    )
    start = local_time.astimezone(UTC)
    ambiguity = local_time.replace(fold=1).astimezone(UTC) - start
    if ambiguity < timedelta(0):
        raise ValueError("the local time is skipped when daylight saving time starts")
    if "minute" in fields or naming.continuous:
        return NameTime(start, ambiguity=ambiguity)
    if "hour" in fields:
        return NameTime(start, timedelta(hours=1), ambiguity)
    day_length = (local_time + timedelta(days=1)).astimezone(UTC) - start
    return NameTime(start, day_length)


def _get_hour(fields: _Fields) -> int:
    hour = int(fields.get("hour", 0))
    # After a 24-hour time, "AM" means amplitude modulation. After hour 12, it can also mean midnight.
    if "meridiem" not in fields or (fields["meridiem"] == "am" and hour != 12):
        return hour
    if fields["meridiem"] == "am" and "time_separator" in fields and "at" not in fields["time_separator"]:
        raise ValueError("12 AM is midnight, or noon with amplitude modulation")
    return hour % 12 + (12 if fields["meridiem"] == "pm" else 0)


def _get_zone(fields: _Fields, naming: FileNaming) -> tzinfo:
    zone = fields.get("zone") or fields.get("labelled_zone")
    negative_zone = fields.get("negative_zone")
    # In other positions, a hyphen and digits are a sequence number or an end time.
    if negative_zone and (fields["time_separator"] == "t" or ("second" in fields and len(negative_zone) > 3)):
        zone = negative_zone
    if zone is None:
        if "local_zone" in fields and naming.timezone is None:
            raise ValueError("a zone abbreviation does not determine the offset")
        return naming.timezone or UTC
    if zone.isalpha():
        return UTC
    digits = zone[1:].replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    offset = timedelta(hours=hours, minutes=minutes)
    if minutes >= 60 or offset > _MAX_ZONE_OFFSET:
        raise ValueError("the zone offset is out of range")
    return timezone(-offset if zone.startswith("-") else offset)
