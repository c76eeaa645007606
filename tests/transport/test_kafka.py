"""Topics, authentication, consumer groups and the processes that use them, against a real Kafka broker."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka import KafkaProducer, OffsetAndMetadata
from kafka.admin import ConfigResource
from kafka.net.transport import KafkaSSLTransport

from atcsense import Client, Follower, UnavailableError
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.core.settings import Settings
from atcsense.core.site import Site
from atcsense.errors import AccessError
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.transport.kafka.cluster import Cluster
from atcsense.transport.kafka.group import GroupMember
from atcsense.transport.kafka.publisher import Record, get_record_headers
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.event_pb2 import Event
from atcsense.v1.operation_pb2 import AirfieldOperation
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.kafka_broker import PASSWORD, USER, Topics
from support.servers.processes import ROOT, read_metric, reserve_address, start_atcsense, wait_until
from support.traffic import (
    DEMO_PATH,
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    PCM_FORMAT,
    StreamCollector,
    get_codes,
    read_pcm,
    split_into_chunks,
)

CODECS = ["gzip", "snappy", "lz4", "zstd"]
CHUNK_MILLISECONDS = 100
WEEK_MILLISECONDS = 7 * 24 * 3600 * 1000


@pytest.fixture
def sasl_settings(broker, certificate_directory):
    """The settings for the broker's TLS and SASL listener, without the password."""
    return {"kafka": broker.secure_address, "kafka_ca": certificate_directory / "ca.pem", "kafka_username": USER}


def test_topics_command_sets_retention_and_is_idempotent(broker, run_command):
    arguments = ["topics", "--kafka", broker.address, "--kafka-prefix", "new", "--partitions", 3]
    assert "new.transmissions: created, partitions 3, replication 1, days 1" in run_command(*arguments).stdout
    assert "new.events: exists" in run_command(*arguments).stdout
    assert "as many brokers" in run_command(*arguments, "--replication", 3).stderr
    with Topics(broker.address).cluster.open_admin() as admin:
        assert str(WEEK_MILLISECONDS) in json.dumps(admin.describe_configs([ConfigResource("TOPIC", "new.events")]))


def test_worker_over_tls_and_sasl_survives_idling_and_dead_letters_invalid_records(
    broker, kafka, sasl_settings, tmp_path
):
    valid_value = Transmission(audio=read_pcm(INSTRUCTION_PATH)).SerializeToString()
    reasons_by_value = {
        b"\xff not protobuf": "not an atcsense.v1.Transmission",
        b"": "no audio",
        b"\x42\x03abc": "odd number",
    }
    kafka.publisher.publish_records([Record("transmissions", b"early", valid_value, {})])
    settings = kafka.settings | sasl_settings
    with start_atcsense(tmp_path, "worker", **settings, kafka_password=PASSWORD).wait_until_ready() as worker:
        wait_until(lambda: kafka.get_consumer_lag() == 0)
        time.sleep(12)  # longer than the group's session timeout

        # The invalid records are sent only now: a new group may rebalance twice, and would dead-letter them twice.
        values = [*reasons_by_value, valid_value]
        kafka.publisher.publish_records(Record("transmissions", b"tower", value, {}) for value in values)
        wait_until(lambda: kafka.get_consumer_lag() == 0)
        dead_letters = kafka.read_records("dead-letters")
        assert [record.value for record in dead_letters] == list(reasons_by_value)
        for record in dead_letters:
            assert record.key == b"tower"
            assert reasons_by_value[record.value] in get_record_headers(record)["reason"]
        assert read_metric(worker, "atcsense_dead_letters_total") == 3

        for codec in CODECS:
            producer = KafkaProducer(bootstrap_servers=broker.address, compression_type=codec)
            producer.send(kafka.cluster.qualify_name("transmissions"), valid_value, codec.encode()).get()
            producer.close()
        wait_until(lambda: kafka.get_consumer_lag() == 0)
        codes_by_channel = {event.channel: get_codes(event) for event in kafka.read_messages("events", Event)}
        assert codes_by_channel == dict.fromkeys(["early", "tower", *CODECS], INSTRUCTION_CODES)
        assert worker.terminate() == 0
    assert PASSWORD not in worker.log.read_text()


