"""The chart, rendered with no cluster. `make test-cluster` runs it on one."""

import json
import re
import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from atcsense.core.settings import ENVIRONMENT_PREFIX, Settings, find_unknown_variables
from atcsense.core.site import Site
from atcsense.transport.kafka import topics, worker
from support.charts import (
    ALL_FEATURES_VALUES,
    CHART_DIRECTORY,
    REDUNDANCY_VALUES,
    get_containers,
    get_resources_of_kind,
    get_variables,
    iter_pods,
    render_chart,
    render_variables_by_component,
    run_helm,
)
from support.servers.processes import ROOT, skip_missing_dependency

KUBERNETES_VERSIONS = "1.27", "1.34"  # the oldest supported version, and the one that the cluster tests use
CUSTOM_RESOURCE_KINDS = {"ServiceMonitor", "PrometheusRule", "ScaledObject", "TriggerAuthentication"}

VALUES_BY_NAME = {path.name: path.read_text() for path in sorted(CHART_DIRECTORY.glob("values*.yaml"))} | {
    "all features": ALL_FEATURES_VALUES,
    "redundancy": REDUNDANCY_VALUES,
}
for_each_values_file = pytest.mark.parametrize("values", VALUES_BY_NAME.values(), ids=VALUES_BY_NAME)


def test_chart_has_the_package_version():
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    assert yaml.safe_load((CHART_DIRECTORY / "Chart.yaml").read_text())["appVersion"] == version


@for_each_values_file
def test_chart_passes_lint_and_the_kubernetes_schemas(values):
    result = run_helm("lint", "--strict", values=values)
    assert result.returncode == 0, result.stdout
    for resource in render_chart(values):
        if resource["kind"] in CUSTOM_RESOURCE_KINDS:
            continue
        for version in KUBERNETES_VERSIONS:
            kubernetes_validate.validate(resource, version, strict=True)


@for_each_values_file
def test_services_accept_every_setting_and_each_file_is_mounted(values, tmp_path, monkeypatch):
    existing_path = tmp_path / "file"
    existing_path.touch()
    claim_names = {
        claim["metadata"]["name"]
        for stateful_set in get_resources_of_kind(render_chart(values), "StatefulSet").values()
        for claim in stateful_set["spec"].get("volumeClaimTemplates", [])
    }
    for pod in iter_pods(render_chart(values)):
        for container in get_containers(pod):
            mount_paths = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
            assert mount_paths.keys() <= {volume["name"] for volume in pod["spec"]["volumes"]} | claim_names
            with monkeypatch.context() as patch:
                for name, value in get_variables(container).items():
                    assert not value.startswith("/") or value.startswith(tuple(mount_paths.values()))
                    patch.setenv(name, str(existing_path) if value.startswith("/") else value)
                assert not set(find_unknown_variables()) & get_variables(container).keys()
                Settings.load()


@for_each_values_file
def test_every_address_is_a_service_that_selects_a_pod_with_that_port(values):
    resources = render_chart(values)
    services = get_resources_of_kind(resources, "Service")
    deployments = get_resources_of_kind(resources, "Deployment")
    variable_values = "\n".join(
        " ".join(variables.values()) for variables in render_variables_by_component(values).values()
    )
    addresses = set(re.findall(r"demo-atcsense-(\w+)\.atc\.svc\.cluster\.local\.:(\d+)", variable_values))
    assert addresses
    for name, port in addresses:
        service = services[name]["spec"]
        pod = deployments[name]["spec"]["template"]
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        ports = [(entry["name"], entry["port"], entry["targetPort"]) for entry in service["ports"]]
        assert ports == [("grpc", int(port), "grpc")]
        assert {"name": "grpc", "containerPort": 50051} in pod["spec"]["containers"][0]["ports"]
        assert (service.get("clusterIP") == "None") == (name != "gateway")


@for_each_values_file
def test_every_pod_has_a_restricted_security_context_and_a_memory_limit(values):
    for pod in iter_pods(render_chart(values)):
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["enableServiceLinks"] is False
        for container in get_containers(pod):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]


def test_triton_has_shared_memory_for_each_of_its_models():
    pod = get_resources_of_kind(render_chart("triton: {instances: 4}"), "Deployment")["triton"]["spec"]["template"][
        "spec"
    ]
    (mount,) = [mount for mount in pod["containers"][0]["volumeMounts"] if mount["mountPath"] == "/dev/shm"]
    (empty_dir,) = [volume["emptyDir"] for volume in pod["volumes"] if volume["name"] == mount["name"]]
    assert empty_dir["medium"] == "Memory"
    assert int(empty_dir["sizeLimit"].removesuffix("Mi")) >= 64 * (4 + 1)  # 4 acoustic instances and the tagger


