"""A real Triton, started with the arguments and the Secret that the chart renders."""

import base64
import json

import psutil
import pytest
from tritonclient.grpc import InferenceServerClient
from tritonclient.utils import InferenceServerException

from atcsense import Client, Credentials
from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.transport.triton.repository import write_repository
from support.charts import ALL_FEATURES_VALUES, get_resources_of_kind, render_chart, render_variables_by_component
from support.servers.processes import (
    is_accepting_connections,
    open_url,
    reserve_address,
    reserve_port,
    start_atcsense,
    wait_until,
)
from support.servers.triton_server import Triton
from support.traffic import INSTRUCTION_CODES, INSTRUCTION_PATH, get_codes

KEY_DIRECTORY = "/etc/atcsense/triton"


def get_triton_pod(resources):
    return get_resources_of_kind(resources, "Deployment")["triton"]["spec"]["template"]


def get_triton_secret(resources):
    (secret,) = [
        secret for name, secret in get_resources_of_kind(resources, "Secret").items() if name.startswith("triton-")
    ]
    return secret


@pytest.mark.parametrize("values", ["{}", ALL_FEATURES_VALUES])
def test_triton_gets_no_token_and_only_its_callers_get_its_key(values):
    pod = get_triton_pod(render_chart(values))
    assert "token" not in json.dumps(pod).lower().replace("automountserviceaccounttoken", "")
    callers = {
        name for name, variables in render_variables_by_component(values).items() if "ATCSENSE_TRITON_KEY" in variables
    }
    assert callers == {"recognition", "understanding"}
    assert render_variables_by_component(values)["triton"]["ORT_DISABLE_TELEMETRY"] == "1"


def test_gateway_gets_the_key_when_it_runs_a_model():
    assert "ATCSENSE_TRITON_KEY" in render_variables_by_component("understanding: {enabled: false}")["gateway"]


def test_without_a_cluster_lookup_a_new_key_restarts_triton_and_its_callers_together():
    checksums_by_render = []
    for release_values in ("auth: {existingSecret: a}", "auth: {existingSecret: b}"):
        checksums = {
            name: deployment["spec"]["template"]["metadata"].get("annotations", {}).get("checksum/triton-secret")
            for name, deployment in get_resources_of_kind(render_chart(release_values), "Deployment").items()
        }
        assert {name for name, checksum in checksums.items() if checksum} == {"triton", "recognition", "understanding"}
        (checksum,) = set(filter(None, checksums.values()))
        checksums_by_render.append(checksum)
    assert checksums_by_render[0] != checksums_by_render[1]


def test_existing_secret_replaces_the_generated_one():
    resources = render_chart("{auth: {existingSecret: a}, triton: {existingSecret: custom}}")
    assert not get_resources_of_kind(resources, "Secret")
    assert {"name": "triton", "secret": {"secretName": "custom"}} in get_triton_pod(resources)["spec"]["volumes"]
    assert "checksum" not in json.dumps(resources)


def test_triton_serves_only_callers_with_its_key_and_opens_no_http_api(tmp_path, certificate_directory):
    resources = render_chart("{}")
    for name, content in get_triton_secret(resources)["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    (container,) = get_triton_pod(resources)["spec"]["containers"]
    assert container["command"] == ["tritonserver"]
    overridden_options = "--model-repository", "--grpc-port", "--metrics-port"
    arguments = [
        argument.replace(KEY_DIRECTORY, str(tmp_path))
        for argument in container["args"]
        if not argument.startswith(overridden_options)
    ]
    metrics_port = reserve_port()
    arguments += ["--allow-metrics=true", "--metrics-address=127.0.0.1", f"--metrics-port={metrics_port}"]
    assert "--allow-http=false" in arguments
    write_repository(ensure_built(open_bundle()), tmp_path / "models", native=False, gpu=False, instance_count=1)

    with Triton(tmp_path / "models", tmp_path / "triton.log", *arguments) as triton:
        variables = render_variables_by_component("{}")["recognition"]
        grpc_port = int(triton.address.partition(":")[2])
        triton_address = f"localhost:{grpc_port}"
        settings = {
            name: variables[f"ATCSENSE_{name.upper()}"].replace(KEY_DIRECTORY, str(tmp_path))
            for name in ("triton_ca", "triton_cert", "triton_key")
        }
        address = reserve_address()
        with start_atcsense(
            tmp_path, "serve", listen=address, triton=triton_address, token="shared", **settings
        ) as gateway:
            triton.wait_until_ready()
            gateway.wait_until_ready()
            with Client(address, Credentials("shared")) as client:
                assert [get_codes(event) for event in client.transcribe(INSTRUCTION_PATH)] == [INSTRUCTION_CODES]

        wait_until(lambda: is_accepting_connections(metrics_port))
        connections = psutil.Process(triton.process.pid).net_connections("tcp")
        listening_ports = {connection.laddr.port for connection in connections if connection.status == "LISTEN"}
        assert listening_ports == {grpc_port, metrics_port}
        probe = container["readinessProbe"]["httpGet"]
        assert probe["port"] == "triton-metrics"
        assert open_url(f"http://127.0.0.1:{metrics_port}{probe['path']}").status == 200

        ca_path = tmp_path / "ca.crt"
        valid_credentials = Credentials(
            None, ca_path, tmp_path / "tls.crt", tmp_path / "tls.key"
        ).create_channel_credentials()
        channel_options = [("grpc.ssl_target_name_override", variables["ATCSENSE_TRITON"].partition(":")[0])]
        with InferenceServerClient(triton.address, creds=valid_credentials, channel_args=channel_options) as client:
            assert client.is_server_ready()
        for credentials in (
            Credentials(),
            Credentials(ca=ca_path),
            Credentials(None, ca_path, certificate_directory / "trusted.pem", certificate_directory / "trusted.key"),
        ):
            with (
                InferenceServerClient(triton_address, creds=credentials.create_channel_credentials()) as client,
                pytest.raises(InferenceServerException, match="UNAVAILABLE"),
            ):
                client.get_model_repository_index()