def test_wrong_password_is_reported_as_an_authentication_failure(sasl_settings, run_command):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in sasl_settings.items()]
    result = run_command("topics", *options, ATCSENSE_KAFKA_PASSWORD="wrong-secret")
    assert result.returncode == 1
    assert "Authentication failed" in result.stderr
    assert "secret" not in result.stderr


def test_authentication_failure_is_reported_when_it_arrives_in_one_read_with_eof(sasl_settings, monkeypatch):
    receive = KafkaSSLTransport._sock_recv

    def receive_after_delay(transport):
        time.sleep(0.1)
        return receive(transport)

    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", receive_after_delay)
    cluster = Cluster(Settings(**sasl_settings, kafka_password="wrong"))
    with pytest.raises(AccessError, match="Authentication failed"), cluster.open_admin():
        pass


@pytest.mark.parametrize("open_client", [Cluster.open_consumer, Cluster.open_admin], ids=["consumer", "admin"])
def test_failed_connection_attempt_leaks_no_threads(open_client, monkeypatch):
    monkeypatch.setattr("atcsense.transport.kafka.cluster.TIMEOUT_MS", 200)
    initial_threads = set(threading.enumerate())
    cluster = Cluster(Settings(kafka=reserve_address()))
    with pytest.raises(UnavailableError, match="Kafka at"), open_client(cluster):
        pass
    new_threads = set(threading.enumerate()) - initial_threads
    assert [thread for thread in new_threads if "kafka" in thread.name] == []


class DeferredReader:
    """A partition reader whose records are not committable until `processed` is set."""

    is_full = False

    def __init__(self, processed):
        self.records = []
        self.offset_query_count = 0  # counts only the queries after the first record
        self._processed = processed

    def add_record(self, record):
        self.records.append(record)

    def get_committable_offset(self, is_caught_up):
        if not self.records:
            return None
        self.offset_query_count += 1
        return OffsetAndMetadata(self.records[-1].offset + 1) if self._processed.is_set() else None

    def close(self): ...
    def join(self): ...


def test_transaction_markers_leave_no_lag_and_skip_no_record(broker, kafka):
    topic = kafka.cluster.qualify_name("transmissions")
    with KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"committed", partition=0).get()
        producer.commit_transaction()
        producer.begin_transaction()
        producer.send(topic, b"aborted", partition=0).get()
        producer.abort_transaction()
    offset_count = 4  # two records and two transaction markers
    wait_until(lambda: kafka.get_consumer_lag() == offset_count)

    readers = []
    processed = threading.Event()
    stopped = threading.Event()

    def open_reader(_):
        reader = DeferredReader(processed)
        readers.append(reader)
        return reader

    with ThreadPoolExecutor(1) as executor:
        executor.submit(GroupMember(kafka.cluster, topic, "worker", open_reader).run, stopped)
        try:
            # A new group may rebalance twice, which replaces its readers.
            active_readers = wait_until(lambda: [reader for reader in readers if reader.offset_query_count > 1])
            assert kafka.get_consumer_lag() == offset_count
            processed.set()
            wait_until(lambda: kafka.get_consumer_lag() == 0)
        finally:
            stopped.set()
    assert [record.value for record in active_readers[0].records] == [b"committed"]


def segment_chunks(channel_name, chunks, start_milliseconds):
    """Return the transmissions that an uninterrupted segmenter finds in `chunks`."""
    segmenter = LiveSegmenter(Transmission(source=channel_name, channel=channel_name), PCM_FORMAT)
    transmissions = []
    for index, data in enumerate(chunks):
        chunk = AudioChunk(data=data)
        chunk.time.FromMilliseconds(start_milliseconds + CHUNK_MILLISECONDS * index)
        transmissions += segmenter.push(chunk)
    return [*transmissions, *segmenter.finish()]


