"""Realistic input, through each interface that accepts it. test_audio.py tests audio formats in the library."""

import json
import os
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from uuid import uuid4

import numpy as np
import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from atcsense import Client, Engine, InputError, RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.errors import OverloadedError
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.serving.telemetry import metrics
from atcsense.transport.ingest.airband import AirbandReceiver
from atcsense.transport.ingest.feed_batcher import FeedBatcher
from atcsense.transport.ingest.http import receive_http_stream
from atcsense.transport.ingest.rtp import RtpReceiver
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.kafka.topics import create_topics
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.recordings import (
    DATED_FILE_NAME,
    encode_audio,
    insert_non_finite_samples,
    make_noise,
    make_stereo,
    trim_silence,
    write_in_every_format,
)
from support.servers.kafka_broker import Topics
from support.servers.processes import read_metric, reserve_address, start_atcsense, wait_until
from support.traffic import (
    DEMO_PATH,
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    NOON,
    PCM_FORMAT,
    build_rtp_packets,
    extract_events,
    get_codes,
    get_interpretation,
    parse_printed_events,
    read_pcm,
    split_into_chunks,
)

POOL_CALLSIGNS = [f"DLH{number}" for number in range(100, 150)]
# These carry linear PCM. The RTP interface carries A-law.
LINEAR_INTERFACES = "embedded", "command", "Recognise", "Listen", "Kafka"
# Pairs of an altitude in metres and its spoken form.
METRIC_LEVELS = """
600 六百 900 九百 1200 幺两 1500 幺五 1800 幺八 2100 两幺 2400 两千四 2700 两拐 3000 三千 3300 三千三
3600 三千六 3900 三千九 4200 四两 4500 四千五 4800 四千八 5100 五幺 5400 五千四 5700 五拐 6000 六千 6300 六千三
6600 六千六 6900 六千九 7200 拐两 7500 拐五 7800 拐八 8100 八幺 8400 八千四 8900 八千九 9200 九千二 9500 九千五
9800 九千八 10100 幺洞幺 10400 幺洞四 10700 幺洞拐 11000 幺幺洞 11300 幺幺三 11600 幺幺六 11900 幺幺九
12200 幺两两 12500 幺两五
""".split()


def make_noise_floor(seconds):
    return make_noise(seconds, level=0.001)


def make_click():
    return make_noise(0.005, level=0.5)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address, followed=False) as client:
        client.add_flights(POOL_CALLSIGNS)
        yield client
        client.add_flights(Flight(callsign=callsign, ended=True) for callsign in POOL_CALLSIGNS)


@pytest.fixture(scope="module")
def engine_with_pool():
    with Engine() as engine:
        engine.add_flights(POOL_CALLSIGNS)
        yield engine


@pytest.fixture(scope="module")
def pool_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("pool") / "flights.txt"
    path.write_text("\n".join(POOL_CALLSIGNS))
    return path


@pytest.fixture(scope="module")
def transcribe_through_kafka(broker, pool_path):
    """Yield a function that segments PCM chunks as ingest does, and returns the events that a worker publishes."""
    topics = Topics(broker.address, "field-cases")
    create_topics(topics.cluster, partition_count=1)

    def transcribe_chunks(chunks):
        channel = uuid4().hex
        segmenter = LiveSegmenter(Transmission(source=channel, channel=channel), PCM_FORMAT)
        transmissions = [transmission for chunk in chunks for transmission in segmenter.push(AudioChunk(data=chunk))]
        transmissions += segmenter.finish()
        for transmission in transmissions:
            topics.publisher.send_transmission(transmission)
        wait_until(lambda: not topics.get_consumer_lag())
        assert not topics.read_records("dead-letters")
        return [event for event in topics.read_messages("events", Event) if event.channel == channel]

    with start_atcsense(pool_path.parent, "worker", flights=pool_path, **topics.settings).wait_until_ready():
        yield transcribe_chunks
    topics.publisher.close()


def deliver_datagrams(receiver, datagrams, interval_seconds):
    """Pass `datagrams` to `receiver` as ingest does, but with simulated arrival times."""
    for index, datagram in enumerate(datagrams):
        receiver.receive_datagram(datagram, NOON.timestamp() + index * interval_seconds, interval_seconds)
    receiver.handle_timeout()


