"""The memory budget of open calls, and the slots of cancelled ones."""

import gzip
import itertools
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from math import inf

import grpc
import pytest
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Client, Credentials
from atcsense.core.settings import Settings
from atcsense.errors import OverloadedError
from atcsense.serving.concurrency import ConcurrencyLimiter
from atcsense.serving.memory import MemoryBudget, Reservation
from atcsense.transport.rpc import server as server_module
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.message_cost import estimate_costs
from atcsense.transport.rpc.read_guard import ReadGuard
from atcsense.transport.rpc.requests import decompress_message
from atcsense.transport.rpc.server import Server
from atcsense.transport.rpc.stage_clients import RemoteRecognitionStage
from atcsense.transport.rpc.stage_servers import RecognitionServicer
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1 import stages_pb2
from atcsense.v1.recognition_pb2 import Recognition
from support.servers.processes import read_metric, wait_until
from support.traffic import (
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    PCM_FORMAT,
    StreamFeeder,
    extract_events,
    get_codes,
    read_pcm,
)

MEGABYTE = 2**20
PCM_FORMAT_FIELDS = {"encoding": "ENCODING_S16LE", "sample_rate": 8000}
GATEWAY_METHOD_PREFIX = "/atcsense.v1.GatewayService/"
DECODE_METHOD = "/atcsense.v1.RecognitionService/Decode"
RESOURCE_EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


class BlockingRecogniser:
    def __init__(self):
        self.released = threading.Event()

    def recognise(self, features, context):
        self.released.wait(180)
        return Recognition()


@pytest.fixture
def start_server():
    """A function that starts a recognition server in this process and returns it, with `address` and `channel` set."""
    servers = []

    def start_recognition_server(stage, **settings):
        server = Server(
            "recognition", RecognitionServicer(stage), Settings(listen="127.0.0.1:0", drain_seconds=0, **settings)
        )
        server.address = server.start()
        server.channel = grpc.insecure_channel(server.address)
        servers.append(server)
        return server

    yield start_recognition_server
    for server in servers:
        server.channel.close()
        server.drain()


@pytest.fixture
def recogniser():
    recogniser = BlockingRecogniser()
    yield recogniser
    recogniser.released.set()


def start_decode_call(server, byte_count, **options):
    request = stages_pb2.DecodeRequest(features={"bands": 1, "values": bytes(byte_count)})
    return server.channel.unary_unary(DECODE_METHOD).future(request.SerializeToString(), **options)


def get_queue_depth(server, queue_name):
    return server._get_queue_depths()[queue_name]


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_calls_over_the_budget_are_rejected_while_small_ones_are_served(start_server, recogniser, compression):
    server = start_server(recogniser, max_request_megabytes=32)
    admitted_call = start_decode_call(server, 5 * MEGABYTE, compression=compression)
    wait_until(lambda: get_queue_depth(server, "request_bytes") > 20 * MEGABYTE)
    for _ in range(3):
        rejected_call = start_decode_call(server, 5 * MEGABYTE, compression=compression)
        assert rejected_call.code() == RESOURCE_EXHAUSTED
        assert "max_request_megabytes" in rejected_call.details()
    small_call = start_decode_call(server, 1000, compression=compression)
    wait_until(lambda: get_queue_depth(server, "calls") == 2)
    recogniser.released.set()
    assert [admitted_call.code(), small_call.code()] == [grpc.StatusCode.OK] * 2
    assert get_queue_depth(server, "request_bytes") == 0


def test_cancelled_call_frees_its_slots_in_every_service(start_server, recogniser):
    backend = start_server(ConcurrencyLimiter(recogniser, 1))
    connection = Connection("recognition", backend.address, Credentials())
    frontend = start_server(RemoteRecognitionStage(connection), max_calls=2)
    running_call = start_decode_call(frontend, 4)
    wait_until(lambda: backend._servicer.stage.is_busy)
    queued_call = start_decode_call(frontend, 4)
    wait_until(lambda: get_queue_depth(backend, "calls") == 2)
    assert start_decode_call(frontend, 4).code() == RESOURCE_EXHAUSTED
    queued_call.cancel()
    wait_until(lambda: get_queue_depth(frontend, "calls") == get_queue_depth(backend, "calls") == 1)
    next_call = start_decode_call(frontend, 4)
    recogniser.released.set()
    assert [running_call.code(), next_call.code()] == [grpc.StatusCode.OK] * 2
    assert not backend._servicer.stage.is_busy
    connection.close()


