"""Token authentication and mutual TLS on the gateway, the stage services, Triton and the admin port."""

import socket
import ssl
import urllib.error
import urllib.request
from contextlib import ExitStack

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from atcsense import Client, Credentials, InputError, UnavailableError
from atcsense.core.settings import Settings
from atcsense.errors import AccessError
from atcsense.serving.telemetry.admin import AdminServer
from support.servers.processes import reserve_port, start_atcsense
from support.servers.stack import run_atcsense
from support.servers.triton_server import Triton
from support.traffic import (
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    PCM_FORMAT,
    StreamCollector,
    StreamFeeder,
    extract_events,
    get_codes,
    read_pcm,
    split_into_chunks,
)

TOKEN = "a-test-secret"


@pytest.fixture(scope="module")
def gateway_address(tmp_path_factory, certificate_directory):
    """The address of a gateway. It, its recognition service and Triton each require the token and mutual TLS."""
    directory = tmp_path_factory.mktemp("secure")
    address = f"localhost:{reserve_port()}"
    recognition_address = f"localhost:{reserve_port()}"
    run_atcsense("models", "triton", directory / "models", "--instances", 1)
    triton_options = [
        "--grpc-use-ssl-mutual=true",
        f"--grpc-server-cert={certificate_directory / 'trusted.pem'}",
        f"--grpc-server-key={certificate_directory / 'trusted.key'}",
        f"--grpc-root-cert={certificate_directory / 'ca.pem'}",
        f"--grpc-restricted-protocol=inference,model-config:token={TOKEN}",
    ]
    settings = {
        "token": TOKEN,
        "tls_cert": certificate_directory / "trusted.pem",
        "tls_key": certificate_directory / "trusted.key",
        "tls_ca": certificate_directory / "ca.pem",
        "tls_client_ca": certificate_directory / "ca.pem",
        "max_streams": 2,
        "max_calls": 2,
    }
    with ExitStack() as stack:
        triton = stack.enter_context(Triton(directory / "models", directory / "triton.log", *triton_options))
        recognition = stack.enter_context(
            start_atcsense(
                directory, "serve", "recognition", listen=recognition_address, triton=triton.address, **settings
            )
        )
        gateway = stack.enter_context(
            start_atcsense(
                directory, "serve", listen=address, recognition=recognition_address, stopped_clock=True, **settings
            )
        )
        for process in (triton, recognition, gateway):
            process.wait_until_ready()
        yield address
    assert not any(TOKEN in process.log.read_text() for process in (recognition, gateway))


def build_credentials(directory, token=TOKEN, certificate_name="trusted"):
    """Return credentials from the files in `directory`, with no client certificate if `certificate_name` is None."""
    if certificate_name is None:
        return Credentials(token, directory / "ca.pem")
    return Credentials(
        token, directory / "ca.pem", directory / f"{certificate_name}.pem", directory / f"{certificate_name}.key"
    )


def test_tls_and_token_are_accepted_on_every_hop(gateway_address, certificate_directory, run_command):
    options = [
        f"--server={gateway_address}",
        f"--tls-ca={certificate_directory / 'ca.pem'}",
        f"--tls-cert={certificate_directory / 'trusted.pem'}",
        f"--tls-key={certificate_directory / 'trusted.key'}",
    ]
    result = run_command("transcribe", INSTRUCTION_PATH, *options, ATCSENSE_TOKEN=TOKEN)
    assert ", ".join(INSTRUCTION_CODES) in result.stdout, result.stderr


@pytest.mark.parametrize("token", [None, "wrong"])
def test_missing_or_wrong_token_is_rejected(gateway_address, certificate_directory, token):
    with Client(gateway_address, build_credentials(certificate_directory, token)) as client:
        for call in (client.get_flights, client.subscribe, lambda: list(client.listen([], PCM_FORMAT))):
            with pytest.raises(AccessError, match="authorization: Bearer"):
                call()


@pytest.mark.parametrize("certificate_name", [None, "untrusted"])
def test_missing_or_untrusted_certificate_is_rejected(gateway_address, certificate_directory, certificate_name):
    credentials = build_credentials(certificate_directory, certificate_name=certificate_name)
    with Client(gateway_address, credentials) as client, pytest.raises(UnavailableError):
        client.get_flights()


def test_unauthenticated_callers_do_not_affect_an_open_stream(gateway_address, certificate_directory):
    credentials = build_credentials(certificate_directory)
    audio_feeder = StreamFeeder()
    idle_feeder = StreamFeeder()
    methods = ["/atcsense.v1.GatewayService/Hear", "/atcsense.v1.GatewayService/Listen", "/grpc.health.v1.Health/Check"]
    port = int(gateway_address.partition(":")[2])
    with (
        Client(gateway_address, credentials) as client,
        grpc.secure_channel(gateway_address, credentials.create_channel_credentials()) as tokenless_channel,
    ):
        responses = StreamCollector(client.listen(audio_feeder, PCM_FORMAT))
        health_response = health_pb2_grpc.HealthStub(tokenless_channel).Check(health_pb2.HealthCheckRequest())
        assert health_response.status == health_pb2.HealthCheckResponse.SERVING
        idle_calls = [tokenless_channel.stream_stream(method)(iter(idle_feeder)) for method in methods * 40]
        with socket.create_connection(("localhost", port)) as plaintext_socket:
            plaintext_socket.sendall(bytes(range(256)))
        audio_feeder.send([*split_into_chunks(read_pcm(INSTRUCTION_PATH)), None])
        assert [get_codes(event) for event in extract_events(responses.wait_for_end())] == [INSTRUCTION_CODES]
        assert client.understand("wilco").text == "wilco"
    idle_feeder.send([None] * len(idle_calls))


def test_key_that_does_not_match_the_certificate_is_named_in_the_error(certificate_directory):
    credentials = Credentials(cert=certificate_directory / "trusted.pem", key=certificate_directory / "untrusted.key")
    with pytest.raises(InputError, match=r"untrusted\.key"):
        Client(f"localhost:{reserve_port()}", credentials)


def test_public_admin_port_requires_the_token_for_metrics_but_not_for_probes(certificate_directory):
    settings = Settings(
        token=TOKEN, tls_cert=certificate_directory / "trusted.pem", tls_key=certificate_directory / "trusted.key"
    )
    port = reserve_port()
    tls_context = ssl.create_default_context(cafile=certificate_directory / "ca.pem")
    opener = urllib.request.build_opener(
        urllib.request.HTTPSHandler(context=tls_context), urllib.request.ProxyHandler({})
    )

    def get_status(path, **headers):
        try:
            return opener.open(urllib.request.Request(f"https://localhost:{port}{path}", headers=headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    with AdminServer(f"127.0.0.1:{port}", settings, lambda: False) as admin:
        admin.is_private = False
        assert get_status("/healthz") == 200
        assert get_status("/readyz") == 503
        assert get_status("/metrics") == 401
        assert get_status("/metrics", Authorization=f"Bearer {TOKEN}") == 200
