"""The `atcsense transcribe` command."""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from atcsense.cli import options
from atcsense.cli.archive.location import get_location
from atcsense.cli.batch import process_batch, process_manifest
from atcsense.cli.formatting import EventPrinter
from atcsense.cli.terminal import create_progress, make_printable
from atcsense.cli.transcriber_factory import TRANSCRIBER_SETTINGS, create_transcriber
from atcsense.cli.with_settings import with_settings
from atcsense.core.settings import Settings
from atcsense.core.site import Site
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.transcriber import Transcriber


@with_settings(*TRANSCRIBER_SETTINGS)
def transcribe_recordings(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Recordings: WAV, FLAC, MP3, Opus, M4A and others.")
    ] = None,
    manifest_path: options.Manifest = None,
    as_json: options.AsJson = False,
    channel_name: options.ChannelName = "",
    start_time: options.Time = None,
    raw: options.Raw = None,
    threads: options.Threads = 1,
    is_followed: options.Follow = False,
    is_stored: Annotated[
        bool, typer.Option("--store", help="Add the events and their audio to the archive of `atcsense serve`.")
    ] = False,
    archive_location: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="Like --store, for the archive in this directory or postgresql:// URL."),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Convert recordings into events."""
    if bool(files) == bool(manifest_path):
        raise typer.BadParameter("specify either recordings or --manifest")
    if start_time and len(files or []) != 1:
        raise typer.BadParameter(options.START_TIME_USAGE)
    if archive_location == "":
        raise typer.BadParameter("--archive-location is empty")
    is_stored = is_stored or archive_location is not None
    if is_stored and is_followed:
        raise typer.BadParameter("a server archives the events of --follow itself; omit --store and --archive-location")
    transcriber, site = create_transcriber(settings, channel_name, is_followed, threads)
    with transcriber, ExitStack() as stack:
        if isinstance(transcriber, Engine):
            transcriber.prepare()
            gc.freeze()  # collecting the model's and the libraries' objects at exit would take 10% of a short run
        if is_stored:
            location = archive_location or get_location(settings)
            transcriber = stack.enter_context(_store_events(transcriber, location, site, settings.archive_audio))
        printer = EventPrinter(as_json, site)
        if manifest_path:
            transcribe_row = partial(transcriber.transcribe_row, channel=channel_name, raw=raw)
            process_manifest(manifest_path, "audio", transcribe_row, printer)
            return

        def transcribe_file(path: Path) -> None:
            with create_progress() as progress:
                task_id = progress.add_task(make_printable(path.name), total=None)
                events = transcriber.transcribe(
                    path,
                    channel=channel_name,
                    start_time=start_time,
                    raw=raw,
                    on_progress=lambda completed, total: progress.update(task_id, completed=completed, total=total),
                )
                for event in events:
                    printer.print_event(event)

        process_batch(files or [], transcribe_file)


@contextmanager
def _store_events(
    transcriber: Transcriber, location: str | Path, site: Site, store_audio: bool
) -> Iterator[Transcriber]:
    """Yield a transcriber that adds its events to the archive at `location`, and finally report their number."""
    # Imported lazily: SQLAlchemy would slow every other run.
    from atcsense.archive.store import Archive
    from atcsense.cli.archive.backfill import ArchivingTranscriber

    with (
        Archive.open(location, store_audio=store_audio) as archive,
        ArchivingTranscriber(transcriber, archive, site) as archiver,
    ):
        try:
            yield archiver
        finally:
            summary = f"{archive.database.name} (events: {archiver.event_count}, new: {archiver.new_event_count})"
            print(f"atcsense: stored in {make_printable(summary)}", file=sys.stderr)
