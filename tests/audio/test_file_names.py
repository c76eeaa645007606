"""Parsing of the time and frequency in a recording's file name."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import PurePath
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from atcsense.audio.file_names import NameTime, parse_frequency_hz, parse_start_time, parse_time
from atcsense.core.name_pattern import FileNaming
from support.recordings import RECORDER_NAMES

OTHER_NAMES = [
    ("101-1798900205.250_118700000.0-call_12.wav", "2027-01-02T14:30:05.25Z", 118_700_000),
    ("twr_20270102_143005_118_7MHz.wav", "2027-01-02T14:30:05Z", 118_700_000),
    ("twr_20270102_143005.118.7MHz.wav", "2027-01-02T14:30:05Z", 118_700_000),
    ("2027-01-02T14:30:05-05:00.wav", "2027-01-02T19:30:05Z", None),
    ("2027-01-02 14.30.05 UTC+8.wav", "2027-01-02T06:30:05Z", None),
    ("2027-01-02 at 2.30.05 PM.m4a", "2027-01-02T14:30:05Z", None),
    ("02Jan2027_1430_48kHz.wav", "2027-01-02T14:30:00Z", None),
    ("twr_20270102_143005_AM.wav", "2027-01-02T14:30:05Z", None),
    ("twr_20270102_0400-0500.wav", "2027-01-02T04:00:00Z", None),
    ("twr_20270102_143005-01.wav", "2027-01-02T14:30:05Z", None),
    ("twr_20270102_143005-0001.wav", "2027-01-02T14:30:05Z", None),
    ("twr_20270102_23_118700000.mp3", "2027-01-02T23:00:00Z", 118_700_000),
]
TIMES = st.integers(1_010_000_000, 2_840_000_000).map(lambda seconds: datetime.fromtimestamp(seconds, UTC))
LABELS = st.from_regex(r"\A(twr|KXYZ1|app 2|ch12|塔台)\Z")


@pytest.mark.parametrize(("name", "expected_time", "expected_hz"), RECORDER_NAMES + OTHER_NAMES)
def test_a_recorder_name_gives_its_time_and_frequency(name, expected_time, expected_hz):
    assert parse_start_time(PurePath(name)) == datetime.fromisoformat(expected_time)
    assert parse_frequency_hz(PurePath(name)) == expected_hz


@pytest.mark.parametrize(
    "name",
    [
        "02-01-2027_14-30-05.wav",
        "01022027_143005.wav",
        "270102_143005.wav",
        "201102101005.wav",
        "twr_20270230_143005.wav",
        "twr_20270102_246000.wav",
        "twr_20270102_14-61-05.wav",
        "twr_20270102T143005+2500.wav",
        "twr_20270102_143005_CST.wav",
        "twr_20270102_123005_AM.wav",
        "twr_20270102_118700000.wav",
        "audio_118700000Hz_14-30-05_01-13-2027.wav",
        "clip_1798900205.wav",
    ],
)
def test_an_ambiguous_or_impossible_time_is_not_parsed(name):
    assert parse_time(PurePath(name)) is None


@given(
    TIMES,
    LABELS,
    st.sampled_from(["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%Y.%m.%d", "%b-%d-%Y", "%d%b%Y"]),
    st.sampled_from("_T- "),
    st.sampled_from(["%H%M%S", "%H-%M-%S", "%H_%M_%S", "%H.%M.%S", "%H:%M:%S", "%Hh%Mm%Ss"]),
    st.none() | st.integers(-24, 28),
    st.integers(118_000, 136_975),
    st.sampled_from(["{khz}000", "0{khz}000Hz", "{khz}kHz", "{mhz}MHz"]),
)
def test_built_in_formats_round_trip(time, label, date_format, separator, clock_format, half_hours, khz, unit_format):
    zone = UTC if half_hours is None else timezone(timedelta(minutes=30 * half_hours))
    expected = time.replace(tzinfo=zone)
    zone_format = "" if half_hours is None else "%z"
    timestamp = expected.strftime(date_format + separator + clock_format + zone_format)
    path = PurePath(f"{label}_{timestamp}_{unit_format.format(khz=khz, mhz=khz / 1000)}.wav")
    assert parse_time(path) == NameTime(expected)
    assert parse_frequency_hz(path) == khz * 1000


@given(TIMES, st.permutations(["%Y", "%m", "%d", "%H", "%M", "%S"]), st.sampled_from(["", "-", ".", "/"]))
def test_a_site_pattern_round_trips_in_any_field_order(time, fields, separator):
    pattern = separator.join(fields)
    naming = FileNaming(pattern=f"rx*_{pattern}_{{mhz}}", timezone="Asia/Shanghai")
    path = PurePath(f"/recordings/rx12_{time.strftime(pattern)}_118.7.wav")
    assert parse_start_time(path, naming) == time.replace(tzinfo=ZoneInfo("Asia/Shanghai"))
    assert parse_frequency_hz(path, naming) == 118_700_000


@given(st.lists(st.sampled_from([*"0129-_T+:. Z", "2027", "01", "99", "Jan", "Hz", "MHz", "pm", "٣"]), max_size=30))
def test_any_name_gives_a_utc_time_or_none(tokens):
    path = PurePath("".join(tokens))
    for naming in (FileNaming(), FileNaming(pattern="%Y%m%d*%H%z*{hz}", timezone="America/Chicago")):
        time = parse_start_time(path, naming)
        assert time is None or time.tzinfo is UTC
        assert parse_frequency_hz(path, naming) != 0


def test_a_zone_in_the_name_overrides_the_site_timezone():
    naming = FileNaming(timezone="Asia/Shanghai")
    assert parse_start_time(PurePath("20270102_143005Z.wav"), naming).hour == 14
    assert parse_start_time(PurePath("20270102_143005_CST.wav"), naming).hour == 6


def test_daylight_saving_changes_give_an_interval_or_no_time():
    naming = FileNaming(timezone="Europe/Berlin")
    repeated = parse_time(PurePath("20271031_023000.wav"), naming)
    assert repeated == NameTime(datetime(2027, 10, 31, 0, 30, tzinfo=UTC), ambiguity=timedelta(hours=1))
    assert parse_time(PurePath("20270328_023000.wav"), naming) is None


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("%Y%m_%H", "day"), ("%Y%m%d%Q", "%Q"), ("%Y%m%d%m", "more than one"), ("YYYYMMDD", "no placeholder")],
)
def test_an_invalid_pattern_is_rejected(pattern, message):
    with pytest.raises(ValidationError, match=message):
        FileNaming(pattern=pattern)
