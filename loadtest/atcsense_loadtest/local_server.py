"""Runs `atcsense serve` as a subprocess of a benchmark or a load test."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from atcsense.core.settings import ENVIRONMENT_PREFIX
from atcsense.errors import AtcsenseError

_POLL_INTERVAL_SECONDS = 0.1


class LocalServer(NamedTuple):
    """The gRPC address and process ID of a running server."""

    address: str
    pid: int


@contextmanager
def run_local_server(*services: str, **settings: object) -> Iterator[LocalServer]:
    """Yield a server on a free loopback port, and terminate it on exit.

    The server gets `settings`, and inherits no setting from the environment except the cache directory.
    Raises AtcsenseError if it exits before it listens.
    """
    settings |= {"listen": "127.0.0.1:0", "drain_seconds": 1, "cache": os.environ.get(f"{ENVIRONMENT_PREFIX}CACHE")}
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ENVIRONMENT_PREFIX)}
    environment |= {ENVIRONMENT_PREFIX + name.upper(): str(value) for name, value in settings.items() if value}
    command = [sys.executable, "-m", "atcsense", "serve", *services]
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory) / "log"
        with (
            log_path.open("wb") as log_file,
            subprocess.Popen(command, stdout=log_file, stderr=log_file, env=environment) as process,
        ):
            try:
                yield LocalServer(_wait_for_address(process, log_path), process.pid)
            finally:
                process.terminate()


def _wait_for_address(process: subprocess.Popen[bytes], log_path: Path) -> str:
    while not (address := _find_logged_address(log_path)):
        if process.poll() is not None:
            last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
            raise AtcsenseError(f"the server did not start: {last_line.removeprefix('atcsense: ')}")
        time.sleep(_POLL_INTERVAL_SECONDS)
    return address


def _find_logged_address(log_path: Path) -> str | None:
    for line in log_path.read_text(errors="replace").splitlines():
        with suppress(ValueError, KeyError, TypeError):
            return str(json.loads(line)["listen"])
    return None
