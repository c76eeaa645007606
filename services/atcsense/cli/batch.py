"""Processes a batch of inputs, and continues after an invalid one."""

from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import typer

from atcsense.cli.formatting import EventPrinter
from atcsense.cli.terminal import create_progress, print_error
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow, read_manifest
from atcsense.v1.event_pb2 import Event


def process_batch[Item](items: Iterable[Item], process_item: Callable[[Item], None]) -> None:
    """Call `process_item` on each item, and print each InputError. If there was one, finally exit with status 1."""
    has_failed = False
    for item in items:
        try:
            process_item(item)
        except InputError as error:
            print_error(error)
            has_failed = True
    if has_failed:
        raise typer.Exit(1)


def process_manifest(
    manifest_path: Path, required_field: str, create_event: Callable[[ManifestRow], Event], printer: EventPrinter
) -> None:
    """Print the event of each row, in the manifest's order. Exit with status 1 at the end if a row was invalid.

    `required_field` is "audio" or "text". Audio rows are processed by file and start time, so that each file is decoded
    once. Raises InputError if the manifest itself is invalid.
    """
    rows = read_manifest(manifest_path, required_field)
    unprinted_row_ids = deque(row.id for row in rows)
    events_by_row_id: dict[str, Event | None] = {}  # None for a row that failed
    if required_field == "audio":
        audio_paths = dict.fromkeys(row.audio for row in rows)
        file_indices = {path: index for index, path in enumerate(audio_paths)}
        rows.sort(key=lambda row: (file_indices[row.audio], row.start))

    def process_row(row: ManifestRow) -> None:
        events_by_row_id[row.id] = None
        try:
            events_by_row_id[row.id] = create_event(row)
        except InputError as error:
            raise InputError(f"{manifest_path}: row {row.id!r}: {error}") from error
        finally:
            while unprinted_row_ids and unprinted_row_ids[0] in events_by_row_id:
                event = events_by_row_id.pop(unprinted_row_ids.popleft())
                if event is not None:
                    printer.print_event(event)

    with create_progress() as progress:
        process_batch(progress.track(rows, description=manifest_path.name), process_row)
