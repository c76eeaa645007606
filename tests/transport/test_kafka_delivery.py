"""Nothing is acknowledged until Kafka stores it or its dead letter. The tests share one gateway and one worker."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from kafka.consumer.fetcher import Fetcher

from atcsense import Client, Credentials, InputError, UnavailableError
from atcsense.audio.samples import to_audio_format
from atcsense.core.settings import Settings
from atcsense.transport.ingest.gateway_sink import GatewaySink
from atcsense.transport.kafka.cluster import Cluster
from atcsense.transport.kafka.group import GroupMember
from atcsense.transport.kafka.publisher import Record, get_record_headers
from atcsense.transport.kafka.topics import create_topics
from atcsense.transport.rpc.connection import Connection
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.kafka_broker import Topics
from support.servers.processes import reserve_address, start_atcsense, wait_until
from support.traffic import INSTRUCTION_PATH, NOON, PCM_FORMAT, StreamCollector, extract_events, read_pcm

WILCO_AUDIO = read_pcm(INSTRUCTION_PATH.with_stem("wilco"))
EVENT_LIMIT_BYTES = 500  # the event of "wilco" fits, and the event of INSTRUCTION_PATH does not
KAFKA_DEFAULT_LIMIT_BYTES = 1_048_588
TIMEOUT_SECONDS = 120
MAX_FETCHES_PER_SECOND = 50


@pytest.fixture(scope="module")
def system(broker, tmp_path_factory):
    """A gateway and a worker, on topics whose size limits reject large events, plans and clearances."""
    directory = tmp_path_factory.mktemp("delivery")
    topics = Topics(broker.address, "delivery")
    create_topics(topics.cluster, partition_count=1)
    topics.set_max_message_bytes("events", EVENT_LIMIT_BYTES)
    topics.set_max_message_bytes("plans", EVENT_LIMIT_BYTES)
    topics.set_max_message_bytes("clearances", 10)
    topics.set_max_message_bytes("dead-letters", KAFKA_DEFAULT_LIMIT_BYTES)
    address = reserve_address()
    with ExitStack() as stack:
        stack.callback(topics.publisher.close)
        gateway = stack.enter_context(
            start_atcsense(directory, "serve", listen=address, stopped_clock=True, **topics.settings)
        )
        worker = stack.enter_context(start_atcsense(directory, "worker", **topics.settings))
        gateway.wait_until_ready()
        worker.wait_until_ready()
        connection = Connection("the gateway", address, Credentials())
        stack.callback(connection.close)
        yield SimpleNamespace(topics=topics, connection=connection, address=address, worker=worker)


def call_gateway(system, request):
    response_class = getattr(pb, type(request).__name__.replace("Request", "Response"))
    return system.connection.call(request, response_class, TIMEOUT_SECONDS)


def call_until_acknowledged(system, request):
    wait_until(lambda: not call_gateway(system, request).held)


def get_stored_texts(system, channel):
    return {event.text for event in system.topics.read_messages("events", Event) if event.channel == channel}


def get_dead_letters(system, key):
    return [record for record in system.topics.read_records("dead-letters") if record.key == key.encode()]


def build_requests(method, channel):
    """Return a request whose event is over EVENT_LIMIT_BYTES, and one whose event is under it."""
    if method == "Understand":
        texts = ["speedbird four one descend flight level one two zero turn left heading two seven zero " * 3, "wilco"]
        return [pb.UnderstandRequest(text=text, channel=channel, time=NOON) for text in texts]
    clips = [read_pcm(INSTRUCTION_PATH), WILCO_AUDIO]
    if method == "Hear":
        return [pb.HearRequest(transmission=Transmission(audio=audio, channel=channel)) for audio in clips]
    raw_format = to_audio_format(PCM_FORMAT)
    return [
        pb.RecogniseRequest(content=audio, raw=raw_format, channel=channel, name=f"{channel}{len(audio)}")
        for audio in clips
    ]


@pytest.mark.parametrize("method", ["Hear", "Recognise", "Understand"])
def test_rejected_event_is_dead_lettered_before_its_acknowledgement_and_the_next_is_stored(system, method):
    for request in build_requests(method, channel=method):
        call_until_acknowledged(system, request)
    assert get_stored_texts(system, method) == {"wilco"}
    dead_letter = get_dead_letters(system, method)[0]
    assert "descend" in Event.FromString(dead_letter.value).text
    assert get_record_headers(dead_letter)["topic"] == "delivery.events"
    assert "max.message.bytes" in get_record_headers(dead_letter)["reason"]


def test_stream_ends_only_once_each_event_is_stored_or_dead_lettered(system):
    audio = [read_pcm(INSTRUCTION_PATH), bytes(48_000), WILCO_AUDIO]
    with Client(system.address) as client:
        large_event, small_event = extract_events(client.listen(audio, PCM_FORMAT, channel="Listen", start_time=NOON))
    assert get_stored_texts(system, "Listen") == {small_event.text}
    assert [Event.FromString(dead_letter.value) for dead_letter in get_dead_letters(system, "Listen")] == [large_event]


def test_rejected_flight_is_dead_lettered_and_the_next_is_stored(system):
    large_flight = Flight(callsign="BIG1", route=[f"WAYPOINT{index}" for index in range(60)])
    call_until_acknowledged(
        system, pb.UpdateFlightsRequest(reports={"flights": [large_flight, Flight(callsign="SML1")]})
    )
    stored_callsigns = {reports.flights[0].callsign for reports in system.topics.read_messages("plans", FlightReports)}
    assert stored_callsigns & {"BIG1", "SML1"} == {"SML1"}
    dead_letters = [
        record
        for record in system.topics.read_records("dead-letters")
        if get_record_headers(record)["topic"] == "delivery.plans"
    ]
    assert {FlightReports.FromString(dead_letter.value).flights[0].callsign for dead_letter in dead_letters} == {"BIG1"}


def test_follow_commits_past_a_rejected_clearance_once_it_is_dead_lettered(system):
    request = pb.UnderstandRequest(text="swiss 7 squawk 4512", channel="follow", time=NOON, ptt=True)
    call_until_acknowledged(system, request)
    assert get_stored_texts(system, "follow")
    wait_until(lambda: not system.topics.get_consumer_lag("events", "follow"))
    source_topics = {get_record_headers(record)["topic"] for record in get_dead_letters(system, "SWR7")}
    assert source_topics == {"delivery.clearances"}


def test_worker_dead_letters_oversized_records_and_events_and_processes_the_next(system):
    oversized_value = b"\xff" * 2_000_000
    large_event_value = Transmission(audio=read_pcm(INSTRUCTION_PATH)).SerializeToString()
    values = [oversized_value, large_event_value, Transmission(audio=WILCO_AUDIO).SerializeToString()]
    system.topics.publisher.publish_records(Record("transmissions", b"worker", value, {}) for value in values)
    wait_until(lambda: not system.topics.get_consumer_lag())
    records_by_offset = {get_record_headers(record)["offset"]: record for record in get_dead_letters(system, "worker")}
    assert records_by_offset.keys() == {"0", "1"}
    assert records_by_offset["0"].value == b""
    assert get_record_headers(records_by_offset["0"])["omitted"] == "value"
    assert records_by_offset["1"].value == large_event_value
    assert "omitted" not in get_record_headers(records_by_offset["1"])
    assert get_stored_texts(system, "worker") == {"wilco"}


def test_rejected_record_fails_no_other_in_its_batch_or_on_another_thread(kafka):
    kafka.set_max_message_bytes("alerts", 1000)
    values = [b"1", bytes(2000), b"2", bytes(7 * 2**20), b"3"]
    keys = [b"a", b"b", b"c", b"d"]
    batches = [[Record("alerts", key, value, {}) for value in values] for key in keys]
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(kafka.publisher.publish_records, batches))
    stored_records = kafka.read_records("alerts")
    dead_letters = kafka.read_records("dead-letters")
    for key in keys:
        stored_values = [record.value for record in stored_records if record.key == key]
        assert stored_values[-2:] == [b"2", b"3"]
        assert set(stored_values) == {b"1", b"2", b"3"}
        assert [len(record.value) for record in dead_letters if record.key == key] == [2000, 0]


def test_nothing_is_acknowledged_if_dead_letters_are_rejected_too(kafka):
    kafka.set_max_message_bytes("alerts", 10)
    kafka.set_max_message_bytes("dead-letters", 10)
    with pytest.raises(UnavailableError, match="dead letter with no key or value"):
        kafka.publisher.publish_records([Record("alerts", b"key", b"value", {})])


def test_rejected_transmission_raises_and_the_next_is_stored(kafka):
    kafka.set_max_message_bytes("transmissions", 1000)
    with pytest.raises(InputError, match=r"max\.message\.bytes"):
        kafka.publisher.send_transmission(Transmission(id="large", audio=bytes(2000)))
    kafka.publisher.send_transmission(Transmission(id="small", audio=bytes(2)))
    assert [transmission.id for transmission in kafka.read_messages("transmissions", Transmission)] == ["small"]


def open_listen_stream(system, items):
    """Yield every response, checkpoints included, of a Listen call that sends the audio and flights in `items`."""

    def generate_requests():
        config = {"format": to_audio_format(PCM_FORMAT), "channel": "suspended-stream", "start_time": NOON}
        yield pb.ListenRequest(config=config)
        for item in items:
            yield pb.ListenRequest(audio={"data": item}) if isinstance(item, bytes) else pb.ListenRequest(flights=item)

    yield from system.connection.open_stream(pb.ListenRequest, generate_requests(), pb.ListenResponse)


def get_checkpoint_chunks(responses):
    return [response.checkpoint.chunk for response in responses if response.HasField("checkpoint")]


class IdleReader:
    """A partition reader for a topic with no records."""

    is_full = False

    def get_committable_offset(self, is_caught_up): ...
    def close(self): ...
    def join(self): ...


def test_suspended_broker_acknowledges_nothing_and_is_logged_without_busy_polling(system, broker, monkeypatch, caplog):
    fetch_times = []
    fetch_records = Fetcher.fetch_records

    def record_fetch(*arguments, **options):
        fetch_times.append(time.monotonic())
        return fetch_records(*arguments, **options)

    monkeypatch.setattr(Fetcher, "fetch_records", record_fetch)
    cluster = Cluster(Settings(**system.topics.settings))
    member = GroupMember(cluster, cluster.qualify_name("operations"), "idle", lambda _: IdleReader())
    stopped = threading.Event()
    reports = FlightReports(flights=[Flight(callsign="FRZ1")])
    requests = [build_requests(method, "suspended")[1] for method in ("Hear", "Recognise", "Understand")]
    requests.append(pb.UpdateFlightsRequest(reports=reports))
    with ExitStack() as stack:
        client = stack.enter_context(Client(system.address))
        executor = stack.enter_context(ThreadPoolExecutor(1))
        executor.submit(member.run, stopped)
        stack.callback(stopped.set)
        wait_until(member.has_joined.is_set)
        with broker.paused(), caplog.at_level(logging.WARNING):
            suspension_time = time.monotonic()
            assert [call_gateway(system, request).held for request in requests] == [True] * 4
            with pytest.raises(UnavailableError, match="flights"):
                GatewaySink(system.connection).send_flights(reports)
            speech_responses = StreamCollector(open_listen_stream(system, [WILCO_AUDIO, bytes(48_000)]))
            flight_responses = StreamCollector(open_listen_stream(system, [reports, bytes(16_000 * 25)]))
            wait_until(lambda: extract_events(speech_responses))
            wait_until(lambda: "Kafka" in caplog.text and "Kafka broker" in system.worker.log.read_text())
            flight_responses.wait_for_end()
            assert get_checkpoint_chunks(speech_responses) == [0]
            assert get_checkpoint_chunks(flight_responses) == [0]
            assert speech_responses.thread.is_alive()
            fetch_count = sum(fetch_time > suspension_time for fetch_time in fetch_times)
            assert fetch_count < MAX_FETCHES_PER_SECOND * (time.monotonic() - suspension_time)
        assert speech_responses.wait_for_end()[-1].HasField("checkpoint")
        assert get_stored_texts(system, "suspended-stream") == {"wilco"}
        for request in requests:
            call_until_acknowledged(system, request)
        assert "FRZ1" in {flight.callsign for flight in client.get_flights()}