def test_setting_brokers_enables_kafka_and_routes_ingest_to_it():
    without_kafka = render_variables_by_component("ingest: {enabled: true}")
    assert not {"worker", "topics"} & without_kafka.keys()
    assert ENVIRONMENT_PREFIX + "SERVER" in without_kafka["ingest"]

    with_kafka = render_variables_by_component("{ingest: {enabled: true}, kafka: {brokers: 'a:1'}}")
    kafka_components = {name for name, variables in with_kafka.items() if ENVIRONMENT_PREFIX + "KAFKA" in variables}
    assert kafka_components == {"gateway", "correction", "follow", "worker", "ingest", "topics", "loadtest"}
    assert ENVIRONMENT_PREFIX + "SERVER" not in with_kafka["ingest"]


def test_topics_job_references_no_resource_that_is_installed_after_it():
    job = get_resources_of_kind(render_chart(ALL_FEATURES_VALUES), "Job")["topics"]
    assert "pre-install" in job["metadata"]["annotations"]["helm.sh/hook"]
    assert "demo-atcsense" not in json.dumps(job["spec"])


@pytest.mark.parametrize(
    ("values", "stateful_components"),
    [
        ("{}", {"follow", "correction"}),
        ("{kafka: {brokers: 'a:1'}, ingest: {enabled: true}, archive: {enabled: true}}", {"archive", "ingest"}),
        ("{correction: {enabled: false}}", {"follow", "gateway"}),
        ("{correction: {enabled: false}, kafka: {brokers: 'a:1'}}", set()),
        (VALUES_BY_NAME["values-one-pod.yaml"], {"gateway"}),
    ],
)
def test_stateful_component_never_has_two_pods(values, stateful_components):
    for name, deployment in get_resources_of_kind(
        render_chart(values, "--set=common.replicas=3"), "Deployment"
    ).items():
        expected = (1, "Recreate") if name in stateful_components else (3, "RollingUpdate")
        assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]["type"]) == expected


def test_each_deployment_has_either_fixed_replicas_or_one_autoscaler():
    resources = render_chart(ALL_FEATURES_VALUES)
    fixed_names = {
        name
        for name, deployment in get_resources_of_kind(resources, "Deployment").items()
        if "replicas" in deployment["spec"]
    }
    assert fixed_names == {"features", "follow", "ingest"}
    autoscaled_names = get_resources_of_kind(resources, "HorizontalPodAutoscaler").keys()
    assert autoscaled_names == {"gateway", "recognition", "understanding", "correction", "triton"}
    assert get_resources_of_kind(resources, "PodDisruptionBudget").keys() == {*autoscaled_names, "worker", "follow"}
    trigger = get_resources_of_kind(resources, "ScaledObject")["worker"]["spec"]["triggers"][0]["metadata"]
    assert (trigger["topic"], trigger["consumerGroup"]) == (f"p.{topics.TRANSMISSIONS}", f"p.{worker.CONSUMER_GROUP}")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ("follow: {replicas: 2}", "follow holds state"),
        ("correction: {autoscaling: {enabled: true}}", "correction holds state"),
        ("{follow: {autoscaling: {enabled: true}}, kafka: {brokers: 'a:1'}}", "follow cannot autoscale"),
        ("archive: {enabled: true}", "archive needs kafka.brokers"),
        ("{archive: {enabled: true, postgresSecret: a, storageClass: b}, kafka: {brokers: 'a:1'}}", "not both"),
        ("{ingest: {enabled: true, replicas: 2}, gateway: {replicas: 2}}", "a gateway with one replica"),
        ("ingest: {enabled: true, replicas: 2, spool: {volume: {hostPath: {path: /a}}}}", "cannot share"),
        ("ingest: {enabled: true, replicas: 2, udpPorts: [5004], service: {loadBalancerIP: 192.0.2.1}}", "perReplica"),
        ("ingest: {enabled: true, udpPorts: [5004], service: {type: NodePort, nodePorts: {'1': 2}}}", "udpPorts"),
        ("service: {loadBalancerSourceRanges: [192.0.2.0/24]}", "needs the type LoadBalancer"),
        ("service: {nodePort: 30000}", "needs the type NodePort"),
        ("gateway: {replica: 2}", "replica"),
        ("gateway: {settings: {token: a}}", "token"),
        ("gateway: {autoscaling: {minReplicas: 20}}", "minReplicas is over"),
        ("kafka: {brokers: 'PLAINTEXT://a:1'}", "/kafka/brokers"),
        ("tls: {mutual: true}", "needs tls.secretName"),
        ("worker: {keda: {enabled: true}}", "needs kafka.brokers"),
        ("triton: {gpu: true}", "NVIDIA's image"),
        ("alerts: {enabled: true}", "need serviceMonitor.enabled"),
        ("site: {toml: a, volume: {emptyDir: {}}}", "not both"),
    ],
)
def test_invalid_values_are_rejected_with_the_cause(values, cause):
    result = run_helm("template", "demo", values=values)
    assert result.returncode
    assert cause in result.stderr


