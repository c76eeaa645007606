"""The `atcsense search` and `atcsense export` commands."""

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from atcsense.archive.limits import MAX_PAGE_SIZE
from atcsense.cli import options
from atcsense.cli.archive import query
from atcsense.cli.archive.location import open_event_source
from atcsense.cli.archive.transcript import INFERENCE_NOTES, describe_alerts
from atcsense.cli.formatting import INDENT, describe_event
from atcsense.cli.terminal import make_printable
from atcsense.cli.with_settings import CLIENT_SETTINGS, with_settings
from atcsense.core.json_lines import to_json
from atcsense.core.settings import Settings
from atcsense.v1.archive_pb2 import SearchResult
from atcsense.v1.event_pb2 import Event

_SOURCE_SETTINGS = ("archive_location", "server", *CLIENT_SETTINGS)


@with_settings(*_SOURCE_SETTINGS)
def search_archive(
    callsign: query.Callsign = None,
    start_time: query.StartTime = None,
    end_time: query.EndTime = None,
    channel_names: query.ChannelNames = None,
    role_label: query.RoleLabel = None,
    intent_labels: query.IntentLabels = None,
    alert_labels: query.AlertLabels = None,
    words: query.Words = None,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Reverse the order.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**12, help="The maximum number of events.  [default: all]")
    ] = None,
    as_json: options.AsJson = False,
    *,
    settings: Settings,
) -> None:
    """Print the archived events that match every filter. By default, the archive is that of `atcsense serve`."""
    request = query.build_request(
        start_time=start_time,
        end_time=end_time,
        callsign=callsign,
        channel_names=channel_names,
        role_label=role_label,
        intent_labels=intent_labels,
        alert_labels=alert_labels,
        words=words,
    )
    request.newest_first = newest_first
    request.page_size = min(limit or MAX_PAGE_SIZE, MAX_PAGE_SIZE)
    previous_heading = None
    with open_event_source(settings) as source:
        for result in islice(query.iter_results(source, request), limit):
            heading = f"{result.time.ToDatetime():%F} {result.event.channel or result.event.source}".rstrip()
            if heading != previous_heading and not as_json:
                print(make_printable(heading))
            previous_heading = heading
            print(to_json(result) if as_json else _describe_result(result))
    if previous_heading is None:
        print("atcsense: no archived event matches", file=sys.stderr)


@with_settings(*_SOURCE_SETTINGS)
def export_package(
    output_directory: Annotated[Path, typer.Argument(metavar="DIRECTORY", help="It must not exist.")],
    callsign: query.Callsign = None,
    start_time: query.StartTime = None,
    end_time: query.EndTime = None,
    channel_names: query.ChannelNames = None,
    role_label: query.RoleLabel = None,
    intent_labels: query.IntentLabels = None,
    alert_labels: query.AlertLabels = None,
    words: query.Words = None,
    *,
    settings: Settings,
) -> None:
    """Write the transcript, audio and checksums of the archived events that match every filter."""
    from atcsense.cli.archive.package import write_package  # Jinja is slow to import

    request = query.build_request(
        start_time=start_time,
        end_time=end_time,
        callsign=callsign,
        channel_names=channel_names,
        role_label=role_label,
        intent_labels=intent_labels,
        alert_labels=alert_labels,
        words=words,
    )
    with open_event_source(settings) as source:
        totals = write_package(source, request, output_directory)
    print(
        f"{make_printable(str(output_directory))} (transmissions: {totals.transmission_count},"
        f" inferred: {totals.inferred_count}, without audio: {totals.missing_audio_count})"
    )


def _describe_result(result: SearchResult) -> str:
    event = Event()
    event.CopyFrom(result.event)
    event.start_time.CopyFrom(result.time)  # the time that the results are filtered and ordered by
    notes = describe_alerts(result)
    if result.callsign_match in INFERENCE_NOTES:
        notes.insert(0, f"({INFERENCE_NOTES[result.callsign_match]})")
    lines = [*describe_event(event).split("\n", 1), *(INDENT + note for note in notes)]
    return "\n".join(map(make_printable, lines))