def test_incomplete_messages_are_rejected_when_memory_grows_except_the_oldest(start_server, recogniser, monkeypatch):
    monkeypatch.setattr(ReadGuard, "run", lambda *_: None)  # the test supplies the memory samples
    recogniser.released.set()
    server = start_server(recogniser, max_request_megabytes=32)
    may_send = threading.Event()

    def generate_requests():
        may_send.wait(180)
        yield stages_pb2.DecodeRequest(features={"bands": 1, "values": bytes(4)}).SerializeToString()

    calls = []
    for _ in range(2):
        calls.append(server.channel.stream_unary(DECODE_METHOD).future(generate_requests()))
        wait_until(lambda: len(server._guard._reads) == len(calls))
    resident_byte_counts = itertools.count(0, 64 * MEGABYTE)
    deadline = time.monotonic() + 90
    while not calls[1].done() and time.monotonic() < deadline:
        server._guard.check_memory(next(resident_byte_counts))
        time.sleep(0.05)
    may_send.set()
    assert [call.code() for call in calls] == [grpc.StatusCode.OK, RESOURCE_EXHAUSTED]


@pytest.mark.parametrize(
    ("container_megabytes", "memory_samples", "expect_cancellation"),
    [
        (inf, [(0, 300), (1, 600)], False),
        (inf, [(0, 300), (1, 900)], True),
        (inf, [(minute * 60, 300 + minute * 100) for minute in range(20)], False),
        (1024, [(minute * 60, 300 + minute * 100) for minute in range(6)], True),
        (1024, [(0, 800), (1, 800), (2, 810)], False),
    ],
    ids=["within the budget", "fast growth", "slow growth", "near the container's limit", "high but constant"],
)
def test_idle_stream_is_cancelled_only_by_dangerous_growth(container_megabytes, memory_samples, expect_cancellation):
    now = 0
    guard = ReadGuard(384 * MEGABYTE, container_megabytes * MEGABYTE, lambda: now)
    cancelled = threading.Event()
    with guard.track_read(cancelled.set, is_stream=True):
        for seconds, megabytes in memory_samples:
            now = seconds
            guard.check_memory(megabytes * MEGABYTE)
    assert cancelled.is_set() == expect_cancellation


def test_stalled_senders_block_no_other_call(start_server, recogniser):
    recogniser.released.set()
    server = start_server(recogniser)
    feeders = [StreamFeeder() for _ in range(8)]
    stalled_calls = [server.channel.stream_unary(DECODE_METHOD).future(iter(feeder)) for feeder in feeders]
    wait_until(lambda: get_queue_depth(server, "calls") == len(stalled_calls))
    assert start_decode_call(server, 4, timeout=90).code() == grpc.StatusCode.OK
    for feeder in feeders:
        feeder.put(None)
    assert {call.code() for call in stalled_calls} == {grpc.StatusCode.INVALID_ARGUMENT}


def test_gateway_survives_a_burst_and_then_accepts_the_largest_message(server):
    content = bytes(64 * MEGABYTE - 100)
    recording = pb.RecogniseRequest(
        content=content, raw=PCM_FORMAT_FIELDS | {"sample_rate": 48_000}
    ).SerializeToString()
    # Field 1 (`reports`), with 4 Mi empty flights: small when serialised and very large when parsed.
    empty_flights = b"\x0a\x80\x80\x80\x04" + b"\x0a\x00" * 4 * MEGABYTE
    config = pb.ListenRequest(config={"format": PCM_FORMAT_FIELDS}).SerializeToString()
    with grpc.insecure_channel(server.address) as channel:
        recognise = channel.unary_unary(GATEWAY_METHOD_PREFIX + "Recognise")
        calls = [recognise.future(recording) for _ in range(6)]
        assert {call.code() for call in calls} == {grpc.StatusCode.OK, RESOURCE_EXHAUSTED}
        assert (
            channel.unary_unary(GATEWAY_METHOD_PREFIX + "UpdateFlights").future(empty_flights).code()
            == RESOURCE_EXHAUSTED
        )
        listen_flights = b"\x1a" + empty_flights[1:]  # the same message as field 3 (`flights`) of ListenRequest
        stream = channel.stream_stream(GATEWAY_METHOD_PREFIX + "Listen")(iter([config, listen_flights]))
        with pytest.raises(grpc.RpcError):
            list(stream)
        assert stream.code() == RESOURCE_EXHAUSTED
        wait_until(lambda: not read_metric(server, 'atcsense_queue_depth "request_bytes"'))
        assert recognise.future(recording).code() == grpc.StatusCode.OK
    with Client(server.address, followed=False) as client:
        events = extract_events(client.listen([read_pcm(INSTRUCTION_PATH)], PCM_FORMAT))
        assert [get_codes(event) for event in events] == [INSTRUCTION_CODES]


