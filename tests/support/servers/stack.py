"""The whole distributed system on this machine. Run as a module, it replays the demo and prints the results."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from atcsense import Client
from support.servers.kafka_broker import Broker
from support.servers.processes import ROOT, reserve_address, start_atcsense, wait_until
from support.servers.triton_server import Triton

STAGES = ("features", "recognition", "understanding", "correction", "follow", "archive")


def run_atcsense(*arguments):
    """Run an `atcsense` command, assert that it succeeds, and return its stdout."""
    result = subprocess.run([sys.executable, "-m", "atcsense", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Stack(ExitStack):
    """Kafka, Triton, each service, a worker and the gateway, all ready when the constructor returns."""

    def __init__(self, directory, **settings):
        super().__init__()
        self.directory = directory
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._start_processes(settings)
            on_failure.pop_all()

    def _start_processes(self, settings):
        self.broker = self.enter_context(Broker(self.directory))
        model_options = ["--model", settings["model"]] if "model" in settings else []
        run_atcsense("models", "triton", self.directory / "models", *model_options)
        self.triton = self.enter_context(Triton(self.directory / "models", self.directory / "triton.log"))
        run_atcsense("topics", "--kafka", self.broker.wait_until_ready().address)
        self.triton.wait_until_ready()
        addresses = {name: reserve_address() for name in (*STAGES, "gateway")}
        self.address = addresses["gateway"]
        self.settings = {name: addresses[name] for name in STAGES}
        self.settings |= {"kafka": self.broker.address, "triton": self.triton.address}
        self.settings |= {"archive_location": self.directory / "archive", **settings}
        self.services = {name: self.launch("serve", name, listen=address) for name, address in addresses.items()}
        self.worker = self.launch("worker")
        for process in (*self.services.values(), self.worker):
            process.wait_until_ready()

    def launch(self, *arguments, **settings):
        """Start and return another `atcsense` process with the stack's settings, overridden by `settings`."""
        return self.enter_context(start_atcsense(self.directory, *arguments, **self.settings | settings))


def main():
    """Replay the demo through a new Stack. On a terminal, keep running until interrupted."""
    print("Starting Kafka, Triton, six services, a worker and the gateway...", file=sys.stderr)
    site_path = ROOT / "examples" / "replay.toml"
    with (
        tempfile.TemporaryDirectory() as directory,
        Stack(Path(directory), site=site_path) as stack,
        suppress(KeyboardInterrupt),
    ):
        print(f"gRPC: {stack.address}, Kafka: {stack.broker.address}, logs: {directory}", file=sys.stderr)
        watch_command = [sys.executable, "-m", "atcsense", "watch", "--server", stack.address]
        with subprocess.Popen(watch_command) as watch_process:
            stack.launch("ingest", spool=Path(directory) / "spool").wait_until_ready()
            try:
                if sys.stdin.isatty():
                    print("Replaying the demo. Ctrl-C stops everything.", file=sys.stderr)
                    watch_process.wait()
                else:
                    _wait_for_demo_end(stack.address)
            finally:
                watch_process.terminate()


def _wait_for_demo_end(address):
    with Client(address) as client:
        wait_until(lambda: client.clearance("CHH7142"))  # set by the demo's last transmission
    time.sleep(1)  # lets `atcsense watch` print the last event


if __name__ == "__main__":
    main()
