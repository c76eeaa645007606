"""Receives an HTTP or Icecast audio stream, and reconnects indefinitely."""

import io
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, cast

import httpx2

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import AudioFile, RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.core.network import parse_url
from atcsense.core.retry import Backoff
from atcsense.errors import InputError, OverloadedError
from atcsense.transport.ingest.burst import STREAM_NAME, count_repeated_bytes, count_samples
from atcsense.transport.ingest.clock import AudioClock
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.v1.audio_pb2 import AudioChunk

_TIMEOUT_SECONDS = 15
_BLOCK_SECONDS = 0.1
_STABLE_CONNECTION_SECONDS = 30  # a connection that lasts this long resets the backoff
_BURST_SECONDS = 1.0
_MAX_BURST_BYTES = 2**18
# A mixer may put a different frequency on each stereo track, and the URL's fragment selects one.
_TRACKS_BY_FRAGMENT = {"left": slice(1), "right": slice(-1, None)}
_ALL_TRACKS = slice(None)


class _ResponseBody(io.RawIOBase):
    """A response body as a file for FFmpeg. A connection failure ends the file, and is stored in `error`.

    `tail` contains the last bytes of the previous connection, and is updated in place.
    """

    def __init__(self, chunks: Iterator[bytes], writer: SpoolWriter, tail: bytearray) -> None:
        self._chunks = chunks
        self._writer = writer
        self._tail = tail
        self.error: httpx2.HTTPError | None = None
        self.burst = self._receive_burst()
        """The bytes that arrived immediately after connecting."""
        self.repeated_prefix = self.burst[: count_repeated_bytes(bytes(tail), self.burst)]
        """The start of `burst` that the previous connection already delivered."""
        self._unread_bytes = self.burst
        if self.burst:
            tail[:] = self.burst

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread_bytes:
            self._unread_bytes = self._receive_chunk()
            self._tail += self._unread_bytes
            del self._tail[:-_MAX_BURST_BYTES]
        size = min(len(buffer), len(self._unread_bytes))
        buffer[:size] = self._unread_bytes[:size]
        self._unread_bytes = self._unread_bytes[size:]
        return size

    def save_tail(self) -> None:
        """Store the tail, so that a restart skips it. With a full disk a restart repeats audio, but loses none."""
        with suppress(OverloadedError):
            self._writer.spool.save_stream_tail(self._writer.state_key, bytes(self._tail))

    def _receive_burst(self) -> bytes:
        burst = bytearray()
        deadline = time.monotonic() + _BURST_SECONDS
        while len(burst) < _MAX_BURST_BYTES and time.monotonic() < deadline:
            chunk = self._receive_chunk()
            if not chunk:
                break
            burst += chunk
        return bytes(burst)

    def _receive_chunk(self) -> bytes:
        if self._writer.stopped.is_set():
            return b""
        try:
            return next(self._chunks, b"")
        except httpx2.HTTPError as error:
            self.error = error
            return b""


def receive_http_stream(writer: SpoolWriter, url: str, raw_format: RawFormat | None) -> None:
    """Spool the transmissions of the stream at `url` until `writer` is stopped."""
    backoff = Backoff()
    segmenter = LiveSegmenter(writer.metadata, RawFormat("f32le", SAMPLE_RATE))
    tail = bytearray(writer.spool.get_stream_tail(writer.state_key))
    tracks = _TRACKS_BY_FRAGMENT.get(parse_url(url).fragment.lower(), _ALL_TRACKS)
    with httpx2.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=True) as client:
        while not writer.stopped.is_set():
            connected_at = time.monotonic()
            try:
                with client.stream("GET", url) as response:
                    body = _ResponseBody(response.raise_for_status().iter_bytes(), writer, tail)
                    _segment_body(writer, segmenter, body, raw_format, tracks)
                cause = str(body.error or "the stream ended")
            except httpx2.HTTPStatusError as error:
                cause = f"HTTP {error.response.status_code}"
            except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, InputError) as error:
                cause = str(error)
            if writer.stopped.is_set():
                return
            if time.monotonic() - connected_at > _STABLE_CONNECTION_SECONDS:
                backoff.reset()
            writer.log_warning(f"{cause}; audio is lost until the stream reconnects")
            writer.stopped.wait(backoff.get_next_delay())


def _segment_body(
    writer: SpoolWriter, segmenter: LiveSegmenter, body: _ResponseBody, raw_format: RawFormat | None, tracks: slice
) -> None:
    """Decode `body` to its end, and spool the transmissions in the mean of `tracks`."""
    burst_arrival_time = time.time()
    burst_sample_count = count_samples(body.burst, raw_format)
    # The repeated audio is skipped after decoding, since its last byte could be inside a sample, a frame or a page.
    repeated_sample_count = count_samples(body.repeated_prefix, raw_format)
    start_time = burst_arrival_time - burst_sample_count / SAMPLE_RATE
    clock = AudioClock()
    decoded_sample_count = 0
    needs_tail_save = False
    with AudioFile(STREAM_NAME, raw_format, cast(BinaryIO, body)) as file:
        if segmenter.next_chunk_time:
            gap_seconds = start_time - segmenter.next_chunk_time
            if gap_seconds > _BLOCK_SECONDS:
                writer.report_lost_audio(gap_seconds)
        try:
            for block in file.read_blocks(_BLOCK_SECONDS):
                skip_count = max(0, repeated_sample_count - decoded_sample_count)
                samples = block[skip_count:, tracks].mean(axis=1)
                decoded_sample_count += len(block)
                if len(samples):
                    is_in_burst = decoded_sample_count <= burst_sample_count
                    end_time = start_time + decoded_sample_count / SAMPLE_RATE if is_in_burst else time.time()
                    duration = len(samples) / SAMPLE_RATE
                    chunk = clock.set_timestamp(AudioChunk(data=samples.tobytes()), duration, end_time)
                    transmissions = segmenter.push(chunk)
                    writer.send_or_drop(transmissions)
                    if transmissions:
                        needs_tail_save = True
                if needs_tail_save and segmenter.is_idle and decoded_sample_count >= burst_sample_count:
                    body.save_tail()
                    needs_tail_save = False
                writer.record_arrival()
                writer.record_activity(not segmenter.is_idle)
        finally:
            writer.send_or_drop(segmenter.finish())
            writer.record_activity(has_open_transmission=False)
            body.save_tail()
