"""Measures CPU and memory usage during a run: of the servers, of this machine and of the load generator."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from atcsense.core.network import parse_url, redact_url
from atcsense.errors import UnavailableError
from atcsense.transport.rpc.security import Credentials, create_tls_context

_SAMPLE_INTERVAL_SECONDS = 10
_SCRAPE_TIMEOUT_SECONDS = 30
_CPU_METRIC = "process_cpu_seconds_total"
_MEMORY_METRIC = "process_resident_memory_bytes"


@dataclass(frozen=True)
class Usage:
    """Resource usage. The server values are sums, and are absent unless every server reports its usage."""

    server_cpu_cores: float | None
    generator_cpu_cores: float
    machine_cpu_cores: float
    server_memory_mb: list[int]
    """One value for each sample interval."""


class _Sample(NamedTuple):
    monotonic_time: float
    cpu_seconds: list[float]
    """The CPU time of each server since it started."""
    memory_bytes: float


class UsageMeter:
    """Scrapes the servers' Prometheus endpoints. The constructor raises UnavailableError if one is unreachable."""

    def __init__(self, metrics_urls: Sequence[str], credentials: Credentials) -> None:
        self._metrics_urls = metrics_urls
        ssl_context = create_tls_context(credentials.ca, credentials.cert, credentials.key)
        headers = {"authorization": f"Bearer {credentials.token}"} if credentials.token else {}
        self._client = httpx2.Client(
            verify=ssl_context, headers=headers, timeout=_SCRAPE_TIMEOUT_SECONDS, trust_env=False
        )
        self._scrape_servers()

    def measure_until(self, deadline: float, stopped: threading.Event) -> Usage:
        """Return the usage from now until `deadline` on the monotonic clock, or until `stopped` is set."""
        start_time = time.monotonic()
        start_cpu_time = time.process_time()
        samples: list[_Sample] = []
        self._append_sample(samples)
        psutil.cpu_percent()  # starts the interval that the next call reports
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if stopped.wait(min(remaining_seconds, _SAMPLE_INTERVAL_SECONDS)):
                break
            self._append_sample(samples)
        elapsed_seconds = time.monotonic() - start_time
        return Usage(
            server_cpu_cores=_compute_mean_cores(samples) if len(samples) > 1 else None,
            generator_cpu_cores=round((time.process_time() - start_cpu_time) / elapsed_seconds, 3),
            machine_cpu_cores=round(psutil.cpu_percent() / 100 * (psutil.cpu_count() or 1), 3),
            server_memory_mb=[round(sample.memory_bytes / 2**20) for sample in samples],
        )

    def _append_sample(self, samples: list[_Sample]) -> None:
        try:
            sample = self._scrape_servers()
        except UnavailableError:  # the load test may include a server restart
            return
        if sample:
            samples.append(sample)

    def _scrape_servers(self) -> _Sample | None:
        """Return None if there is no server, or one has no process metrics, which only Linux provides."""
        servers = [self._fetch_process_metrics(url) for url in self._metrics_urls]
        if not servers or not all(_CPU_METRIC in metrics and _MEMORY_METRIC in metrics for metrics in servers):
            return None
        return _Sample(
            monotonic_time=time.monotonic(),
            cpu_seconds=[metrics[_CPU_METRIC] for metrics in servers],
            memory_bytes=sum(metrics[_MEMORY_METRIC] for metrics in servers),
        )

    def _fetch_process_metrics(self, url: str) -> dict[str, float]:
        try:
            lines = self._client.get(url).raise_for_status().text.splitlines(keepends=True)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UnavailableError(f"{redact_url(parse_url(url))}: no metrics ({type(error).__name__})") from error
        families = text_string_to_metric_families("".join(line for line in lines if line.startswith("process_")))
        return {sample.name: sample.value for family in families for sample in family.samples}


def _compute_mean_cores(samples: Sequence[_Sample]) -> float:
    cpu_seconds = 0.0
    for previous_sample, current_sample in pairwise(samples):
        for previous, current in zip(previous_sample.cpu_seconds, current_sample.cpu_seconds, strict=True):
            # A counter that has decreased was reset by a server restart.
            cpu_seconds += current - previous if current >= previous else current
    return round(cpu_seconds / (samples[-1].monotonic_time - samples[0].monotonic_time), 3)
