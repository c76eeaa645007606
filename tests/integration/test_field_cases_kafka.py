"""The field cases of files, flights, text and overload, through ingest, Kafka, a worker, a service and Triton.

The tests share one system, and each must leave it working. The audio-only cases are in test_field_cases.py.
"""

import json
import os
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from atcsense import Client, UnavailableError
from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.serving.isolation import Isolator
from atcsense.transport.kafka import group
from atcsense.transport.kafka.publisher import Record, get_record_headers
from atcsense.transport.kafka.topics import create_topics
from atcsense.transport.kafka.worker import PartitionWorker
from atcsense.transport.triton.repository import write_repository
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.recordings import DATED_FILE_NAME, insert_non_finite_samples, make_stereo, write_in_every_format
from support.servers.kafka_broker import Topics
from support.servers.processes import read_metric, reserve_address, start_atcsense, wait_until
from support.servers.triton_server import Triton
from support.traffic import INSTRUCTION_CODES, INSTRUCTION_PATH, get_codes, get_interpretation, read_pcm

WILCO_PCM = read_pcm(INSTRUCTION_PATH.with_stem("wilco"))
MANDARIN_PCM = read_pcm(INSTRUCTION_PATH.with_stem("mandarin"))
SPREADSHEET_TEXT = "\ufeffFlights today;\r\n;\r\nType;Call sign\r\n;\r\nA320;ces 5234\r\n"
READSB_AIRCRAFT = [
    {"hex": "400001", "alt_baro": "ground", "flight": "BAW41   "},
    {"hex": "4b1234", "r": "HB-ABC"},
    {"hex": "1"},
]
SITE_TEXT = """
channels = [{ name = "tower", radio.source = "recordings" }]
feeds = [{ source = "aircraft.json", poll_seconds = 0.5 }, { source = "states.json", poll_seconds = 0.5 }]
"""
FAULTY_MODEL_TEMPLATE = """
import time

class TritonPythonModel(TritonPythonModel):
    def _run_request(self, request):
        while Path("{directory}/slow").exists():
            time.sleep(0.05)
        if request.inputs()[0].as_numpy().shape[1] > 2000 or Path("{directory}/broken").exists():
            return triton.InferenceResponse(error=triton.TritonError("Failed to allocate"))
        return super()._run_request(request)
"""


@pytest.fixture(scope="module")
def system(broker, tmp_path_factory):
    """Yield a running system whose Triton fails on clips of over 20 seconds.

    While a file named `slow` or `broken` exists in its `directory`, Triton blocks or fails every request.
    """
    directory = tmp_path_factory.mktemp("system")
    topics = Topics(broker.address, "field-cases-kafka")
    create_topics(topics.cluster, partition_count=1)
    write_repository(ensure_built(open_bundle()), directory / "models", native=False, gpu=False, instance_count=1)
    (wrapper_path,) = directory.glob("models/acoustic_*/1/model.py")
    wrapper_path.write_text(wrapper_path.read_text() + FAULTY_MODEL_TEMPLATE.format(directory=directory))
    (directory / "site.toml").write_text(SITE_TEXT)
    (directory / "flights.csv").write_bytes(SPREADSHEET_TEXT.encode())
    (directory / "aircraft.json").write_text(json.dumps({"aircraft": READSB_AIRCRAFT}))
    (directory / "states.json").write_text('{"states": null}')
    (directory / "recordings").mkdir()
    recognition_address = reserve_address()
    gateway_address = reserve_address()
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        stack.callback(topics.publisher.close)
        patch.setenv("TZ", "Asia/Shanghai")

        def start_process(*arguments, **settings):
            return stack.enter_context(start_atcsense(directory, *arguments, **topics.settings, **settings))

        triton_options = ["--model-control-mode=explicit", f"--load-model={wrapper_path.parents[1].name}"]
        triton = stack.enter_context(Triton(directory / "models", directory / "triton.log", *triton_options))
        recognition = start_process("serve", "recognition", listen=recognition_address, triton=triton.address)
        worker = start_process("worker", recognition=recognition_address, flights=directory / "flights.csv")
        gateway = start_process("serve", listen=gateway_address, recognition=recognition_address)
        ingest = start_process("ingest", site=directory / "site.toml", spool=directory / "spool")
        patch.undo()
        for process in (triton, recognition, worker, gateway, ingest):
            process.wait_until_ready()
        client = stack.enter_context(Client(gateway_address))
        yield SimpleNamespace(directory=directory, topics=topics, worker=worker, ingest=ingest, client=client)


def send_clips(system, channel, *clips):
    for audio in clips:
        transmission_id = f"{channel}-{time.monotonic_ns()}"
        transmission = Transmission(id=transmission_id, channel=channel, start_time=datetime.now(UTC), audio=audio)
        system.topics.publisher.send_transmission(transmission)


