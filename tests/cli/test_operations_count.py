"""The totals, CSV files and HTML report of `atcsense operations count`."""

import copy
import csv
import json
from html.parser import HTMLParser

import pytest

from atcsense import Engine, to_json
from support.airfield_traffic import (
    BASE,
    CLEAR,
    DEPART,
    DOWNWIND,
    FULL_STOP,
    LEAVE_CIRCUIT,
    SITE,
    TAXI,
    TOUCH_AND_GO,
    build_flight_events,
    build_tracked_flight_events,
    merge_by_time,
)

SITE_TOML = """
[[channels]]
name = "ctaf"
self_announce = true
airport_names = ["Harvey"]
timezone = "Pacific/Auckland"

[[channels]]
name = "tower"
"""


@pytest.fixture(scope="module")
def events():
    """Noon UTC is midnight in Auckland, so the first landing is on one local day and the rest are on the next."""
    engine = Engine(site=SITE)
    return merge_by_time(
        build_flight_events(engine, DOWNWIND, BASE, FULL_STOP, CLEAR, start=-1000),
        build_flight_events(engine, DOWNWIND, BASE, TOUCH_AND_GO, start=100, callsign="Piper 88M"),
        build_flight_events(engine, DEPART, LEAVE_CIRCUIT, start=110, callsign="Mooney 9TW", airfield="Arlington"),
        build_flight_events(engine, "departing runway 9", start=4000, callsign="Cirrus 31X"),
    )


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_count(run_command, tmp_path, output_directory):
    """A function that runs `operations count`, with SITE_TOML as its site file unless `use_site` is false."""
    site_path = tmp_path / "site.toml"
    site_path.write_text(SITE_TOML)

    def run_count_command(*arguments, use_site=True, input=None):
        options = ["--out", output_directory, "--json"]
        if use_site:
            options += ["--site", site_path]
        return run_command("operations", "count", *arguments, *options, input=input)

    return run_count_command


def format_events(events):
    return "".join(f"{to_json(event)}\n" for event in events)


def write_events(path, events):
    path.write_text(format_events(events), "utf-8")
    return path


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def get_operation_count(result):
    return json.loads(result.stdout)["operations"]


