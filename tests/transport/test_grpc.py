"""The gateway's gRPC API, against a running `atcsense serve`."""

import json
import subprocess
import time
from itertools import islice

import grpc
import numpy as np
import pytest
import soundfile
from grpc_health.v1 import health_pb2, health_pb2_grpc

from atcsense import Client, Credentials, InputError, RawFormat
from atcsense.errors import CursorError, DeadlineError
from atcsense.transport.rpc.connection import Connection
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.event_pb2 import ROLE_PILOT
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports
from support.servers.processes import (
    get_install_directory,
    read_metric,
    reserve_address,
    start_atcsense,
    wait_until,
)
from support.traffic import (
    DEMO_PATH,
    FLIGHTS_PATH,
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    NOON,
    PCM_FORMAT,
    StreamCollector,
    StreamFeeder,
    extract_events,
    get_codes,
    read_pcm,
    split_into_chunks,
    split_into_random_chunks,
    strip_transport_fields,
)

PCM_FORMAT_FIELDS = {"encoding": "ENCODING_S16LE", "sample_rate": 8000}
DEMO_EVENT_COUNT = 7
OPEN_STREAMS_METRIC = 'atcsense_queue_depth "streams"'


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def connection(server):
    connection = Connection("the server", server.address, Credentials())
    yield connection
    connection.close()


@pytest.fixture(scope="module")
def real_clock_address(tmp_path_factory):
    """The address of a server whose clock runs, so that the silence timeout of its streams can expire."""
    address = reserve_address()
    with start_atcsense(tmp_path_factory.mktemp("real_clock"), "serve", listen=address).wait_until_ready():
        yield address


def get_response_codes(responses):
    """Return the instruction codes of each event in `responses`."""
    return [get_codes(event) for event in extract_events(responses)]


def test_recognise_returns_the_same_events_as_the_engine(client, engine):
    events = client.recognise(DEMO_PATH.read_bytes(), "twr_20250102_120000.flac").events
    assert strip_transport_fields(events) == strip_transport_fields(engine.transcribe(DEMO_PATH, start_time=NOON))


@pytest.mark.parametrize(
    "split_audio",
    [split_into_chunks, lambda audio: [audio], lambda audio: split_into_random_chunks(audio, 1)],
    ids=["equal chunks", "one chunk", "random chunks"],
)
def test_listen_returns_the_same_events_as_the_engine_for_any_chunk_sizes(client, engine, split_audio):
    events = extract_events(client.listen(split_audio(read_pcm(DEMO_PATH)), PCM_FORMAT, start_time=NOON))
    assert len(events) == DEMO_EVENT_COUNT
    assert strip_transport_fields(events) == strip_transport_fields(engine.transcribe(DEMO_PATH, start_time=NOON))


def test_transcribe_prints_the_same_output_with_and_without_a_server(server, run_command, client):
    arguments = ["transcribe", DEMO_PATH, "--flights", FLIGHTS_PATH, "--json"]
    remote_result = run_command(*arguments, "--server", server.address, "--follow")
    assert remote_result.stdout == run_command(*arguments).stdout
    assert remote_result.stderr == ""
    assert "CCA9225" not in [flight.callsign for flight in client.get_flights()]


