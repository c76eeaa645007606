"""The `atcsense operations` command group, and its `count` command."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from atcsense.audio.files import RawFormat
from atcsense.cli import options
from atcsense.cli.input_discovery import find_inputs, is_event_file
from atcsense.cli.terminal import create_progress, make_printable, print_error
from atcsense.core.json_lines import read_event_file
from atcsense.core.site import Channel, Site
from atcsense.errors import InputError, format_validation_error
from atcsense.follow.operations.airport_codes import split_airport_values
from atcsense.follow.operations.totals import compute_totals, convert_to_local_time, find_shared_channels
from atcsense.pipeline.engine import Engine
from atcsense.v1.event_pb2 import Event

if TYPE_CHECKING:
    from atcsense.follow.operations.counter import OperationCounter

commands = typer.Typer(no_args_is_help=True, help="Count landings and takeoffs.")
for entry_point in entry_points(group="atcsense.operations_commands"):
    commands.add_typer(entry_point.load())

_DEFAULT_OUTPUT_DIRECTORY = Path("operations")
_MAX_LISTED_FILE_COUNT = 3
_MAX_CHANNEL_NAME_LENGTH = 100


@dataclass
class _InputProblems:
    """The input files that failed or had no events."""

    error_messages: list[str] = field(default_factory=list)
    empty_event_files: list[str] = field(default_factory=list)


@commands.command("count")
def count_operations(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="Recordings, event files, or directories of them; - reads events from standard input."),
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for counts.csv, operations.csv and report.html.")
    ] = _DEFAULT_OUTPUT_DIRECTORY,
    site_path: options.SiteFile = None,
    channel_name: options.ChannelName = "",
    airport_values: Annotated[
        list[str] | None,
        typer.Option(
            "--airport",
            help="The airport's code, or the name that pilots use, which excludes other airports. May be repeated.",
        ),
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="The airport's time zone, such as America/Chicago.")] = None,
    flights: options.Flights = None,
    start_time: options.Time = None,
    raw: options.Raw = None,
    as_json: options.AsJson = False,
    model: options.Model = None,
    threads: options.Threads = 1,
) -> None:
    """Count landings and takeoffs, and write CSV files and an HTML report."""
    from atcsense.follow.operations.counter import OperationCounter  # sqlite3 would slow every other command

    site, channels = _load_counted_channels(site_path, channel_name, airport_values or [], timezone)
    first_channel = next(iter(channels.values()))
    paths = find_inputs(inputs, first_channel.file_names or site.file_names)
    if start_time and (len(paths) != 1 or is_event_file(paths[0])):
        raise typer.BadParameter(options.START_TIME_USAGE)
    if flights and all(map(is_event_file, paths)):
        raise typer.BadParameter("--flights is for recordings; events already contain their surveillance data")
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{output_directory}: {error.strerror}; specify a writable directory") from error

    counter = OperationCounter(site if site_path else None, list(channels.values()), channel_name)
    with ExitStack() as stack:

        @cache
        def get_engine() -> Engine:
            return stack.enter_context(Engine(flights=flights or (), site=site, model=model, threads=threads))

        problems = _count_files(counter, paths, get_engine, channel_name, start_time, raw)
    _check_event_counts(counter, problems, len(paths))
    _report_operations(counter, channels, problems.error_messages, output_directory, as_json)
    raise typer.Exit(1 if problems.error_messages else 0)


def _load_counted_channels(
    site_path: Path | None, channel_name: str, airport_values: list[str], timezone: str | None
) -> tuple[Site, dict[str, Channel]]:
    """Return the site with the options applied, and the channels to count, by name."""
    if site_path:
        site = Site.load(site_path)
    else:
        default_name = channel_name[:_MAX_CHANNEL_NAME_LENGTH].strip() or "radio"
        site = Site(channels=[Channel(name=default_name, self_announce=True)])
    if channel_name:
        selected_channels = [site.resolve_channel(channel_name)]
    else:
        selected_channels = [channel for channel in site.channels if channel.self_announce]
    if not selected_channels:
        raise InputError(f"{site_path}: no channel has `self_announce = true`; mark one, or name it with --channel")
    if airport_values and len(selected_channels) > 1:
        raise InputError("--airport is for one channel; name it with --channel")

    airport_code, airport_names = split_airport_values(airport_values)
    values = {"airport": airport_code, "airport_names": airport_names, "timezone": timezone, "self_announce": True}
    overrides = {key: value for key, value in values.items() if value}
    try:
        counted_channels = {
            channel.name: Channel.model_validate(dict(channel) | overrides) for channel in selected_channels if channel
        }
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from error
    all_channels = [counted_channels.get(channel.name, channel) for channel in site.channels]
    return site.model_copy(update={"channels": all_channels}), counted_channels


def _count_files(
    counter: OperationCounter,
    paths: Sequence[Path],
    get_engine: Callable[[], Engine],
    channel_name: str,
    start_time: datetime | None,
    raw: RawFormat | None,
) -> _InputProblems:
    """Add the events of each file to `counter`. An invalid file is reported, and the others are still counted."""
    problems = _InputProblems()
    with create_progress() as progress:
        for path in progress.track(paths, description="Counting"):
            # Outside the `try`: an invalid feed or model must end the command, not count as an error of this file.
            engine = None if is_event_file(path) else get_engine()
            try:
                if engine:
                    events = engine.transcribe(path, channel=channel_name, start_time=start_time, raw=raw)
                    _add_events(counter, events, path)
                elif _add_events(counter, read_event_file(path), path) == 0:
                    problems.empty_event_files.append(str(path))
            except InputError as error:
                print_error(error)
                problems.error_messages.append(str(error))
    return problems


def _add_events(counter: OperationCounter, events: Iterable[Event], path: Path) -> int:
    """Add `events` to `counter`, and return their number."""
    event_count = 0
    for event in events:
        counter.add_event(event, str(path))
        event_count += 1
    return event_count


def _check_event_counts(counter: OperationCounter, problems: _InputProblems, file_count: int) -> None:
    """Warn of skipped events and empty files. Raises InputError if a failure left no event to count."""
    for channel_name, event_count in counter.other_channel_counts.items():
        print_error(f"left out {event_count} events of {channel_name}, which is not a counted channel")
    empty_files = problems.empty_event_files
    if empty_files:
        file_list = ", ".join(empty_files[:_MAX_LISTED_FILE_COUNT])
        if len(empty_files) > _MAX_LISTED_FILE_COUNT:
            file_list += f" and {len(empty_files) - _MAX_LISTED_FILE_COUNT} more"
        print_error(f"there are no events in {file_list}")
    # One empty file among others is a period with no traffic. If all are empty, their producer has probably failed.
    has_failure = problems.error_messages or counter.other_channel_counts or len(empty_files) == file_count
    if has_failure and not counter.event_count:
        raise InputError("there was nothing to count, so no report was written")


def _report_operations(
    counter: OperationCounter,
    channels: Mapping[str, Channel],
    error_messages: Sequence[str],
    output_directory: Path,
    as_json: bool,
) -> None:
    """Write the report files, and print the totals."""
    from atcsense.follow.operations.report import REPORT_FILE_NAMES, write_report  # Jinja is slow to import

    operations = convert_to_local_time(counter.finish(), channels)
    for channel_name, airfields in find_shared_channels(operations, channels).items():
        print_error(f"{channel_name}: these counts are of {', '.join(airfields)} together; select one with --airport")
    if counter.excluded_counts["elsewhere"] and not operations:
        names = ", ".join(name for channel in channels.values() for name in channel.airport_names)
        print_error(f"no operation was at {names}; check that --airport or `airport_names` is what pilots say")
    try:
        write_report(operations, channels, counter.excluded_counts, error_messages, output_directory)
    except OSError as error:
        raise InputError(f"cannot write the report in {output_directory}: {error.strerror}") from error

    totals = compute_totals(operations) | {name: counter.excluded_counts[name] for name in ("go_arounds", "elsewhere")}
    if as_json:
        print(json.dumps(totals))
    else:
        print(", ".join(f"{name.replace('_', ' ')} {count}" for name, count in totals.items()))
        print(make_printable(str(output_directory / REPORT_FILE_NAMES[-1])))
