"""Reads audio files as streams of blocks at SAMPLE_RATE."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self

import av

from atcsense.audio.decoding import StreamDecoder, merge_streams
from atcsense.audio.truncation import detect_truncation
from atcsense.audio.wav import has_unstated_samples
from atcsense.core.types import Floats, Seconds
from atcsense.errors import InputError

RAW_ENCODINGS = ("s16le", "s16be", "f32le", "u8", "alaw", "mulaw")
MAX_TRACK_COUNT = 64
MIN_SAMPLE_RATE = 4000
MAX_SAMPLE_RATE = 384_000

_RAW_SUFFIXES = {".raw", ".pcm", ".s16", ".f32", ".sw", ".al", ".ul", ".alaw", ".ulaw"}
# Playlist formats are excluded, because they make FFmpeg open other files and URLs.
_ALLOWED_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,aac,matroska,aiff,au,caf,asf,amr,mpegts,nistsphere,wv"
# By default FFmpeg buffers the first 5 s while probing, and 200 frames of an MP3 stream that starts in mid-frame.
_LIVE_OPTIONS = {"probesize": "4096", "analyzeduration": "100000", "formatprobesize": "8192"}
_NOT_DECODABLE_MESSAGE = "contains no audio that can be decoded; use WAV, FLAC, MP3, Opus or M4A"


@dataclass(frozen=True)
class RawFormat:
    """The encoding and sample rate, in hertz, of headerless mono audio. Raises InputError if either is unsupported."""

    encoding: str
    rate: int

    def __post_init__(self) -> None:
        if self.encoding not in RAW_ENCODINGS:
            raise InputError(f"raw encoding {self.encoding!r} is not one of {', '.join(RAW_ENCODINGS)}")
        if not MIN_SAMPLE_RATE <= self.rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"raw samples need a sample rate of {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, not {self.rate}"
            )


class AudioFile:
    """An open audio file. Its tracks are the channels of all of its audio streams, in the container's order.

    If `content` is given, `path` is only a name and is never opened. Raises InputError if there is no decodable audio.
    """

    def __init__(self, path: Path, raw: RawFormat | None = None, content: bytes | BinaryIO | None = None) -> None:
        self._path = path
        self._raw_format = raw
        self._content = content
        self._stream_error: str | None = None
        if raw is None and path.suffix.lower() in _RAW_SUFFIXES:
            raise InputError(f"{path}: raw samples do not state their rate; specify it, as in `--raw s16le:8000`")
        with ExitStack() as stack:
            container = stack.enter_context(self._open_container())
            first_stream, *other_streams = self._select_streams(container)
            self._decoders = [StreamDecoder(container, first_stream)]
            # One demuxer for each stream keeps memory constant however the streams are interleaved.
            for stream in other_streams:
                other_container = stack.enter_context(self._open_container())
                streams_by_index = {candidate.index: candidate for candidate in other_container.streams.audio}
                self._decoders.append(StreamDecoder(other_container, streams_by_index[stream.index]))
            self._containers = stack.pop_all()
        self.track_count: int = sum(decoder.track_count for decoder in self._decoders)
        self.duration: Seconds | None = container.duration / av.time_base if container.duration else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._containers.close()

    def read_blocks(self, block_seconds: Seconds = 2) -> Iterator[Floats]:
        """Yield arrays with shape (samples, tracks). For a damaged file, raise InputError after the readable audio."""
        yield from merge_streams(self._decoders, block_seconds)
        for decoder in self._decoders:
            damage = decoder.damage or self._detect_truncation(decoder)
            if damage:
                decoded_extent = f"{decoder.decoded_seconds:.1f} s could be read"
                raise InputError(f"{self._path}: {damage}, and {decoded_extent}; copy it again")
        if self._stream_error:
            raise InputError(self._stream_error)

    def _detect_truncation(self, decoder: StreamDecoder) -> str | None:
        if decoder.is_concatenated or not is_rereadable(self._path, self._content):
            return None
        with self._open_bytes() as file:
            return detect_truncation(decoder.stream, file, decoder.decoded_seconds)

    def _open_bytes(self) -> BinaryIO:
        return io.BytesIO(self._content) if isinstance(self._content, bytes) else self._path.open("rb")

    def _open_container(self) -> av.container.InputContainer:
        path = self._path
        content = self._content
        try:
            if content == b"" or (content is None and path.is_file() and not path.stat().st_size):
                raise InputError(f"{path}: the file is empty")
            file = io.BytesIO(content) if isinstance(content, bytes) else content
            source = file or f"file:{path}"
            container_format = self._raw_format.encoding if self._raw_format else None
            return av.open(source, "r", format=container_format, options=self._build_demuxer_options())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
        except av.FFmpegError as error:
            raise InputError(f"{path}: not audio in a known format; use WAV, FLAC, MP3, Opus or M4A") from error

    def _build_demuxer_options(self) -> dict[str, str]:
        options = dict(_LIVE_OPTIONS) if isinstance(self._content, io.IOBase) else {}
        if self._raw_format:
            options["sample_rate"] = str(self._raw_format.rate)
        else:
            options["format_whitelist"] = _ALLOWED_CONTAINERS
            if self._may_exceed_wav_header():
                options["ignore_length"] = "1"
        return options

    def _may_exceed_wav_header(self) -> bool:
        """Return whether there can be more samples than a WAV header states.

        An interrupted recorder leaves a stale size in the header, and the writer of a pipe cannot update the size.
        """
        if not is_rereadable(self._path, self._content):
            return True
        with self._open_bytes() as file:
            return has_unstated_samples(file)

    def _select_streams(self, container: av.container.InputContainer) -> list[av.AudioStream]:
        """Return the decodable audio streams, or raise InputError if there is none. `read_blocks` reports the rest."""
        streams = []
        for stream_number, stream in enumerate(container.streams.audio, 1):
            problem = _find_stream_problem(stream)
            if problem is None:
                streams.append(stream)
            elif len(container.streams.audio) == 1:
                self._stream_error = f"{self._path}: {problem}"
            else:
                self._stream_error = f"{self._path}: audio stream {stream_number}: {problem}"
        if not streams:
            raise InputError(self._stream_error or f"{self._path}: {_NOT_DECODABLE_MESSAGE}")
        track_count = sum(stream.cctx.channels for stream in streams)
        if track_count > MAX_TRACK_COUNT:
            raise InputError(f"{self._path}: {track_count} audio channels is over the limit of {MAX_TRACK_COUNT}")
        if len(streams) > 1 and not is_rereadable(self._path, self._content):
            raise InputError(f"{self._path}: {len(streams)} audio streams can be read only from a regular file")
        return streams


def _find_stream_problem(stream: av.AudioStream) -> str | None:
    """Return the reason why `stream` cannot be decoded, or None."""
    if stream.cctx is None:
        return _NOT_DECODABLE_MESSAGE
    if not stream.cctx.rate or not stream.cctx.channels:
        return "not audio, or its header is damaged; copy it again"
    if not MIN_SAMPLE_RATE <= stream.cctx.rate <= MAX_SAMPLE_RATE:
        return f"a rate of {stream.cctx.rate} Hz is outside {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
    return None


def is_rereadable(path: Path, content: bytes | BinaryIO | None) -> bool:
    """Return whether the source is a regular file or bytes, rather than a pipe or a network stream."""
    return path.is_file() if content is None else isinstance(content, bytes)
