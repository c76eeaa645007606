"""Segments the chunks of one live channel into transmissions, by the radio's flags if present and else by voice."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field
from itertools import islice, pairwise
from operator import attrgetter
from typing import NamedTuple

from atcsense.audio.activity import FRAMES_PER_SECOND
from atcsense.audio.dropouts import END_PADDING_SECONDS, Interval, ends_in_vowel, set_lost_spans
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import RawFormat
from atcsense.audio.samples import SampleStream, get_byte_rate
from atcsense.audio.segmenter import Segment, Segmenter
from atcsense.audio.time_gaps import find_time_gaps
from atcsense.audio.transmissions import compute_id, encode_audio
from atcsense.v1.audio_pb2 import AudioChunk, Checkpoint
from atcsense.v1.transmission_pb2 import Transmission

_NANOSECONDS_PER_SECOND = 10**9
_MAX_CLOCK_JUMP_NS = _NANOSECONDS_PER_SECOND // 2
_WARM_UP_FRAMES = 75  # ActivityMeter's noise floor needs one second of history
_IDLE_BATCH_SECONDS = 2.0  # measuring twenty chunks costs little more than measuring one
_MIN_ONSET_POWER_RATIO = 2.0  # relative to the moving average of recent chunks
_POWER_SMOOTHING_FACTOR = 0.2
_MAX_BLOCK_SECONDS = 4  # bounds the memory used to process a long chunk


class _ChunkInfo(NamedTuple):
    """The position and quality flags of one chunk."""

    number: int
    byte_offset: int
    clock_ns: int
    """The Unix time of the stream's first byte, as implied by this chunk's timestamp."""
    is_lost: bool = False
    is_overlapped: bool = False


class _RadioState(NamedTuple):
    ptt: bool | None
    is_keyed: bool
    """Whether the radio reports a transmission in progress, by PTT or an open squelch."""


# Preallocated, to avoid constructing a tuple for every chunk.
_RADIO_STATES = {
    (ptt, is_keyed): _RadioState(ptt, is_keyed) for ptt in (None, False, True) for is_keyed in (False, True)
}


@dataclass
class _Run:
    """Contiguous audio, with no jump in its clock and no change in the radio's state."""

    radio_state: _RadioState
    sample_stream: SampleStream
    segmenter: Segmenter
    chunks: deque[_ChunkInfo] = field(default_factory=deque)
    pending_bytes: bytearray = field(default_factory=bytearray)
    average_power: float = 0


