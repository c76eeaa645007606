"""Rendering the Helm chart without a cluster, and querying the rendered resources."""

import os
import subprocess
from functools import cache

import yaml

from support.servers.processes import ROOT, get_install_directory

CHART_DIRECTORY = ROOT / "charts" / "atcsense"
ALL_FEATURES_VALUES = """
tls: {secretName: tls, mutual: true}
image: {pullSecrets: [pull]}
site: {volume: {secret: {secretName: site}}}
model: {volume: {persistentVolumeClaim: {claimName: models}}, subPath: tower}
kafka: {brokers: "a:1, b:2", prefix: p, tls: true, caSecret: a, certSecret: b, saslSecret: c, topics: {replication: 2}}
service: {type: LoadBalancer, port: 443, annotations: {a: b}}
common:
  settings: {min_confidence: 0.5, max_streams: 10000, flights: "tcp://a:1", otlp: "http://a:1", log_level: debug}
  autoscaling: {enabled: true}
  podLabels: {a: b}
  podAnnotations: {a: b}
  nodeSelector: {a: b}
  priorityClassName: high
  extraEnv: [{name: A, value: b}]
  extraVolumes: [{name: more, emptyDir: {}}]
  extraVolumeMounts: [{name: more, mountPath: /more}]
features: {autoscaling: {enabled: false}, replicas: 0, disruptionBudget: false}
worker: {keda: {enabled: true}}
ingest: {enabled: true, hostNetwork: true, adminPort: 9999, udpPorts: [5004], spool: {megabytes: 2000000}}
networkPolicy: {egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24}}]}]}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
alerts: {enabled: true, lagSeconds: 0.5}
dashboard: {enabled: true}
"""
REDUNDANCY_VALUES = """
kafka: {brokers: "a:1"}
common: {replicas: 2}
follow: {zoneSpread: required}
archive: {enabled: true, days: 90, audio: false, megabytes: 2000000, storageClass: fast}
service:
  type: LoadBalancer
  labels: {team: atc}
  nodePort: 30051
  externalTrafficPolicy: Local
  loadBalancerIP: 192.0.2.9
  loadBalancerClass: example.com/balancer
  loadBalancerSourceRanges: [192.0.2.0/24]
ingest:
  enabled: true
  replicas: 2
  udpPorts: [5004]
  service:
    type: LoadBalancer
    perReplica: [{loadBalancerIP: 192.0.2.1}, {loadBalancerIP: 192.0.2.2, nodePorts: {"5004": 30004}}]
"""


def run_helm(*arguments, values=""):
    """Run helm on the chart with the YAML text `values` and no cluster, and return the CompletedProcess."""
    command = [get_install_directory("tools") / "bin" / "helm", *arguments, CHART_DIRECTORY, "--values=-"]
    return subprocess.run(command, input=values, capture_output=True, text=True, env={"KUBECONFIG": os.devnull})


@cache
def render_chart(values, *options, release="demo"):
    """Return the resources that the chart renders for the YAML text `values`."""
    result = run_helm("template", release, "--namespace=atc", *options, values=values)
    assert result.returncode == 0, result.stderr
    return [resource for resource in yaml.load_all(result.stdout, yaml.CSafeLoader) if resource]


def get_resources_of_kind(resources, kind):
    """Return the `resources` of `kind` by name, without the release's name prefix."""
    return {
        resource["metadata"]["name"].removeprefix("demo-atcsense-"): resource
        for resource in resources
        if resource["kind"] == kind
    }


def iter_pods(resources):
    """Yield each pod and pod template in `resources`."""
    for resource in resources:
        if resource["kind"] in {"Deployment", "StatefulSet", "Job", "CronJob", "Pod"}:
            workload = resource["spec"].get("jobTemplate", resource)
            yield workload["spec"].get("template", workload)


def get_containers(pod):
    """Return the init containers and the containers of `pod`."""
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def get_variables(container):
    """Return the environment variables of `container`, with the value "secret" for those that use `valueFrom`."""
    return {variable["name"]: variable.get("value", "secret") for variable in container.get("env", [])}


def render_variables_by_component(values):
    """Return the environment variables of each container that the chart renders for `values`, by container name."""
    pods = iter_pods(render_chart(values))
    return {container["name"]: get_variables(container) for pod in pods for container in get_containers(pod)}
