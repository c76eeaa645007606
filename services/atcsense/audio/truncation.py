"""Detects a truncated audio file, which FFmpeg reads to its end without an error."""

import io
from typing import BinaryIO

import av

from atcsense.audio import ogg, wav
from atcsense.core.types import Seconds

_DURATION_TOLERANCE_SECONDS = 0.25  # codecs add padding at the end
_MIN_WAV_PLACEHOLDER_SIZE = 0x7FFF0000  # a recorder writes a huge data size until it closes the file


def detect_truncation(stream: av.AudioStream, file: BinaryIO, decoded_seconds: Seconds) -> str | None:
    """Return a description of the truncation of `file`, or None if it is complete or its format has no exact length."""
    stated_seconds = float((stream.duration or 0) * (stream.time_base or 0))
    match stream.container.format.name:
        case "ogg":
            file_size = file.seek(0, io.SEEK_END)
            file.seek(max(0, file_size - ogg.MAX_PAGE_BYTES))
            return None if ogg.has_last_page(file.read()) else "truncated: the last Ogg page is missing"
        case "wav":
            stated_seconds = _get_wav_data_size(file) * 8 / (stream.cctx.bit_rate or float("inf"))
        case "mp3" if stream.start_time:  # the encoder delay comes from the same header as the exact duration
            pass
        case "flac" | "mov,mp4,m4a,3gp,3g2,mj2":
            pass
        case _:  # FFmpeg only estimates the duration
            return None
    if decoded_seconds + _DURATION_TOLERANCE_SECONDS < stated_seconds:
        return f"truncated: the header states {stated_seconds:.1f} s"
    return None


def _get_wav_data_size(file: BinaryIO) -> int:
    """Return the data size in the header, or 0 if unknown. FFmpeg reports the actual size instead."""
    chunk = wav.find_data_chunk(file)
    if chunk is None or chunk.stated_size >= _MIN_WAV_PLACEHOLDER_SIZE:
        return 0
    return chunk.stated_size
