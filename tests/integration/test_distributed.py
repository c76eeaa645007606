"""Separate services with a real Triton and Kafka. The tests share one stack, and each must leave it working."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle

import pytest
from google.protobuf import text_format
from tritonclient.grpc import InferenceServerClient, model_config_pb2

from atcsense import Client, Credentials, Engine, Follower
from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.core.retry import retry_transient_errors
from atcsense.flights.formats.reports import build_report
from atcsense.transport.triton.runner import create_triton_runner_factory
from atcsense.understanding.understander import Understander
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Alert, Clearance
from atcsense.v1.recognition_pb2 import Word
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.archive_queries import search_all
from support.servers.collector import OtlpCollector
from support.servers.kafka_broker import Topics
from support.servers.postgres_server import PostgresServer
from support.servers.processes import read_metric, wait_until
from support.servers.stack import Stack, run_atcsense
from support.traffic import (
    DEMO_PATH,
    INSTRUCTION_PATH,
    NOON,
    PCM_FORMAT,
    StreamCollector,
    StreamFeeder,
    extract_events,
    read_pcm,
    split_into_chunks,
    split_into_random_chunks,
    strip_transport_fields,
)


@pytest.fixture(scope="module")
def collector():
    with OtlpCollector() as collector:
        yield collector


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as database:
        yield database.wait_until_ready()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, collector, database):
    settings = {"otlp": collector.url, "archive_location": database.create_database()}
    with Stack(tmp_path_factory.mktemp("stack"), stopped_clock=True, **settings) as stack:
        yield stack


@pytest.fixture(scope="module")
def topics(stack):
    topics = Topics(stack.broker.address)
    yield topics
    topics.publisher.close()


@pytest.fixture(scope="module")
def client(stack):
    with Client(stack.address) as client:
        yield client


def read_channel_events(topics, channel_prefix):
    return [event for event in topics.read_messages("events", Event) if event.channel.startswith(channel_prefix)]


def build_instruction_transmission(**fields):
    """Return an instruction to BAW41. It is unfollowed, so that it leaves no clearance in the shared stack."""
    (transmission,) = find_transmissions(Recording(INSTRUCTION_PATH))
    return Transmission(audio=transmission.audio, unfollowed=True, **fields)


def test_every_interface_gives_the_same_events_as_the_engine(stack, topics, client, engine, tmp_path):
    recording_path = shutil.copy(DEMO_PATH, tmp_path / "twr_20250102_120000.flac")
    site_path = tmp_path / "site.toml"
    site_path.write_text(f'[[channels]]\nname = "same"\nradio.source = "{tmp_path}"\n')
    expected = list(engine.transcribe(recording_path, channel="same"))
    with stack.launch("ingest", site=site_path, spool=tmp_path / "spool") as ingest:
        wait_until(lambda: len(read_channel_events(topics, "same")) == len(expected))
        assert read_channel_events(topics, "same") == expected
        assert ingest.terminate() == 0
    assert list(client.transcribe(recording_path, channel="same")) == expected
    chunks = split_into_random_chunks(read_pcm(DEMO_PATH), seed=2)
    responses = client.listen(chunks, PCM_FORMAT, channel="same", start_time=NOON)
    assert strip_transport_fields(extract_events(responses)) == strip_transport_fields(expected)


def test_trace_spans_every_service_and_telemetry_contains_no_transcript(stack, collector):
    """Uses the transmissions that ingest sent in the previous test."""

    def get_ingest_trace_spans():
        spans = collector.get_spans()
        trace_id = next((span.trace_id for _, span in spans if span.name == "ingest"), None)
        return {(service.removeprefix("atcsense-"), span.name) for service, span in spans if span.trace_id == trace_id}

    expected_spans = {
        ("worker", "consume"),
        ("features", "Extract"),
        ("recognition", "triton"),
        ("understanding", "triton"),
        ("correction", "Correct"),
        ("follow", "follow"),
    }
    wait_until(lambda: get_ingest_trace_spans() >= expected_spans)
    wait_until(lambda: "atcsense.queue.depth" in str(collector.metrics))
    exported_text = "".join(map(str, [*collector.traces, *collector.metrics]))
    log_text = "".join(path.read_text() for path in stack.directory.glob("*.log"))
    assert not any(word in exported_text + log_text for word in ("speedbird", "BAW41", "descend"))


def test_result_does_not_depend_on_its_batch(stack):
    bundle = ensure_built(open_bundle())
    local = Understander.load(bundle, bundle.create_runner_factory())
    remote = Understander.load(bundle, create_triton_runner_factory(bundle, stack.triton.address, Credentials()))
    texts = ["speedbird one turn left " * repeat_count for repeat_count in range(1, 9)] * 12
    sentences = [[Word(text=word) for word in text.split()] for text in texts]
    expected = list(map(local.understand, sentences))

    def run_round_and_check_batching():
        """Return whether Triton has batched any requests, which depends on scheduling. Check every round's results."""
        with ThreadPoolExecutor(16) as executor:
            assert list(executor.map(remote.understand, sentences)) == expected
        statistics = InferenceServerClient(stack.triton.address).get_inference_statistics().model_stats
        return any(model.inference_count > model.execution_count for model in statistics)

    wait_until(run_round_and_check_batching)