def transcribe_spool(spool, engine):
    """Yield the event of each transmission in `spool` that contains words."""
    for entry in spool.get_oldest(1000, 0):
        entry.message.ClearField("channel")
        event = engine.process_audio(entry.message)
        if event.words:
            yield event


def transcribe_path(request, path):
    """Return the events of `path` from the interface `request.param`, starting only the fixtures that it needs."""
    get_fixture = request.getfixturevalue
    if request.param == "embedded":
        return list(get_fixture("engine_with_pool").transcribe(path))
    if request.param == "Recognise":
        return list(get_fixture("client").recognise(path.read_bytes(), path.name).events)
    result = get_fixture("run_command")("transcribe", path, "--flights", get_fixture("pool_path"), "--json")
    if result.returncode:
        raise InputError(result.stderr.replace(str(path), ""))
    return parse_printed_events(result)


@pytest.fixture(params=["embedded", "command", "Recognise"])
def transcribe_file(request):
    """Return a function from a path to its events, for each interface that accepts files."""
    return partial(transcribe_path, request)


@pytest.fixture(params=[*LINEAR_INTERFACES, "RTP"])
def transcribe_audio(request, tmp_path):
    """Return a function from consecutive sample arrays to their events, with POOL_CALLSIGNS in the flight pool."""

    def transcribe_segments(*segments):
        samples = np.concatenate(segments).clip(-1, 0.999)
        chunks = split_into_chunks((samples * 2**15).astype("<i2").tobytes())
        if request.param == "Listen":
            return extract_events(request.getfixturevalue("client").listen(chunks, PCM_FORMAT))
        if request.param == "Kafka":
            return request.getfixturevalue("transcribe_through_kafka")(chunks)
        if request.param == "RTP":
            writer = request.getfixturevalue("spool_writer")
            deliver_datagrams(RtpReceiver(writer), build_rtp_packets(samples, None), 0.02)
            return list(transcribe_spool(writer.spool, request.getfixturevalue("engine_with_pool")))
        path = tmp_path / "a.wav"
        path.write_bytes(encode_audio(samples))
        return transcribe_path(request, path)

    return transcribe_segments


@pytest.fixture(params=["embedded", "command", "Understand"])
def understand_texts(request, run_command, tmp_path):
    """Return a function from texts to their events, with the flight pool loaded from a file."""

    def understand_with_flights(texts, flights_text="BAW77", flights_file_name="flights.txt"):
        flights_path = tmp_path / flights_file_name
        flights_path.write_bytes(flights_text.encode())
        manifest_path = tmp_path / "texts.jsonl"
        manifest_path.write_text("\n".join(json.dumps({"id": index, "text": text}) for index, text in enumerate(texts)))
        if request.param == "embedded":
            with Engine(flights=flights_path) as engine:
                return list(map(engine.understand_row, read_manifest(manifest_path)))
        options = ["--manifest", manifest_path, "--flights", flights_path, "--json"]
        if request.param == "Understand":
            options += ["--server", request.getfixturevalue("server").address]
        result = run_command("understand", *options)
        assert (result.returncode, result.stderr) == (0, "")
        return parse_printed_events(result)

    return understand_with_flights


def test_noise_a_tone_and_silence_give_no_event(transcribe_audio):
    tone = 0.3 * np.sin(2 * np.pi * 1000 * np.arange(24_000) / 8000)
    noise_segments = [make_noise_floor(1), make_click(), make_noise(2), make_click(), make_noise_floor(2)]
    assert transcribe_audio(*noise_segments, tone, np.zeros(24_000)) == []


def test_only_the_speech_among_noise_bursts_gives_an_event(transcribe_audio, load_clip):
    segments = []
    for seed in range(100):
        segments += [make_noise(0.2, seed=seed), np.zeros(2400 + seed % 7 * 1600)]
    events = transcribe_audio(*segments[:100], np.zeros(8000), load_clip("wilco"), np.zeros(8000), *segments[100:])
    assert [event.text for event in events] == ["wilco"]


