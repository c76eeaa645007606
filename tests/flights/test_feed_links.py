"""A TCP feed whose connection is lost without a FIN or RST counts as down."""

import subprocess
import sys

from support.namespaces import get_unshare_command
from support.servers.processes import ROOT

# Runs in a separate network namespace, where disabling the loopback interface drops every packet.
PROGRAM = """
import fcntl, socket, struct
from atcsense.core import network
from atcsense.flights import live, uptime
from atcsense.flights.surveillance import Surveillance
from atcsense.core.site import Feed
from support.servers.processes import wait_until

SIOCSIFFLAGS = 0x8914

def set_loopback_state(is_up):
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", is_up))

network._KEEPALIVE_INTERVAL_SECONDS = 1
live._IDLE_TIMEOUT_SECONDS = {}
live.HEARTBEAT_INTERVAL_SECONDS = 0.2
uptime.GRACE_SECONDS = 2
set_loopback_state(True)
server = socket.create_server(("127.0.0.1", 0))
port = server.getsockname()[1]
surveillance = Surveillance(feeds=[Feed(source=f"{scheme}://127.0.0.1:{port}") for scheme in ("fpl", "sbs", "beast")])
wait_until(lambda: not surveillance.is_incomplete(None))
set_loopback_state(False)
wait_until(lambda: min(surveillance.get_feed_ages().values()) > 2)
assert surveillance.is_incomplete(None)
set_loopback_state(True)
wait_until(lambda: not surveillance.is_incomplete(None))
"""


def test_lost_connection_is_detected_and_reestablished():
    command = [*get_unshare_command("net"), sys.executable, "-c", PROGRAM]
    result = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(f"{scheme}://127.0.0.1" in result.stderr for scheme in ("fpl", "sbs", "beast"))
