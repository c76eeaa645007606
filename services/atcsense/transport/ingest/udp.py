"""Receives one radio's UDP datagrams, and ends the open transmission when they stop."""

import socket
import time
from ipaddress import IPv4Address
from typing import Protocol

from atcsense.core.network import open_udp_socket
from atcsense.core.retry import Backoff, run_until_stopped
from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch
from atcsense.transport.ingest.spool_writer import SpoolWriter

_RECEIVE_TIMEOUT_SECONDS = 0.6  # a dropout of 300 ms, a datagram of 125 ms, and jitter
_MAX_DATAGRAM_BYTES = 2**16


class DatagramReceiver(Protocol):
    """Converts the datagrams of one protocol to transmissions."""

    silence_timeout: Seconds | None
    """The time with no datagram after which a warning is logged, or None if such silence is normal."""

    @property
    def has_open_transmission(self) -> bool:
        """Whether the received datagrams may contain a transmission that has not ended."""

    def receive_datagram(self, data: bytes, arrival_time: Epoch, wait_seconds: Seconds) -> None:
        """Process one datagram. `wait_seconds` is the time for which the socket read blocked."""

    def handle_timeout(self) -> None:
        """End the open transmission, since datagrams have stopped arriving."""


def receive_udp_stream(
    writer: SpoolWriter, receiver: DatagramReceiver, host: str, port: int, interface: IPv4Address
) -> None:
    """Pass the datagrams for `host` and `port` to `receiver` until `writer` is stopped. Socket errors are retried."""

    def bind_and_read() -> None:
        with open_udp_socket(host, port, interface) as udp_socket:
            writer.is_unbound = False
            _read_datagrams(writer, receiver, udp_socket)

    def log_error(error: BaseException, _attempt_number: int) -> None:
        assert isinstance(error, OSError)
        writer.log_warning(f"cannot listen on {host}:{port}: {error.strerror}; retrying")

    run_until_stopped(bind_and_read, writer.stopped, error_types=(OSError,), backoff=Backoff(), on_retry=log_error)
    receiver.handle_timeout()


def _read_datagrams(writer: SpoolWriter, receiver: DatagramReceiver, udp_socket: socket.socket) -> None:
    udp_socket.settimeout(_RECEIVE_TIMEOUT_SECONDS)
    has_logged_silence = False
    while not writer.stopped.is_set():
        read_started_at = time.monotonic()
        try:
            data = udp_socket.recv(_MAX_DATAGRAM_BYTES)
        except TimeoutError:
            receiver.handle_timeout()
            writer.record_activity(has_open_transmission=False)
            silence_seconds = read_started_at - writer.last_received_at
            if receiver.silence_timeout and silence_seconds > receiver.silence_timeout and not has_logged_silence:
                has_logged_silence = True
                writer.log_warning(
                    f"no datagram has arrived for {receiver.silence_timeout:g} s; the radio or its link may be down"
                )
            continue
        writer.record_arrival()
        has_logged_silence = False
        receiver.receive_datagram(data, time.time(), writer.last_received_at - read_started_at)
        writer.record_activity(receiver.has_open_transmission)