def test_dropout_inside_a_callsign_does_not_split_the_transmission(transcribe_audio, load_clip):
    speech = load_clip("instruction")
    speech[6000:8400] = 0
    assert len(transcribe_audio(speech)) == 1


def test_quick_readback_after_a_click_is_a_separate_transmission(transcribe_audio, load_clip):
    speech = trim_silence(load_clip("instruction"))
    loud_click = 3 * np.abs(speech).max() * make_click()
    assert len(transcribe_audio(speech, make_noise_floor(0.1), loud_click, make_noise_floor(0.095), speech)) == 2


@pytest.mark.parametrize("transcribe_audio", LINEAR_INTERFACES, indirect=True)
def test_low_level_clip_with_a_dc_offset_gives_the_same_instructions(transcribe_audio, load_clip):
    assert list(map(get_codes, transcribe_audio(0.03 * load_clip("instruction") + 0.2))) == [INSTRUCTION_CODES]


@pytest.mark.parametrize("transcribe_audio", ["RTP"], indirect=True)
@pytest.mark.parametrize(("gain", "dc_offset"), [(0.03, 0), (0.7, 0.2)])
def test_a_law_with_a_low_level_or_a_dc_offset_gives_the_same_instructions(
    transcribe_audio, load_clip, gain, dc_offset
):
    """The two are not combined: far from zero, an A-law quantisation step is nearly as large as low-level speech."""
    assert list(map(get_codes, transcribe_audio(gain * load_clip("instruction") + dc_offset))) == [INSTRUCTION_CODES]


def test_stuck_microphone_is_split_at_the_maximum_transmission_duration(transcribe_audio, load_clip):
    events = transcribe_audio(np.tile(trim_silence(load_clip("instruction")), 8))
    assert len(events) == 2
    assert all(event.duration.ToMilliseconds() <= 1000 * MAX_TRANSMISSION_SECONDS + 100 for event in events)


def test_callsign_that_is_not_in_the_pool_is_returned_unchanged(transcribe_audio, load_clip):
    (event,) = transcribe_audio(load_clip("instruction"))
    assert event.callsign.icao == "BAW41"
    assert not event.callsign.in_pool


def test_alternating_languages_are_each_transcribed_in_the_spoken_language(transcribe_audio, load_clip):
    gap = make_noise_floor(1)
    english, mandarin, wilco = transcribe_audio(
        load_clip("instruction"), gap, load_clip("mandarin"), gap, load_clip("wilco")
    )
    assert english.text.isascii()
    assert mandarin.text.startswith("东方")
    assert wilco.text == "wilco"


def test_upload_takes_its_format_from_its_content_and_its_time_from_its_name(client, tmp_path):
    for path in write_in_every_format(tmp_path):
        (event,) = client.recognise(path.read_bytes(), DATED_FILE_NAME).events
        assert get_codes(event) == INSTRUCTION_CODES, path.name
        assert f"{event.start_time.ToDatetime():%d %H:%M}" == "02 23:59", path.name
        assert event.frequency_hz == 118_700_000, path.name


def test_long_recording_is_read_in_bounded_memory(tmp_path):
    path = tmp_path / "day.raw"
    with path.open("wb") as file:
        file.seek(1800 * 16_000)  # 30 minutes, or 29 MB, of silence
        file.write(read_pcm(INSTRUCTION_PATH))
    tracemalloc.start()
    try:
        (transmission,) = find_transmissions(Recording(path, raw=PCM_FORMAT))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert round(transmission.offset.seconds / 60) == 30
    assert peak_bytes < 15 * 2**20


@pytest.mark.parametrize(("side", "expected_callsign"), [("left", "BAW41"), ("right", "CES5234")])
def test_each_side_of_a_stereo_stream_can_be_a_channel(
    engine_with_pool, spool_writer, load_clip, side, expected_callsign
):
    response_bodies = [encode_audio(make_stereo(load_clip("instruction"), load_clip("mandarin")), "MP3")]

    class IcecastHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not response_bodies:
                spool_writer.stopped.set()
            self.send_response(200 if self.path == "/both" else 404)
            self.end_headers()
            self.wfile.write(response_bodies.pop() if response_bodies else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), IcecastHandler) as icecast:
        threading.Thread(target=icecast.serve_forever, args=[0.01], daemon=True).start()
        receive_http_stream(spool_writer, f"http://127.0.0.1:{icecast.server_port}/both#{side}", None)
        icecast.shutdown()
    events = transcribe_spool(spool_writer.spool, engine_with_pool)
    assert [event.callsign.icao for event in events] == [expected_callsign]


