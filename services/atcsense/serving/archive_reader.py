"""The queries that the gateway passes to an archive."""

from typing import NoReturn, Protocol

from atcsense.errors import UnavailableError
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchEventsResponse
from atcsense.v1.follow_pb2 import Clearance


class ArchiveReader(Protocol):
    """An archive in this process or in another. Each method raises UnavailableError if it is unreachable."""

    def search(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of results. Raise InputError if `request` is invalid."""

    def get_audio(self, event_id: str) -> bytes:
        """Return an event's audio as an Ogg Opus file. Raise NotFoundError if there is none."""

    def get_clearance(self, callsign: str, time: float) -> Clearance:
        """Return a flight's clearance at `time`, in seconds since 1970. Raise NotFoundError if it had none."""


class MissingArchive:
    """The ArchiveReader of a server that has no archive. Each method raises UnavailableError."""

    def _raise_error(self, *_arguments: object, **_keyword_arguments: object) -> NoReturn:
        raise UnavailableError(
            "this server has no archive: with Kafka it needs --archive, the address of `atcsense serve archive`;"
            " without Kafka it needs an --archive-days above 0, and no --follow"
        )

    search = _raise_error
    get_audio = _raise_error
    get_clearance = _raise_error
