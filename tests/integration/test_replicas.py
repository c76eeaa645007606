"""Two replicas of `atcsense serve`: load balancing, site reloads, stream limits and restarts."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from atcsense import Client, Engine, InputError
from atcsense.errors import OverloadedError
from support.servers.processes import read_metric, replace_text_atomically, reserve_address, start_atcsense, wait_until
from support.traffic import (
    DEMO_PATH,
    FLIGHTS_PATH,
    NOON,
    PCM_FORMAT,
    StreamCollector,
    StreamFeeder,
    extract_events,
    read_pcm,
    split_into_chunks,
    strip_transport_fields,
)


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replicas")
    site_path = directory / "site.toml"
    site_path.write_text('[[channels]]\nname = "Tower"\nfrequency = 118.7\n')
    addresses = [reserve_address() for _ in range(2)]
    settings = {"site": site_path, "max_streams": 2, "stopped_clock": True}
    with ExitStack() as stack:
        processes = [
            stack.enter_context(start_atcsense(directory, "serve", listen=address, **settings)) for address in addresses
        ]
        for process in processes:
            process.wait_until_ready()
        yield SimpleNamespace(site_path=site_path, addresses=addresses, processes=processes)


def test_client_balances_calls_across_replicas(replicas):
    with Client(",".join(replicas.addresses)) as client:

        def call_and_check_replicas():
            client.understand("wilco")
            return all(read_metric(process, "calls_total Understand") for process in replicas.processes)

        wait_until(call_and_check_replicas)


def test_changed_site_file_is_applied_unless_it_is_invalid(replicas):
    log_path = replicas.processes[0].log
    with Client(replicas.addresses[0]) as client:
        assert client.understand("wilco", channel="tower").frequency_hz == 118_700_000
        with pytest.raises(InputError, match="the site has Tower"):
            client.understand("wilco", channel="ground")
        replace_text_atomically(replicas.site_path, "[[channels\n")
        wait_until(lambda: "the previous site configuration remains active" in log_path.read_text())
        valid_site_text = f'[[channels]]\nname = "Ground"\n[[feeds]]\nsource = "{FLIGHTS_PATH}"\n'
        replace_text_atomically(replicas.site_path, valid_site_text)
        wait_until(lambda: "changed site is in use" in log_path.read_text())
        assert client.understand("speedbird 41 wilco", channel="ground").callsign.in_pool


def test_streams_over_the_limit_are_rejected(replicas):
    with Client(replicas.addresses[0]) as client:
        subscriptions = [client.subscribe() for _ in range(2)]
        with pytest.raises(OverloadedError, match="limit of 2 open streams"):
            list(client.listen([], PCM_FORMAT))
        assert client.understand("wilco").text == next(subscriptions[0]).event.text


@pytest.mark.parametrize("stop_method", ["terminate", "kill"])
def test_stream_resumes_after_its_server_restarts(replicas, stop_method):
    server = replicas.processes[1]
    chunks = split_into_chunks(read_pcm(DEMO_PATH))
    stop_index = 95  # inside the third transmission
    feeder = StreamFeeder()
    with Client(replicas.addresses[1]) as client, Engine(site=replicas.site_path) as engine:
        wait_until(lambda: len(client.get_flights()) == len(engine.get_flights()))
        responses = StreamCollector(client.listen(feeder.send(chunks[:stop_index]), PCM_FORMAT, start_time=NOON))
        wait_until(lambda: sum(response.HasField("speech_started") for response in responses) == 3)
        if stop_method == "terminate":
            server.process.terminate()
            wait_until(lambda: '"draining"' in server.log.read_text())
            feeder.send(chunks[stop_index:])
            assert server.process.wait(60) == 0
        else:
            server.kill()
            feeder.send(chunks[stop_index:])
        feeder.put(None)
        server.start().wait_until_ready()
        events = extract_events(responses.wait_for_end())
        expected = engine.transcribe(DEMO_PATH, start_time=NOON)
        assert strip_transport_fields(events) == strip_transport_fields(expected)
