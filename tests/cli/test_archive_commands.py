"""`atcsense search`, `export` and `transcribe --store`."""

import csv
import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import pytest
import soundfile
from typer.testing import CliRunner

from atcsense import Client, Follower
from atcsense.archive.limits import MAX_PAGE_SIZE
from atcsense.archive.records import EventRecord
from atcsense.archive.store import Archive
from atcsense.cli.app import app
from atcsense.cli.archive.package import write_package
from atcsense.errors import UnavailableError
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.event_pb2 import Event
from support.servers.processes import reserve_address, start_atcsense
from support.traffic import DEMO_PATH, FLIGHTS_PATH, INSTRUCTION_PATH, NOON, read_pcm

HOSTILE_TEXT = '=1+1 ../<script src="x">\x1b[2J&'
TRAFFIC = [
    ("instruction", 0, "tower", True, "CSA123 descend FL120"),
    ("readback", 5, "tower", False, "descend FL130 CSA123"),
    ("correction", 10, "tower", True, "CSA123 turn left heading 270"),
    ("reply", 14, "tower", False, "left heading 270"),
    ("other", 3600, "ground", True, "BAW41 squawk 4521"),
    ("mandarin", 3700, "ground", True, "东方五两三四上升到八千四保持"),
]


@pytest.fixture(scope="module")
def archive_directory(engine, tmp_path_factory):
    """Return an archive of TRAFFIC, in which the readback has no audio and the correction is uncertain."""
    directory = tmp_path_factory.mktemp("archive")
    follower = Follower()
    with Archive.open(directory) as archive:
        for event_id, seconds, channel, ptt, text in TRAFFIC:
            event = engine.understand(text, channel=channel, time=NOON + timedelta(seconds=seconds), ptt=ptt)
            event.id = event_id
            if event_id == "correction":
                event.uncertain_instructions.append(event.instructions.pop())
                event.verbatim_text = "csa one two tree turn left"
            alerts = [update.alert for update in follower.follow(event) if update.HasField("alert")]
            audio = b"" if event_id == "readback" else read_pcm(INSTRUCTION_PATH)
            archive.write([EventRecord(event, 0, audio=audio), *alerts])
    return directory


def invoke(*arguments, **environment):
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment)


def search_ids(*arguments, **environment):
    result = invoke("search", "--json", *arguments, **environment)
    assert result.exit_code == 0, result.exception
    return [json.loads(line)["event"]["id"] for line in result.stdout.splitlines()]


def read_rows(package_directory):
    with (package_directory / "transcript.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def verify_checksums(package_directory):
    """Return the paths that `sha256sum -c` accepts."""
    result = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=package_directory, capture_output=True, text=True)
    return {line.removesuffix(": OK") for line in result.stdout.splitlines() if line.endswith(": OK")}


@pytest.mark.parametrize(
    ("arguments", "expected_ids"),
    [
        ("--callsign csa-123", "instruction readback correction reply"),
        ("--from 2025-01-02T13:00:05+01:00 --to 2025-01-02T12:00:14", "readback correction"),
        ("--channel GROUND --channel apron", "other mandarin"),
        ("--role pilot", "readback reply"),
        ("--intent squawk --intent DESCEND --role controller", "instruction other"),
        ("--alert any", "instruction readback"),
        ("--alert missing-readback", ""),
        ("--words FL130", "readback"),
        ("--words 上升", "mandarin"),
        ("--newest-first --limit 2", "mandarin other"),
    ],
)
def test_search_applies_each_filter(archive_directory, arguments, expected_ids):
    assert search_ids("--archive-location", archive_directory, *arguments.split()) == expected_ids.split()


def test_search_text_has_the_date_alerts_and_inferences(archive_directory):
    output = invoke("search", "--archive-location", archive_directory, "--callsign=CSA123").stdout
    assert output.startswith("2025-01-02 tower\n12:00:00Z   controller  CSA123    DESCEND 120 FL\n")
    assert "but read back DESCEND 130 FL" in output
    assert output.endswith("(inferred as a reply with no callsign)\n")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--intent=fly", "cleared-land"),
        ("--role=", "controller, pilot"),
        ("--callsign=", "is empty"),
        ("--from=yesterday", "is not a time"),
        ("--channel=\udcff", "UTF-8"),
        ("--server=127.0.0.1:1", "either --server or"),
    ],
)
def test_invalid_option_is_named(archive_directory, argument, message):
    result = invoke("search", "--archive-location", archive_directory, argument)
    assert result.exit_code == 2
    assert message in result.stderr


def test_search_without_an_archive_names_the_options_and_creates_nothing(tmp_path):
    assert "--server" in str(invoke("search", XDG_STATE_HOME=str(tmp_path)).exception)
    assert not list(tmp_path.iterdir())