def test_longest_release_name_gives_unique_names_within_the_length_limits():
    names = [
        (resource["kind"], resource["metadata"]["name"])
        for resource in render_chart(ALL_FEATURES_VALUES, release="a" * 53)
    ]
    assert len(set(names)) == len(names)
    assert all(len(name) <= (52 if kind == "CronJob" else 63) for kind, name in names)


@pytest.mark.parametrize(("byte_order_mark", "line_ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_site_file_keeps_its_content_and_restarts_no_pod(tmp_path, byte_order_mark, line_ending):
    text = (ROOT / "examples" / "site.toml").read_text().replace("Munich Tower", "慕尼黑 {{ .Release.Name }}")
    site_path = tmp_path / "site.toml"
    site_path.write_text(byte_order_mark + text, "utf-8", newline=line_ending)
    expected = Site.load(site_path)
    resources = render_chart("{site: {files: {flights.txt: BAW41}}}", f"--set-file=site.toml={site_path}")
    files = get_resources_of_kind(resources, "ConfigMap")["site"]["data"]
    site_path.write_text(files["site.toml"], "utf-8", newline="")
    assert Site.load(site_path) == expected
    assert files["flights.txt"] == "BAW41"
    assert get_resources_of_kind(resources, "Deployment") == get_resources_of_kind(render_chart("{}"), "Deployment")


RTP_SITE_TEXT = '[[channels]]\nname = "tower"\nradio = {source = "rtp://0.0.0.0:5004"}'


@pytest.mark.parametrize(
    ("site_text", "ingest_values", "cause"),
    [
        ("not TOML", {}, "site.toml"),
        (RTP_SITE_TEXT, {"enabled": True, "udpPorts": [5006, 5008]}, "ingest.udpPorts"),
        (RTP_SITE_TEXT, {"enabled": True}, "ingest.udpPorts"),
        (RTP_SITE_TEXT, {"enabled": True, "udpPorts": [5004, 5006]}, None),
        (RTP_SITE_TEXT, {"enabled": True, "hostNetwork": True}, None),
        ('[[feeds]]\nsource = "flights.txt"', {}, None),
    ],
)
def test_hook_checks_the_new_site_before_each_install_and_upgrade(
    run_command, tmp_path, site_text, ingest_values, cause
):
    values = {"site": {"toml": site_text, "files": {"flights.txt": "BAW41"}}, "ingest": ingest_values}
    resources = render_chart(json.dumps(values))
    job = get_resources_of_kind(resources, "Job")["site-check"]
    config_map = get_resources_of_kind(resources, "ConfigMap")["site-check"]
    hooks = [resource["metadata"]["annotations"] for resource in (config_map, job)]
    assert [hook["helm.sh/hook"] for hook in hooks] == ["pre-install,pre-upgrade"] * 2
    assert int(hooks[0]["helm.sh/hook-weight"]) < int(hooks[1]["helm.sh/hook-weight"])
    pod = job["spec"]["template"]["spec"]
    assert {"name": "site", "configMap": {"name": config_map["metadata"]["name"]}} in pod["volumes"]
    for name, text in config_map["data"].items():
        (tmp_path / name).write_text(text)
    arguments = [argument.replace("/etc/atcsense/site", str(tmp_path)) for argument in pod["containers"][0]["args"]]
    result = run_command(*arguments)
    assert result.returncode == (1 if cause else 0), result.stderr
    assert (cause or "") in result.stderr


def test_production_install_with_no_site_prints_a_warning():
    def get_notes(*options):
        result = run_helm(
            "install", "demo", "--dry-run=client", *options, values=VALUES_BY_NAME["values-production.yaml"]
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.partition("NOTES:")[2]

    assert "WARNING: no site file" in get_notes()
    assert "WARNING" not in get_notes(f"--set-file=site.toml={ROOT / 'examples' / 'site.toml'}")


EXPORT_METRICS_PROGRAM = """
from prometheus_client import generate_latest
from atcsense.core.settings import Settings
from atcsense.serving.telemetry import export, metrics

export.start_exporters("test", Settings(admin="127.0.0.1:0"), None)
for metric in vars(metrics).values():
    if isinstance(metric, type):
        continue
    if isinstance(metric, metrics.Gauge):
        metric.add_source(lambda: {"any": 1})
    elif hasattr(metric, "add"):
        metric.add(1)
    elif hasattr(metric, "record"):
        metric.record(1)
print(generate_latest().decode())
"""


@pytest.fixture
def alert_rules():
    return get_resources_of_kind(render_chart(ALL_FEATURES_VALUES), "PrometheusRule")["demo-atcsense"]["spec"]


@pytest.fixture
def dashboard_queries():
    dashboard = json.loads(
        get_resources_of_kind(render_chart(ALL_FEATURES_VALUES), "ConfigMap")["dashboard"]["data"]["atcsense.json"]
    )
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


@pytest.fixture
def run_promtool(tmp_path):
    """Return a function that writes its keyword arguments to JSON files, runs promtool and asserts success."""

    def run_with_files(*arguments, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        command = [shutil.which("promtool") or skip_missing_dependency("promtool"), *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run_with_files


def test_every_metric_of_the_dashboard_and_the_alerts_is_exported(alert_rules, dashboard_queries):
    metrics_text = subprocess.check_output([sys.executable, "-c", EXPORT_METRICS_PROGRAM], text=True)
    exported_names = {"up", *re.findall(r"^(\w+)[{ ]", metrics_text, re.MULTILINE)}
    for expression in dashboard_queries + [rule["expr"] for rule in alert_rules["groups"][0]["rules"]]:
        metric_names = set(re.findall(r"(\w+)\{", expression))
        assert metric_names, expression
        assert metric_names <= exported_names, expression


def test_prometheus_accepts_the_alerts_and_the_dashboard_queries(run_promtool, alert_rules, dashboard_queries):
    queries = [
        {"record": f"q{index}", "expr": query.replace("$__rate_interval", "1m")}
        for index, query in enumerate(dashboard_queries)
    ]
    run_promtool(
        "check", "rules", "alerts", "queries", alerts=alert_rules, queries={"groups": [{"name": "a", "rules": queries}]}
    )


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_system(run_promtool, alert_rules):
    healthy_series = {
        'up{container="follow"}': "1x20",
        'up{container="gateway"}': "1x20",
        'atcsense_lag_seconds_bucket{le="0.25"}': "0+10x20",
        'atcsense_lag_seconds_bucket{le="5"}': "0+10x20",
        'atcsense_lag_seconds_bucket{le="+Inf"}': "0+10x20",
        'atcsense_calls_total{status="NOT_FOUND"}': "0+10x20",
        'atcsense_events_total{outcome="corrected"}': "0+10x20",
        'atcsense_dead_letters_total{pod="old"}': "3x20",
        'atcsense_queue_depth{queue="streams"}': "500x20",
        'atcsense_follow_active{pod="active"}': "1x20",
        'atcsense_follow_active{pod="standby"}': "0x20",
    }
    fault_series_by_alert = {
        "Absent": {'up{container="follow"}': "_x21", 'up{container="gateway"}': "_x21"},
        "ComponentDown": {'up{container="follow"}': "1x5 stale"},
        "EventsLate": {'atcsense_lag_seconds_bucket{le="0.25"}': "0x20"},
        "CallsFailing": {'atcsense_calls_total{status="UNAVAILABLE"}': "0+1x20"},
        "AudioLost": {'atcsense_lost_audio_seconds_total{channel="a"}': "_x15 4x5"},
        "ReportsLost": {'atcsense_lost_reports_total{feed="a"}': "_x15 40x5"},
        "DeadLetters": {'atcsense_dead_letters_total{pod="new"}': "_x15 1x5"},
        "KafkaLag": {'atcsense_kafka_lag{topic="a"}': "500x20"},
        "FollowInactive": {'atcsense_follow_active{pod="active"}': "0x20"},
        "ReceiverSilent": {'atcsense_receiver_age_seconds{receiver="a"}': "3000+60x20"},
        "DeliveryStuck": {'atcsense_queue_depth{queue="spool"}': "0+10x20"},
        "FeedStale": {'atcsense_feed_age_seconds{feed="a"}': "0+60x20"},
        "RadioSilent": {'atcsense_radio_age_seconds{channel="a"}': "3000+60x20"},
        "EventsUncorrected": {'atcsense_events_total{outcome="uncorrected"}': "0+5x20"},
    }
    assert {rule["alert"] for rule in alert_rules["groups"][0]["rules"]} == {
        f"Atcsense{name}" for name in fault_series_by_alert
    }

    def build_case(fault_series, *expected_alerts):
        label_prefix = '{namespace="atc", job="demo-atcsense-metrics", '
        series = [
            {"series": name.replace("{", label_prefix), "values": values}
            for name, values in (healthy_series | fault_series).items()
        ]
        expression_test = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="Atcsense{name}"}}', "value": 1} for name in expected_alerts],
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [expression_test]}

    cases = [build_case({})]
    cases += [build_case(fault_series, name) for name, fault_series in fault_series_by_alert.items()]
    for queue in ("events", "flights"):
        cases.append(build_case({f'atcsense_queue_depth{{queue="{queue}"}}': "0+10x20"}, "DeliveryStuck"))
    run_promtool("test", "rules", "cases", alerts=alert_rules, cases={"rule_files": ["alerts"], "tests": cases})
