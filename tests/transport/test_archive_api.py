"""The gateway's archive queries, and the location of a server's archive."""

from datetime import timedelta
from pathlib import Path

import pytest

from atcsense import Client, InputError, UnavailableError
from atcsense.archive.store import Archive
from atcsense.cli.archive.location import get_default_directory
from atcsense.errors import NotFoundError
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.transmission_pb2 import Transmission
from support.archive_queries import assert_audio_is_archived, search_all
from support.servers.processes import reserve_address, start_atcsense
from support.traffic import INSTRUCTION_PATH, NOON, PCM_FORMAT, extract_events, read_pcm

AUDIO = read_pcm(INSTRUCTION_PATH)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture
def start_gateway(tmp_path):
    """Return a function that starts `atcsense serve` with an unreachable recognition service, to start quickly."""

    def start_process(listen, **settings):
        return start_atcsense(tmp_path, "serve", listen=listen, recognition=reserve_address(), **settings)

    return start_process


def send_audio_by_each_call(client, channel):
    return [
        client.process_audio(Transmission(channel=channel, audio=AUDIO)),
        *client.recognise(INSTRUCTION_PATH.read_bytes(), f"{channel}.flac", channel=channel).events,
        *extract_events(client.listen([AUDIO], PCM_FORMAT, channel=channel)),
    ]


def test_events_and_audio_of_hear_recognise_and_listen_are_archived(client):
    events = send_audio_by_each_call(client, "archived")
    results = search_all(client, channels=["archived"], callsign="baw 41", page_size=2)
    assert len(results) == 3
    assert {result.event.id: result.event for result in results} == {event.id: event for event in events}
    for event in events:
        assert_audio_is_archived(client, event)


def test_unfollowed_traffic_is_not_archived(server, client):
    with Client(server.address, followed=False) as unfollowed_client:
        event = unfollowed_client.process_audio(Transmission(channel="unarchived", audio=AUDIO))
    assert not search_all(client, channels=["unarchived"])
    with pytest.raises(NotFoundError):
        client.get_audio(event.id)


def test_clearance_at_a_past_time_is_the_version_of_that_time(client):
    for minutes, level in ((0, 120), (5, 80)):
        client.understand(f"CSA731, descend FL{level}", channel="past", time=NOON + timedelta(minutes=minutes))

    def get_codes(minutes):
        clearance = client.clearance("CSA731", NOON + timedelta(minutes=minutes))
        return clearance and [item.instruction.code for item in clearance.items]

    assert [get_codes(minutes) for minutes in (-1, 1, 6, 60)] == [None, ["DESCEND 120 FL"], ["DESCEND 80 FL"], None]


def test_invalid_search_is_an_input_error(client):
    with pytest.raises(InputError, match="cursor"):
        client.search(SearchEventsRequest(cursor="invalid"))


def test_servers_that_can_run_together_have_different_default_directories():
    addresses = ["127.0.0.1:50051", "127.0.0.1:50052", "127.0.0.2:50051", "[::1]:50051"]
    assert len(set(map(get_default_directory, addresses))) == len(addresses)
    assert get_default_directory("0.0.0.0:50051") == get_default_directory("127.0.0.1:50051")


def test_default_archive_is_private_to_the_user(server):
    state_directory = Path(server.environment["XDG_STATE_HOME"])
    (database_path,) = state_directory.glob(f"atcsense/archive/{server.address.partition(':')[2]}/*.sqlite")
    assert not database_path.stat().st_mode & 0o077


def test_second_server_on_one_archive_exits_with_an_error(tmp_path, start_gateway):
    location = tmp_path / "archive"
    with Archive.open(location, exclusive=True), start_gateway(reserve_address(), archive_location=location) as gateway:
        assert gateway.process.wait(90) != 0
    assert str(location) in gateway.log.read_text().splitlines()[-1]


def test_server_without_an_archive_follows_events_and_explains_a_failed_search(start_gateway):
    address = reserve_address()
    with start_gateway(address, archive_days=0).wait_until_ready() as gateway, Client(address) as client:
        client.understand("DLH4A, descend FL120")
        assert client.clearance("DLH4A").items
        with pytest.raises(UnavailableError, match="no archive"):
            search_all(client)
    assert not Path(gateway.environment["XDG_STATE_HOME"]).exists()