class LiveSegmenter:
    """Segments one stream, optionally resuming from a checkpoint. It never reads the system clock.

    Each transmission is a copy of `origin`, whose `start_time` is the start of the stream. Set `has_sender_times`
    if the chunks' times come from their sender and are not estimates, so that a forward jump in them is lost audio.
    """

    def __init__(
        self, origin: Transmission, raw: RawFormat, resume: Checkpoint | None = None, has_sender_times: bool = False
    ) -> None:
        self._origin = origin
        self._has_sender_times = has_sender_times
        self._raw_format = raw
        self.bytes_per_second = get_byte_rate(raw)
        checkpoint = resume or Checkpoint()
        stream_start = checkpoint.began if checkpoint.HasField("began") else origin.start_time
        self._stream_start_ns = stream_start.ToNanoseconds() or None
        self._clock_ns = checkpoint.clock.ToNanoseconds() or self._stream_start_ns
        self.next_chunk_number = checkpoint.chunk
        self._byte_offset = checkpoint.bytes_before
        self._finalised_frame = checkpoint.settled
        self._run: _Run | None = None

    @property
    def next_chunk_time(self) -> float | None:
        """The Unix time at which a contiguous next chunk would start, or None until the stream has a time."""
        if self._clock_ns is None:
            return None
        return self._clock_ns / _NANOSECONDS_PER_SECOND + self._byte_offset / self.bytes_per_second

    @property
    def is_idle(self) -> bool:
        """Whether no transmission is open."""
        return self._run is None or self._run.segmenter.is_idle

    @property
    def is_quiet(self) -> bool:
        """Whether the squelch is closed, or the last chunk was buffered as stationary noise."""
        return self._run is None or bool(self._run.pending_bytes)

    @property
    def is_flushed(self) -> bool:
        """Whether no audio of earlier chunks is retained."""
        return self._run is None

    def push(self, chunk: AudioChunk, chunk_number: int | None = None) -> list[Transmission]:
        """Return the transmissions that `chunk` closes. Pass `chunk_number` if the source numbers its own chunks."""
        if chunk_number is None:
            chunk_number = self.next_chunk_number
        data = chunk.data
        radio_state = _get_radio_state(chunk)
        previous_clock_ns = self._clock_ns or 0
        clock_ns = previous_clock_ns
        if chunk.HasField("time"):
            clock_ns = chunk.time.ToNanoseconds() - self._byte_offset * _NANOSECONDS_PER_SECOND // self.bytes_per_second

        closed: list[Transmission] = []
        if self._run and radio_state != self._run.radio_state:
            closed = self.finish()
        elif self._run and clock_ns - previous_clock_ns > _MAX_CLOCK_JUMP_NS:
            closed = self._finish_run(may_be_truncated=self._has_sender_times)
        self._clock_ns = clock_ns
        self._stream_start_ns = self._stream_start_ns or clock_ns
        if radio_state and data:
            if self._run is None:
                self._run = self._start_run(radio_state)
            self._run.chunks.append(_ChunkInfo(chunk_number, self._byte_offset, clock_ns, chunk.lost, chunk.overlapped))
            self._run.pending_bytes += data
        self.next_chunk_number = chunk_number + 1
        self._byte_offset += len(data)
        if self._run and self._should_process(self._run, data):
            closed += self._process_pending_bytes(self._run)
        return closed

    def finish(self) -> list[Transmission]:
        """Close and return the remaining transmissions, when the stream ends or stalls. More chunks may follow."""
        return self._finish_run(may_be_truncated=False)

    def get_open_transmission(self, with_audio: bool = False) -> Transmission | None:
        """Return the transmission in progress, which already has its final id, or None."""
        if self._run is None:
            return None
        segment = self._run.segmenter.get_open_segment()
        if segment is None:
            return None
        if with_audio:
            return self._build_transmission(self._run, segment)
        return self._build_metadata(self._run, segment.start)

    def build_checkpoint(self) -> Checkpoint:
        """Return the position to resume from. It is valid once every returned transmission has been processed."""
        if self._run:
            first_chunk = self._run.chunks[0]
            finalised_frame = self._run.segmenter.finalised_frame
        else:
            first_chunk = _ChunkInfo(self.next_chunk_number, self._byte_offset, self._clock_ns or 0)
            finalised_frame = self._finalised_frame
        checkpoint = Checkpoint(chunk=first_chunk.number, bytes_before=first_chunk.byte_offset, settled=finalised_frame)
        if self._stream_start_ns:
            checkpoint.clock.FromNanoseconds(first_chunk.clock_ns)
            checkpoint.began.FromNanoseconds(self._stream_start_ns)
        return checkpoint

    def _start_run(self, radio_state: _RadioState) -> _Run:
        sample_stream = SampleStream(self._raw_format, self._byte_offset)
        segmenter = Segmenter(sample_stream.first_frame, self._finalised_frame, radio_state.is_keyed)
        return _Run(radio_state, sample_stream, segmenter)

    def _finish_run(self, may_be_truncated: bool) -> list[Transmission]:
        run = self._run
        if run is None:
            return []
        self._run = None
        samples = run.sample_stream.push(bytes(run.pending_bytes), is_last=True)
        segments = run.segmenter.push(samples) + run.segmenter.finish()
        return [
            self._build_transmission(run, segment, may_be_truncated and segment is segments[-1]) for segment in segments
        ]

    def _should_process(self, run: _Run, data: bytes) -> bool:
        """Return whether to process the pending bytes now, and update `run.average_power` with the new `data`.

        Stationary noise is processed in batches. Batching can delay a detection, but never moves a boundary.
        """
        if not data or not run.segmenter.is_idle or run.radio_state.is_keyed:
            return bool(run.pending_bytes)
        power = run.sample_stream.estimate_power(data)
        is_onset = power > _MIN_ONSET_POWER_RATIO * run.average_power
        run.average_power += (power - run.average_power) * _POWER_SMOOTHING_FACTOR
        return is_onset or len(run.pending_bytes) >= _IDLE_BATCH_SECONDS * self.bytes_per_second

    def _process_pending_bytes(self, run: _Run) -> list[Transmission]:
        """Return the transmissions that the pending bytes close, and drop the chunks that a resume would not need."""
        closed = []
        block_size = _MAX_BLOCK_SECONDS * self.bytes_per_second
        for offset in range(0, len(run.pending_bytes), block_size):
            samples = run.sample_stream.push(bytes(run.pending_bytes[offset : offset + block_size]))
            closed += [self._build_transmission(run, segment) for segment in run.segmenter.push(samples)]
        run.pending_bytes.clear()
        resume_offset = (run.segmenter.finalised_frame - _WARM_UP_FRAMES) * self.bytes_per_second // FRAMES_PER_SECOND
        while len(run.chunks) > 1 and run.chunks[1].byte_offset <= resume_offset:
            run.chunks.popleft()
        return closed

    def _to_byte_offset(self, sample_index: int) -> int:
        return sample_index * self.bytes_per_second // SAMPLE_RATE

    def _build_metadata(self, run: _Run, start_sample: int) -> Transmission:
        """Return a transmission that starts at `start_sample`, with its id and times but no audio."""
        start_offset = self._to_byte_offset(start_sample)
        first_chunk = next(
            (chunk for chunk, next_chunk in pairwise(run.chunks) if next_chunk.byte_offset > start_offset),
            run.chunks[-1],
        )
        start_time_ns = first_chunk.clock_ns + start_sample * _NANOSECONDS_PER_SECOND // SAMPLE_RATE
        transmission = Transmission(ptt=run.radio_state.ptt)
        transmission.MergeFrom(self._origin)
        transmission.id = compute_id(transmission.source, transmission.channel, start_time_ns, start_sample)
        transmission.start_time.FromNanoseconds(start_time_ns)
        transmission.offset.FromNanoseconds(start_time_ns - (self._stream_start_ns or 0))
        return transmission

    def _build_transmission(self, run: _Run, segment: Segment, may_be_truncated: bool = False) -> Transmission:
        """Return the transmission for `segment`, with the loss and overlap flags of the chunks that it intersects."""
        transmission = self._build_metadata(run, segment.start)
        transmission.audio = encode_audio(segment.samples)
        segment_start = self._to_byte_offset(segment.start)
        segment_end = self._to_byte_offset(segment.end)
        chunk_boundaries = [*(chunk.byte_offset for chunk in run.chunks), self._byte_offset]
        lost_intervals = []
        for chunk, chunk_end in zip(run.chunks, chunk_boundaries[1:], strict=True):
            start = max(chunk.byte_offset, segment_start) - segment_start
            end = min(chunk_end, segment_end) - segment_start
            if start < end:
                transmission.overlapped |= chunk.is_overlapped
                if chunk.is_lost:
                    lost_intervals.append(Interval(start / self.bytes_per_second, end / self.bytes_per_second))
        if self._has_sender_times:
            lost_intervals += self._find_missing_audio(run, segment_start, segment_end)
        # A sender may omit the silence between transmissions, so a long jump is a loss only if it interrupts a vowel.
        if may_be_truncated and ends_in_vowel(segment.samples):
            duration = len(segment.samples) / SAMPLE_RATE
            lost_intervals.append(Interval(duration, duration + END_PADDING_SECONDS))
        set_lost_spans(transmission, lost_intervals)
        return transmission

    def _find_missing_audio(self, run: _Run, segment_start: int, segment_end: int) -> list[Interval]:
        """Return an interval that starts at each time gap between the two byte offsets, and has the gap's duration."""
        first_index = bisect_right(run.chunks, segment_start, key=attrgetter("byte_offset")) - 1
        chunks = list(islice(run.chunks, max(0, first_index), None))
        delays = [(chunk.clock_ns - chunks[0].clock_ns) / _NANOSECONDS_PER_SECOND for chunk in chunks]
        intervals = []
        for index, gap_seconds in find_time_gaps(delays).items():
            if chunks[index].byte_offset < segment_end:
                start = (chunks[index].byte_offset - segment_start) / self.bytes_per_second
                intervals.append(Interval(start, start + gap_seconds))
        return intervals


def _get_radio_state(chunk: AudioChunk) -> _RadioState | None:
    """Return the state in the flags of `chunk`, or None if the squelch is closed and PTT is not pressed."""
    ptt = chunk.ptt if chunk.HasField("ptt") else None
    is_keyed = bool(ptt) or chunk.squelch
    return _RADIO_STATES[ptt, is_keyed] if is_keyed or not chunk.HasField("squelch") else None
