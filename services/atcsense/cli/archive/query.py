"""The search options that `search` and `export` share, and iteration over a search's pages."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated

import typer
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from atcsense.archive.limits import MAX_PAGE_SIZE
from atcsense.cli.archive.location import EventSource
from atcsense.cli.options import parse_time
from atcsense.pipeline.transcriber import assume_utc
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchResult
from atcsense.v1.event_pb2 import Role
from atcsense.v1.follow_pb2 import AlertKind
from atcsense.v1.instruction_pb2 import Intent

_ANY_ALERT = "any"


def _build_labels(enum: EnumTypeWrapper) -> dict[str, str]:
    """Return the name of each specified value of `enum` by its label: "ALERT_KIND_WRONG_VALUE" by "wrong-value"."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return {name.removeprefix(prefix).lower().replace("_", "-"): name for name, number in enum.items() if number}


_ROLE_NAMES = _build_labels(Role)
_INTENT_NAMES = _build_labels(Intent)
_ALERT_KIND_NAMES = _build_labels(AlertKind)

StartTime = Annotated[
    datetime | None,
    typer.Option(
        "--from", parser=parse_time, metavar="TIME", help="The earliest time, in ISO 8601. UTC unless it has an offset."
    ),
]
EndTime = Annotated[
    datetime | None, typer.Option("--to", parser=parse_time, metavar="TIME", help="The end time, which is excluded.")
]
Callsign = Annotated[
    str | None, typer.Option(help="A flight's callsign. Its short forms and replies match too, marked as inferred.")
]
ChannelNames = Annotated[list[str] | None, typer.Option("--channel", help="A channel's name. May be repeated.")]
RoleLabel = Annotated[str | None, typer.Option("--role", help=f"The speaker: {' or '.join(_ROLE_NAMES)}.")]
IntentLabels = Annotated[
    list[str] | None,
    typer.Option("--intent", help="An instruction's intent, such as descend or cleared-land. May be repeated."),
]
AlertLabels = Annotated[
    list[str] | None,
    typer.Option("--alert", help=f"An alert: {', '.join(_ALERT_KIND_NAMES)} or {_ANY_ALERT}. May be repeated."),
]
Words = Annotated[
    str | None, typer.Option(help="Consecutive words, in English or Mandarin. Commas separate required phrases.")
]


def build_request(
    *,
    start_time: datetime | None,
    end_time: datetime | None,
    callsign: str | None,
    channel_names: Sequence[str] | None,
    role_label: str | None,
    intent_labels: Sequence[str] | None,
    alert_labels: Sequence[str] | None,
    words: str | None,
) -> SearchEventsRequest:
    """Return the request for the values of the options. Raises typer.BadParameter if one is invalid."""
    # An empty filter, such as an unset shell variable, would otherwise match every event.
    for option_name, text in (("--callsign", callsign), ("--words", words)):
        if text is not None and not text.strip():
            raise typer.BadParameter(f"{option_name} is empty")
    if _ANY_ALERT in map(str.lower, alert_labels or ()):
        alert_labels = list(_ALERT_KIND_NAMES)
    try:
        return SearchEventsRequest(
            start_time=assume_utc(start_time),
            end_time=assume_utc(end_time),
            callsign=callsign,
            channels=channel_names,
            role=None if role_label is None else _parse_label(role_label, _ROLE_NAMES, "--role"),
            intents=[_parse_label(label, _INTENT_NAMES, "--intent") for label in intent_labels or ()],
            alert_kinds=[_parse_label(label, _ALERT_KIND_NAMES, "--alert") for label in alert_labels or ()],
            words=words,
        )
    except UnicodeError:
        raise typer.BadParameter("--callsign, --channel and --words must be valid UTF-8") from None


def describe_request(request: SearchEventsRequest) -> dict[str, str]:
    """Return the filters of `request` that are set, by their display name."""
    filters = {
        "Callsign": request.callsign,
        "From": request.start_time.ToJsonString() if request.HasField("start_time") else "",
        "To (excluded)": request.end_time.ToJsonString() if request.HasField("end_time") else "",
        "Channels": ", ".join(request.channels),
        "Speaker": _join_labels(Role, [request.role]),
        "Intents": _join_labels(Intent, request.intents),
        "Alerts": _join_labels(AlertKind, request.alert_kinds),
        "Words": request.words,
    }
    return {name: value for name, value in filters.items() if value}


def iter_results(source: EventSource, request: SearchEventsRequest) -> Iterator[SearchResult]:
    """Yield every result of `request`, with one page in memory."""
    page_request = SearchEventsRequest(page_size=MAX_PAGE_SIZE)
    page_request.MergeFrom(request)
    while True:
        page = source.search(page_request)
        yield from page.results
        if not page.next_cursor:
            return
        page_request.cursor = page.next_cursor


def _parse_label(label: str, names_by_label: Mapping[str, str], option_name: str) -> str:
    name = names_by_label.get(label.lower().replace("_", "-"))
    if name is None:
        raise typer.BadParameter(f"{option_name} is one of {', '.join(names_by_label)}")
    return name


def _join_labels(enum: EnumTypeWrapper, numbers: Sequence[int]) -> str:
    return ", ".join(label for label, name in _build_labels(enum).items() if enum.Value(name) in numbers)
