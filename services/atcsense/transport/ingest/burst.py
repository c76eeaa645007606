"""Measures the burst of recent audio that Icecast sends on each connection, and its overlap with earlier data."""

from contextlib import suppress
from pathlib import Path

from atcsense.audio.files import AudioFile, RawFormat
from atcsense.audio.ogg import get_header_length
from atcsense.errors import InputError

STREAM_NAME = Path("the stream")
"""Replaces the file name in decoding errors."""

_MATCH_PREFIX_BYTES = 256


def count_repeated_bytes(tail: bytes, burst: bytes) -> int:
    """Return the offset in `burst` at which `tail`, the previous connection's last bytes, ends; 0 if they are disjoint.

    A match at the very start of `tail` is ignored: a response that restarts from its beginning counts as new audio.
    """
    header_length = get_header_length(burst)  # an Ogg stream repeats its headers on each connection
    audio = burst[header_length:]
    if len(audio) < _MATCH_PREFIX_BYTES:
        return 0
    prefix = audio[:_MATCH_PREFIX_BYTES]
    match_index = tail.find(prefix, 1)
    while match_index != -1:
        if audio.startswith(memoryview(tail)[match_index:]):
            return header_length + len(tail) - match_index
        match_index = tail.find(prefix, match_index + 1)
    return 0


def count_samples(data: bytes, raw_format: RawFormat | None) -> int:
    """Return the number of samples that can be decoded from `data`, which may be truncated at any byte."""
    sample_count = 0
    with suppress(InputError), AudioFile(STREAM_NAME, raw_format, data) as file:
        for block in file.read_blocks():
            sample_count += len(block)
    return sample_count
