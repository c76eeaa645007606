"""`atcsense serve archive` with a real Kafka and PostgreSQL. The variable KILL_COUNT sets the number of kills."""

import base64
import json
import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

import pytest

from atcsense import Client, Credentials, UnavailableError
from atcsense.archive.records import EventRecord
from atcsense.archive.store import Archive
from atcsense.errors import NotFoundError
from atcsense.serving.follow_service import EventWithAudio
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.publisher import Record
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.stage_clients import RemoteArchive
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Alert, Clearance
from atcsense.v1.operation_pb2 import AirfieldOperation
from atcsense.v1.transmission_pb2 import Transmission
from support.archive_queries import assert_audio_is_archived, search_all
from support.servers.postgres_server import PASSWORD, PostgresServer
from support.servers.processes import ROOT, reserve_address, start_atcsense, wait_until
from support.traffic import INSTRUCTION_PATH, StreamCollector, read_pcm

KILL_COUNT = int(os.environ.get("KILL_COUNT", "2"))
AUDIO = read_pcm(INSTRUCTION_PATH)
RELEASED_RECORDS_PATH = ROOT / "tests" / "data" / "kafka-0.1.0.jsonl"


def delete_audio_topic(kafka):
    topic = kafka.cluster.qualify_name(topics.AUDIO)
    with kafka.cluster.open_admin() as admin:
        admin.delete_topics([topic])
        wait_until(lambda: topic not in admin.list_topics())


def wait_until_archived(kafka, *topic_names):
    wait_until(lambda: not any(kafka.get_consumer_lag(name, "archive") for name in topic_names), timeout=180)


def publish_released_records(kafka):
    """Publish the records that 0.1.0 wrote."""
    producer = kafka.cluster.create_producer()
    for line in RELEASED_RECORDS_PATH.read_text().splitlines():
        row = json.loads(line)
        topic = kafka.cluster.qualify_name(row["topic"])
        headers = [(name, value.encode()) for name, value in row["headers"].items()]
        producer.send(topic, base64.b64decode(row["value"]), row["key"].encode(), headers).get(60)
    producer.close()


def test_records_and_topics_of_0_1_0_are_archived_whole_and_invalid_records_are_skipped(tmp_path, kafka):
    delete_audio_topic(kafka)
    publish_time = datetime.now(UTC) - timedelta(seconds=1)
    publish_released_records(kafka)
    events = kafka.read_messages(topics.EVENTS, Event)
    kafka.publisher.publish_records(Record(name, b"", b"\xff", {}) for name in (topics.EVENTS, topics.TRANSMISSIONS))
    unfollowed = Transmission(id="unfollowed", audio=AUDIO, unfollowed=True)
    kafka.publisher.send_transmission(unfollowed)
    address = reserve_address()
    location = tmp_path / "archive"
    settings = {"listen": address, "archive_location": location, **kafka.settings}
    with start_atcsense(tmp_path, "serve", "archive", **settings).wait_until_ready():
        wait_until_archived(kafka, "events", "transmissions", "plans", *topics.TOPIC_BY_UPDATE_FIELD.values())
        client = RemoteArchive(Connection("archive", address, Credentials()))
        results = search_all(client)
        assert {result.event.id: result.event for result in results} == {event.id: event for event in events}
        audio_events = [event for event in events if event.HasField("duration")]
        assert len(audio_events) == 2  # one transmission had an id, and the worker derived the other's
        for event in audio_events:
            assert_audio_is_archived(client, event)
        (alert,) = kafka.read_messages(topics.ALERTS, Alert)
        assert [list(result.alerts) for result in search_all(client, callsign="DLH4A")][:2] == [[alert], [alert]]
    with Archive.open(location) as archive:
        operations = kafka.read_messages(topics.OPERATIONS, AirfieldOperation)
        assert list(archive.iter_operations()) == operations != []
        assert [flight.callsign for record in archive.iter_flights(0) for flight in record.flights] == ["DLH4A"]
        # 0.1.0 set no `time` header, so a version counts from its record's timestamp, and needs a call near that time.
        recent_call = Event(id="recent", callsign={"icao": "DLH4A"}, start_time=publish_time, words=events[0].words)
        archive.write([EventRecord(recent_call, publish_time.timestamp())])
        clearance = kafka.read_messages(topics.CLEARANCES, Clearance)[-1]
        assert archive.get_clearance("DLH4A", datetime.now(UTC).timestamp()) == clearance
        with pytest.raises(NotFoundError):
            archive.get_audio(unfollowed.id)


def test_gateway_publishes_events_although_the_audio_topic_is_missing(kafka):
    delete_audio_topic(kafka)
    event = Event(id="first", words=[{"text": "wilco"}])
    kafka.publisher.publish_events([(EventWithAudio(event, b"audio"), {})])
    assert kafka.read_messages(topics.EVENTS, Event) == [event]


def test_killing_the_service_and_postgresql_stops_no_live_event_and_loses_nothing(tmp_path, kafka):
    gateway_address = reserve_address()
    with ExitStack() as stack:
        database = stack.enter_context(PostgresServer(tmp_path)).wait_until_ready()
        settings = {"archive": reserve_address(), "archive_location": database.create_database(), **kafka.settings}
        start_server = partial(start_atcsense, tmp_path, "serve", **settings)
        service = stack.enter_context(start_server("archive", listen=settings["archive"]))
        stack.enter_context(start_server(listen=gateway_address)).wait_until_ready()
        service.wait_until_ready()
        client = stack.enter_context(Client(gateway_address))
        notices = StreamCollector(client.subscribe(kinds=["event"]))
        start_time = datetime.now(UTC) - timedelta(minutes=5)
        times = (start_time + timedelta(seconds=seconds) for seconds in count(step=2))
        events = []
        clearances_by_time = {}

        def send_exchange():
            events.append(client.process_audio(Transmission(channel="radar", start_time=next(times), audio=AUDIO)))
            instruction_time = next(times)
            text = f"DLH4A, descend FL{100 + 10 * (len(events) % 7)}"
            events.append(client.understand(text, channel="tower", time=instruction_time, ptt=True))
            wait_until(lambda: any(notice.event.id == events[-1].id for notice in notices))
            clearances_by_time[instruction_time] = client.clearance("DLH4A")

        for kill_index in range(KILL_COUNT):
            process = (database, service)[kill_index % 2]
            send_exchange()
            process.kill()
            send_exchange()
            with pytest.raises(UnavailableError):
                search_all(client)
            process.start().wait_until_ready()
            wait_until_archived(kafka, "events")

        wait_until_archived(kafka, "events", "archive-audio", "clearances")
        assert [result.event for result in search_all(client)] == events
        for event in events[::2]:
            assert_audio_is_archived(client, event)
        for time, clearance in clearances_by_time.items():
            assert client.clearance("DLH4A", time) == clearance
        assert PASSWORD not in service.log.read_text()
