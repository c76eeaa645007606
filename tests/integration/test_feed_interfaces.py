"""One site with each type of source gives the same pool through the library, the command, serve and ingest."""

import gzip
import json
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from atcsense import Client, Engine
from support.flight_samples import FLIGHT_FILES_DIRECTORY, SAMPLE_TIME, encode_asterix_track
from support.servers.opensky_server import CLIENT_ID, CLIENT_SECRET, TOKEN_PREFIX, OpenSkyServer
from support.servers.processes import reserve_address, reserve_port, start_atcsense, wait_until

SAMPLE_DATETIME = datetime.fromtimestamp(SAMPLE_TIME, UTC)
RECORDED_FILE_NAMES = ["opensky_stale_and_far.csv", "opensky_blank_callsign.csv", "spreadsheet_numbers.csv"]
EXPECTED_LIVE_CALLSIGNS = {"DLH4A", "SWR7", "BAW9"}


def send_plans(server):
    """Send the first client a flight plan, then the cancellation of a later flight with the same callsign."""
    now = datetime.now(UTC)
    other_departure_time = now + timedelta(hours=5)
    messages = (
        f"(FPL-SWR7-IS-A320/M-SDG/S-EDDM{now:%H%M}-N0450F350 ROKIL-LSZH0100-DOF/{now:%y%m%d})"
        f"(CNL-SWR7-EDDM{other_departure_time:%H%M}-LSZH-DOF/{other_departure_time:%y%m%d})"
    )
    with suppress(OSError), server.accept()[0] as connection:
        connection.sendall(messages.encode())
        connection.recv(1)


def send_radar_tracks(port, stopped):
    """Send a simulated target, AFR1, and a real one, BAW9, until `stopped` is set."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        while not stopped.wait(0.1):
            tracks = encode_asterix_track(21, "AFR1", b"\x01\x20") + encode_asterix_track(21, "BAW9", b"\x00")
            sender.sendto(tracks, ("127.0.0.1", port))


@pytest.fixture
def live_site_path(tmp_path, monkeypatch):
    """Yield a site file with OpenSky behind OAuth2, a plan with an unrelated CNL, radar, and two polled files."""
    monkeypatch.setenv("OPENSKY_CLIENT_ID", CLIENT_ID)
    monkeypatch.setenv("OPENSKY_CLIENT_SECRET", CLIENT_SECRET)
    (tmp_path / "empty.json").write_text('{"ac": null}')
    (tmp_path / "aircraft.json.gz").write_bytes(gzip.compress(b'{"aircraft": []}'))
    radar_port = reserve_port()
    stopped = threading.Event()
    with (
        OpenSkyServer(credits=4000, requires_token=True) as opensky,
        socket.create_server(("127.0.0.1", 0)) as plan_server,
    ):
        threading.Thread(target=send_plans, args=[plan_server], daemon=True).start()
        threading.Thread(target=send_radar_tracks, args=[radar_port, stopped], daemon=True).start()
        path = tmp_path / "site.toml"
        path.write_text(f"""feeds = [
            {{source = "{opensky.url}?key=hunter2", token_url = "{opensky.token_url}"}},
            {{source = "fpl://127.0.0.1:{plan_server.getsockname()[1]}"}},
            {{source = "asterix://127.0.0.1:{radar_port}"}},
            {{source = "empty.json", poll_seconds = 1}},
            {{source = "aircraft.json.gz", poll_seconds = 1}},
        ]""")
        yield path
        stopped.set()
    assert opensky.token_count == 1


def assert_live_pool(transcriber):
    for text in ("lufthansa 4A wilco", "swiss seven wilco", "speedbird nine wilco"):
        wait_until(lambda text=text: transcriber.understand(text).callsign.in_pool)
    wait_until(lambda: not transcriber.understand("lufthansa 4A wilco").uncorrected)
    simulated_callsign = transcriber.understand("air france one wilco").callsign
    assert simulated_callsign.icao == "AFR1"
    assert not simulated_callsign.in_pool


def assert_recorded_pool(transcriber):
    assert transcriber.understand("delta four one zero wilco", time=SAMPLE_DATETIME).callsign.mode_s_address == "A1B2C3"
    assert not transcriber.understand("united one two nine five wilco", time=SAMPLE_DATETIME).callsign.in_pool
    assert transcriber.understand("lufthansa eight hotel romeo wilco", time=SAMPLE_DATETIME).callsign.squawk == "4215"


def assert_no_secret(log_text):
    assert "hunter2" not in log_text
    assert TOKEN_PREFIX not in log_text


def test_library_reads_each_source(live_site_path):
    with Engine(site=live_site_path) as engine:
        assert_live_pool(engine)
    with Engine(flights=[FLIGHT_FILES_DIRECTORY / name for name in RECORDED_FILE_NAMES]) as engine:
        assert_recorded_pool(engine)


def test_command_reads_each_live_feed(live_site_path, run_command):
    result = run_command("flights", "--site", live_site_path, "--json")
    assert result.returncode == 0, result.stderr
    assert {json.loads(line)["callsign"] for line in result.stdout.splitlines()} == EXPECTED_LIVE_CALLSIGNS
    assert_no_secret(result.stderr)


def test_command_reads_each_file_and_names_unreadable_cells(run_command):
    paths = [FLIGHT_FILES_DIRECTORY / name for name in [*RECORDED_FILE_NAMES, "aircraft.json.gz"]]
    result = run_command("flights", *paths, "--time", "2027-01-02T14:30:05Z", "--json")
    squawks = {flight["callsign"]: flight["squawk"] for flight in map(json.loads, result.stdout.splitlines())}
    assert squawks == {"AMX12": "0023", "BAW41": "0421", "DAL410": "4215", "DLH8HR": "4215"}
    assert ":2: address '4.08E+03'" in result.stderr
    assert ":3: address 'D001D'" in result.stderr


def test_serve_reads_each_live_feed(live_site_path, tmp_path):
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", listen=address, site=live_site_path).wait_until_ready() as server,
        Client(address) as client,
    ):
        assert_live_pool(client)
    assert_no_secret(server.log.read_text())


def test_serve_reads_each_file_and_ingest_each_live_feed(live_site_path, tmp_path):
    address = reserve_address()
    flags = [argument for name in RECORDED_FILE_NAMES for argument in ("--flights", FLIGHT_FILES_DIRECTORY / name)]
    with start_atcsense(tmp_path, "serve", *flags, listen=address).wait_until_ready(), Client(address) as client:
        assert_recorded_pool(client)
        with start_atcsense(
            tmp_path, "ingest", site=live_site_path, server=address, spool=tmp_path / "spool"
        ) as ingest:
            assert_live_pool(client)
    assert_no_secret(ingest.log.read_text())
