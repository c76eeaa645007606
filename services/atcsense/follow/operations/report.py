"""Writes counted operations as two CSV files and one self-contained HTML page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta, tzinfo
from itertools import groupby
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from atcsense.core.atomic_files import atomic_write
from atcsense.core.csv_files import CSV_ENCODING, write_csv_rows
from atcsense.core.site import Channel
from atcsense.follow.operations.totals import (
    COLUMNS,
    LocalOperation,
    compute_grouped_totals,
    compute_totals,
    format_clock_time,
)
from atcsense.v1.operation_pb2 import OperationCall

REPORT_FILE_NAMES = "counts.csv", "operations.csv", "report.html"

_OPERATION_COLUMNS = (
    "id",
    "channel",
    "time",
    "operation",
    "callsign",
    "runway",
    "touch_and_go",
    "uncertain",
    "doubts",
    "confirmed",
    "airport",
    "sources",
    "calls",
    "time_uncertainty_seconds",
)


def write_report(
    operations: Sequence[LocalOperation],
    channels: Mapping[str, Channel],
    excluded_counts: Mapping[str, int],
    input_errors: Sequence[str],
    output_directory: Path,
) -> None:
    """Write the files of `REPORT_FILE_NAMES` to `output_directory`.

    `input_errors` describes the inputs that were not read completely. The page lists them, as the counts are too low.
    """
    counts_path, operations_path, page_path = (output_directory / name for name in REPORT_FILE_NAMES)
    grouped_totals = compute_grouped_totals(
        operations, lambda local: (local.operation.channel, local.day, local.hour, local.runway)
    )
    count_rows = ([*key, *totals.values()] for key, totals in grouped_totals.items())
    _write_csv(counts_path, ["channel", "day", "hour", "runway", *COLUMNS], count_rows)
    _write_csv(operations_path, _OPERATION_COLUMNS, map(_build_operation_row, operations))

    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    sections = [
        _build_section(channel, [local for local in operations if local.operation.channel == name])
        for name, channel in channels.items()
    ]
    page_chunks = environment.get_template("report.html.jinja").generate(
        sections=sections,
        columns=COLUMNS,
        excluded_counts=excluded_counts,
        input_errors=input_errors,
        format_call_time=_format_call_time,
    )
    with _open_atomically(page_path, "utf-8") as file:
        file.writelines(page_chunks)


def _build_section(channel: Channel, operations: Sequence[LocalOperation]) -> dict[str, object]:
    """Return the template's variables for one channel."""
    tables = {
        "Day": compute_grouped_totals(operations, lambda local: (local.day,)),
        "Hour": compute_grouped_totals(operations, lambda local: (local.hour,)),
        "Runway": compute_grouped_totals(operations, lambda local: (local.runway,)),
    }
    if not channel.airport_names:
        tables["Airfield named"] = compute_grouped_totals(
            operations, lambda local: (local.operation.airport or "none",)
        )
    days = [(day, list(group)) for day, group in groupby(operations, lambda local: local.day)]
    return {"channel": channel, "totals": compute_totals(operations), "tables": tables, "days": days}


def _build_operation_row(local_operation: LocalOperation) -> list[object]:
    """Return the values of `_OPERATION_COLUMNS`."""
    operation = local_operation.operation
    return [
        operation.id,
        operation.channel,
        local_operation.time.isoformat(timespec="seconds") if local_operation.time else "",
        local_operation.kind,
        operation.callsign,
        operation.runway,
        _format_boolean(operation.touch_and_go),
        _format_boolean(bool(operation.doubts)),
        "; ".join(local_operation.doubts),
        _format_boolean(operation.confirmed),
        operation.airport,
        " | ".join(dict.fromkeys(call.source for call in operation.calls if call.source)),
        " | ".join(call.text for call in operation.calls),
        operation.time_uncertainty.ToSeconds(),
    ]


def _format_boolean(value: bool) -> str:
    return "yes" if value else "no"


def _format_call_time(call: OperationCall, timezone: tzinfo) -> str:
    if call.HasField("start_time"):
        return format_clock_time(call.start_time.ToDatetime(timezone), call.time_uncertainty.ToSeconds())
    return f"+{timedelta(seconds=call.offset.seconds)}" if call.HasField("offset") else ""


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with _open_atomically(path, CSV_ENCODING) as file:
        write_csv_rows(file, [header, *rows])


@contextmanager
def _open_atomically(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file that atomically replaces `path` when the block ends."""
    with (
        atomic_write(path) as temporary_path,
        temporary_path.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        yield file
