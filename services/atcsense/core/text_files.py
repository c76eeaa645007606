"""Reads the text files that users write: lists, manifests, site files and settings."""

import gzip
import io
import re
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from atcsense.errors import InputError

MAX_FILE_BYTES = 64 * 2**20

_GZIP_MAGIC = b"\x1f\x8b"
_MAX_KEY_DEPTH = 100  # tomllib's memory use is quadratic in the depth of a dotted key
_OVERLY_DEEP_KEY = re.compile(rf"(?:\.[^.,=\n]++){{{_MAX_KEY_DEPTH}}}")


@contextmanager
def decompress_stream(file: BinaryIO) -> Iterator[BinaryIO]:
    """Yield the content of `file`, decompressed if it is gzip. Reading corrupt gzip data raises BadGzipFile."""
    buffered = io.BufferedReader(cast(io.RawIOBase, file))
    if not buffered.peek().startswith(_GZIP_MAGIC):
        yield buffered
        return
    try:
        with gzip.open(buffered) as decompressed:
            yield cast(BinaryIO, decompressed)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise gzip.BadGzipFile("the gzip data is corrupt or truncated") from error


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, which may be compressed with gzip.

    Raises InputError if the file is unreadable, is not UTF-8, or exceeds MAX_FILE_BYTES after decompression.
    """
    try:
        with path.open("rb") as file, decompress_stream(file) as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except gzip.BadGzipFile as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES // 2**20} MB; split it")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line_number}: not UTF-8 text; save the file as UTF-8") from error


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Return the tables of `text`. Raises InputError, naming `path`, if it is not valid TOML or a key is too deep."""
    deep_key = _OVERLY_DEEP_KEY.search(text)
    if deep_key:
        line_number = get_line_number(deep_key.start(), text)
        raise InputError(f"{path}:{line_number}: a key is over the limit of {_MAX_KEY_DEPTH} dotted components")
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def find_toml_key_line(key_path: Sequence[str | int], text: str) -> int:
    """Return the line number of the key at `key_path` in TOML `text`, or of its table if the key is absent.

    The text is searched because tomllib records no positions. An integer in `key_path` indexes an array of tables.
    """
    start = 0
    end = len(text)
    for key, next_key in zip(key_path, [*key_path[1:], None], strict=False):
        if isinstance(key, int):
            continue
        escaped_key = re.escape(key)
        table_starts = [header.start() for header in re.finditer(rf"(?m)^[ \t]*\[\[\s*{escaped_key}\s*]]", text)]
        if isinstance(next_key, int) and next_key < len(table_starts):
            start, end = [*table_starts, end][next_key : next_key + 2]
            continue
        key_pattern = re.compile(rf"(?m)^[^#\n]*?(?<![\w-]){escaped_key}[\"']?\s*[=.\]]")
        line_start = text.rfind("\n", 0, start) + 1
        key_match = key_pattern.search(text, line_start, end)
        if key_match:
            start = key_match.start()
    return get_line_number(start, text)


def get_line_number(position: int, text: str) -> int:
    """Return the number, starting at 1, of the line that contains `text[position]`."""
    return text.count("\n", 0, position) + 1
