"""Finds the input files of `atcsense operations count`, and distinguishes event files from recordings."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from atcsense.audio import file_names
from atcsense.core.json_lines import read_event_file
from atcsense.core.name_pattern import FileNaming
from atcsense.errors import InputError

_EVENT_FILE_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_IGNORED_SUFFIXES = {".tmp", ".part", ".csv", ".html", ".toml", ".md", ".db", ".ini"}
# Event files may have these suffixes, but so may the logs and settings files in a directory of recordings.
_AMBIGUOUS_SUFFIXES = {".json", ".txt", ".log"}
_FORMAT_DETECTION_BYTES = 64


def find_inputs(paths: Sequence[Path], naming: FileNaming) -> list[Path]:
    """Return the files in `paths` and in its directories, without duplicates.

    They are sorted by the start time in their names, so that a recorded feed is read only once. Raises InputError if a
    directory contains no input.
    """
    files_by_resolved_path = {}
    for path in paths:
        for file in _list_directory_inputs(path) if path.is_dir() else [path]:
            files_by_resolved_path[file.resolve()] = file
    return sorted(files_by_resolved_path.values(), key=lambda file: str(file_names.parse_start_time(file, naming)))


def is_event_file(path: Path) -> bool:
    """Return whether `path` is standard input or a file of JSON events, as opposed to a recording."""
    if str(path) == "-" or path.suffix.lower() in _EVENT_FILE_SUFFIXES:
        return True
    try:
        if not path.is_file():  # a pipe cannot be read twice
            return False
        with path.open("rb") as file:
            first_bytes = file.read(_FORMAT_DETECTION_BYTES)
    except OSError:  # the error is reported when the file is opened as a recording
        return False
    return first_bytes.decode("utf-8-sig", "ignore").lstrip().startswith('{"')


def _list_directory_inputs(directory: Path) -> list[Path]:
    visible_paths = (path for path in directory.rglob("*") if not _is_hidden(path.relative_to(directory)))
    files = sorted(path for path in visible_paths if path.is_file() and _is_input(path))
    if not files:
        raise InputError(f"{directory}: the directory contains no recordings and no events")
    return files


def _is_hidden(relative_path: Path) -> bool:
    return any(component.startswith(".") for component in relative_path.parts)


def _is_input(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix not in _AMBIGUOUS_SUFFIXES:
        return suffix not in _IGNORED_SUFFIXES
    with suppress(InputError):
        return next(read_event_file(path), None) is not None
    return False
