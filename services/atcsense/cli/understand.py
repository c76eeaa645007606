"""The `atcsense understand` command."""

from functools import partial
from typing import Annotated

import typer

from atcsense.cli import options
from atcsense.cli.batch import process_manifest
from atcsense.cli.formatting import EventPrinter
from atcsense.cli.transcriber_factory import TRANSCRIBER_SETTINGS, create_transcriber
from atcsense.cli.with_settings import with_settings
from atcsense.core.settings import Settings


@with_settings(*TRANSCRIBER_SETTINGS)
def understand_text(
    text: Annotated[
        list[str] | None, typer.Argument(help="One transmission, as spoken words or in written form, such as FL120.")
    ] = None,
    manifest_path: options.Manifest = None,
    as_json: options.AsJson = False,
    channel_name: options.ChannelName = "",
    time: options.Time = None,
    threads: options.Threads = 1,
    is_followed: options.Follow = False,
    *,
    settings: Settings,
) -> None:
    """Convert text into an event."""
    if bool(text) == bool(manifest_path):
        raise typer.BadParameter("specify either text or --manifest")
    if time and manifest_path:
        raise typer.BadParameter("--time is for one text; in a manifest, set `time` in each row")
    transcriber, site = create_transcriber(settings, channel_name, is_followed, threads)
    with transcriber:
        printer = EventPrinter(as_json, site)
        if manifest_path:
            process_manifest(manifest_path, "text", partial(transcriber.understand_row, channel=channel_name), printer)
        else:
            printer.print_event(transcriber.understand(" ".join(text or []), channel=channel_name, time=time))
