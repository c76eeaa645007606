"""The chart and the images on a real cluster. `make test-cluster` runs this."""

import json
import os
import re

import pytest
import trustme
from release import RELEASE_NAME, Release, poll_until

from support.charts import CHART_DIRECTORY
from support.servers.kafka_broker import Broker

COMPONENTS = "gateway", "features", "recognition", "understanding", "correction", "follow", "triton", "worker"
REPLICATED_COMPONENTS = "gateway", "recognition", "follow", "triton", "worker"
# Low CPU requests, so that the old and the new pods of an upgrade all fit on a small node.
LOW_CPU_VALUES = {"resources": {"requests": {"cpu": "10m"}}}
SITE_TEXT = '[[channels]]\nname = "tower"\nradio = { source = "airband://0.0.0.0:5004", sample_rate = 8000 }\n'
INGEST_VALUES = {"enabled": True, "udpPorts": [5004], "spool": {"volume": {"emptyDir": {}}}}
ARCHIVE_VALUES = LOW_CPU_VALUES | {"enabled": True, "megabytes": 256, "volume": {"emptyDir": {}}}
FREQUENCY_COUNT = 3
TRAFFIC_SECONDS = int(os.environ.get("TRAFFIC_SECONDS", 180))


def build_load_values(seconds):
    """Return load test values that check only for loss: the node may be slow, and a killed pod delays its calls."""
    options = ["--json", "--max-p95-ms=120000", "--max-rtf=100"]
    return {"frequencies": FREQUENCY_COUNT, "seconds": seconds, "extraArgs": options}


def assert_nothing_lost(release, job_name):
    result = release.wait_for_job_result(job_name)
    assert result["sent"] > 0
    assert (result["lost"], result["no_words"], result["errors"]) == (0, 0, {})


def assert_radio_sets_a_clearance(release):
    clearance_text = release.run_python(f"""
radio = socket.socket(type=socket.SOCK_DGRAM)
samples = load_clip()
for start in range(0, len(samples), 1000):
    radio.sendto(samples[start : start + 1000].tobytes(), ("{RELEASE_NAME}-ingest", 5004))
    time.sleep(0.125)
client = create_client()
deadline = time.monotonic() + 60
while not client.clearance("BAW41") and time.monotonic() < deadline:
    time.sleep(0.5)
print(client.clearance("BAW41"))
""")
    assert "120" in clearance_text


def assert_archive_has_the_radio_audio(release):
    program = """
from atcsense.v1.archive_pb2 import SearchEventsRequest
client = create_client()
results = client.search(SearchEventsRequest(callsign="BAW41", channels=["tower"])).results
print([client.get_audio(result.event.id)[:4] for result in results if result.has_audio])
"""
    poll_until(lambda: "OggS" in release.run_python(program))


def read_pod_metric(release, pod, port, pattern):
    """Return the sum of the samples of `pod` whose lines start with the regular expression `pattern`."""
    url = f"http://{pod['status']['podIP']}:{port}/metrics"
    metrics_text = release.run_python(f"""
headers = {{"Authorization": "Bearer " + os.environ["ATCSENSE_TOKEN"]}}
print(urllib.request.urlopen(urllib.request.Request("{url}", None, headers)).read().decode())
""")
    return sum(float(value) for value in re.findall(rf"^{pattern}.* (\S+)$", metrics_text, re.MULTILINE))


def test_default_install_recognises_a_clip_and_keeps_its_token_and_pods_when_the_site_changes():
    with Release() as release:
        release.install()
        assert "DESCEND 120 FL" in release.run_helm_test()
        token = release.get_resource("secret", f"{RELEASE_NAME}-token")["data"]
        pod_names = release.get_pods(*COMPONENTS).keys()

        release.install({"site": {"toml": '[[channels]]\nname = "tower"'}})
        poll_until(
            lambda: "the changed site is in use" in release.run_kubectl("logs", f"deployment/{RELEASE_NAME}-gateway")
        )
        assert release.get_resource("secret", f"{RELEASE_NAME}-token")["data"] == token
        assert release.get_pods(*COMPONENTS).keys() == pod_names

        error_messages = release.run_python(f"""
import tritonclient.grpc as triton
for call in (
    Client(os.environ["GATEWAY"]).get_flights,
    triton.InferenceServerClient(os.environ["ATCSENSE_TRITON"]).get_model_repository_index,
    lambda: urllib.request.urlopen("http://{RELEASE_NAME}-triton:8000/v2/models/stats"),
):
    try:
        print("accepted", call())
    except Exception as error:
        print(error)
""").splitlines()
        gateway_error, triton_grpc_error, triton_http_error = error_messages
        assert "token" in gateway_error
        assert "UNAVAILABLE" in triton_grpc_error
        assert "refused" in triton_http_error or "timed out" in triton_http_error


def test_one_pod_install_processes_a_radio_stream_and_a_load_test():
    with Release() as release:
        values = {"ingest": INGEST_VALUES, "site": {"toml": SITE_TEXT}, "loadtest": build_load_values(15)}
        release.install(values | {"archive": ARCHIVE_VALUES}, "--values", CHART_DIRECTORY / "values-one-pod.yaml")
        assert len(release.get_pods(*COMPONENTS)) == 1
        release.run_helm_test()
        assert_radio_sets_a_clearance(release)
        assert_archive_has_the_radio_audio(release)
        assert_nothing_lost(release, release.start_load_test("grpc"))