def test_export_marks_each_row_and_has_a_checksum_for_every_file(archive_directory, tmp_path):
    package = tmp_path / "case"
    result = invoke("export", package, "--archive-location", archive_directory, "--callsign=CSA123")
    assert "transmissions: 4, inferred: 1, without audio: 1" in result.stdout
    instruction, readback, correction, reply = read_rows(package)
    assert instruction["time_utc"] == "2025-01-02T12:00:00.000Z"
    assert "read back DESCEND 130 FL" in instruction["alerts"]
    assert "no audio" in readback["notes"]
    assert correction["transcript"] == "csa one two tree turn left"
    assert correction["uncertain_instructions"] == "HEADING 270 LEFT"
    assert "reply" in reply["inferred"]
    duration = soundfile.info(package / reply["audio_file"]).duration
    assert duration == pytest.approx(soundfile.info(INSTRUCTION_PATH).duration, abs=0.1)
    page = (package / "transcript.html").read_text()
    assert [page.count(f'"mark {mark}"') for mark in ("alert", "missing", "uncertain", "inferred")] == [2, 1, 1, 1]
    files = {str(path.relative_to(package)) for path in package.rglob("*") if path.is_file()}
    assert verify_checksums(package) == files - {"SHA256SUMS"}
    assert package.stat().st_mode & 0o077 == 0

    second_result = invoke("export", package, "--archive-location", archive_directory)
    assert "never overwrites" in str(second_result.exception)
    assert len(read_rows(package)) == 4


def test_failed_or_empty_export_leaves_no_file(archive_directory, tmp_path):
    class FailingArchive(Archive):
        def get_audio(self, event_id):
            raise UnavailableError("the database is down")

    with FailingArchive.open(archive_directory) as archive, pytest.raises(UnavailableError):
        write_package(archive, SearchEventsRequest(), tmp_path / "case")
    result = invoke("export", tmp_path / "case", "--archive-location", archive_directory, "--callsign=DLH1")
    assert "no archived event matches" in str(result.exception)
    assert not list(tmp_path.iterdir())


def test_markup_formulas_and_paths_stay_text_on_every_page_of_results(tmp_path):
    event = Event(id=HOSTILE_TEXT, channel=HOSTILE_TEXT, text=HOSTILE_TEXT, callsign={"icao": HOSTILE_TEXT})
    with Archive.open(tmp_path / "archive") as archive:
        archive.write([EventRecord(event, 1, audio=bytes(1600))])
        archive.write(EventRecord(Event(id=str(index), channel=HOSTILE_TEXT), 2) for index in range(MAX_PAGE_SIZE))
    arguments = ["--archive-location", tmp_path / "archive", "--channel", HOSTILE_TEXT]
    assert "\x1b" not in invoke("search", *arguments).stdout
    invoke("export", tmp_path / "case", *arguments)
    rows = read_rows(tmp_path / "case")
    assert len(rows) == MAX_PAGE_SIZE + 1
    assert {rows[0][column] for column in ("event_id", "channel", "transcript", "callsign")} == {f"'{HOSTILE_TEXT}"}
    assert "audio/000001_19700101T000001Z.opus" in verify_checksums(tmp_path / "case")
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed((tmp_path / "case" / "transcript.html").read_text())
    assert "audio" in tags
    assert "script" not in tags


def test_stored_recording_is_searchable_once_and_sets_no_clearance(tmp_path):
    address = reserve_address()
    with start_atcsense(tmp_path, "serve", listen=address).wait_until_ready() as server, Client(address) as client:
        environment = {"XDG_STATE_HOME": server.environment["XDG_STATE_HOME"], "ATCSENSE_LISTEN": address}
        arguments = ["--store", "--server", address, "--flights", FLIGHTS_PATH, "--json"]
        untimed_result = invoke("transcribe", INSTRUCTION_PATH, *arguments, **environment)
        assert untimed_result.exit_code == 1
        assert "needs the recording's time" in untimed_result.stderr

        arguments.append(f"--start-time={datetime.now(UTC) - timedelta(minutes=5):%FT%T}")
        event_count = len(invoke("transcribe", DEMO_PATH, *arguments, **environment).stdout.splitlines())
        copied_path = shutil.copy(DEMO_PATH, tmp_path / "copy.flac")
        assert f"events: {event_count}, new: 0" in invoke("transcribe", copied_path, *arguments, **environment).stderr

        server.kill()
        assert len(search_ids(**environment)) == event_count
        server.start().wait_until_ready()
        assert len(search_ids("--server", address, "--alert=any")) == 2
        assert client.clearance("CHH7142") is None
        invoke("export", tmp_path / "case", "--server", address)
        assert len(verify_checksums(tmp_path / "case")) == event_count + 2
