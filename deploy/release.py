"""A release of the chart in a temporary namespace, for test_cluster.py."""

import json
import os
import secrets
import subprocess
import time

from support.charts import CHART_DIRECTORY
from support.servers.processes import wait_until

RELEASE_NAME = "atcsense"
_CLIP_PATH_SOURCE = "importlib.resources.files('atcsense_loadtest') / 'clips' / 'instruction.flac'"

_PROGRAM_PREAMBLE = f"""
import importlib.resources, os, socket, time, urllib.request
import av, numpy as np
from atcsense import Client
from atcsense.transport.rpc.security import Credentials
from atcsense.core.settings import Settings

def create_client():
    return Client(os.environ["GATEWAY"], Credentials.from_settings(Settings.load()))

def load_clip():
    '''Return the clip's float32 samples at 8 kHz.'''
    resampler = av.AudioResampler("flt", "mono", 8000)
    container = av.open(str({_CLIP_PATH_SOURCE}))
    frames = [resampled for frame in container.decode(audio=0) for resampled in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])
"""


def poll_until(condition, timeout=180):
    """Return the first true value of `condition`. Each poll starts a subprocess, so polls are 2 seconds apart."""

    def check_or_sleep():
        value = condition()
        if not value:
            time.sleep(2)
        return value

    return wait_until(check_or_sleep, timeout)


class Release:
    """Creates the namespace on entry. On exit, prints the state of its pods and deletes it."""

    def __init__(self):
        self.namespace = f"atcsense-test-{secrets.token_hex(3)}"
        self.domain = f"{self.namespace}.svc.cluster.local"

    def __enter__(self):
        self.run_kubectl("create", "namespace", self.namespace)
        self.run_kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")
        return self

    def __exit__(self, *_):
        print(self.run_kubectl("get", "pods"))
        for pod in self.get_resource("pods")["items"]:
            for status in pod["status"].get("containerStatuses", []):
                termination = status["lastState"].get("terminated")
                if termination:
                    print(pod["metadata"]["name"], "restarted:", termination["reason"], termination.get("message", ""))
        self.run_kubectl("delete", "namespace", self.namespace)

    def run_kubectl(self, *arguments, input=None):
        """Run kubectl in the namespace and return its stdout."""
        return self._run_tool("kubectl", *arguments, input=input)

    def run_helm(self, *arguments, input=None):
        """Run helm in the namespace and return its stdout."""
        return self._run_tool("helm", *arguments, input=input)

    def install(self, values=None, *options):
        """Install the chart, or upgrade it with `values` merged over the previous values, and wait for the rollout."""
        image = {"registry": os.environ.get("REGISTRY", "localhost"), "tag": os.environ.get("TAG", "")}
        options = *options, "--install", "--reuse-values", "--wait", "--timeout=10m", "--values=-"
        self.run_helm(
            "upgrade", RELEASE_NAME, CHART_DIRECTORY, *options, input=json.dumps({"image": image} | (values or {}))
        )
        self.wait_for_rollout()

    def wait_for_rollout(self):
        """Wait until every deployment is ready and no pod is terminating."""
        self.run_kubectl("rollout", "status", "deployment", "--timeout=10m")
        poll_until(
            lambda: not any("deletionTimestamp" in pod["metadata"] for pod in self.get_resource("pods")["items"])
        )

    def run_helm_test(self):
        """Run `helm test` and return its logs."""
        return self.run_helm("test", RELEASE_NAME, "--logs")

    def get_resource(self, *arguments):
        """Return the parsed output of `kubectl get`."""
        return json.loads(self.run_kubectl("get", *arguments, "--output=json"))

    def get_pods(self, *components):
        """Return the pods of `components` by name."""
        pods = self.get_resource("pods", f"--selector=app.kubernetes.io/component in ({','.join(components)})")["items"]
        return {pod["metadata"]["name"]: pod for pod in pods}

    def create_secret(self, name, **data):
        """Create the Secret `name` with the strings in `data`."""
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}
        self.run_kubectl("create", "--filename=-", input=json.dumps(secret))

    def run_python(self, program):
        """Run `program` in a gateway pod and return its stdout. Cluster addresses may be unreachable from the host."""
        command = "env", f"GATEWAY={RELEASE_NAME}-gateway.{self.domain}:50051", "python", "-"
        return self.run_kubectl(
            "exec", "-i", f"deployment/{RELEASE_NAME}-gateway", "--", *command, input=_PROGRAM_PREAMBLE + program
        )

    def start_load_test(self, route):
        """Start the load test for `route`, "grpc" or "kafka", and return the name of its Job."""
        job_name = f"load-{route}-{secrets.token_hex(2)}"
        self.run_kubectl("create", "job", job_name, f"--from=cronjob/{RELEASE_NAME}-loadtest-{route}")
        return job_name

    def is_job_finished(self, job_name):
        """Return whether the Job has succeeded or failed."""
        status = self.get_resource("job", job_name)["status"]
        return bool(status.get("succeeded") or status.get("failed"))

    def wait_for_job_result(self, job_name):
        """Wait for the Job, assert that it succeeded, and return the JSON result in its log."""
        poll_until(lambda: self.is_job_finished(job_name), 900)
        log = self.run_kubectl("logs", f"job/{job_name}")
        print(log)
        assert self.get_resource("job", job_name)["status"].get("succeeded")
        return json.loads(next(line for line in log.splitlines() if line.startswith("{")))

    def _run_tool(self, program, *arguments, input):
        """Run `program` against TEST_KUBECONFIG, ignoring any other cluster that the environment configures."""
        command = [program, "--kubeconfig", os.environ["TEST_KUBECONFIG"], "--namespace", self.namespace, *arguments]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HELM_KUBE")}
        result = subprocess.run(list(map(str, command)), input=input, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
