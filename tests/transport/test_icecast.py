"""Deduplication and timing of the buffered audio that Icecast sends on each connection (its burst)."""

import io
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile

from atcsense.audio.files import AudioFile, RawFormat
from atcsense.audio.ogg import get_header_length
from atcsense.core.site import Channel
from atcsense.transport.ingest.http import receive_http_stream
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter

CLIP_NAMES = ["instruction", "mandarin", "wilco"]
SAMPLE_RATE = 8000
BYTES_PER_SAMPLE = 2
MID_FRAME_OFFSET = 1001


@pytest.fixture(autouse=True)
def _extend_burst_window(monkeypatch):
    """Make each whole response count as a burst, however long a loaded machine takes to deliver it."""
    monkeypatch.setattr("atcsense.transport.ingest.http._BURST_SECONDS", 90)


def receive_responses(spool, response_bodies, raw_format=None):
    """Run an HTTP radio into `spool` until it has received each of `response_bodies` on a separate connection."""
    writer = SpoolWriter(Channel(name="tower"), spool)

    class IcecastHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not response_bodies:
                writer.stopped.set()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(response_bodies.pop(0) if response_bodies else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), IcecastHandler) as icecast:
        threading.Thread(target=icecast.serve_forever, args=[0.01], daemon=True).start()
        receive_http_stream(writer, f"http://127.0.0.1:{icecast.server_port}/tower", raw_format)
        icecast.shutdown()


def encode_samples(samples, container, subtype):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, subtype, format=container)
    return buffer.getvalue()


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(("container", "subtype"), [("RAW", "PCM_16"), ("MP3", "MPEG_LAYER_III"), ("OGG", "OPUS")])
def test_overlapping_connections_spool_each_transmission_once(tmp_path, load_clip, container, subtype, is_restarted):
    clips = [load_clip(name) for name in CLIP_NAMES]
    leading_noise, *trailing_noises = np.random.default_rng(0).normal(0, 0.001, (4, 3 * SAMPLE_RATE))
    segments = [leading_noise]
    for clip, noise in zip(clips, trailing_noises, strict=True):
        segments += [clip, noise]
    samples = np.concatenate(segments)
    stream = encode_samples(samples, container, subtype)
    raw_format = RawFormat("s16le", SAMPLE_RATE) if container == "RAW" else None
    header_length = get_header_length(stream)
    bytes_per_second = round(len(stream) * SAMPLE_RATE / len(samples))

    # The first connection ends between the last two transmissions, at an odd offset: inside a raw sample.
    remaining_seconds = 4.5 + len(clips[-1]) / SAMPLE_RATE
    end_offset = (len(stream) - round(bytes_per_second * remaining_seconds)) | 1
    # The second connection starts before the first transmission, at an Ogg page or at an even offset.
    start_offset = stream.index(b"OggS", header_length + 1) if header_length else bytes_per_second & ~1
    response_bodies = [stream[:end_offset], stream[:header_length] + stream[start_offset:]]

    spool = Spool(tmp_path, 2**26)
    if is_restarted:
        for body in response_bodies:
            receive_responses(spool, [body], raw_format)
    else:
        receive_responses(spool, response_bodies, raw_format)
    durations = [len(entry.message.audio) / (BYTES_PER_SAMPLE * SAMPLE_RATE) for entry in spool.get_oldest(10, 0)]
    assert durations == pytest.approx([len(clip) / SAMPLE_RATE + 0.5 for clip in clips], abs=0.7)


def test_mp3_burst_that_starts_inside_a_frame_is_backdated(tmp_path, load_clip):
    samples = np.pad(load_clip("wilco"), (4 * SAMPLE_RATE, 8 * SAMPLE_RATE))
    stream = encode_samples(samples, "MP3", "MPEG_LAYER_III")
    spool = Spool(tmp_path, 2**26)
    receive_responses(spool, [stream[MID_FRAME_OFFSET:]])
    (entry,) = spool.get_oldest(10, 0)
    assert entry.message.start_time.ToMilliseconds() / 1000 < time.time() - 8


def test_stream_that_starts_inside_a_frame_is_decoded_without_reading_far_ahead():
    class NetworkStream(io.BytesIO):
        """An unseekable stream that returns at most one TCP segment per read."""

        def read(self, size):
            return super().read(min(size, 1400))

        def seekable(self):
            return False

    noise = np.random.default_rng(0).normal(0, 0.1, 30 * SAMPLE_RATE)
    stream = NetworkStream(encode_samples(noise, "MP3", "MPEG_LAYER_III")[MID_FRAME_OFFSET:])
    with AudioFile(Path("stream"), content=stream) as audio_file:
        next(audio_file.read_blocks(0.1))
        assert stream.tell() < 10_000
