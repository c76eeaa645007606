"""The `atcsense watch` command."""

import threading
from functools import partial
from typing import Annotated

import typer

from atcsense.cli import options
from atcsense.cli.formatting import INDENT, describe_event, describe_update
from atcsense.cli.terminal import make_printable
from atcsense.cli.with_settings import CLIENT_SETTINGS, with_settings
from atcsense.core.json_lines import to_json
from atcsense.core.settings import Settings
from atcsense.v1.follow_pb2 import Update
from atcsense.v1.gateway_pb2 import Notice

_NOTICE_TYPES = [field.name for field in Notice.DESCRIPTOR.oneofs_by_name["content"].fields]
_CONNECT_TIMEOUT_SECONDS = 60  # the server may still be starting


@with_settings("server", *CLIENT_SETTINGS)
def watch_server(
    channel_names: Annotated[
        list[str] | None, typer.Option("--channel", help="Print only this channel. May be repeated.")
    ] = None,
    notice_types: Annotated[
        list[str] | None,
        typer.Option("--kind", help=f"Print only this type of notice: {', '.join(_NOTICE_TYPES)}. May be repeated."),
    ] = None,
    cursor: Annotated[str, typer.Option(help="Resume after the notice with this cursor.", show_default=False)] = "",
    as_json: options.AsJson = False,
    *,
    settings: Settings,
) -> None:
    """Print a server's events, clearances, alerts and operations in real time."""
    # Imported lazily: gRPC would slow every other command.
    from atcsense.core.retry import retry_transient_errors
    from atcsense.transport.rpc.client import Client
    from atcsense.transport.rpc.security import Credentials

    if any(name.lower() not in _NOTICE_TYPES for name in notice_types or ()):
        raise typer.BadParameter(f"--kind is one of {', '.join(_NOTICE_TYPES)}")
    with Client(settings.server or Settings().listen, Credentials.from_settings(settings)) as client:
        subscribe = partial(client.subscribe, channel_names or (), notice_types or (), cursor)
        for notice in retry_transient_errors(subscribe, threading.Event(), _CONNECT_TIMEOUT_SECONDS):
            print(to_json(notice) if as_json else _describe_notice(notice))


def _describe_notice(notice: Notice) -> str:
    notice_type = notice.WhichOneof("content") or ""
    if notice_type == "event":
        return f"{make_printable(notice.event.channel or notice.event.source)}\n{describe_event(notice.event)}"
    update = Update(**{notice_type: getattr(notice, notice_type)})
    return INDENT + make_printable(describe_update(update))
