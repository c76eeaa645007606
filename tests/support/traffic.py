"""Sample audio, stream helpers and RTP packet builders for the tests of the services."""

import io
import struct
import threading
from datetime import UTC, datetime
from queue import Queue

import numpy as np
import soundfile

from atcsense import RawFormat
from atcsense.core.json_lines import read_events
from atcsense.v1.event_pb2 import Event
from support.servers.processes import ROOT

PCM_FORMAT = RawFormat("s16le", 8000)
NOON = datetime(2025, 1, 2, 12, tzinfo=UTC)
DEMO_PATH = ROOT / "examples" / "demo.flac"
FLIGHTS_PATH = ROOT / "examples" / "flights.txt"
INSTRUCTION_PATH = ROOT / "tests" / "data" / "instruction.flac"
INSTRUCTION_CODES = ["DESCEND 120 FL", "HEADING 270 LEFT"]

# Flag values of the ED-137 header extension.
ED137_PTT = 0x2040
ED137_SQUELCH = 0x1000
ED137_IDLE = 0

_ED137_PROFILE = 0x167
_A_LAW_PAYLOAD_TYPE = 8
_KEEP_ALIVE_PAYLOAD_TYPE = 123
_SAMPLES_PER_PACKET = 160
_STREAM_TIMEOUT_SECONDS = 180


def read_pcm(path):
    """Return the samples of the audio file at `path` as bytes in PCM_FORMAT."""
    samples, sample_rate = soundfile.read(path, dtype="int16")
    assert sample_rate == PCM_FORMAT.rate
    return samples.tobytes()


def split_into_chunks(data, size=1600):
    """Return consecutive slices of `data` with length `size`. The last may be shorter."""
    return [data[start : start + size] for start in range(0, len(data), size)]


def split_into_random_chunks(data, seed):
    """Return consecutive slices of `data`, split at 200 random offsets."""
    offsets = sorted(np.random.default_rng(seed).integers(0, len(data), 200))
    return [data[start:end] for start, end in zip([0, *offsets], [*offsets, len(data)], strict=True)]


def get_codes(event):
    """Return the code of each instruction in `event`."""
    return [instruction.code for instruction in event.instructions]


def get_interpretation(event):
    """Return the callsign, instructions and role of `event`."""
    return event.callsign.icao, event.instructions, event.role


def parse_printed_events(result):
    """Return the events in the stdout of a command that ran with `--json`."""
    return list(read_events(io.BytesIO(result.stdout.encode()), "stdout"))


def extract_events(responses):
    """Return the events in the `responses` of a Listen call."""
    return [response.event for response in responses if response.HasField("event")]


def strip_transport_fields(events):
    """Return copies of `events` without the fields that depend on the transport."""
    copies = [Event.FromString(event.SerializeToString()) for event in events]
    for copy in copies:
        for field in ("id", "source", "unfollowed"):
            copy.ClearField(field)
    return copies


class StreamFeeder(Queue):
    """An iterable stream source that a test writes to. `put(None)` ends the stream."""

    def __iter__(self):
        return iter(self.get, None)

    def send(self, items):
        """Enqueue `items` and return self."""
        for item in items:
            self.put(item)
        return self


class StreamCollector(list):
    """A list to which a background thread appends the items of `stream`."""

    def __init__(self, stream):
        self.error = None
        self.thread = threading.Thread(target=self._collect_items, args=[stream], daemon=True)
        self.thread.start()

    def _collect_items(self, stream):
        try:
            for item in stream:
                self.append(item)
        except Exception as error:
            self.error = error

    def wait_for_end(self):
        """Return self once the stream has ended, or raise the exception that ended it."""
        self.thread.join(_STREAM_TIMEOUT_SECONDS)
        assert not self.thread.is_alive()
        if self.error:
            raise self.error
        return self


def build_rtp_packet(
    sequence, timestamp, payload, flags=None, payload_type=_A_LAW_PAYLOAD_TYPE, ssrc=1, profile=_ED137_PROFILE
):
    """Return an RTP packet, with an ED-137 header extension unless `flags` is None."""
    first_byte = 0x80  # RTP version 2
    extension = b""
    if flags is not None:
        first_byte |= 0x10  # the extension bit
        extension = struct.pack(">HHHH", profile, 1, flags, 0)
    header = struct.pack(">BBHII", first_byte, payload_type, sequence % 2**16, timestamp % 2**32, ssrc)
    return header + extension + payload


def build_rtp_packets(samples, flags, first_sequence=0, ssrc=1):
    """Return `samples` as A-law RTP packets, followed by an ED-137 keep-alive packet unless `flags` is None."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, 8000, "ALAW", format="RAW")
    payloads = split_into_chunks(buffer.getvalue(), _SAMPLES_PER_PACKET)
    packets = [
        build_rtp_packet(sequence, sequence * _SAMPLES_PER_PACKET, payload, flags, ssrc=ssrc)
        for sequence, payload in enumerate(payloads, first_sequence)
    ]
    if flags is not None:
        packets.append(
            build_rtp_packet(first_sequence + len(packets), 0, b"", ED137_IDLE, _KEEP_ALIVE_PAYLOAD_TYPE, ssrc)
        )
    return packets