def test_replay_after_a_crash_gives_the_same_transmissions_when_channels_share_a_partition(kafka, tmp_path):
    topic = kafka.cluster.qualify_name("audio")
    with kafka.cluster.open_admin() as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}}, wait_for_metadata=True)
    start_milliseconds = round(time.time() * 1000) - 600_000
    chunks_by_channel = {
        "north": split_into_chunks(read_pcm(DEMO_PATH) + bytes(32_000)),
        "south": split_into_chunks(bytes(32_000) + read_pcm(DEMO_PATH)),
    }
    expected_by_id = {
        transmission.id: transmission
        for name, chunks in chunks_by_channel.items()
        for transmission in segment_chunks(name, chunks, start_milliseconds)
    }
    radio_toml = f'radio = {{ source = "kafka://{topic}", encoding = "s16le", sample_rate = 8000 }}'
    site_path = tmp_path / "site.toml"
    site_path.write_text("".join(f'[[channels]]\nname = "{name}"\n{radio_toml}\n' for name in chunks_by_channel))
    settings = kafka.settings | {"site": site_path}
    producer = kafka.cluster.create_producer()

    def produce_chunks(indices):
        for index in indices:
            timestamp_ms = start_milliseconds + CHUNK_MILLISECONDS * index
            for name, chunks in chunks_by_channel.items():
                producer.send(topic, chunks[index], name.encode(), timestamp_ms=timestamp_ms)
        producer.flush()

    def get_ingest_lag():
        return kafka.get_consumer_lag("audio", f"ingest.{topic}")

    channel_count = len(chunks_by_channel)
    with start_atcsense(tmp_path, "ingest", spool=tmp_path / "first", stopped_clock=True, **settings) as ingest:
        ingest.wait_until_ready()
        produce_chunks(range(90))
        wait_until(lambda: get_ingest_lag() < channel_count * 90)
        produce_chunks(range(90, 115))
        # Both channels are in their third transmission, and the commit has advanced to the start of the earlier one.
        wait_until(lambda: get_ingest_lag() <= channel_count * (115 - 70))
    assert get_ingest_lag() > 0
    produce_chunks(range(115, len(chunks_by_channel["north"])))
    with start_atcsense(tmp_path, "ingest", spool=tmp_path / "second", **settings):
        wait_until(lambda: get_ingest_lag() == 0)
    producer.close()
    transmissions = kafka.read_messages("transmissions", Transmission)
    assert len(expected_by_id) == 14
    assert {transmission.id for transmission in transmissions} == expected_by_id.keys()
    assert all(transmission == expected_by_id[transmission.id] for transmission in transmissions)


def test_load_test_through_kafka_loses_nothing_and_is_not_followed(kafka, run_command, tmp_path):
    kafka_options = ["--kafka", kafka.settings["kafka"], "--kafka-prefix", kafka.settings["kafka_prefix"]]
    load_options = ["--frequencies=3", "--seconds=2", "--max-p95-ms=1e6", "--max-rtf=1e3", "--json"]
    with start_atcsense(tmp_path, "worker", **kafka.settings).wait_until_ready():
        result = run_command("loadtest", *kafka_options, *load_options)
    report = json.loads(result.stdout)
    assert result.returncode == 0
    assert report["sent"] == 3
    assert report["lost"] == 0
    assert all(event.unfollowed for event in kafka.read_messages("events", Event))


def test_operations_are_published_live_over_grpc_and_kafka(kafka, tmp_path):
    site_path = tmp_path / "site.toml"
    site_path.write_text('[[channels]]\nname = "ctaf"\nself_announce = true\nairport_names = ["Harvey"]\n')
    rows = read_manifest(ROOT / "examples" / "circuits.jsonl")
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", listen=address, site=site_path, **kafka.settings).wait_until_ready(),
        Client(address) as client,
    ):
        notices = StreamCollector(client.subscribe(["ctaf"], ["operation"]))
        events = [client.understand_row(row) for row in rows]
        follower = Follower(Site.load(site_path))
        updates = [update for event in events for update in follower.follow(event)]
        expected_operations = [update.operation for update in updates if update.HasField("operation")]
        wait_until(lambda: len(notices) >= len(expected_operations))
        wait_until(lambda: len(kafka.read_records("operations")) >= len(expected_operations))
    assert expected_operations
    assert [notice.operation for notice in notices] == expected_operations
    assert kafka.read_messages("operations", AirfieldOperation) == expected_operations
