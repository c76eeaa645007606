"""Measures serving overhead: the CPU time of the same recordings embedded, on one server and on separate services."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from atcsense.cli.processes.serve import STAGE_NAMES
from atcsense.cli.terminal import track_progress
from atcsense.pipeline.engine import Engine
from atcsense.transport.rpc.client import Client
from atcsense_loadtest.local_server import LocalServer, run_local_server

_ROUND_COUNT = 10


class _Deployment(NamedTuple):
    transcribe: Callable[[Path], object]
    servers: list[LocalServer]


def measure_serving(recordings: Sequence[Path], model: Path | None) -> dict[str, float]:
    """Return the CPU time of each deployment, including the client's, with one request for each recording.

    Raises AtcsenseError if a server does not start or a request fails.
    """
    cpu_milliseconds = Counter[str]()
    with ExitStack() as exit_stack:
        deployments = _start_deployments(model, exit_stack)
        for deployment in deployments.values():
            deployment.transcribe(recordings[0])  # warm-up
        # The deployments are interleaved, so that a change in the machine's speed affects them equally.
        for round_index in track_progress(range(_ROUND_COUNT), "recordings"):
            for name, deployment in deployments.items():
                start_milliseconds = _get_cpu_milliseconds(deployment.servers)
                for path in recordings[round_index::_ROUND_COUNT]:
                    deployment.transcribe(path)
                cpu_milliseconds[name] += _get_cpu_milliseconds(deployment.servers) - start_milliseconds

    metrics: dict[str, float] = {"recordings": len(recordings)}
    for name in deployments:
        metrics[f"{name}_cpu_seconds"] = cpu_milliseconds[name] / 1000
    for name in deployments:
        if name != "embedded":
            overhead = cpu_milliseconds[name] / cpu_milliseconds["embedded"] - 1
            metrics[f"{name}_more_percent"] = round(100 * overhead, 1)
    return metrics


def _start_deployments(model: Path | None, exit_stack: ExitStack) -> dict[str, _Deployment]:
    engine = exit_stack.enter_context(Engine(model=model))
    single_server = exit_stack.enter_context(run_local_server(model=model))
    stage_servers = {stage: exit_stack.enter_context(run_local_server(stage, model=model)) for stage in STAGE_NAMES}
    stage_addresses = {stage: server.address for stage, server in stage_servers.items()}
    gateway = exit_stack.enter_context(run_local_server("gateway", model=model, **stage_addresses))

    def connect_to(server: LocalServer) -> Callable[[Path], object]:
        client = exit_stack.enter_context(Client(server.address))
        return lambda path: client.recognise(path.read_bytes(), path.name)

    return {
        "embedded": _Deployment(lambda path: list(engine.transcribe(path)), []),
        "one_server": _Deployment(connect_to(single_server), [single_server]),
        "separate_services": _Deployment(connect_to(gateway), [gateway, *stage_servers.values()]),
    }


def _get_cpu_milliseconds(servers: Sequence[LocalServer]) -> int:
    """Return the CPU time used so far by this process and by `servers`."""
    cpu_times = [psutil.Process(server.pid).cpu_times() for server in servers]
    server_cpu_seconds = sum(times.user + times.system for times in cpu_times)
    return round(1000 * (time.process_time() + server_cpu_seconds))
