"""Two `ingest` replicas that receive the same radios and feeds, with a gateway or with Kafka."""

import json
import shutil
from contextlib import ExitStack

from atcsense import Client
from atcsense.audio.transmissions import encode_audio
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from support.rtp_calls import CLIMB, DESCENT, PACKETS_PER_SECOND, TAXI, TURN, RtpSender, format_channel
from support.servers.processes import read_metric, reserve_address, reserve_port, start_atcsense, wait_until
from support.traffic import INSTRUCTION_CODES, INSTRUCTION_PATH, get_codes

SHARED_SOURCES_TOML = """
[[channels]]
name = "recorder"
radio = { source = "recordings" }

[[feeds]]
source = "aircraft.json"
poll_seconds = 1
"""


def start_replicas(stack, directory, **settings):
    """Return two ready replicas, each with the attribute `port` for its radio."""
    (directory / "recordings").mkdir()
    (directory / "aircraft.json").write_text(json.dumps({"aircraft": [{"hex": "3c6444", "flight": "DLH4A"}]}))
    replicas = []
    for name in ("first", "second"):
        port = reserve_port()
        site_path = directory / f"{name}.toml"
        site_path.write_text(format_channel("tower", [port]) + SHARED_SOURCES_TOML)
        replica = start_atcsense(directory, "ingest", site=site_path, spool=directory / name, replicated=1, **settings)
        replica.port = port
        replicas.append(stack.enter_context(replica))
    return [replica.wait_until_ready() for replica in replicas]


def count_copies(process):
    """Return how many transmissions `process` has recognised, and how many it has dropped."""
    return read_metric(process, "atcsense_events_total"), read_metric(process, "duplicate_transmissions_total")


def run_traffic_with_a_kill(directory, first, second, recogniser):
    """Send four calls and a file, with a SIGKILL of `first` in the second call. Return the calls' codes."""
    sender = RtpSender(first, second)
    shutil.copy(INSTRUCTION_PATH, directory / "recordings" / "20250102_120000.flac")
    samples = DESCENT.load_samples()
    sender.send_audio({first.port: samples, second.port: samples[77:]})
    wait_until(lambda: sum(count_copies(recogniser)) == 4)
    assert count_copies(recogniser) == (2, 2)

    packets = sender.build_packets(CLIMB.load_samples())
    sender.send_packets({first.port: packets[:PACKETS_PER_SECOND], second.port: packets})
    first.kill()
    wait_until(lambda: count_copies(recogniser)[0] == 3)
    sender.processes = [second]
    sender.send_audio({second.port: TURN.load_samples()})
    wait_until(lambda: count_copies(recogniser)[0] == 4)

    first.start().wait_until_ready()
    sender.processes = [first, second]
    packets = sender.build_packets(TAXI.load_samples())
    sender.send_packets({first.port: packets[PACKETS_PER_SECOND:], second.port: packets})
    wait_until(lambda: sum(count_copies(recogniser)) >= 8)
    assert count_copies(recogniser)[0] == 5
    return sorted([INSTRUCTION_CODES, DESCENT.codes, CLIMB.codes, TURN.codes, TAXI.codes])


def build_late_copy(event):
    """Return the first call as the spool of a replica that was unreachable would deliver it."""
    copy = Transmission(id="late", channel="tower", audio=encode_audio(DESCENT.load_samples()), deduplicate=True)
    copy.start_time.FromMilliseconds(event.start_time.ToMilliseconds() + 700)
    return copy


def test_gateway_archives_each_transmission_once_across_kills(tmp_path):
    address = reserve_address()
    with ExitStack() as stack:
        gateway = stack.enter_context(start_atcsense(tmp_path, "serve", listen=address))
        first, second = start_replicas(stack, tmp_path, server=address)
        gateway.wait_until_ready()
        client = stack.enter_context(Client(address))
        expected_codes = run_traffic_with_a_kill(tmp_path, first, second, gateway)
        assert [flight.callsign for flight in wait_until(client.get_flights)] == ["DLH4A"]

        def get_events():
            return [result.event for result in client.search(SearchEventsRequest()).results]

        wait_until(lambda: len(get_events()) >= len(expected_codes))
        event = next(event for event in get_events() if get_codes(event) == DESCENT.codes)
        gateway.kill()
        gateway.start().wait_until_ready()
        client = stack.enter_context(Client(address))
        assert not client.process_audio(build_late_copy(event)).words
        assert sorted(map(get_codes, get_events())) == expected_codes


def test_events_topic_has_each_transmission_once_across_kills(tmp_path, kafka):
    with ExitStack() as stack:
        worker = stack.enter_context(start_atcsense(tmp_path, "worker", **kafka.settings))
        first, second = start_replicas(stack, tmp_path, **kafka.settings)
        worker.wait_until_ready()
        expected_codes = run_traffic_with_a_kill(tmp_path, first, second, worker)
        wait_until(lambda: kafka.get_consumer_lag() == 0)
        event = next(event for event in kafka.read_messages("events", Event) if get_codes(event) == DESCENT.codes)
        worker.terminate()
        kafka.publisher.send_transmission(build_late_copy(event))
        worker.start().wait_until_ready()
        wait_until(lambda: count_copies(worker) == (0, 1))
        assert sorted(map(get_codes, kafka.read_messages("events", Event))) == expected_codes
