"""Compares the sizes in a WAV header with the file's content. FFmpeg trusts the header and reports no mismatch."""

import io
import re
from typing import BinaryIO, NamedTuple

_RIFF_HEADER_BYTES = 12
_CHUNK_HEADER_BYTES = 8
_CHUNK_ID = re.compile(rb"(?!RIFF|RF64)[A-Za-z_][\w ]{3}")  # RIFF and RF64 start a concatenated file
_MAX_CHUNK_COUNT = 1000
_ID3V1_BYTES = 128


class DataChunk(NamedTuple):
    """The byte offset of a WAV file's first sample, and the byte count that its header states."""

    offset: int
    stated_size: int


def find_data_chunk(file: BinaryIO) -> DataChunk | None:
    """Return the data chunk of a RIFF or RF64 WAV `file`, or None for any other file."""
    file.seek(0)
    header = file.read(_RIFF_HEADER_BYTES)
    if header[:4] not in {b"RIFF", b"RF64"} or header[8:] != b"WAVE":
        return None
    rf64_size = None
    for _ in range(_MAX_CHUNK_COUNT):
        chunk_header = file.read(_CHUNK_HEADER_BYTES)
        if len(chunk_header) < _CHUNK_HEADER_BYTES:
            break
        offset = file.tell()
        size = int.from_bytes(chunk_header[4:], "little")
        if chunk_header[:4] == b"data":
            return DataChunk(offset, size if rf64_size is None else rf64_size)
        if chunk_header[:4] == b"ds64":
            rf64_size = int.from_bytes(file.read(16)[8:], "little")  # the second 64-bit field is the data size
        file.seek(offset + size + size % 2)
    return None


def has_unstated_samples(file: BinaryIO) -> bool:
    """Return whether `file` is a WAV file whose stated data is followed by bytes that are not metadata."""
    chunk = find_data_chunk(file)
    if chunk is None:
        return False
    file_size = file.seek(0, io.SEEK_END)
    data_end = chunk.offset + chunk.stated_size
    # Some writers omit the pad byte after a chunk of odd size.
    return not any(_is_metadata(file, offset, file_size) for offset in {data_end, data_end + chunk.stated_size % 2})


def _is_metadata(file: BinaryIO, offset: int, file_size: int) -> bool:
    """Return whether the bytes from `offset` to `file_size` are only complete chunks and ID3 tags."""
    for _ in range(_MAX_CHUNK_COUNT):
        remaining_bytes = file_size - offset
        if remaining_bytes < _CHUNK_HEADER_BYTES:
            return True
        file.seek(offset)
        header = file.read(_CHUNK_HEADER_BYTES)
        is_id3v2_tag = re.match(rb"ID3[\x02-\x04]\x00", header) is not None
        is_id3v1_tag = header.startswith(b"TAG") and remaining_bytes == _ID3V1_BYTES
        if is_id3v2_tag or is_id3v1_tag:
            return True
        size = int.from_bytes(header[4:], "little")
        if not _CHUNK_ID.match(header) or _CHUNK_HEADER_BYTES + size > remaining_bytes:
            return False
        offset += _CHUNK_HEADER_BYTES + size + size % 2
    return False
