"""The chart's archive, replicas, zone spread and Service options, and upgrades from the values of 0.1.0."""

import shutil

import pytest

from support import charts
from support.charts import (
    CHART_DIRECTORY,
    REDUNDANCY_VALUES,
    get_resources_of_kind,
    get_variables,
    render_chart,
    render_variables_by_component,
)
from support.servers.processes import ROOT

RELEASED_VALUES_DIRECTORY = ROOT / "tests" / "data" / "chart-0.1.0"
ONE_POD_VALUES = (CHART_DIRECTORY / "values-one-pod.yaml").read_text()


def get_pod_spec(resources, name, kind="Deployment"):
    return get_resources_of_kind(resources, kind)[name]["spec"]["template"]["spec"]


def test_archive_service_has_a_retained_claim_and_the_gateway_has_its_address():
    resources = render_chart(REDUNDANCY_VALUES)
    variables = render_variables_by_component(REDUNDANCY_VALUES)
    assert variables["gateway"]["ATCSENSE_ARCHIVE"].startswith("demo-atcsense-archive.")
    assert variables["gateway"]["ATCSENSE_ARCHIVE_AUDIO"] == "false"
    assert variables["archive"]["ATCSENSE_ARCHIVE_AUDIO"] == "false"
    assert variables["archive"]["ATCSENSE_ARCHIVE_DAYS"] == "90"
    assert variables["archive"]["ATCSENSE_ARCHIVE_MEGABYTES"] == "2000000"
    claim = get_resources_of_kind(resources, "PersistentVolumeClaim")["archive"]
    assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert claim["spec"]["resources"]["requests"]["storage"] == "2500256Mi"
    volume = {"name": "archive", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
    assert volume in get_pod_spec(resources, "archive")["volumes"]


def test_postgresql_url_comes_from_a_secret_that_only_the_archive_gets():
    values = "{kafka: {brokers: 'a:1'}, archive: {enabled: true, postgresSecret: database}}"
    variables_by_component = render_variables_by_component(values)
    locations = {name: variables.get("ATCSENSE_ARCHIVE_LOCATION") for name, variables in variables_by_component.items()}
    assert locations.pop("archive") == "secret"
    assert not any(locations.values())
    assert not get_resources_of_kind(render_chart(values), "PersistentVolumeClaim")


def test_one_pod_has_an_archive_only_on_a_volume():
    assert render_variables_by_component(ONE_POD_VALUES)["gateway"]["ATCSENSE_ARCHIVE_DAYS"] == "0"
    resources = render_chart(ONE_POD_VALUES, "--set=archive.enabled=true")
    assert get_resources_of_kind(resources, "Deployment").keys() == {"gateway"}
    assert get_resources_of_kind(resources, "PersistentVolumeClaim").keys() == {"archive"}
    container = get_pod_spec(resources, "gateway")["containers"][0]
    assert get_variables(container)["ATCSENSE_ARCHIVE_LOCATION"] == "/var/lib/atcsense/archive"
    assert {"name": "archive", "mountPath": "/var/lib/atcsense"} in container["volumeMounts"]


def test_each_ingest_replica_has_its_own_service_and_spool():
    resources = render_chart(REDUNDANCY_VALUES)
    stateful_set = get_resources_of_kind(resources, "StatefulSet")["ingest"]["spec"]
    assert [claim["metadata"]["name"] for claim in stateful_set["volumeClaimTemplates"]] == ["spool"]
    assert render_variables_by_component(REDUNDANCY_VALUES)["ingest"]["ATCSENSE_REPLICATED"] == "true"
    assert "ingest" in get_resources_of_kind(resources, "PodDisruptionBudget")
    services = get_resources_of_kind(resources, "Service")
    assert "ingest" not in services
    for index, node_port in enumerate([None, 30004]):
        service = services[f"ingest-{index}"]["spec"]
        assert service["selector"]["statefulset.kubernetes.io/pod-name"] == f"demo-atcsense-ingest-{index}"
        assert service["loadBalancerIP"] == f"192.0.2.{index + 1}"
        assert service["ports"][0].get("nodePort") == node_port


def test_gateway_service_has_every_option():
    service = get_resources_of_kind(render_chart(REDUNDANCY_VALUES), "Service")["gateway"]
    assert service["metadata"]["labels"]["team"] == "atc"
    assert service["spec"]["ports"][0]["nodePort"] == 30051
    expected = {
        "externalTrafficPolicy": "Local",
        "loadBalancerIP": "192.0.2.9",
        "loadBalancerClass": "example.com/balancer",
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    }
    assert expected.items() <= service["spec"].items()


def test_zone_spread_blocks_scheduling_only_if_required_and_keeps_a_custom_affinity():
    term = "{weight: 1, podAffinityTerm: {topologyKey: rack}}"
    key = "preferredDuringSchedulingIgnoredDuringExecution"
    resources = render_chart(f"{REDUNDANCY_VALUES}gateway: {{affinity: {{podAntiAffinity: {{{key}: [{term}]}}}}}}")
    gateway_pod = get_pod_spec(resources, "gateway")
    topology_keys = [term["podAffinityTerm"]["topologyKey"] for term in gateway_pod["affinity"]["podAntiAffinity"][key]]
    assert topology_keys == ["rack", "topology.kubernetes.io/zone"]
    for name, expected in {"gateway": ["ScheduleAnyway"], "follow": ["ScheduleAnyway", "DoNotSchedule"]}.items():
        constraints = get_pod_spec(resources, name)["topologySpreadConstraints"]
        assert [constraint["whenUnsatisfiable"] for constraint in constraints] == expected


@pytest.mark.parametrize(
    ("file_name", "claim_names"),
    [("values.yaml", set()), ("values-one-pod.yaml", set()), ("values-production.yaml", {"spool"})],
)
def test_released_values_need_no_new_storage_and_render_alike_with_reused_defaults(
    file_name, claim_names, tmp_path, monkeypatch
):
    values = (RELEASED_VALUES_DIRECTORY / file_name).read_text()
    resources = render_chart(values)
    assert get_resources_of_kind(resources, "PersistentVolumeClaim").keys() == claim_names
    assert not get_resources_of_kind(resources, "StatefulSet")
    assert "archive" not in get_resources_of_kind(resources, "Deployment")

    # `helm upgrade --reuse-values` renders the new templates with the old defaults.
    monkeypatch.setattr(charts, "CHART_DIRECTORY", shutil.copytree(CHART_DIRECTORY, tmp_path / "chart"))
    shutil.copy(RELEASED_VALUES_DIRECTORY / "values.yaml", charts.CHART_DIRECTORY)
    reused_resources = render_chart.__wrapped__(values)
    assert get_resources_of_kind(reused_resources, "Service") == get_resources_of_kind(resources, "Service")
    for name in get_resources_of_kind(resources, "Deployment"):
        assert get_pod_spec(reused_resources, name) == get_pod_spec(resources, name)