def test_native_repository_is_valid_triton_configuration(tmp_path):
    model_names = run_atcsense("models", "triton", tmp_path, "--gpu").split()
    config_texts = [(tmp_path / name / "config.pbtxt").read_text() for name in model_names]
    configs = [text_format.Parse(text, model_config_pb2.ModelConfig()) for text in config_texts]
    assert {config.backend for config in configs} == {"onnxruntime"}
    assert [group.kind for group in configs[0].instance_group] == [model_config_pb2.ModelInstanceGroup.KIND_GPU]
    for config in configs:
        (version,) = config.version_policy.specific.versions
        assert config.input
        assert config.output
        assert (tmp_path / config.name / str(version) / "model.onnx").exists()


def test_delayed_transmission_is_corrected_against_the_flights_at_its_start_time(stack, topics, client):
    start_time = datetime.now(UTC) - timedelta(minutes=10)
    past_flight = build_report(start_time.timestamp(), address="400001", callsign="BAW41")
    current_flight = build_report(time.time(), address="400002", callsign="BAW41")
    topics.publisher.send_flights(FlightReports(flights=[past_flight, current_flight]))
    wait_until(lambda: client.get_flights(time=start_time))
    topics.publisher.send_transmission(build_instruction_transmission(channel="late", start_time=start_time))
    (event,) = wait_until(lambda: read_channel_events(topics, "late"))
    assert event.callsign.mode_s_address == "400001"
    assert not event.uncorrected


def test_events_are_uncorrected_while_correction_is_down_and_a_restart_restores_its_pool(stack, topics, client):
    client.add_flights(["SWR77"])
    wait_until(lambda: topics.read_records("plans"))  # `add_flights` can return before Kafka acknowledges the record
    stack.services["correction"].kill()
    topics.publisher.send_transmission(build_instruction_transmission(channel="outage"))
    (event,) = wait_until(lambda: read_channel_events(topics, "outage"))
    assert event.callsign.icao == "BAW41"
    assert event.uncorrected
    assert client.understand("swiss 77 wilco").uncorrected
    stack.services["correction"].start().wait_until_ready()

    def get_corrected_event():
        event = client.understand("swiss 77 wilco")
        return None if event.uncorrected else event

    assert wait_until(get_corrected_event).callsign.in_pool


class TrafficGenerator(threading.Thread):
    """Publishes the demo's calls in a loop until `stopped` is set, with one channel for each aircraft.

    It sends only what `allow_transmissions` permits, so that the amount of traffic does not grow on a slow machine.
    """

    def __init__(self, topics):
        super().__init__(daemon=True)
        self.topics = topics
        self.transmissions = []
        self.stopped = threading.Event()
        self._max_count = 0

    def allow_transmissions(self, count):
        """Let the generator send `count` more transmissions from now."""
        self._max_count = len(self.transmissions) + count

    def run(self):
        calls = list(find_transmissions(Recording(DEMO_PATH)))[2:]
        while not self.stopped.wait(0.7):
            sent_count = len(self.transmissions)
            if sent_count >= self._max_count:
                continue
            call_index = sent_count % len(calls)
            transmission = Transmission(
                id=f"chaos-{sent_count}",
                channel=f"chaos-{call_index // 2}",
                # Not the wall clock: a delay in sending must not separate a readback from its instruction.
                start_time=NOON + timedelta(days=1, seconds=5 * sent_count),
                audio=calls[call_index].audio,
            )
            self.transmissions.append(transmission)
            retry_transient_errors(partial(self.topics.publisher.send_transmission, transmission), threading.Event())


