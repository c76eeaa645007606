"""The gRPC client, against small servers that fail in the ways that a replica does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from atcsense import Client, Credentials, InputError, UnavailableError
from atcsense.bundle.locate import open_bundle
from atcsense.core.settings import Settings
from atcsense.recognition.front_end import FrontEnd
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.server import Server
from atcsense.transport.rpc.stage_clients import RemoteFeatureStage
from atcsense.transport.rpc.stage_servers import FeaturesServicer
from atcsense.v1 import gateway_pb2 as pb
from support.servers.processes import reserve_port
from support.traffic import PCM_FORMAT

SILENT_SAMPLES = np.zeros(8000, np.float32)


@contextmanager
def run_gateway(**handlers):
    """Yield the address of a gateway that implements only the RPCs in `handlers`."""
    server = grpc.server(ThreadPoolExecutor(2))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("atcsense.v1.GatewayService", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait()


def test_retried_text_request_keeps_its_id():
    request_ids = []

    def handle_understand(request, context):
        request_ids.append(request.id)
        if len(request_ids) == 1:
            context.abort(grpc.StatusCode.UNAVAILABLE, "killed")
        return b""

    handler = grpc.unary_unary_rpc_method_handler(handle_understand, pb.UnderstandRequest.FromString)
    with run_gateway(Understand=handler) as address, Client(address) as client:
        client.understand("wilco")
        client.understand("wilco")
    first_id, retry_id, second_id = request_ids
    assert first_id
    assert retry_id == first_id
    assert second_id != first_id


def test_silent_stream_survives_disconnections_further_apart_than_the_timeout():
    config_requests = []
    response_received = threading.Semaphore(0)

    def handle_listen(requests, context):
        config_requests.append(next(requests))
        yield pb.ListenResponse(checkpoint={}).SerializeToString()
        if len(config_requests) < 3:
            response_received.acquire(timeout=90)  # the client's timer starts at this response
            time.sleep(2)  # longer than the client's timeout
            context.abort(grpc.StatusCode.UNAVAILABLE, "killed")

    handler = grpc.stream_stream_rpc_method_handler(handle_listen)
    response_count = 0
    with run_gateway(Listen=handler) as address, Client(address, timeout=1) as client:
        for _ in client.listen([], PCM_FORMAT):
            response_count += 1
            response_received.release()
    assert response_count == 3


def test_non_ascii_bundle_label_and_token_with_trailing_newline_are_sent_in_headers():
    settings = Settings(listen="127.0.0.1:0", token="secret", drain_seconds=0)
    server = Server("features", FeaturesServicer(FrontEnd(open_bundle())), settings, "塔台@1")
    address = server.start()

    def extract_features(bundle_label):
        connection = Connection("features", address, Credentials("secret\n"), bundle_label, False)
        return RemoteFeatureStage(connection).extract(SILENT_SAMPLES)

    try:
        assert len(extract_features("塔台@1"))
        with pytest.raises(UnavailableError, match="its caller runs"):
            extract_features("进近@1")
    finally:
        server.drain()


@pytest.mark.parametrize(
    ("address_template", "credentials", "expected_message"),
    [
        ("127.0.0.1:{port}", Credentials("secret ü"), "printable ASCII"),
        ("127.0.0.1:{port}", Credentials(key="client.key", tls=True), "both cert and key"),
        ("127.0.0.1:{port},localhost:{port}", None, "all by IPv4"),
        ("127.0.0.1:{port},[::1]:{port}", None, "all by IPv4"),
    ],
)
def test_invalid_client_arguments_are_rejected_with_the_cause(address_template, credentials, expected_message):
    with pytest.raises(InputError, match=expected_message) as raised:
        Client(address_template.format(port=reserve_port()), credentials)
    assert "secret" not in str(raised.value)


def test_unknown_notice_kind_error_lists_the_valid_kinds():
    with (
        run_gateway() as address,
        Client(address) as client,
        pytest.raises(InputError, match="event, clearance, alert"),
    ):
        client.subscribe(kinds=["alerts"])
