"""Decodes the bytes of a live stream to samples at SAMPLE_RATE."""

from functools import cache
from math import gcd, hypot
from typing import Literal

import av
import numpy as np
import soxr

from atcsense.audio.activity import FRAMES_PER_SECOND
from atcsense.audio.decoding import sanitise_samples
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import RawFormat
from atcsense.core.types import Samples
from atcsense.errors import InputError
from atcsense.v1.audio_pb2 import AudioFormat, Encoding

_BYTES_PER_SAMPLE = {"s16le": 2, "f32le": 4, "alaw": 1, "mulaw": 1}
_STRUCT_FORMATS_BY_WIDTH: dict[int, Literal["B", "h", "f"]] = {1: "B", 2: "h", 4: "f"}
_ENCODING_NAMES = {Encoding.Value(f"ENCODING_{name.upper()}"): name for name in _BYTES_PER_SAMPLE}
_POWER_ESTIMATE_SAMPLE_COUNT = 64
_MAX_VALID_NORM = 1e9  # a larger norm, or NaN, comes from misaligned or corrupt floats


def to_raw_format(message: AudioFormat) -> RawFormat:
    """Convert `message` to a RawFormat. Raises InputError for an unsupported encoding or sample rate."""
    if message.encoding not in _ENCODING_NAMES:
        raise InputError(f"the audio's encoding must be one of {', '.join(map(Encoding.Name, _ENCODING_NAMES))}")
    return RawFormat(_ENCODING_NAMES[message.encoding], message.sample_rate)


def to_audio_format(raw: RawFormat) -> AudioFormat:
    """Convert `raw` to its message. Raises InputError for an encoding that only files support."""
    if raw.encoding not in _BYTES_PER_SAMPLE:
        raise InputError(f"a stream's encoding must be one of {', '.join(_BYTES_PER_SAMPLE)}")
    return AudioFormat(encoding=f"ENCODING_{raw.encoding.upper()}", sample_rate=raw.rate)


def get_byte_rate(raw: RawFormat) -> int:
    """Return the bytes per second of a stream in the format `raw`."""
    return _BYTES_PER_SAMPLE[raw.encoding] * raw.rate


def decode_samples(data: bytes, encoding: str) -> Samples:
    """Return the samples in `data`, which must contain a whole number of them, without resampling."""
    if encoding == "s16le":
        return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(2**15)
    if encoding == "f32le":
        return sanitise_samples(np.frombuffer(data, "<f4"))
    return _build_g711_table(encoding)[np.frombuffer(data, np.uint8)]


@cache
def _build_g711_table(encoding: str) -> Samples:
    """Return the sample value of each of the 256 A-law or mu-law codes."""
    codec = av.CodecContext.create(f"pcm_{encoding}", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate = SAMPLE_RATE
    codec.layout = "mono"
    frames = codec.decode(av.Packet(bytes(range(256))))
    return decode_samples(frames[0].to_ndarray().tobytes(), "s16le")


@cache
def _build_g711_list(encoding: str) -> list[float]:
    return list(_build_g711_table(encoding).tolist())


class SampleStream:
    """Decodes and resamples a stream from `byte_offset` on, with samples and frames aligned as from its start."""

    def __init__(self, raw: RawFormat, byte_offset: int = 0) -> None:
        self._encoding = raw.encoding
        self._sample_width = _BYTES_PER_SAMPLE[raw.encoding]
        self._resampler = None if raw.rate == SAMPLE_RATE else soxr.ResampleStream(raw.rate, SAMPLE_RATE, 1)
        self._bytes_to_skip = -byte_offset % self._sample_width  # the rest of a sample that started before the offset
        self._partial_sample = b""
        first_sample = (byte_offset + self._bytes_to_skip) // self._sample_width
        # Padding moves the start back to the last sample that lies exactly on a frame boundary.
        alignment_period = raw.rate // gcd(raw.rate, FRAMES_PER_SECOND)
        self._padding_count = first_sample % alignment_period
        self.first_frame = (first_sample - self._padding_count) * FRAMES_PER_SECOND // raw.rate

    def estimate_power(self, data: bytes) -> float:
        """Return the power of a few samples of `data`, in plain Python because one NumPy call would cost more.

        The result is only a hint: it is wrong if `data` starts in the middle of a sample.
        """
        aligned_length = len(data) - len(data) % self._sample_width
        view = memoryview(data)[:aligned_length].cast(_STRUCT_FORMATS_BY_WIDTH[self._sample_width])
        values = view[:: len(view) // _POWER_ESTIMATE_SAMPLE_COUNT + 1].tolist()
        is_g711 = self._sample_width == 1
        norm = hypot(*(map(_build_g711_list(self._encoding).__getitem__, values) if is_g711 else values))
        return norm * norm / len(values) if values and norm < _MAX_VALID_NORM else 0

    def push(self, data: bytes, is_last: bool = False) -> Samples:
        """Return the samples that `data` completes. `is_last` flushes the resampler."""
        buffer = self._partial_sample + data[self._bytes_to_skip :]
        self._bytes_to_skip = max(0, self._bytes_to_skip - len(data))
        aligned_length = len(buffer) - len(buffer) % self._sample_width
        samples = decode_samples(buffer[:aligned_length], self._encoding)
        self._partial_sample = buffer[aligned_length:]
        if self._padding_count and aligned_length:
            samples = np.pad(samples, (self._padding_count, 0), "edge")
            self._padding_count = 0
        return samples if self._resampler is None else self._resampler.resample_chunk(samples, last=is_last)