def test_nan_and_infinite_samples_in_a_stream_are_replaced(client, engine_with_pool, spool_writer, load_clip):
    audio = insert_non_finite_samples(load_clip("instruction")).tobytes()
    deliver_datagrams(AirbandReceiver(spool_writer, 8000), split_into_chunks(audio, 4000), 0.125)
    streamed_events = extract_events(client.listen(split_into_chunks(audio), RawFormat("f32le", 8000)))
    assert list(map(get_codes, streamed_events)) == [INSTRUCTION_CODES]
    assert list(map(get_codes, transcribe_spool(spool_writer.spool, engine_with_pool))) == [INSTRUCTION_CODES]


def test_stereo_file_gives_two_tracks_only_if_its_sides_have_different_speech(transcribe_file, load_clip, write_wav):
    left = load_clip("instruction")
    right = load_clip("mandarin")
    assert sorted(event.track for event in transcribe_file(write_wav(make_stereo(left, right)))) == [1, 2]
    assert len(transcribe_file(write_wav(make_stereo(left, left)))) == 1
    assert len(transcribe_file(write_wav(make_stereo(0 * left, left)))) == 1


def test_nan_and_infinite_samples_in_a_file_are_replaced(transcribe_file, load_clip, write_wav):
    path = write_wav(insert_non_finite_samples(load_clip("instruction")))
    assert list(map(get_codes, transcribe_file(path))) == [INSTRUCTION_CODES]


def test_raw_samples_with_no_rate_are_rejected(transcribe_file, load_clip, write_wav):
    with pytest.raises(InputError, match=r"\brate\b"):
        transcribe_file(write_wav(load_clip("instruction"), name="a.raw", subtype="PCM_16"))


def test_truncated_file_is_reported_and_files_of_every_format_are_still_transcribed(
    run_command, load_clip, write_wav, tmp_path
):
    truncated_path = write_wav(load_clip("instruction"), 20, name="truncated.wav")
    os.truncate(truncated_path, 400_000)
    paths = [truncated_path, *write_in_every_format(tmp_path)]
    result = run_command("transcribe", *paths, "--json")
    sources_and_codes = [(event.source, get_codes(event)) for event in parse_printed_events(result)]
    assert sources_and_codes == [(str(path), INSTRUCTION_CODES) for path in paths]
    assert result.returncode == 1
    assert result.stderr.startswith(f"atcsense: {truncated_path}: truncated")


def test_uploads_that_share_a_name_do_not_share_ids(client, load_clip):
    first_event = client.recognise(encode_audio(load_clip("instruction")), "a.wav").events[0]
    second_event = client.recognise(encode_audio(load_clip("mandarin")), "a.wav").events[0]
    assert first_event.id != second_event.id


def test_command_and_engine_agree_on_every_text_case(run_command, engine, real_data_directory):
    manifest_path = real_data_directory / "cases" / "manifest.jsonl"
    events = parse_printed_events(run_command("understand", "--manifest", manifest_path, "--json"))
    expected = map(engine.understand_row, read_manifest(manifest_path))
    assert list(map(get_interpretation, events)) == list(map(get_interpretation, expected))


def test_every_metric_level_is_parsed_from_its_standard_spoken_form(understand_texts):
    events = understand_texts(f"国航四幺洞拐上到{spoken_form}" for spoken_form in METRIC_LEVELS[1::2])
    assert list(map(get_codes, events)) == [[f"CLIMB {metres} M"] for metres in METRIC_LEVELS[::2]]


