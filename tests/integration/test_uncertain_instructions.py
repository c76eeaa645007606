"""The conditions that make an instruction uncertain, from a radio through `ingest`, Kafka and a worker."""

import socket
import time
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace

import pytest
from google.protobuf.json_format import Parse

from atcsense import Client
from atcsense.transport.kafka.topics import create_topics
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.event_pb2 import ROLE_PILOT, Event
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.kafka_broker import Topics
from support.servers.processes import reserve_port, start_atcsense, wait_until
from support.traffic import (
    ED137_PTT,
    ED137_SQUELCH,
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    NOON,
    PCM_FORMAT,
    build_rtp_packets,
    extract_events,
    get_codes,
    read_pcm,
    split_into_chunks,
)

ED137_COUPLING_PTT = 0x4040
ED137_SIMULTANEOUS = 0x0008
RTP_CHANNELS = "loss", "coupling", "simultaneous"
RUNWAY_CHANNEL_TOML = '[[channels]]\nname = "runways"\nrunways = ["09", "27"]\n'
RUNWAY_PATH = INSTRUCTION_PATH.with_stem("mandarin")  # has runway 02L
CHUNK_MILLISECONDS = 100
MISSING_CHUNKS = range(22, 25)  # inside "flight level one two zero"
MISSING_PACKETS = slice(110, 125)  # the same 300 ms


@pytest.fixture(scope="module")
def system(broker, tmp_path_factory):
    """Yield `ingest` and a worker, with one channel for each test."""
    directory = tmp_path_factory.mktemp("uncertain")
    topics = Topics(broker.address, "uncertain-instructions")
    create_topics(topics.cluster, partition_count=1)
    audio_topic = topics.cluster.qualify_name("audio")
    with topics.cluster.open_admin() as admin:
        admin.create_topics({audio_topic: {"num_partitions": 1, "replication_factor": 1}}, wait_for_metadata=True)
    ports = {name: reserve_port() for name in (*RTP_CHANNELS, "airband")}
    radios = {name: f'source = "rtp://127.0.0.1:{ports[name]}"' for name in RTP_CHANNELS}
    radios["airband"] = f'source = "airband://127.0.0.1:{ports["airband"]}", sample_rate = 16000'
    radios["chunks"] = f'source = "kafka://{audio_topic}", encoding = "s16le", sample_rate = 8000'
    site_path = directory / "site.toml"
    radio_channels = [f'[[channels]]\nname = "{name}"\nradio = {{ {radio} }}\n' for name, radio in radios.items()]
    site_path.write_text("".join([*radio_channels, RUNWAY_CHANNEL_TOML]))
    settings = topics.settings | {"site": site_path}
    with ExitStack() as stack:
        stack.callback(topics.publisher.close)
        worker = stack.enter_context(start_atcsense(directory, "worker", **settings))
        ingest = stack.enter_context(
            start_atcsense(directory, "ingest", spool=directory / "spool", stopped_clock=True, **settings)
        )
        for process in (worker, ingest):
            process.wait_until_ready()
        yield SimpleNamespace(topics=topics, audio_topic=audio_topic, ingest=ingest, ports=ports)


def wait_for_event(system, channel):
    def read_events():
        return [event for event in system.topics.read_messages("events", Event) if event.channel == channel]

    (event,) = wait_until(read_events)
    return event


