"""Records that crash a real worker or service, and background threads that fail."""

import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from atcsense import Credentials
from atcsense.serving import isolation
from atcsense.transport.ingest.forwarder import Forwarder
from atcsense.transport.ingest.gateway_sink import GatewaySink
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.kafka import attempts
from atcsense.transport.kafka.cluster import get_partitions
from atcsense.transport.kafka.group import GroupMember
from atcsense.transport.kafka.publisher import get_record_headers
from atcsense.transport.kafka.worker import PartitionWorker
from atcsense.transport.rpc.connection import Connection
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.faulty_process import POISON_SAMPLE_COUNT, RETRY_DELAYS, start_faulty_process
from support.servers.processes import read_metric, reserve_address, start_atcsense, wait_until
from support.traffic import INSTRUCTION_PATH, StreamFeeder, read_pcm

WILCO_PCM = read_pcm(INSTRUCTION_PATH.with_stem("wilco"))
POISON_PCM = bytes(2 * POISON_SAMPLE_COUNT)
TIMEOUT_SECONDS = 300


@pytest.fixture(scope="module")
def stage_addresses(tmp_path_factory):
    """Yield the addresses of separate services that load the models, so that crashed processes restart quickly."""
    directory = tmp_path_factory.mktemp("stages")
    addresses = {name: reserve_address() for name in ("recognition", "understanding")}
    with ExitStack() as stack:
        services = [start_atcsense(directory, "serve", name, listen=address) for name, address in addresses.items()]
        for service in map(stack.enter_context, services):
            service.wait_until_ready()
        yield addresses


def send_transmissions(kafka, clips_by_partition):
    """Publish each audio clip to its partition, with the id PARTITION:OFFSET."""
    producer = kafka.cluster.create_producer()
    for partition, clips in clips_by_partition.items():
        for offset, audio in enumerate(clips):
            value = Transmission(id=f"{partition}:{offset}", audio=audio).SerializeToString()
            producer.send(kafka.cluster.qualify_name("transmissions"), value, partition=partition).get()
    producer.close()


def restart_until(process, condition):
    """Restart `process` after each crash until `condition` is true. Return the number of crashes."""
    crash_count = 0

    def restart_if_crashed():
        nonlocal crash_count
        if process.process.poll() is not None:
            crash_count += 1
            process.start()
        time.sleep(0.3)
        return condition()

    wait_until(restart_if_crashed, TIMEOUT_SECONDS)
    return crash_count


def assert_only_the_poison_record_is_dead_lettered(kafka):
    dead_letters = kafka.read_records("dead-letters")
    assert {Transmission.FromString(record.value).id for record in dead_letters} == {"0:1"}
    assert "isolated attempts" in get_record_headers(dead_letters[0])["reason"]
    assert {event.id for event in kafka.read_messages("events", Event)} == {"0:0", "0:2", "1:0", "1:1", "1:2"}


def test_record_that_kills_the_worker_is_dead_lettered_and_no_other_is(kafka, stage_addresses, tmp_path):
    send_transmissions(kafka, {0: [WILCO_PCM, POISON_PCM, WILCO_PCM], 1: [WILCO_PCM] * 3})
    with start_faulty_process(tmp_path, "worker", **kafka.settings, **stage_addresses) as worker:
        assert restart_until(worker, lambda: not kafka.get_consumer_lag()) > len(RETRY_DELAYS)
    assert_only_the_poison_record_is_dead_lettered(kafka)


def test_record_that_kills_a_service_is_dead_lettered_and_an_outage_counts_no_failure(kafka, stage_addresses, tmp_path):
    send_transmissions(kafka, {0: [WILCO_PCM, POISON_PCM, WILCO_PCM], 1: [WILCO_PCM] * 3})
    address = reserve_address()
    with start_faulty_process(tmp_path, "worker", features=address, **kafka.settings, **stage_addresses) as worker:
        wait_until(lambda: "partition 0 waits at offset 0" in worker.log.read_text())
        worker.kill()
        worker.start()
        wait_until(lambda: worker.log.read_text().count("partition 0 waits at offset 0") > 1)
        assert get_committed_metadata(kafka) == "offset=0 failures=0"
        with start_faulty_process(tmp_path, "serve", "features", listen=address) as service:
            assert restart_until(service, lambda: not kafka.get_consumer_lag()) >= len(RETRY_DELAYS)
    assert_only_the_poison_record_is_dead_lettered(kafka)


def get_committed_metadata(kafka):
    with kafka.cluster.open_consumer("worker") as consumer:
        partition = get_partitions(consumer, kafka.cluster.qualify_name("transmissions"))[0]
        committed = consumer.committed(partition, metadata=True)
    return committed.metadata if committed else None