class ParsedReport(HTMLParser):
    """The tag names, attribute names and text of the report in `output_directory`."""

    def __init__(self, output_directory):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed((output_directory / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_counts_are_grouped_by_local_day_hour_and_runway_for_any_file_order(
    run_count, events, tmp_path, output_directory
):
    later_path = write_events(tmp_path / "a.jsonl", reversed(events[2:]))
    earlier_path = write_events(tmp_path / "b.out", events[:6])
    result = run_count(later_path, earlier_path)
    assert result.returncode == 0
    assert result.stderr == ""
    assert json.loads(result.stdout).items() >= {"landings": 2, "takeoffs": 2, "elsewhere": 1}.items()
    assert [tuple(row.values())[1:6] for row in read_csv(output_directory / "counts.csv")] == [
        ("2027-06-01", "23:00", "27", "1", "0"),
        ("2027-06-02", "00:00", "27", "1", "1"),
        ("2027-06-02", "01:00", "09", "0", "1"),
    ]
    first_operation = read_csv(output_directory / "operations.csv")[0]
    assert first_operation["time"].endswith("+12:00")
    assert first_operation["calls"].split(" | ") == [event.text for event in events[:4]]
    report = ParsedReport(output_directory)
    assert events[0].text in report.text
    assert not {"src", "href"} & report.attributes


def test_transcripts_and_file_names_are_escaped(run_count, events, tmp_path, output_directory):
    event = copy.deepcopy(events[3])
    event.source = "=1+1<img src=x>.wav"
    event.text = f"@SUM(1);=2<script>1</script> {event.text}"
    event.callsign.icao = "-2+3"
    assert run_count(write_events(tmp_path / "events.jsonl", [event])).returncode == 0
    (row,) = read_csv(output_directory / "operations.csv")
    assert row["sources"] == f"'{event.source}"
    assert row["calls"] == f"'{event.text}"
    assert row["callsign"] == "'-2+3"
    report = ParsedReport(output_directory)
    assert not {"img", "script"} & report.tags
    assert event.source in report.text
    assert event.text in report.text


def test_channel_airport_and_invalid_file_names_are_escaped(run_count, events, tmp_path, output_directory):
    invalid_path = tmp_path / "<img src=x>.jsonl"
    invalid_path.write_text("<script>")
    options = ["--channel", "=1<b>", "--airport", "+Harvey<i>"]
    run_count(invalid_path, write_events(tmp_path / "events.jsonl", events), *options, use_site=False)
    assert {row["channel"] for row in read_csv(output_directory / "counts.csv")} == {"'=1<b>"}
    assert read_csv(output_directory / "operations.csv")[0]["airport"] == "'+Harvey<i>"
    report = ParsedReport(output_directory)
    assert not {"img", "script", "b", "i"} & report.tags
    assert invalid_path.name in report.text
    assert "+Harvey<i>" in report.text


def test_airport_and_timezone_options_replace_a_site_file(run_count, events):
    json_lines = format_events(events)
    assert get_operation_count(run_count("-", "--airport", "Arlington", use_site=False, input=json_lines)) == 1
    assert "timezone" in run_count("-", "--timezone", "Mars/Olympus", use_site=False, input=json_lines).stderr


def test_invalid_file_is_reported_and_the_other_files_are_counted(run_count, events, tmp_path, output_directory):
    invalid_path = tmp_path / "invalid.jsonl"
    invalid_path.write_text("{not json")
    result = run_count(invalid_path, write_events(tmp_path / "valid.jsonl", events))
    assert result.returncode == 1
    assert get_operation_count(result) == 4
    assert "invalid.jsonl:1" in result.stderr
    assert "invalid.jsonl:1" in ParsedReport(output_directory).text

    assert "nothing to count" in run_count(invalid_path).stderr
    assert len(read_csv(output_directory / "operations.csv")) == 4


def test_follow_command_gives_the_same_operations(run_count, run_command, events, tmp_path, output_directory):
    events_path = write_events(tmp_path / "events.jsonl", events)
    run_count(events_path)
    result = run_command("follow", events_path, "--site", tmp_path / "site.toml", "--json")
    followed_ids = [json.loads(line)["operation"]["id"] for line in result.stdout.splitlines()]
    assert sorted(followed_ids) == sorted(row["id"] for row in read_csv(output_directory / "operations.csv"))


def test_events_without_times_are_ordered_by_natural_file_name_order(run_count, events, tmp_path, output_directory):
    untimed_events = copy.deepcopy(events[:4])
    for file_number, event in enumerate(untimed_events, 8):
        event.ClearField("start_time")
        event.source = f"clip{file_number}.wav"
        event.offset.nanos = 1
    assert get_operation_count(run_count(write_events(tmp_path / "clips.jsonl", reversed(untimed_events)))) == 1
    (row,) = read_csv(output_directory / "operations.csv")
    assert row["time"] == ""
    assert row["sources"] == "clip8.wav | clip9.wav | clip10.wav | clip11.wav"


def test_manifest_is_rejected_instead_of_counting_as_no_traffic(run_count, run_command, tmp_path):
    manifest_path = tmp_path / "calls.jsonl"
    manifest_path.write_text(json.dumps({"id": "a", "text": f"Harvey traffic, {FULL_STOP}"}))
    for result in (run_count(manifest_path), run_command("follow", manifest_path)):
        assert result.returncode != 0
        assert "calls.jsonl:1: not an event" in result.stderr


def test_empty_input_is_an_error_only_if_there_is_no_other_input(run_count, events, tmp_path, output_directory):
    empty_path = write_events(tmp_path / "night.jsonl", [])
    result = run_count(empty_path, write_events(tmp_path / "day.jsonl", events))
    assert result.returncode == 0
    assert get_operation_count(result) == 4
    assert result.stderr == f"atcsense: there are no events in {empty_path}\n"

    result = run_count("-", input="")
    assert result.returncode == 1
    assert result.stdout == ""
    assert "nothing to count" in result.stderr
    assert len(read_csv(output_directory / "operations.csv")) == 4


def test_directory_scan_finds_events_with_any_extension_and_skips_other_files(run_count, events, tmp_path):
    directory = tmp_path / "days"
    directory.mkdir()
    write_events(directory / "first.json", events[:4])
    write_events(directory / "second.txt", events[4:])
    (directory / "truth.json").write_text('{"counts": {"LANDING": 2}}')
    (directory / "notes.txt").write_text("windy")
    result = run_count(directory)
    assert result.returncode == 0
    assert result.stderr == ""
    assert get_operation_count(result) == 4


def test_single_airborne_report_while_taxiing_is_not_counted(run_count, tmp_path):
    taxi_events = build_tracked_flight_events([TAXI, TAXI, "taxiing to the ramp"], [True, False, True])
    assert get_operation_count(run_count(write_events(tmp_path / "events.jsonl", taxi_events))) == 0


def test_all_announced_airfields_are_counted_and_listed_without_an_airport_option(run_count, events, tmp_path):
    result = run_count(write_events(tmp_path / "events.jsonl", events), use_site=False)
    assert get_operation_count(result) == 5
    assert "harvey, arlington together" in result.stderr


def test_recording_is_counted_at_the_time_in_its_file_name(run_count, write_wav, load_clip, output_directory):
    samples = load_clip("self_announced")
    recording_path = write_wav(30.0, samples, 20.0, samples, 5.0, name="ctaf_20270601_235000.wav")
    result = run_count(recording_path, "--airport", "Green Bay", "--timezone", "America/Chicago", use_site=False)
    assert result.returncode == 0, result.stderr
    (row,) = read_csv(output_directory / "counts.csv")
    assert row.items() >= {"day": "2027-06-01", "hour": "18:00", "runway": "24", "landings": "1"}.items()