def read_channel_events(system, channel):
    """Return the published events of `channel`, deduplicated because delivery is at least once."""
    events = system.topics.read_messages("events", Event)
    return list({event.id: event for event in events if event.channel == channel}.values())


def wait_for_events(system, channel, event_count):
    """Return the events of `channel` once there are `event_count` of them."""
    wait_until(lambda: len(read_channel_events(system, channel)) == event_count)
    return read_channel_events(system, channel)


def wait_for_worker_events(system, channel):
    """Return the events of `channel` once the worker has committed every transmission."""
    wait_until(lambda: not system.topics.get_consumer_lag())
    return read_channel_events(system, channel)


def test_ingest_transcribes_valid_recordings_and_reports_invalid_ones(system, load_clip, tmp_path):
    speech = load_clip("instruction")
    format_paths = write_in_every_format(tmp_path)
    single_call_samples = {
        "twice.wav": make_stereo(speech, speech),
        "one-side.wav": make_stereo(0 * speech, speech),
        "nan.wav": insert_non_finite_samples(speech),
        "cut.wav": np.pad(speech, (0, 160_000)),
    }
    for name, samples in single_call_samples.items():
        soundfile.write(tmp_path / name, samples, 8000, "FLOAT")
    soundfile.write(tmp_path / "two.wav", make_stereo(speech, load_clip("mandarin")), 8000, "FLOAT")
    os.truncate(tmp_path / "cut.wav", 400_000)
    for name, content in {"empty.wav": b"", "notes.mp3": b"not audio", "bare.raw": WILCO_PCM}.items():
        (tmp_path / name).write_bytes(content)
    soundfile.write(tmp_path / "zz-last.wav", load_clip("wilco"), 8000)
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    # One rename makes all files appear together, so that ingest reads them in name order.
    tmp_path.rename(system.directory / "recordings" / "day")

    wait_until(lambda: any(event.source.endswith("zz-last.wav") for event in read_channel_events(system, "tower")))
    events_by_name = defaultdict(list)
    for event in read_channel_events(system, "tower"):
        events_by_name[Path(event.source).name].append(event)
    del events_by_name["zz-last.wav"]
    assert {event.track: event.callsign.icao for event in events_by_name.pop("two.wav")} == {1: "BAW41", 2: "CES5234"}
    codes_by_name = {name: list(map(get_codes, events)) for name, events in events_by_name.items()}
    expected_names = [*single_call_samples, *(path.name for path in format_paths)]
    assert codes_by_name == {name: [INSTRUCTION_CODES] for name in expected_names}
    (dated_event,) = events_by_name[DATED_FILE_NAME]
    assert f"{dated_event.start_time.ToDatetime():%d %H:%M}" == "02 23:59"
    assert dated_event.frequency_hz == 118_700_000
    expected_messages = [
        "cut.wav: truncated",
        "empty.wav: the file is empty",
        "notes.mp3: not audio",
        "bare.raw and",
        "sample_rate",
    ]
    wait_until(lambda: all(message in system.ingest.log.read_text() for message in expected_messages))


def test_incomplete_readsb_records_an_empty_opensky_snapshot_and_a_spreadsheet_fill_the_worker_pool(system):
    wait_until(lambda: system.client.understand("HB-ABC wilco").callsign.mode_s_address == "4B1234")
    wait_until(lambda: read_metric(system.worker, 'atcsense_feed_age_seconds feed="aircraft.json"'))
    wait_until(lambda: read_metric(system.worker, 'atcsense_feed_age_seconds feed="states.json"'))
    send_clips(system, "pool", read_pcm(INSTRUCTION_PATH), MANDARIN_PCM)
    callsigns = [event.callsign for event in wait_for_worker_events(system, "pool")]
    assert [(callsign.icao, callsign.in_pool, callsign.mode_s_address) for callsign in callsigns] == [
        ("BAW41", True, "400001"),
        ("CES5234", True, ""),
    ]
    assert "states.json" not in system.ingest.log.read_text()


def test_stopped_feed_reports_its_age_and_recognition_continues(system):
    feed_path = system.directory / "aircraft.json"
    age_query = 'atcsense_feed_age_seconds feed="aircraft.json"'
    wait_until(system.client.get_flights)
    backup_path = feed_path.rename(feed_path.with_suffix(".backup"))
    try:
        send_clips(system, "stale", read_pcm(INSTRUCTION_PATH))
        assert list(map(get_codes, wait_for_worker_events(system, "stale"))) == [INSTRUCTION_CODES]
        wait_until(lambda: all(read_metric(process, age_query) > 3 for process in (system.worker, system.ingest)))
        future_time = datetime.now(UTC) + timedelta(minutes=6)
        assert not any(flight.mode_s_address for flight in system.client.get_flights(time=future_time))
    finally:
        backup_path.rename(feed_path)


