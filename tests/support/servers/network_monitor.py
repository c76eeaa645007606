"""Runs programs behind a recording proxy, and prints their requests and telemetry files as JSON.

Run it only in a new network namespace, which has loopback alone.
"""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

TIMEOUT_SECONDS = 300
# The control has telemetry enabled and starts last. Once it uploads, the other programs have had time to do so.
CONTROL_PROGRAM = "import onnxruntime; print('ready', flush=True); input()"


class RecordingHandler(socketserver.StreamRequestHandler):
    """Records the request line of each proxy connection, and forwards nothing."""

    def handle(self):
        self.server.requests.append(self.rfile.readline().decode(errors="replace").strip())


class MonitoredProgram(ExitStack):
    """A Python program with its own proxy and home directory. It prints `ready` and then keeps running."""

    def __init__(self, arguments, home, environment):
        super().__init__()
        self.home = home
        home.mkdir()
        self.proxy = self.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), RecordingHandler))
        self.proxy.requests = []
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()
        self.callback(self.proxy.shutdown)
        proxy_url = f"http://127.0.0.1:{self.proxy.server_address[1]}"
        environment = environment | {"HOME": str(home), "http_proxy": proxy_url, "https_proxy": proxy_url}
        self.log = home.with_suffix(".log")
        log_file = self.enter_context(self.log.open("wb"))
        self.process = self.enter_context(
            subprocess.Popen(
                [sys.executable, *arguments], stdin=subprocess.PIPE, stdout=log_file, stderr=log_file, env=environment
            )
        )
        self.callback(self.process.kill)

    def wait_until(self, condition):
        """Wait until `condition()` is true. Fail if the program exits or TIMEOUT_SECONDS pass."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.process.poll() is None, self.log.read_text()
            assert time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def wait_until_ready(self):
        """Wait until the program prints or logs `ready`."""
        self.wait_until(lambda: any(line == "ready" or '"ready"' in line for line in self.log.read_text().splitlines()))

    def get_report(self):
        """Return the proxy requests, the names of the files in the home directory, and the output."""
        file_names = [path.name for path in self.home.rglob("*") if path.is_file()]
        return {"requests": self.proxy.requests, "files": file_names, "output": self.log.read_text()}


def main():
    """Run the programs given on stdin as JSON (name to Python arguments), with home directories under argv[1]."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], (
        "the network namespace has an interface other than loopback"
    )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    directory = Path(sys.argv[1])
    environment = dict(os.environ)
    with ExitStack() as stack:
        programs = {
            name: stack.enter_context(MonitoredProgram(arguments, directory / name, environment))
            for name, arguments in json.load(sys.stdin).items()
        }
        for program in programs.values():
            program.wait_until_ready()
        control = MonitoredProgram(
            ["-c", CONTROL_PROGRAM], directory / "control", environment | {"ORT_DISABLE_TELEMETRY": "0"}
        )
        programs["control"] = stack.enter_context(control)
        control.wait_until(lambda: control.proxy.requests)
        print(json.dumps({name: program.get_report() for name, program in programs.items()}))


if __name__ == "__main__":
    main()
