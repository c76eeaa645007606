"""Reads and writes messages as JSON Lines, with the field names of the protos."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from google.protobuf import json_format
from google.protobuf.message import Message

from atcsense.errors import InputError
from atcsense.v1.event_pb2 import Event

MAX_LINE_BYTES = 4 * 2**20


def to_json(message: Message) -> str:
    """Return `message` as one line of JSON, including fields that have their default value."""
    fields = json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    return json.dumps(fields, ensure_ascii=False)


def read_event_file(path: Path) -> Iterator[Event]:
    """Yield the events in `path`, or in standard input if `path` is `-`. Raises InputError if it cannot be read."""
    is_stdin = str(path) == "-"
    try:
        with sys.stdin.buffer if is_stdin else path.open("rb") as file:
            yield from read_events(file, "<stdin>" if is_stdin else str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error


def read_events(file: BinaryIO, name: str) -> Iterator[Event]:
    """Yield each event as soon as its line is complete, so that `file` can be a live pipe.

    Raises InputError, with `name` and the line number, for a line that is not an event.
    """
    lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    for line_number, line in enumerate(lines, 1):
        if line.strip():
            yield _parse_event(line, f"{name}:{line_number}")


def _parse_event(line: bytes, location: str) -> Event:
    error_prefix = f"{location}: not an event in the format of `transcribe --json` and `understand --json`"
    try:
        event = json_format.Parse(line.decode("utf-8-sig"), Event(), ignore_unknown_fields=True)
    except (json_format.ParseError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{error_prefix} ({cause})") from error
    # Unknown fields are ignored for forward compatibility, so any JSON object parses. Without this check, the rows of
    # a manifest would be accepted as empty events.
    if not (event.words or event.instructions or event.bundle):
        raise InputError(f"{error_prefix} (it has no `words`)")
    return event