def test_no_similar_callsign_from_the_plans_topic_is_substituted(system):
    flights = [Flight(callsign=callsign) for callsign in ("DLH8HR", "HBKEX", "HBPEX")]
    system.topics.publisher.send_flights(FlightReports(flights=flights))
    wait_until(lambda: "HBPEX" in {flight.callsign for flight in system.client.get_flights()})
    for text in ("DLH8HP wilco", "hotel echo x-ray, report final"):
        system.client.understand(text, channel="similar")
    unknown_callsign, ambiguous_callsign = (event.callsign for event in wait_for_events(system, "similar", 2))
    assert unknown_callsign.icao == "DLH8HP"
    assert not unknown_callsign.in_pool
    assert not ambiguous_callsign.in_pool
    assert {candidate.icao for candidate in ambiguous_callsign.candidates if candidate.similarity} == {"HBKEX", "HBPEX"}


def test_every_text_case_reaches_the_events_topic(system, engine, real_data_directory):
    rows = list(read_manifest(real_data_directory / "cases" / "manifest.jsonl"))
    for row in rows:
        system.client.understand_row(row, channel="text")
    events = wait_for_events(system, "text", len(rows))
    expected = map(engine.understand_row, rows)
    assert list(map(get_interpretation, events)) == list(map(get_interpretation, expected))


def test_overload_is_reported_as_lag_and_drops_no_transmission(system):
    def read_lag():
        return read_metric(system.worker, "atcsense_kafka_lag transmissions")

    wait_until(lambda: not system.topics.get_consumer_lag())
    fault_path = system.directory / "slow"
    fault_path.touch()
    try:
        send_clips(system, "busy", *[WILCO_PCM] * 10)
        wait_until(lambda: read_lag() == 10)
        # The worker's queue is full, so the lag must include records that the worker has not fetched.
        send_clips(system, "busy", *[WILCO_PCM] * 3)
        wait_until(lambda: read_lag() == 13)
    finally:
        fault_path.unlink()
    events = wait_for_worker_events(system, "busy")
    transmissions = system.topics.read_messages("transmissions", Transmission)
    sent_ids = dict.fromkeys(transmission.id for transmission in transmissions if transmission.channel == "busy")
    assert [(event.id, event.text) for event in events] == [(sent_id, "wilco") for sent_id in sent_ids]
    wait_until(lambda: not read_lag())


class StalledWorker(PartitionWorker):
    """A PartitionWorker whose pipeline is always unavailable. `poll_count` counts polls after the first record."""

    def __init__(self):
        self.record_count = 0
        self.poll_count = 0
        super().__init__(pipeline=self, publisher=None, isolator=Isolator(self.process_audio), metadata="")

    def process_audio(self, *_, **__):
        raise UnavailableError("the test pipeline is unavailable")

    def add_record(self, record):
        self.record_count += 1
        super().add_record(record)

    def get_committable_offset(self, is_caught_up):
        if self.record_count:
            self.poll_count += 1
        return super().get_committable_offset(is_caught_up)


def test_backlog_stays_in_kafka_and_not_in_the_worker(kafka, monkeypatch):
    monkeypatch.setattr(group, "_COMMIT_INTERVAL_SECONDS", 0)  # calls `get_committable_offset` after every poll
    kafka.publisher.publish_records([Record("transmissions", b"tower", b"", {})] * 1000)
    workers = []
    stopped = threading.Event()

    def create_worker(_metadata):
        worker = StalledWorker()
        workers.append(worker)
        return worker

    member = group.GroupMember(kafka.cluster, kafka.cluster.qualify_name("transmissions"), "worker", create_worker)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(member.run, stopped)
        try:
            wait_until(lambda: any(worker.poll_count > 3 for worker in workers))
        finally:
            stopped.set()
    assert max(worker.record_count for worker in workers) < 100


def test_clip_that_triton_fails_is_dead_lettered_but_a_clip_sent_during_an_outage_is_not(system):
    fault_path = system.directory / "broken"
    fault_path.touch()
    try:
        send_clips(system, "failing", WILCO_PCM)
        offset = system.topics.read_records("transmissions")[-1].offset
        wait_until(lambda: f"partition 0 waits at offset {offset}: recognition" in system.worker.log.read_text())
    finally:
        fault_path.unlink()
    long_clip = WILCO_PCM + bytes(16_000 * 21)  # with 21 seconds of silence
    send_clips(system, "failing", long_clip, read_pcm(INSTRUCTION_PATH))
    assert [event.callsign.icao for event in wait_for_worker_events(system, "failing")] == ["", "BAW41"]
    dead_letters = system.topics.read_records("dead-letters")
    assert {len(Transmission.FromString(record.value).audio) for record in dead_letters} == {len(long_clip)}
    assert "Failed to allocate; the model runs other input" in get_record_headers(dead_letters[0])["reason"]