def test_mutual_tls_works_with_an_existing_token_and_several_triton_instances():
    with Release() as release:
        authority = trustme.CA()
        certificate = authority.issue_cert(f"*.{release.domain}")
        pems = {
            "ca.crt": authority.cert_pem,
            "tls.crt": certificate.cert_chain_pems[0],
            "tls.key": certificate.private_key_pem,
        }
        release.create_secret("tls", **{name: pem.bytes().decode() for name, pem in pems.items()})
        release.create_secret("token", token="a/b+c:d,$(e)==\n")  # as `openssl rand -base64` prints it
        release.install(
            {
                "tls": {"secretName": "tls", "mutual": True},
                "auth": {"existingSecret": "token"},
                "triton": {"instances": 4},
            }
        )
        release.run_helm_test()
        assert "a/b+c" not in release.run_kubectl("logs", f"deployment/{RELEASE_NAME}-triton")


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    if os.environ.get("KAFKA"):
        yield os.environ["KAFKA"]
    elif os.environ.get("KAFKA_HOST"):
        with Broker(tmp_path_factory.mktemp("kafka"), host=os.environ["KAFKA_HOST"]) as broker:
            yield broker.wait_until_ready().address
    else:
        pytest.fail(
            "set KAFKA=HOST:PORT, or set KAFKA_HOST to a local address that pods can reach to start a broker there"
        )


@pytest.fixture(scope="module")
def kafka_release(brokers):
    with Release() as release:
        values = {name: LOW_CPU_VALUES | {"replicas": 2 if name in REPLICATED_COMPONENTS else 1} for name in COMPONENTS}
        values |= {"kafka": {"brokers": brokers, "prefix": release.namespace}, "loadtest": build_load_values(20)}
        release.install(values | {"archive": ARCHIVE_VALUES, "ingest": INGEST_VALUES, "site": {"toml": SITE_TEXT}})
        yield release


def test_kafka_install_processes_a_clip_a_radio_stream_and_both_load_tests(kafka_release):
    kafka_release.run_helm_test()
    assert_radio_sets_a_clearance(kafka_release)
    assert_archive_has_the_radio_audio(kafka_release)
    for job_name in [kafka_release.start_load_test("grpc"), kafka_release.start_load_test("kafka")]:
        assert_nothing_lost(kafka_release, job_name)


def test_one_client_sends_calls_to_every_replica(kafka_release):
    metrics_by_component = {
        "gateway": (9464, 'atcsense_calls_total.*method="Listen"'),
        "recognition": (9464, 'atcsense_calls_total.*method="Decode"'),
        "triton": (8002, 'nv_inference_count.*model="acoustic'),
    }

    def read_call_counts():
        return {
            pod_name: read_pod_metric(kafka_release, pod, port, pattern)
            for component, (port, pattern) in metrics_by_component.items()
            for pod_name, pod in kafka_release.get_pods(component).items()
        }

    initial_counts = read_call_counts()
    kafka_release.run_python("""
from atcsense import RawFormat
client = create_client()
for _ in range(16):
    list(client.listen([load_clip().tobytes()], RawFormat("f32le", 8000)))
""")
    call_counts = {pod_name: count - initial_counts[pod_name] for pod_name, count in read_call_counts().items()}
    print(json.dumps(call_counts))
    assert len(call_counts) == 6
    assert all(call_counts.values())


def assert_no_loss_under_traffic(release, disrupt):
    """Call `disrupt` during both load tests, and assert that nothing is lost and no container restarts."""

    def read_component_metric(component, pattern):
        return sum(read_pod_metric(release, pod, 9464, pattern) for pod in release.get_pods(component).values())

    release.install({"loadtest": build_load_values(TRAFFIC_SECONDS)})
    initial_event_count = read_component_metric("worker", "atcsense_events_total")
    job_names = [release.start_load_test("grpc"), release.start_load_test("kafka")]
    poll_until(lambda: read_component_metric("gateway", 'atcsense_queue_depth.*queue="streams"') == FREQUENCY_COUNT)
    poll_until(lambda: read_component_metric("worker", "atcsense_events_total") > initial_event_count)
    disrupt()
    assert not any(map(release.is_job_finished, job_names)), (
        "the load tests ended before the disruption did; increase TRAFFIC_SECONDS"
    )
    for job_name in job_names:
        assert_nothing_lost(release, job_name)
    pods = release.get_pods(*COMPONENTS).values()
    assert not any(status["restartCount"] for pod in pods for status in pod["status"]["containerStatuses"])


def test_rolling_upgrade_under_traffic_loses_nothing(kafka_release):
    old_pod_names = kafka_release.get_pods(*COMPONENTS).keys()
    assert_no_loss_under_traffic(
        kafka_release, lambda: kafka_release.install({"common": {"podAnnotations": {"rolled": "once"}}})
    )
    assert old_pod_names.isdisjoint(kafka_release.get_pods(*COMPONENTS))


def test_deleting_and_killing_pods_under_traffic_loses_nothing(kafka_release):
    def delete_pods():
        """Delete one pod of each component: first gracefully, as an eviction does, then with no time to drain."""
        for options in ([], ["--grace-period=1"]):
            pod_names = [next(iter(kafka_release.get_pods(component))) for component in COMPONENTS]
            kafka_release.run_kubectl("delete", "pod", *pod_names, *options)
            kafka_release.wait_for_rollout()

    assert_no_loss_under_traffic(kafka_release, delete_pods)
