"""Converts RTLSDR-Airband's datagrams to transmissions. They are raw floats, sent only while the squelch is open."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from atcsense.audio.dropouts import END_PADDING_SECONDS
from atcsense.audio.files import RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch
from atcsense.transport.ingest.clock import AudioClock
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.v1.audio_pb2 import AudioChunk

_BYTES_PER_SAMPLE = 4
_MIN_GAP_SECONDS = 0.06  # half of a datagram; a shorter delay is jitter
_RATE_BY_DATAGRAM_BYTES = {4000: 8000, 8000: 16_000}  # Airband's two builds, which both send 125 ms per datagram
_RATE_RELATIVE_TOLERANCE = 0.25
_MIN_MATCHING_FRACTION = 0.75
_MIN_MATCHING_INTERVALS = 3
_RATE_WINDOW_DATAGRAMS = 9
_MAX_BUFFERED_DATAGRAMS = 32


class _Datagram(NamedTuple):
    data: bytes
    arrival_time: Epoch
    wait_seconds: Seconds


class AirbandReceiver:
    """A DatagramReceiver. It buffers the first datagrams after each pause, to measure the sample rate from them."""

    silence_timeout: Seconds | None = None  # an idle channel is indistinguishable from a failed receiver

    def __init__(self, writer: SpoolWriter, sample_rate: int) -> None:
        self._writer = writer
        self._configured_rate = sample_rate
        self._sample_rate = sample_rate
        self._has_measured_rate = False
        self._clock = AudioClock()
        self._segmenter = LiveSegmenter(writer.metadata, RawFormat("f32le", sample_rate))
        self._is_streaming = False
        self._initial_datagrams: list[_Datagram] = []
        self._delayed_datagrams: list[_Datagram] = []
        """A late datagram and those immediately after it, which distinguish a gap from a network delay."""
        self._ended_with_signal = False

    @property
    def has_open_transmission(self) -> bool:
        """Whether the received datagrams may contain a transmission that has not ended."""
        return bool(self._initial_datagrams or self._delayed_datagrams) or not self._segmenter.is_idle

    def receive_datagram(self, data: bytes, arrival_time: Epoch, wait_seconds: Seconds) -> None:
        """Process or buffer one datagram, and spool any transmissions that it completes."""
        datagram = _Datagram(data, arrival_time, wait_seconds)
        if self._is_streaming:
            self._process_datagram(datagram)
            return
        self._initial_datagrams.append(datagram)
        buffered_count = len(self._initial_datagrams)
        is_rate_known = buffered_count >= _RATE_WINDOW_DATAGRAMS and self._measure_rate(self._initial_datagrams)
        if is_rate_known or buffered_count >= _MAX_BUFFERED_DATAGRAMS:
            self._start_streaming()

    def handle_timeout(self) -> None:
        """Process the buffered datagrams, and end the open transmission."""
        if self._initial_datagrams:
            self._start_streaming()
        self._flush_delayed_datagrams()
        if not self._segmenter.is_flushed:
            padding = AudioChunk(data=self._create_silence(END_PADDING_SECONDS))
            self._writer.send_or_drop(self._segmenter.push(padding))
        self._writer.send_or_drop(self._segmenter.finish())
        self._clock = AudioClock()
        self._is_streaming = False

    def _measure_rate(self, datagrams: Sequence[_Datagram]) -> int | None:
        """Return the sample rate that matches most arrival intervals, or None if there is none, as in a burst."""
        sizes_and_intervals = [
            (len(current.data), current.arrival_time - previous.arrival_time)
            for previous, current in pairwise(datagrams)
        ]
        required_count = max(_MIN_MATCHING_INTERVALS, _MIN_MATCHING_FRACTION * len(sizes_and_intervals))
        for rate in (self._sample_rate, self._configured_rate, *_RATE_BY_DATAGRAM_BYTES.values()):
            matching_count = sum(
                abs(interval * rate * _BYTES_PER_SAMPLE - size) < _RATE_RELATIVE_TOLERANCE * size
                for size, interval in sizes_and_intervals
            )
            if matching_count >= required_count:
                return rate
        return None

    def _start_streaming(self) -> None:
        first_datagram, *later_datagrams = self._initial_datagrams
        rate = self._measure_rate(self._initial_datagrams)
        if rate is not None:
            self._has_measured_rate = True
        if not self._has_measured_rate:
            rate = _RATE_BY_DATAGRAM_BYTES.get(len(first_datagram.data))
        if rate and rate != self._sample_rate:
            self._sample_rate = rate
            self._segmenter = LiveSegmenter(self._writer.metadata, RawFormat("f32le", rate))
            self._writer.log_warning(
                f"`sample_rate` is {self._configured_rate} and {rate} Hz is arriving; using {rate} Hz"
            )
        self._is_streaming = True
        self._process_datagram(first_datagram._replace(wait_seconds=0))
        for datagram in later_datagrams:
            self._process_datagram(datagram)
        self._initial_datagrams.clear()

    def _process_datagram(self, datagram: _Datagram) -> None:
        delay = self._get_delay(datagram)
        is_catching_up = datagram.wait_seconds < self._get_duration(datagram.data) / 2
        if not is_catching_up or len(self._delayed_datagrams) >= _MAX_BUFFERED_DATAGRAMS:
            self._flush_delayed_datagrams()
        if self._delayed_datagrams or delay > _MIN_GAP_SECONDS:
            self._delayed_datagrams.append(datagram)
        else:
            self._push_datagram(datagram)

    def _flush_delayed_datagrams(self) -> None:
        """Push the delayed datagrams, preceded by silence for their net delay."""
        gap_seconds = sum(map(self._get_delay, self._delayed_datagrams))
        if gap_seconds > _MIN_GAP_SECONDS:
            first_datagram = self._delayed_datagrams[0]
            # A closed squelch leaves zeros at a datagram's edge. With signal on both sides, datagrams were lost.
            is_lost = self._ended_with_signal and any(first_datagram.data[:_BYTES_PER_SAMPLE])
            gap_end_time = first_datagram.arrival_time - self._get_duration(first_datagram.data)
            self._push_samples(self._create_silence(gap_seconds), gap_end_time, is_lost)
        for datagram in self._delayed_datagrams:
            self._push_datagram(datagram)
        self._delayed_datagrams.clear()

    def _push_datagram(self, datagram: _Datagram) -> None:
        if len(datagram.data) % _BYTES_PER_SAMPLE:  # a partial sample would misalign all later samples
            silence = self._create_silence(self._get_duration(datagram.data))
            self._push_samples(silence, datagram.arrival_time, is_lost=True)
        else:
            self._push_samples(datagram.data, datagram.arrival_time)
            self._ended_with_signal = any(datagram.data[-_BYTES_PER_SAMPLE:])

    def _push_samples(self, data: bytes, arrival_time: Epoch, is_lost: bool = False) -> None:
        duration = self._get_duration(data)
        if is_lost:
            self._writer.report_lost_audio(duration)
        chunk = self._clock.set_timestamp(AudioChunk(data=data, lost=is_lost), duration, arrival_time)
        self._writer.send_or_drop(self._segmenter.push(chunk))

    def _get_duration(self, data: bytes) -> Seconds:
        return len(data) / _BYTES_PER_SAMPLE / self._sample_rate

    def _get_delay(self, datagram: _Datagram) -> Seconds:
        return datagram.wait_seconds - self._get_duration(datagram.data)

    def _create_silence(self, duration: Seconds) -> bytes:
        return bytes(round(duration * self._sample_rate) * _BYTES_PER_SAMPLE)