def assert_clearances_and_alerts_match_a_local_follower(topics, client, events):
    follower = Follower()
    updates = [update for event in events for update in follower.follow(event)]
    published_clearances = {
        clearance.callsign: clearance for clearance in topics.read_messages("clearances", Clearance)
    }
    for callsign in ("CES5234", "BAW41", "CHH7142"):
        assert published_clearances[callsign] == follower.clearance(callsign)
        assert client.clearance(callsign) is None  # the traffic is dated 2025, so its clearances have expired
    expected_alert_ids = {update.alert.id for update in updates if update.HasField("alert")}
    assert expected_alert_ids
    published_alerts = topics.read_messages("alerts", Alert)
    assert {alert.id for alert in published_alerts if alert.channel.startswith("chaos")} == expected_alert_ids


def test_nothing_is_lost_when_each_process_is_killed_under_traffic(stack, database, topics, client):
    live_metadata = Transmission(channel="live", ptt=True, start_time=datetime.now(UTC))
    client.process_text("swiss 88 climb flight level 200", live_metadata)
    live_clearance = wait_until(lambda: client.clearance("SWR88"))
    traffic = TrafficGenerator(topics)
    traffic.start()
    notices = StreamCollector(client.subscribe([f"chaos-{index}" for index in range(3)], ["event"]))
    feeder = StreamFeeder()
    bytes_per_second = 16_000
    # Each chunk of 4 seconds contains one transmission.
    chunks = cycle(split_into_chunks(read_pcm(DEMO_PATH)[: 8 * bytes_per_second], 4 * bytes_per_second))
    streamed_chunk_count = 0

    def wait_for_next_event():
        next_id = f"chaos-{len(traffic.transmissions)}"
        traffic.allow_transmissions(3)
        wait_until(lambda: any(notice.event.id == next_id for notice in notices), timeout=180)

    with Client(stack.address, followed=False) as streaming_client:
        responses = StreamCollector(streaming_client.listen(feeder, PCM_FORMAT, start_time=NOON))
        wait_for_next_event()
        for process in (stack.worker, *stack.services.values(), database, stack.triton, stack.broker):
            feeder.send([next(chunks), next(chunks)])
            streamed_chunk_count += 2
            traffic.allow_transmissions(6)  # these are sent while the process is down
            process.kill()
            process.start().wait_until_ready()
            wait_for_next_event()
        with stack.launch("worker").wait_until_ready() as second_worker:
            wait_for_next_event()
            workers = [second_worker, stack.worker]
            wait_until(lambda: any(read_metric(worker, "atcsense_events_total") for worker in workers))
            assert second_worker.terminate() == 0
        wait_for_next_event()
        traffic.stopped.set()
        traffic.join()
        feeder.put(None)
        streamed_events = extract_events(responses.wait_for_end())
        assert len(streamed_events) == streamed_chunk_count
        assert len({event.id for event in streamed_events}) == streamed_chunk_count

    wait_until(lambda: not topics.get_consumer_lag() and not topics.get_consumer_lag("events", "follow"))
    with Engine() as engine:
        expected_by_id = {transmission.id: engine.process_audio(transmission) for transmission in traffic.transmissions}
    published_events = read_channel_events(topics, "chaos")
    assert {event.id for event in published_events} == expected_by_id.keys()
    for event in published_events:
        assert event.text == expected_by_id[event.id].text
        assert event.instructions == expected_by_id[event.id].instructions
    wait_until(lambda: {notice.event.id for notice in notices} == expected_by_id.keys())
    assert_clearances_and_alerts_match_a_local_follower(topics, client, expected_by_id.values())
    assert client.clearance("SWR88") == live_clearance
    wait_until(lambda: not any(topics.get_consumer_lag(name, "archive") for name in ("events", "transmissions")))
    results = search_all(client, channels=[f"chaos-{index}" for index in range(3)])
    assert sorted(result.event.id for result in results) == sorted(expected_by_id)
    assert all(result.has_audio for result in results)
    assert not topics.read_records("dead-letters")
