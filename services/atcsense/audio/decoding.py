"""Decodes a container's audio streams to blocks at SAMPLE_RATE, and aligns them as tracks."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import av
import numpy as np
import soxr
from numpy.typing import NDArray

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.id3 import TagFilter
from atcsense.core.types import Floats, Seconds

_MAX_AMPLITUDE = 1e6  # some float files use the range of integer samples
_DAMAGE_MESSAGE = "part of the audio is damaged or truncated"
_MAX_START_DELAY_SECONDS = 24 * 3600  # a larger delay means that the streams' timestamps have different origins


class StreamDecoder:
    """Decodes `stream`. No other decoder may read from `container`."""

    def __init__(self, container: av.container.InputContainer, stream: av.AudioStream) -> None:
        self._container = container
        self.stream = stream
        self.track_count: int = stream.cctx.channels
        self.start_offset: Seconds = float((stream.start_time or 0) * (stream.time_base or 0))
        self.decoded_seconds: Seconds = 0
        self.damage: str | None = None
        """A description of the decoding errors so far, or None."""
        self._tag_filter = TagFilter() if container.format.name == "mp3" else None

    @property
    def is_concatenated(self) -> bool:
        """Whether the stream consists of several MP3 files. Valid only after the stream has been read."""
        return self._tag_filter is not None and self._tag_filter.is_concatenated

    def read_blocks(self, block_seconds: Seconds) -> Iterator[Floats]:
        """Yield arrays with shape (samples, tracks). A decoding error sets `damage` and is not raised."""
        rate = self.stream.cctx.rate
        converter = av.AudioResampler("flt", self.stream.cctx.layout, rate, round(block_seconds * rate))
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, self.track_count)
        for decoded_frame in self._decode_frames():
            for frame in converter.resample(decoded_frame):
                self.decoded_seconds += frame.samples / rate
                samples = sanitise_samples(frame.to_ndarray()).reshape(-1, self.track_count)
                yield resampler.resample_chunk(samples)
        yield resampler.resample_chunk(np.zeros((0, self.track_count), np.float32), last=True)

    def _decode_frames(self) -> Iterator[av.AudioFrame | None]:
        """Yield every decodable frame, and then None to flush. Recorded streams often have isolated bad packets."""
        converters: dict[tuple[str, str, int], av.AudioResampler] = {}
        target_format = "flt", self.stream.cctx.layout, self.stream.cctx.rate
        try:
            for packet in self._container.demux(self.stream):
                for frame in self._decode_packet(packet):
                    # Concatenated MP3 files can change rate or layout, which a single resampler rejects.
                    frame_format = frame.format.name, frame.layout.name, frame.rate
                    if frame_format not in converters:
                        converters[frame_format] = av.AudioResampler(*target_format)
                    frame.pts = None
                    yield from converters[frame_format].resample(frame)
        except av.FFmpegError:
            self.damage = _DAMAGE_MESSAGE
        yield None

    def _decode_packet(self, packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
        audio_packet = self._tag_filter.strip_tags(packet) if self._tag_filter else packet
        if audio_packet is None:
            return []
        try:
            return self.stream.decode(audio_packet)
        except av.FFmpegError:
            if not (self._tag_filter and self._tag_filter.is_resynchronising):
                self.damage = _DAMAGE_MESSAGE
            return []


def merge_streams(decoders: Sequence[StreamDecoder], block_seconds: Seconds) -> Iterator[Floats]:
    """Yield the tracks of all `decoders` as columns. Silence pads a stream that starts late or ends early."""
    if len(decoders) == 1:
        yield from decoders[0].read_blocks(block_seconds)
        return
    block_size = round(block_seconds * SAMPLE_RATE)
    earliest_start = min(decoder.start_offset for decoder in decoders)
    block_iterators = [
        chain(_generate_silence(decoder, earliest_start, block_size), decoder.read_blocks(block_seconds))
        for decoder in decoders
    ]
    buffers = [np.zeros((0, decoder.track_count), np.float32) for decoder in decoders]
    while True:
        for index, blocks in enumerate(block_iterators):
            while len(buffers[index]) < block_size and (block := next(blocks, None)) is not None:
                buffers[index] = np.concatenate([buffers[index], block])
        row_count = min(block_size, max(map(len, buffers)))
        if not row_count:
            return
        heads = [buffer[:row_count] for buffer in buffers]
        yield np.hstack([np.pad(head, ((0, row_count - len(head)), (0, 0))) for head in heads])
        buffers = [buffer[row_count:] for buffer in buffers]


def _generate_silence(decoder: StreamDecoder, earliest_start: Seconds, block_size: int) -> Iterator[Floats]:
    """Yield the zero samples from `earliest_start` to the start of the decoder's stream."""
    delay = decoder.start_offset - earliest_start
    sample_count = round(delay * SAMPLE_RATE) if delay <= _MAX_START_DELAY_SECONDS else 0
    for offset in range(0, sample_count, block_size):
        yield np.zeros((min(block_size, sample_count - offset), decoder.track_count), np.float32)


def sanitise_samples(samples: NDArray[Any]) -> Floats:
    """Return `samples` with NaN and infinity replaced by 0, and extreme values clipped."""
    return np.where(np.isfinite(samples), samples, np.float32(0)).clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE)
