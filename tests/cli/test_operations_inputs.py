"""Airport codes and hourly files in `operations count`."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from atcsense import InputError, to_json
from atcsense.audio.file_names import NameTime, set_transmission_time
from atcsense.follow.operations.airport_codes import split_airport_values
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.processes import ROOT

CIRCUIT_ROWS = read_manifest(ROOT / "examples" / "circuits.jsonl")


@pytest.fixture
def count_operations(run_command, tmp_path):
    """A function that runs `operations count` on events, and returns the totals and the standard error."""

    def run_count(events, *options):
        json_lines = "\n".join(map(to_json, events))
        result = run_command("operations", "count", "-", *options, "--out", tmp_path, "--json", input=json_lines)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), result.stderr

    return run_count


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["S43"], ("S43", [])),
        (["0s9", "Jefferson County"], ("0S9", ["Jefferson County"])),
        (["kbur", "BUR"], ("KBUR", [])),
        (["Lima", "HARVEY", "ada"], (None, ["Lima", "HARVEY", "ada"])),
    ],
)
def test_codes_are_distinguished_from_spoken_names(values, expected):
    assert split_airport_values(values) == expected


def test_two_codes_are_rejected():
    with pytest.raises(InputError, match="KBUR and S43"):
        split_airport_values(["S43", "KBUR"])


def test_airport_code_option_gives_the_same_totals_as_the_site_file(count_operations, engine, tmp_path):
    events = list(map(engine.understand_row, CIRCUIT_ROWS))
    site_path = tmp_path / "site.toml"
    site_path.write_text('[[channels]]\nname = "ctaf"\nself_announce = true\nairport = "S43"\n')
    totals, _ = count_operations(events, "--airport", "S43")
    assert totals["landings"] == 2
    assert totals == count_operations(events, "--site", site_path)[0]
    totals, _ = count_operations(events, "--airport", "S43", "--airport", "Harvey")
    assert totals["operations"] == 3
    assert totals["elsewhere"] == 1


def test_airport_name_that_no_transmission_contains_is_reported(count_operations, engine):
    _, stderr = count_operations(map(engine.understand_row, CIRCUIT_ROWS), "--airport", "Snohomish")
    assert "no operation was at Snohomish" in stderr


def test_transmissions_in_hourly_files_are_joined_by_order_and_counted_by_hour(count_operations, engine, tmp_path):
    # The second circuit crosses into the next hour, and the aircraft returns three hours later.
    rows_by_hour = {14: CIRCUIT_ROWS[:5], 15: CIRCUIT_ROWS[5:6], 18: CIRCUIT_ROWS[4:]}
    events = []
    for hour, rows in rows_by_hour.items():
        for index, row in enumerate(rows):
            metadata = Transmission(source=f"ctaf_20270601_{hour}.mp3", offset=timedelta(seconds=4 * index))
            set_transmission_time(metadata, NameTime(datetime(2027, 6, 1, hour, tzinfo=UTC), timedelta(hours=1)))
            events.append(engine.process_text(row.text, metadata))
    totals, _ = count_operations(events, "--airport", "Harvey")
    assert totals["landings"] == 3
    assert totals["takeoffs"] == 1
    assert totals["uncertain"] == 0
    with (tmp_path / "counts.csv").open(encoding="utf-8-sig") as file:
        counts_by_hour = {row["hour"]: row["operations"] for row in csv.DictReader(file)}
    assert counts_by_hour == {"14:00": "2", "15:00": "1", "18:00": "1"}
    with (tmp_path / "operations.csv").open(encoding="utf-8-sig") as file:
        assert all(int(row["time_uncertainty_seconds"]) > 3500 for row in csv.DictReader(file))
    assert "<td>18:--:--</td>" in (tmp_path / "report.html").read_text("utf-8")