def test_mandarin_numbers_are_parsed_by_context_in_every_spelling(understand_texts):
    expected_codes_by_text = {
        "国航四幺洞拐右转航向幺两五": ["HEADING 125 RIGHT"],
        "国航四一零七右转航向一二五": ["HEADING 125 RIGHT"],
        "国航四么洞拐右转航向么勾洞": ["HEADING 190 RIGHT"],
        "國航四幺洞拐右轉航向幺兩五": ["HEADING 125 RIGHT"],
        "国航四幺洞拐上到幺洞幺修正海压幺洞幺三": ["CLIMB 10100 M", "QNH 1013"],
        "国航四幺洞拐联系塔台幺幺八点幺": ["CONTACT", "FREQUENCY 118.100"],
        "国航四幺洞拐五边报告": ["REPORT"],
        "国航四幺洞拐直飞 ROKIL": ["DIRECT_TO ROKIL"],
    }
    events = understand_texts(expected_codes_by_text)
    assert list(map(get_codes, events)) == list(expected_codes_by_text.values())
    assert {event.callsign.icao for event in events} == {"CCA4107"}


def test_spreadsheet_fills_the_pool_and_no_similar_callsign_is_substituted(understand_texts):
    csv_text = "\ufeffFlights today;\r\n;\r\nType;Call sign\r\nA320;dlh 8hr\r\n;\r\nP28A;HB-KEX\r\nP28A;hb-pex\r\n"
    texts = ["DLH8HR wilco", "HB-KEX wilco", "DLH8HP wilco", "hotel echo x-ray, report final"]
    *full_callsigns, ambiguous_callsign = (event.callsign for event in understand_texts(texts, csv_text, "flights.csv"))
    assert [(callsign.icao, callsign.in_pool) for callsign in full_callsigns] == [
        ("DLH8HR", True),
        ("HBKEX", True),
        ("DLH8HP", False),
    ]
    assert not ambiguous_callsign.in_pool
    assert {candidate.icao for candidate in ambiguous_callsign.candidates if candidate.similarity} == {"HBKEX", "HBPEX"}


def test_incomplete_readsb_records_and_an_empty_opensky_snapshot_load(understand_texts):
    aircraft = [
        {"hex": "4b1234", "alt_baro": "ground", "r": "HB-KEX"},
        {"hex": "3c6444", "flight": "DLH4A   "},
        {"hex": "3c0000"},
    ]
    snapshot = json.dumps({"now": 1.8e9, "aircraft": aircraft})
    events = understand_texts(["HB-KEX wilco", "DLH4A wilco"], snapshot, "aircraft.json")
    assert [event.callsign.mode_s_address for event in events] == ["4B1234", "3C6444"]
    (event,) = understand_texts(["DLH4A wilco"], '{"time": 1800000000, "states": null}', "states.json")
    assert event.callsign.icao == "DLH4A"
    assert not event.callsign.in_pool


def test_too_many_flights_are_rejected_before_all_are_read(engine):
    flights = repeat("DLH4A", 300_000)
    with pytest.raises(InputError, match="limit of 100000"):
        engine.add_flights(flights)
    assert next(flights, None)


def test_call_over_max_calls_is_rejected_with_the_cause(tmp_path):
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", listen=address, max_calls=1).wait_until_ready() as server,
        Client(address, followed=False) as client,
        ThreadPoolExecutor(1) as executor,
    ):
        long_call = executor.submit(client.recognise, encode_audio(np.frombuffer(read_pcm(DEMO_PATH) * 60, "<i2")))
        wait_until(lambda: read_metric(server, 'atcsense_queue_depth "calls"'))
        with pytest.raises(OverloadedError, match="max_calls"):
            client.understand("wilco")
        assert not long_call.done()
        server.kill()


def test_flight_reports_that_a_full_spool_drops_are_counted(tmp_path, monkeypatch):
    metric_reader = InMemoryMetricReader()
    counter = MeterProvider([metric_reader]).get_meter("test").create_counter("lost")
    monkeypatch.setattr(metrics, "lost_reports", counter)
    batcher = FeedBatcher(Spool(tmp_path, 1000))
    for feed, report_count in {"dropped": 6, "kept": 7, "too large": 20}.items():
        batcher.add_reports(FlightReports(feed=feed, flights=[Flight(id="x" * 90)] * report_count))
    stopped = threading.Event()
    stopped.set()
    batcher.run(stopped)
    (metric,) = metric_reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    counts_by_feed = {point.attributes["feed"]: point.value for point in metric.data.data_points}
    assert counts_by_feed == {"dropped": 6, "too large": 20}