@pytest.mark.parametrize("interruption", ["rebalance", "shutdown"])
def test_attempt_that_is_interrupted_without_a_crash_is_not_counted(kafka, interruption, monkeypatch):
    monkeypatch.setattr(isolation, "MAX_RETRY_DELAYS", RETRY_DELAYS)
    monkeypatch.setattr(attempts, "parse_history", lambda *_: isolation.FailureHistory(is_suspect=True))
    send_transmissions(kafka, {0: [WILCO_PCM]})
    started = threading.Event()
    finished = threading.Event()
    first_stopped = threading.Event()

    def block_until_finished(*_, **__):
        started.set()
        finished.wait()
        return Event()

    pipeline = SimpleNamespace(process_audio=block_until_finished)

    def create_reader(metadata):
        """Later owners of the partition are idle, so that they commit no metadata."""
        if started.is_set():
            return SimpleNamespace(
                is_full=True,
                add_record=lambda _: None,
                get_committable_offset=lambda _: None,
                close=lambda: None,
                join=lambda: None,
            )
        return PartitionWorker(pipeline, kafka.publisher, isolation.Isolator(probe=object), metadata)

    topic = kafka.cluster.qualify_name("transmissions")
    with ThreadPoolExecutor(2) as executor, ExitStack() as stack:
        stack.callback(finished.set)
        stack.callback(first_stopped.set)
        executor.submit(GroupMember(kafka.cluster, topic, "worker", create_reader).run, first_stopped)
        wait_until(started.is_set)
        assert "process=" in get_committed_metadata(kafka)
        if interruption == "shutdown":
            first_stopped.set()
        else:
            executor.submit(GroupMember(kafka.cluster, topic, "worker", create_reader).run, finished)
        wait_until(lambda: get_committed_metadata(kafka) == "offset=0 failures=0")


def test_spooled_transmission_that_kills_the_gateway_is_kept_and_the_next_is_sent(
    stage_addresses, tmp_path, monkeypatch
):
    monkeypatch.setattr(isolation, "MAX_RETRY_DELAYS", RETRY_DELAYS)
    spool = Spool(tmp_path / "spool", 2**24)
    poison = Transmission(id="poison", channel="tower", audio=POISON_PCM)
    spool.put(poison)
    last_entry_id = spool.put(Transmission(id="good", channel="tower", audio=WILCO_PCM))
    address = reserve_address()
    sink = GatewaySink(Connection("the gateway", address, Credentials(), enable_retries=False))
    stopped = threading.Event()
    with start_faulty_process(tmp_path, "serve", listen=address, **stage_addresses).wait_until_ready() as gateway:
        with ThreadPoolExecutor(1) as executor, ExitStack() as stack:
            stack.callback(stopped.set)
            executor.submit(Forwarder(spool, sink).run, stopped)
            assert restart_until(gateway, lambda: spool.entry_count == 1) == 1 + len(RETRY_DELAYS)
        spool.requeue_rejected()
        assert spool.is_delivered_through(last_entry_id)  # or a kafka:// radio would never commit again
        assert [entry.message for entry in spool.get_oldest(9, 0)] == [poison]
        with pytest.raises(isolation.PoisonRecordError):
            sink.send_transmission(poison)
        assert gateway.process.poll() is None


def get_health_status(process):
    connection = http.client.HTTPConnection(process.admin)
    try:
        connection.request("GET", "/healthz")
        return connection.getresponse().status
    finally:
        connection.close()


def test_failed_background_thread_fails_both_health_checks_and_ends_the_process(stage_addresses, tmp_path):
    (tmp_path / "aircraft.json").write_text(json.dumps({"aircraft": []}))
    site_path = tmp_path / "site.toml"
    site_path.write_text('feeds = [{ source = "aircraft.json", poll_seconds = 0.5 }]')
    address = reserve_address()
    with start_faulty_process(
        tmp_path, "serve", listen=address, site=site_path, drain_seconds=90, **stage_addresses
    ).wait_until_ready() as server:
        connection = Connection("the gateway", address, Credentials())
        # A stream that has not sent its config keeps the process in its drain phase.
        requests = StreamFeeder()
        pending_stream = connection.open_stream(pb.ListenRequest, iter(requests), pb.ListenResponse)
        wait_until(lambda: read_metric(server, "atcsense_queue_depth streams"))
        statuses = health_pb2_grpc.HealthStub(connection.channel).Watch(health_pb2.HealthCheckRequest())
        assert get_health_status(server) == 200
        assert next(statuses).status == health_pb2.HealthCheckResponse.SERVING
        (tmp_path / "feed-fault").touch()
        wait_until(lambda: get_health_status(server) == 503, 30)
        assert next(statuses).status == health_pb2.HealthCheckResponse.NOT_SERVING
        pending_stream.cancel()
        requests.put(None)
        assert server.process.wait(TIMEOUT_SECONDS) == 1
    assert "aircraft.json has failed" in server.log.read_text()