def test_large_call_leaves_part_of_the_budget_for_small_ones():
    budget = MemoryBudget(100 * MEGABYTE)
    large_reservation = Reservation(budget)
    large_reservation.acquire(80 * MEGABYTE)
    with pytest.raises(OverloadedError):
        large_reservation.acquire(10 * MEGABYTE)
    for _ in range(20):
        Reservation(budget).acquire(MEGABYTE)
    with pytest.raises(OverloadedError):
        Reservation(budget).acquire(1)


def test_largest_permitted_flight_list_fits_the_default_budget():
    flight = {"id": "4ca123", "callsign": "BAW41", "position": {"latitude": 1, "longitude": 2}, "time": {"seconds": 1}}
    content = pb.UpdateFlightsRequest(reports={"flights": [flight] * 1000}).SerializeToString()
    cost_bytes = 100 * sum(estimate_costs(content, pb.UpdateFlightsRequest.DESCRIPTOR))
    Reservation(MemoryBudget(server_module._BUDGET_MEGABYTES * MEGABYTE)).acquire(cost_bytes)


@given(st.lists(st.text(max_size=9), max_size=9), st.binary(max_size=300), st.integers(0, 2**32 - 1))
def test_every_valid_request_costs_more_than_its_length_and_is_not_decompressed(route, audio, frequency_hz):
    context = {"flights": [{"route": route, "position": {"latitude": 1}}], "frequencies_hz": [frequency_hz]}
    content = pb.HearRequest(transmission={"audio": audio}, context=context).SerializeToString()
    assert decompress_message(content, MEGABYTE, lambda _: None) is content
    assert sum(estimate_costs(content, pb.HearRequest.DESCRIPTOR)) > len(content)


@given(st.binary(max_size=40))
def test_arbitrary_bytes_are_estimated_or_rejected(content):
    try:
        assert sum(estimate_costs(content, pb.HearRequest.DESCRIPTOR)) > 0
    except DecodeError:
        with pytest.raises(DecodeError):
            pb.HearRequest.FromString(content)


def test_no_request_begins_like_a_compressed_message():
    """A zlib stream starts with 0x78, which is also the protobuf tag of field 15."""
    methods = [method for service in server_module.SERVICES.values() for method in service.methods]
    assert not [method.name for method in methods if 15 in method.input_type.fields_by_number]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_decompression_stops_at_the_limit(compress):
    content = bytes(range(256)) * 4096 * 3
    assert decompress_message(compress(content), len(content), lambda _: None) == content
    with pytest.raises(OverloadedError):
        decompress_message(compress(content), len(content) - 1, lambda _: None)
    with pytest.raises(DecodeError):
        decompress_message(compress(content)[:-9], len(content), lambda _: None)


def test_health_is_served_compressed_or_not_and_its_library_is_unchanged(start_server, recogniser):
    application_executor = ThreadPoolExecutor(1)
    health.HealthServicer(experimental_thread_pool=application_executor)
    server = start_server(recogniser)
    assert health.HealthServicer.Watch.experimental_thread_pool is application_executor
    assert not hasattr(health.HealthServicer.Check, "experimental_thread_pool")
    stub = health_pb2_grpc.HealthStub(server.channel)
    assert next(stub.Watch(health_pb2.HealthCheckRequest())).status == health_pb2.HealthCheckResponse.SERVING
    compressed_call = stub.Check.future(
        health_pb2.HealthCheckRequest(service="a" * 999), compression=grpc.Compression.Gzip
    )
    assert compressed_call.code() == grpc.StatusCode.NOT_FOUND
