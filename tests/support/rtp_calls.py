"""Calls from the demo recording, and sending them to `ingest` as RTP."""

import socket
from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple

import soundfile

from support.recordings import make_noise
from support.traffic import DEMO_PATH, ED137_SQUELCH, build_rtp_packets

PACKETS_PER_SECOND = 50


class Call(NamedTuple):
    """A transmission in the demo recording. Times are in seconds."""

    start: float
    end: float
    codes: list[str]

    def load_samples(self):
        return soundfile.read(DEMO_PATH, start=round(self.start * 8000), stop=round(self.end * 8000), dtype="float32")[
            0
        ]


DESCENT = Call(0, 3.64, ["DESCEND 120 FL"])
CLIMB = Call(8.1, 11.38, ["CLIMB 9800 M"])
RIGHT_READBACK = Call(12.2, 14.88, ["CLIMB 9800 M"])
TURN = Call(15.58, 19.02, ["HEADING 270 LEFT"])
WRONG_READBACK = Call(19.78, 23.12, ["HEADING 250 LEFT"])
TAXI = Call(23.7, 27.34, ["TAXI", "HOLD_SHORT 02L"])


class RtpSender:
    """Sends audio while `processes` are suspended, so that a delay in the test is no gap in a transmission."""

    def __init__(self, *processes):
        self.processes = list(processes)
        self._next_sequence = 0

    def build_packets(self, samples):
        return build_rtp_packets(samples, ED137_SQUELCH, self._next_sequence)

    def send_packets(self, packets_by_port):
        self._next_sequence += 5000  # a receiver takes this jump for a restart, not for lost packets
        with socket.socket(type=socket.SOCK_DGRAM) as sender, ExitStack() as stack:
            for process in self.processes:
                stack.enter_context(process.paused())
            for packets in zip_longest(*packets_by_port.values()):
                for port, packet in zip(packets_by_port, packets, strict=True):
                    if packet:
                        sender.sendto(packet, ("127.0.0.1", port))

    def send_audio(self, samples_by_port):
        self.send_packets({port: self.build_packets(samples) for port, samples in samples_by_port.items()})


def format_channel(name, ports):
    """Return the site file's table for a channel with one RTP radio on each of `ports`."""
    radios = ", ".join(f'{{ source = "rtp://127.0.0.1:{port}" }}' for port in ports)
    return f'[[channels]]\nname = "{name}"\nradios = [{radios}]\n'


def add_noise(samples, snr_decibels, seed=0):
    """Return `samples` with white noise."""
    return samples + make_noise(len(samples) / 8000, samples.std() * 10 ** (-snr_decibels / 20), seed)
