"""The `atcsense follow` command."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from atcsense.cli import options
from atcsense.cli.formatting import describe_update
from atcsense.cli.terminal import make_printable
from atcsense.core.json_lines import read_event_file, to_json
from atcsense.core.site import Site
from atcsense.follow.follower import Follower
from atcsense.v1.follow_pb2 import Update


def follow_events(
    events_path: Annotated[
        Path, typer.Argument(metavar="EVENTS", help="A file of events as `--json` prints them; - is standard input.")
    ],
    as_json: options.AsJson = False,
    site_path: options.SiteFile = None,
) -> None:
    """Derive each flight's clearance, readback alerts, landings and takeoffs from events."""
    follower = Follower(Site.load(site_path) if site_path else None)
    for event in read_event_file(events_path):
        _print_updates(follower.follow(event), as_json)
    _print_updates(follower.finish(), as_json)


def _print_updates(updates: Iterable[Update], as_json: bool) -> None:
    for update in updates:
        print(to_json(update) if as_json else make_printable(describe_update(update)))
