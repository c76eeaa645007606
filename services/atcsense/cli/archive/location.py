"""Finds the archive that a command or a server uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

import typer
from platformdirs import user_state_path

from atcsense.core.network import parse_address
from atcsense.core.settings import Settings
from atcsense.errors import InputError
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchEventsResponse

# Servers on these hosts compete for the same port, and a change from one to another must keep the archive.
_EQUIVALENT_HOSTS = {"127.0.0.1", "localhost", "0.0.0.0", "::"}


class EventSource(Protocol):
    """An archive, or a client of a server that has one."""

    def search(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of results. Raises InputError if `request` is invalid."""

    def get_audio(self, event_id: str) -> bytes:
        """Return an event's audio as an Ogg Opus file. Raises NotFoundError if there is none."""


def get_default_directory(listen_address: str) -> Path:
    """Return the archive's directory for a server on `listen_address`. Servers that can run together get their own."""
    host, port = parse_address(listen_address)
    name = str(port) if host in _EQUIVALENT_HOSTS else f"{quote(host, safe='')}-{port}"
    return user_state_path("atcsense") / "archive" / name


def get_location(settings: Settings) -> str | Path:
    """Return `settings.archive_location`, or else the directory that `atcsense serve` uses with `settings`."""
    if settings.archive_location:
        return settings.archive_location.get_secret_value()
    return get_default_directory(settings.listen)


@contextmanager
def open_event_source(settings: Settings) -> Iterator[EventSource]:
    """Yield a client of `settings.server` if it is set, and otherwise the archive. Raises InputError if there is none.

    gRPC and SQLAlchemy are imported here, since they would slow every other command.
    """
    if settings.server and settings.archive_location:
        raise typer.BadParameter("set either --server or --archive-location, including their environment variables")
    if settings.server:
        from atcsense.transport.rpc.client import Client
        from atcsense.transport.rpc.security import Credentials

        with Client(settings.server, Credentials.from_settings(settings)) as client:
            yield client
        return
    from atcsense.archive.store import Archive

    location = get_location(settings)
    if isinstance(location, Path) and not location.exists():
        raise InputError(
            f"`atcsense serve` has no archive in {location}; set --server HOST:PORT, or --archive-location DIRECTORY"
        )
    with Archive.open(location, create=False) as archive:
        yield archive