def send_and_wait_for_event(system, channel, datagrams):
    """Suspend `ingest` while sending, so that a delay in the test is not a gap in the transmission."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender, system.ingest.paused():
        for datagram in datagrams:
            sender.sendto(datagram, ("127.0.0.1", system.ports[channel]))
    return wait_for_event(system, channel)


def get_reasons(event):
    return {reason for instruction in event.uncertain_instructions for reason in instruction.uncertainty_reasons}


def assert_level_is_uncertain(event):
    assert event.lost_audio.ToMilliseconds() == pytest.approx(300, abs=20)
    assert get_reasons(event) == {pb.UNCERTAINTY_REASON_LOST_AUDIO}
    assert not any(code.startswith("DESCEND") for code in get_codes(event))


def list_remaining_chunks():
    """Return the time offset in milliseconds and the data of each chunk that is not in MISSING_CHUNKS."""
    chunks = split_into_chunks(read_pcm(INSTRUCTION_PATH) + bytes(64_000))
    return [(index * CHUNK_MILLISECONDS, data) for index, data in enumerate(chunks) if index not in MISSING_CHUNKS]


def test_lost_rtp_packets_make_the_level_uncertain(system, load_clip):
    packets = build_rtp_packets(load_clip("instruction"), ED137_PTT)
    del packets[MISSING_PACKETS]
    assert_level_is_uncertain(send_and_wait_for_event(system, "loss", packets))


def test_coupling_ptt_does_not_determine_the_role(system, load_clip):
    event = send_and_wait_for_event(system, "coupling", build_rtp_packets(load_clip("wilco"), ED137_COUPLING_PTT))
    assert event.role == ROLE_PILOT


def test_simultaneous_transmission_bit_makes_every_instruction_uncertain(system, load_clip):
    packets = build_rtp_packets(load_clip("instruction"), ED137_SQUELCH | ED137_SIMULTANEOUS)
    event = send_and_wait_for_event(system, "simultaneous", packets)
    assert event.overlapped
    assert not event.instructions
    assert get_reasons(event) == {pb.UNCERTAINTY_REASON_OVERLAP}


def test_wrong_airband_rate_is_logged_and_replaced(system, load_clip):
    event = send_and_wait_for_event(system, "airband", split_into_chunks(load_clip("instruction").tobytes(), 4000))
    assert event.callsign.icao == "BAW41"
    assert get_codes(event) == INSTRUCTION_CODES
    assert "`sample_rate` is 16000 and 8000 Hz is arriving" in system.ingest.log.read_text()


def test_missing_kafka_chunks_make_the_level_uncertain(system):
    start_milliseconds = round(time.time() * 1000) - 60_000
    producer = system.topics.cluster.create_producer()
    for offset_milliseconds, data in list_remaining_chunks():
        producer.send(system.audio_topic, data, b"chunks", timestamp_ms=start_milliseconds + offset_milliseconds)
    producer.flush()
    producer.close()
    assert_level_is_uncertain(wait_for_event(system, "chunks"))


def test_missing_listen_chunks_make_the_level_uncertain(server):
    chunks = [
        AudioChunk(data=data, time=NOON + timedelta(milliseconds=offset_milliseconds))
        for offset_milliseconds, data in list_remaining_chunks()
    ]
    with Client(server.address, followed=False) as client:
        (event,) = extract_events(client.listen(chunks, PCM_FORMAT))
    assert_level_is_uncertain(event)


def test_unknown_runway_is_uncertain_through_kafka(system):
    system.topics.publisher.send_transmission(Transmission(id="1", channel="runways", audio=read_pcm(RUNWAY_PATH)))
    event = wait_for_event(system, "runways")
    assert get_reasons(event) == {pb.UNCERTAINTY_REASON_UNKNOWN_RUNWAY}
    assert not any(instruction.runway for instruction in event.instructions)


@pytest.mark.parametrize("arguments", [("transcribe", RUNWAY_PATH), ("understand", "runway 24L cleared to land")])
def test_unknown_runway_is_uncertain_through_the_command(run_command, tmp_path, arguments):
    site_path = tmp_path / "site.toml"
    site_path.write_text(RUNWAY_CHANNEL_TOML)
    result = run_command(*arguments, "--json", "--site", site_path, "--channel", "runways")
    assert result.returncode == 0, result.stderr
    event = Parse(result.stdout, Event())
    assert get_reasons(event) == {pb.UNCERTAINTY_REASON_UNKNOWN_RUNWAY}
    assert not any(instruction.runway for instruction in event.instructions)