@pytest.mark.parametrize(
    ("subtype", "encoding", "sample_rate"),
    [("FLOAT", "f32le", 16_000), ("ALAW", "alaw", 8000), ("ULAW", "mulaw", 8000)],
)
def test_listen_decodes_each_encoding(client, load_clip, write_wav, subtype, encoding, sample_rate):
    samples = np.repeat(load_clip("instruction"), sample_rate // 8000)
    if subtype == "FLOAT":
        samples[9000] = np.nan
        samples[15_000] = np.inf
    audio = write_wav(samples, name="a.raw", rate=sample_rate, subtype=subtype).read_bytes()
    responses = client.listen(split_into_chunks(audio, 999), RawFormat(encoding, sample_rate))
    assert get_response_codes(responses) == [INSTRUCTION_CODES]


def test_interim_text_arrives_before_speech_ends(client):
    chunks = split_into_chunks(read_pcm(INSTRUCTION_PATH))
    feeder = StreamFeeder()
    responses = StreamCollector(client.listen(feeder.send(chunks[:25]), PCM_FORMAT, interim_text=True))
    interim_texts = wait_until(
        lambda: [response.interim_text for response in responses if response.HasField("interim_text")]
    )
    feeder.send([*chunks[25:], None])
    response_types = dict.fromkeys(response.WhichOneof("response") for response in responses.wait_for_end())
    response_types.pop("checkpoint", None)
    assert list(response_types) == ["speech_started", "interim_text", "speech_ended", "event"]
    assert "four one" in interim_texts[0].text
    assert interim_texts[0].id == extract_events(responses)[0].id


def test_idle_stream_returns_its_event_after_the_silence_timeout(real_clock_address):
    # A single chunk, so that the timeout cannot expire in the middle of the transmission.
    feeder = StreamFeeder().send([read_pcm(INSTRUCTION_PATH)])
    with Client(real_clock_address) as client:
        responses = StreamCollector(client.listen(feeder, PCM_FORMAT))
        events = wait_until(lambda: extract_events(responses))
        assert get_codes(events[0]) == INSTRUCTION_CODES
        feeder.put(None)


def test_server_suspension_does_not_count_as_silence(tmp_path):
    address = reserve_address()
    chunks = split_into_chunks(read_pcm(INSTRUCTION_PATH))
    with start_atcsense(tmp_path, "serve", listen=address).wait_until_ready() as server, Client(address) as client:
        feeder = StreamFeeder().send(chunks[:20])
        responses = StreamCollector(client.listen(feeder, PCM_FORMAT))
        wait_until(lambda: any(response.HasField("speech_started") for response in responses))
        time.sleep(0.2)  # until the server blocks on the next chunk
        with server.paused():
            feeder.send([*chunks[20:], None])
            time.sleep(3)
        assert get_response_codes(responses.wait_for_end()) == [INSTRUCTION_CODES]


def test_stream_timed_by_the_server_clock_still_uses_it_after_resuming(real_clock_address):
    connection = Connection("the server", real_clock_address, Credentials())

    def run_stream(checkpoint):
        feeder = StreamFeeder().send([pb.ListenRequest(config={"format": PCM_FORMAT_FIELDS, "resume": checkpoint})])
        responses = StreamCollector(connection.open_stream(pb.ListenRequest, iter(feeder), pb.ListenResponse))
        wait_until(lambda: responses)  # the server's silence timer starts at the first response
        time.sleep(2.5)  # silence that the sender does not transmit
        feeder.send([pb.ListenRequest(audio={"data": read_pcm(INSTRUCTION_PATH)}), None])
        return responses.wait_for_end()

    checkpoint = run_stream(None)[-1].checkpoint
    checkpoint.clock.seconds -= 3600
    event = extract_events(run_stream(checkpoint))[0]
    assert abs(event.start_time.seconds - time.time()) < 600
    connection.close()


def test_listen_applies_ptt_flags_and_flights_from_the_stream(client):
    chunks = [AudioChunk(data=data, ptt=False, squelch=True) for data in split_into_chunks(read_pcm(INSTRUCTION_PATH))]
    reports = FlightReports(flights=[Flight(callsign="baw 41")])
    (event,) = extract_events(client.listen([*chunks[:9], reports, *chunks[9:]], PCM_FORMAT))
    client.add_flights([Flight(callsign="BAW41", ended=True)])
    assert event.role == ROLE_PILOT
    assert event.callsign.in_pool
    assert client.get_flights() == []


def test_clearance_is_readable_as_soon_as_understand_returns(client):
    assert client.clearance("AFR77") is None
    client.understand("Air France 77, climb FL200")
    assert [item.instruction.code for item in client.clearance("afr 77").items] == ["CLIMB 200 FL"]


def test_unfollowed_event_sets_no_clearance(server, client):
    with Client(server.address, followed=False) as unfollowed_client:
        assert unfollowed_client.understand("Air France 78, climb FL200").unfollowed
    assert client.clearance("AFR78") is None


def test_subscription_filters_notices_and_resumes_from_a_cursor(client):
    notices = client.subscribe(["North"], ["event", "alert"])
    client.understand("KLM 31, squawk 4521", channel="south")
    client.understand("KLM 32, turn left heading 270", channel="north", ptt=True)
    client.understand("left heading 250, KLM 32", channel="north", ptt=False)
    instruction_notice, readback_notice, alert_notice = islice(notices, 3)
    assert instruction_notice.event.callsign.icao == "KLM32"
    assert alert_notice.alert.readback.code == "HEADING 250 LEFT"
    resumed_notices = client.subscribe(["north"], ["event", "alert"], instruction_notice.cursor)
    assert list(islice(resumed_notices, 2)) == [readback_notice, alert_notice]
    with pytest.raises(CursorError, match="restart"):
        client.subscribe(cursor="00000000.1.1")


def test_request_over_the_grpc_default_of_four_megabytes_is_accepted(client, load_clip, write_wav):
    path = write_wav(np.repeat(load_clip("instruction"), 6), 25, rate=48_000)
    assert path.stat().st_size > 4 * 2**20
    assert [get_codes(event) for event in client.recognise(path.read_bytes()).events] == [INSTRUCTION_CODES]


def test_truncated_recording_returns_its_events_and_reports_the_damage(client, load_clip, write_wav):
    content = write_wav(load_clip("instruction"), 20).read_bytes()
    response = client.recognise(content[:400_000], "cut.wav")
    assert len(response.events) == 1
    assert "cut.wav: truncated" in response.damage


def test_recording_name_is_never_opened_as_a_path(client):
    with pytest.raises(InputError, match="empty"):
        client.recognise(b"", str(DEMO_PATH))


def test_small_file_that_decodes_to_hours_of_audio_is_rejected(client, tmp_path):
    path = tmp_path / "long.flac"
    soundfile.write(path, np.zeros(4000 * 7300, np.int16), 4000)
    with pytest.raises(InputError, match="stream it with Listen"):
        client.recognise(path.read_bytes())


@pytest.mark.parametrize(
    ("invalid_request", "expected_message"),
    [
        (pb.RecogniseRequest(content=b"not audio at all"), "not audio"),
        (pb.RecogniseRequest(content=bytes(100), raw={"encoding": "ENCODING_ALAW"}), "sample rate"),
        (pb.RecogniseRequest(content=bytes(100), name="a.raw"), "rate"),
        (pb.RecogniseRequest(content=bytes(100), start_time={"seconds": 1_735_819_200_000}), "milliseconds"),
        (pb.HearRequest(), "no audio"),
        (pb.HearRequest(transmission={"audio": bytes(5)}), "odd number"),
        (pb.HearRequest(transmission={"audio": bytes(5_000_000)}), "at most 300 s"),
        (pb.UnderstandRequest(text="a " * 3000), "limit of 5000"),
        (pb.UpdateFlightsRequest(reports={"flights": [{"callsign": "?"}]}), "needs a callsign"),
    ],
)
def test_invalid_request_is_rejected_with_the_cause(connection, invalid_request, expected_message):
    with pytest.raises(InputError, match=expected_message):
        connection.call(invalid_request, pb.HearResponse, 30)


@pytest.mark.parametrize(
    ("request_fields", "expected_message"),
    [
        ([{"audio": {}}], "first message"),
        ([{"config": {}}], "encoding"),
        ([{"config": {"format": {"encoding": "ENCODING_S16LE"}}}], "sample rate"),
        ([{"config": {"format": PCM_FORMAT_FIELDS}}] * 2, "after the config"),
    ],
)
def test_invalid_stream_is_rejected_with_the_cause(connection, request_fields, expected_message):
    requests = (pb.ListenRequest(**fields) for fields in request_fields)
    with pytest.raises(InputError, match=expected_message), connection.translate_errors():
        list(connection.open_stream(pb.ListenRequest, requests, pb.ListenResponse))


def test_processing_stops_when_the_deadline_expires(server, connection):
    repeat_count = 40
    initial_event_count = read_metric(server, "atcsense_events_total")
    request = pb.RecogniseRequest(content=read_pcm(DEMO_PATH) * repeat_count, raw=PCM_FORMAT_FIELDS)
    with pytest.raises(DeadlineError):
        connection.call(request, pb.RecogniseResponse, 0.5)
    wait_until(lambda: not read_metric(server, 'atcsense_queue_depth "calls"'))
    event_count = read_metric(server, "atcsense_events_total") - initial_event_count
    assert event_count < DEMO_EVENT_COUNT * repeat_count / 2


def test_clients_that_never_read_responses_do_not_block_others(server, client):
    small_window_options = [("grpc.http2.lookahead_bytes", 1), ("grpc.http2.bdp_probe", 0)]
    requests = [pb.ListenRequest(config={"format": PCM_FORMAT_FIELDS})]
    requests += [pb.ListenRequest(audio={"data": read_pcm(DEMO_PATH)})] * 20
    with grpc.insecure_channel(server.address, small_window_options) as unread_channel:
        subscription = unread_channel.unary_stream("/atcsense.v1.GatewayService/Subscribe")(b"")
        open_listen_stream = unread_channel.stream_stream("/atcsense.v1.GatewayService/Listen")
        stream = open_listen_stream(request.SerializeToString() for request in requests)
        for _ in range(3):
            assert get_response_codes(client.listen([read_pcm(INSTRUCTION_PATH)], PCM_FORMAT)) == [INSTRUCTION_CODES]
        assert not subscription.done()
        assert not stream.done()
    wait_until(lambda: not read_metric(server, OPEN_STREAMS_METRIC))


def test_subscriber_disconnection_is_not_counted_as_a_failure(server):
    with Client(server.address) as subscriber:
        notices = subscriber.subscribe()
        assert read_metric(server, OPEN_STREAMS_METRIC)
    del notices
    wait_until(lambda: not read_metric(server, OPEN_STREAMS_METRIC))
    wait_until(lambda: read_metric(server, "atcsense_calls_total Subscribe"))
    assert not read_metric(server, "atcsense_calls_total Subscribe UNAVAILABLE")


def test_grpcurl_finds_the_service_by_reflection(server):
    grpcurl_path = get_install_directory("tools") / "bin" / "grpcurl"
    command = [grpcurl_path, "-plaintext", "-d", '{"text": "DLH8HR, descend FL120"}']
    result = subprocess.run([*command, server.address, "atcsense.v1.GatewayService/Understand"], capture_output=True)
    assert json.loads(result.stdout)["event"]["instructions"][0]["code"] == "DESCEND 120 FL"


def test_health_check_reports_serving(server):
    with grpc.insecure_channel(server.address) as channel:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert response.status == health_pb2.HealthCheckResponse.SERVING


def test_each_stage_has_metrics_and_transcripts_are_not_logged(server, client):
    list(client.transcribe(INSTRUCTION_PATH))
    for stage in ("features", "recognition", "understanding", "correction", "queue", "total"):
        assert read_metric(server, f'atcsense_real_time_factor_count stage="{stage}"') > 0
    log_lines = server.log.read_text().splitlines()
    assert all(json.loads(line)["service"] == "gateway" for line in log_lines)
    assert not any("speedbird" in line.lower() or "BAW41" in line for line in log_lines)


def test_unreachable_server_gives_one_error_line_with_its_address(run_command):
    address = reserve_address()
    result = run_command("transcribe", DEMO_PATH, DEMO_PATH, "--server", address)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert address in result.stderr


def test_audio_source_error_is_raised_after_the_pending_events(client):
    def generate_chunks():
        yield read_pcm(INSTRUCTION_PATH)
        raise OSError("the sound card was disconnected")

    responses = StreamCollector(client.listen(generate_chunks(), PCM_FORMAT))
    with pytest.raises(OSError, match="sound card"):
        responses.wait_for_end()
    assert get_response_codes(responses) == [INSTRUCTION_CODES]
