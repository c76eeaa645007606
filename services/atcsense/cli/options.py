"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from atcsense.audio.files import RAW_ENCODINGS, RawFormat
from atcsense.errors import InputError

START_TIME_USAGE = "--start-time is for one recording; for several, put each time in the file's name"

_VALID_YEARS = range(1970, 2200)
_MAX_SAMPLE_RATE_DIGITS = 7


def parse_time(text: str) -> datetime:
    """Return the ISO 8601 time in `text`. Raises typer.BadParameter if it is malformed or implausible."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time such as 2027-01-02T14:30:00Z") from None
    if time.year not in _VALID_YEARS:
        raise typer.BadParameter(f"the year {time.year} is not between {_VALID_YEARS[0]} and {_VALID_YEARS[-1]}")
    return time


def _parse_raw_format(text: str) -> RawFormat:
    encoding, _, sample_rate = text.partition(":")
    if not (sample_rate.isascii() and sample_rate.isdigit() and len(sample_rate) <= _MAX_SAMPLE_RATE_DIGITS):
        raise typer.BadParameter("raw samples need their rate, as in s16le:8000")
    try:
        return RawFormat(encoding.lower(), int(sample_rate))
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON, one object per line.")]
Manifest = Annotated[
    Path | None, typer.Option("--manifest", help="A JSON Lines file with one transmission and its context per row.")
]
Flights = Annotated[
    list[str] | None,
    typer.Option(metavar="SOURCE", help="A flight list, a recorded feed or a feed URL. May be repeated."),
]
SiteFile = Annotated[Path | None, typer.Option("--site", help="The site file, with channels, sectors and feeds.")]
ChannelName = Annotated[
    str, typer.Option("--channel", help="The name of a channel in the site file.", show_default=False)
]
Model = Annotated[
    Path | None,
    typer.Option("--model", help="The directory of a model bundle.  [default: ATCSENSE_MODEL, or the shipped bundle]"),
]
Threads = Annotated[int, typer.Option(min=1, max=256, help="The maximum number of CPU cores to use.")]
MinConfidence = Annotated[
    float, typer.Option(min=0, max=1, help="Instructions with a lower confidence are reported as uncertain.")
]
Follow = Annotated[
    bool,
    typer.Option("--follow", help="With --server: treat the input as live, so it updates clearances and subscribers."),
]
Time = Annotated[
    datetime | None,
    typer.Option(parser=parse_time, metavar="TIME", help="An ISO 8601 time. It is UTC unless it has an offset."),
]
Raw = Annotated[
    RawFormat | None,
    typer.Option(
        parser=_parse_raw_format,
        metavar="ENCODING:RATE",
        help=f"The format of headerless audio. Encodings: {', '.join(RAW_ENCODINGS)}.",
    ),
]
