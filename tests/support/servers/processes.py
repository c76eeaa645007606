"""Starting, awaiting and killing server processes."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]

_STARTUP_TIMEOUT_SECONDS = 180
_SHUTDOWN_TIMEOUT_SECONDS = 90
_reservation_sockets = []


def skip_missing_dependency(name):
    """Skip the current test because `name` is not installed. In CI, fail the test instead."""
    message = f"{name} is missing; see docs/contributing.md"
    if os.environ.get("CI") == "true":
        pytest.fail(message)
    pytest.skip(message)


def get_install_directory(component):
    """Return the directory in which `make servers` installed `component`, or skip the test if there is none."""
    if not (ROOT / ".servers" / f"{component}.done").exists():
        skip_missing_dependency(f".servers/{component}")
    return (ROOT / ".servers" / component).resolve()


def reserve_port():
    """Return a free TCP and UDP port below the ephemeral range, so that it stays free across a server restart.

    The next port stays bound until this process exits, which stops other test processes from reserving the same pair.
    """
    for port in range(20_000, 32_000, 2):
        with socket.socket() as reservation, socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                reservation.bind(("127.0.0.1", port + 1))
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
            _reservation_sockets.append(reservation.dup())
            return port
    raise OSError("no free port")


def reserve_address():
    """Return HOST:PORT for a reserved loopback port."""
    return f"127.0.0.1:{reserve_port()}"


def wait_until(condition, timeout=90):
    """Poll `condition` and return its first true value. `timeout`, in seconds, only bounds a failing test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        time.sleep(0.05)
    return value


def is_accepting_connections(port, host="127.0.0.1"):
    """Return whether a TCP connection to `host` and `port` succeeds."""
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def is_udp_port_bound(pid, port):
    """Return whether process `pid` has bound UDP `port`. A datagram sent before that is silently dropped."""
    connections = psutil.Process(pid).net_connections("udp4")
    return any(connection.laddr and connection.laddr.port == port for connection in connections)


def replace_text_atomically(path, text):
    """Replace the content of `path` by a rename, so that a watcher never reads a partial file."""
    temporary_path = path.with_name(f".{path.name}.tmp")
    temporary_path.write_text(text)
    temporary_path.replace(path)


class Process:
    """A restartable subprocess that starts on construction and appends its output to the file `log`."""

    def __init__(self, command, log, is_ready, environment=None):
        self.command = [str(argument) for argument in command]
        self.log = Path(log)
        self.is_ready = is_ready
        self.environment = os.environ | (environment or {})
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Start the command and return self."""
        with self.log.open("ab") as log_file:
            self.process = subprocess.Popen(
                self.command, stdout=log_file, stderr=log_file, env=self.environment, start_new_session=True
            )
        return self

    def wait_until_ready(self):
        """Return self once `is_ready()` is true. Kill the process and fail if it exits or times out first."""

        def check_ready():
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            return self.is_ready()

        try:
            wait_until(check_ready, _STARTUP_TIMEOUT_SECONDS)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        """Kill the whole process group, because Triton starts a child process for each model."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @contextmanager
    def paused(self):
        """Suspend the process for the duration of the `with` block."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def terminate(self):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        return self.process.wait(_SHUTDOWN_TIMEOUT_SECONDS)


class AtcsenseProcess(Process):
    """A long-running `atcsense` command whose admin endpoint is at the address `admin`.

    `entry_point` is the list of Python arguments that precede the command's `arguments`. Each instance has its own
    state directory, which it keeps across restarts.
    """

    def __init__(self, entry_point, directory, arguments, settings, environment=None):
        self._admin_port = reserve_port()
        self.admin = f"127.0.0.1:{self._admin_port}"
        command = [sys.executable, *entry_point, *arguments, "--admin", self.admin]
        log_path = Path(directory) / f"{'-'.join(map(str, arguments[:2]))}-{self._admin_port}.log"
        variables = {f"ATCSENSE_{name.upper()}": str(value) for name, value in settings.items()}
        variables["XDG_STATE_HOME"] = str(Path(directory) / f"state-{self._admin_port}")
        super().__init__(command, log_path, self._has_logged_ready, variables | (environment or {}))

    def _has_logged_ready(self):
        # Until the port is open, the log may still end with the "ready" line of the previous start.
        if not is_accepting_connections(self._admin_port):
            return False
        return '"ready"' in self.log.read_text().rpartition('"starting"')[2]


def open_url(url):
    """Return the HTTP response from `url`, ignoring any configured proxy."""
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)


def read_metric(process, query):
    """Return the sum of the samples of `process` whose name and labels contain every word of `query`."""
    with open_url(f"http://{process.admin}/metrics") as response:
        lines = [line for line in response.read().decode().splitlines() if not line.startswith("#")]
    return sum(float(line.rpartition(" ")[2]) for line in lines if all(word in line for word in query.split()))


def start_atcsense(directory, *arguments, stopped_clock=False, **settings):
    """Start an AtcsenseProcess that logs to `directory`, with `settings` as ATCSENSE_* variables.

    With `stopped_clock`, the command runs through stopped_clock.py.
    """
    entry_point = [Path(__file__).with_name("stopped_clock.py")] if stopped_clock else ["-m", "atcsense"]
    return AtcsenseProcess(entry_point, directory, arguments, settings)
