"""The Python client of the gateway's gRPC service."""

import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from math import inf

from google.protobuf.message import Message

from atcsense.audio.files import RawFormat
from atcsense.audio.samples import to_audio_format
from atcsense.core.retry import Backoff
from atcsense.core.types import Seconds
from atcsense.errors import InputError, NotFoundError, OverloadedError, UnavailableError
from atcsense.pipeline.transcriber import Transcriber, assume_utc
from atcsense.pipeline.validation import normalise_flights
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.contract import choose_event_id
from atcsense.transport.rpc.resend_buffer import ResendBuffer, StreamItem
from atcsense.transport.rpc.security import Credentials
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.archive_pb2 import GetAudioRequest, GetAudioResponse, SearchEventsRequest, SearchEventsResponse
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.follow_pb2 import Clearance
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

type _StorageResponse = pb.RecogniseResponse | pb.HearResponse | pb.UnderstandResponse | pb.UpdateFlightsResponse

_log = logging.getLogger(__name__)
_HELD_WARNING_INTERVAL_SECONDS = 30
_DEDUPLICATION_WINDOW_RESPONSES = 10_000
_MAX_STREAM_CONNECTIONS = 8
_STABLE_STREAM_SECONDS = 1.0
_FIRST_CONNECT_TIMEOUT_SECONDS = 3
_NOTICE_KINDS = [field.name for field in pb.Notice.DESCRIPTOR.oneofs_by_name["content"].fields]


class Client(Transcriber):
    """A thread-safe client with the methods of `Engine`, and methods for live audio and subscriptions.

    `timeout` is in seconds. It limits each call, and the time to resume a broken stream. If `followed` is false, the
    client's events change no clearance and reach no subscriber.

    Every method raises InputError for invalid input, and UnavailableError if the server does not respond.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        credentials: Credentials | None = None,
        *,
        timeout: Seconds = 120,
        followed: bool = True,
    ) -> None:
        super().__init__()
        self._create_connection = partial(Connection, "the server", address, credentials or Credentials())
        self._connection = self._create_connection()
        self._timeout = timeout
        self._is_unfollowed = not followed
        self._stream_connections: deque[Connection] = deque()
        self._lock = threading.Lock()
        self._held_count = 0
        self._next_held_warning_at = -inf

    @property
    def held_count(self) -> int:
        """The number of responses so far whose events or flights were only in the server's memory.

        That happens while Kafka or the follow service is down. Such a call still returns its result, and logs a
        warning. If a method leaves this count unchanged, everything that it sent is stored.
        """
        return self._held_count

    def close(self) -> None:
        """Close all connections, which ends the open streams."""
        self._timeout = 0  # prevents the interrupted streams from reconnecting
        for connection in (self._connection, *self._stream_connections):
            connection.close()
        super().close()

    def recognise(self, content: bytes, name: str = "", *, channel: str = "") -> pb.RecogniseResponse:
        """Send the audio file `content` in one call, and return its events.

        The size of `content` is limited. `transcribe` sends only a file's transmissions, and has no such limit.
        """
        request = pb.RecogniseRequest(content=content, name=name, channel=channel, unfollowed=self._is_unfollowed)
        return self._call_and_count_held(request, pb.RecogniseResponse)

    def process_audio(self, transmission: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for the audio of `transmission`."""
        request = pb.HearRequest(transmission=transmission, context=extra_context)
        request.transmission.unfollowed |= self._is_unfollowed
        return self._call_and_count_held(request, pb.HearResponse).event

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for the transcript `text`."""
        has_time = metadata.HasField("start_time")
        request = pb.UnderstandRequest(
            text=text.encode(errors="replace").decode(),
            # The client chooses the id, since the server would generate a different one for each retry.
            id=choose_event_id(metadata.id, has_time),
            channel=metadata.channel,
            time=metadata.start_time if has_time else None,
            ptt=metadata.ptt if metadata.HasField("ptt") else None,
            context=extra_context,
            unfollowed=metadata.unfollowed or self._is_unfollowed,
        )
        return self._call_and_count_held(request, pb.UnderstandResponse).event

    def add_flights(self, flights: Iterable[str | Flight]) -> None:
        """Add `flights`, given as callsigns or messages, to the server's pool."""
        self.update_flights(FlightReports(flights=normalise_flights(flights)))

    def update_flights(self, reports: FlightReports) -> None:
        """Apply `reports` to the server's pool."""
        self._call_and_count_held(pb.UpdateFlightsRequest(reports=reports), pb.UpdateFlightsResponse)

    def get_flights(self, channel: str = "", time: datetime | None = None) -> list[Flight]:
        """Return the flights in the server's pool for `channel` at `time`."""
        request = pb.ListFlightsRequest(channel=channel, time=assume_utc(time))
        return list(self._connection.call(request, pb.ListFlightsResponse, self._timeout).flights)

    def clearance(self, callsign: str, time: datetime | None = None) -> Clearance | None:
        """Return the clearance of `callsign`, now or from the archive at `time`, or None if the server has none."""
        request = pb.GetClearanceRequest(callsign=callsign, time=assume_utc(time))
        try:
            return self._connection.call(request, pb.GetClearanceResponse, self._timeout).clearance
        except NotFoundError:
            return None

    def search(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of the archived events that match `request`."""
        return self._connection.call(request, SearchEventsResponse, self._timeout)

    def get_audio(self, event_id: str) -> bytes:
        """Return an event's archived audio as an Ogg Opus file. Raises NotFoundError if there is none."""
        return self._connection.call(GetAudioRequest(event_id=event_id), GetAudioResponse, self._timeout).content

    def listen(
        self,
        audio: Iterable[StreamItem],
        raw: RawFormat,
        *,
        channel: str = "",
        source: str = "",
        start_time: datetime | None = None,
        extra: Context | None = None,
        interim_text: bool = False,
        with_repeats: bool = False,
    ) -> Iterator[pb.ListenResponse]:
        """Stream `audio` to the server, and yield the responses.

        Each item of `audio` is raw samples, an AudioChunk or FlightReports. A broken stream resumes without loss. The
        responses that the server then repeats are dropped unless `with_repeats` is true. If `audio` raises, the stream
        ends normally and the exception is then raised again.
        """
        config = pb.ListenConfig(
            format=to_audio_format(raw),
            channel=channel,
            source=source or channel or f"stream-{time.time_ns():x}",
            start_time=assume_utc(start_time),
            context=extra,
            interim_text=interim_text,
            unfollowed=self._is_unfollowed,
        )
        resend_buffer = ResendBuffer(config, audio)
        recent_keys = OrderedDict[tuple[str, str], None]()

        def open_stream() -> Iterator[pb.ListenResponse]:
            return self._read_stream(pb.ListenRequest, resend_buffer.iter_requests(), pb.ListenResponse)

        for response in self._read_with_reconnect(open_stream):
            field_name = response.WhichOneof("response") or ""
            if field_name == "checkpoint":
                resend_buffer.acknowledge(response.checkpoint)
            elif field_name not in {"", "interim_text"} and not with_repeats:
                key = field_name, getattr(response, field_name).id
                if key in recent_keys:
                    continue
                recent_keys[key] = None
                if len(recent_keys) > _DEDUPLICATION_WINDOW_RESPONSES:
                    recent_keys.popitem(last=False)
            yield response
        if resend_buffer.source_error:
            raise resend_buffer.source_error

    def subscribe(
        self, channels: Iterable[str] = (), kinds: Iterable[str] = (), cursor: str = ""
    ) -> Iterator[pb.Notice]:
        """Start a subscription immediately, and return an iterator of its notices that resumes after a disconnection.

        `kinds` may contain "event", "clearance", "alert" and "operation". Empty `channels` or `kinds` select all.
        """
        request = pb.SubscribeRequest(channels=channels, kinds=list(map(_parse_notice_kind, kinds)), cursor=cursor)

        def open_stream() -> Iterator[pb.Notice]:
            for response in self._read_stream(pb.SubscribeRequest, request, pb.SubscribeResponse):
                request.cursor = response.notice.cursor
                yield response.notice

        notices = self._read_with_reconnect(open_stream)
        next(notices)  # the first notice has only a cursor, and confirms that the subscription has started
        return (notice for notice in notices if notice.WhichOneof("content"))

    def _call_and_count_held[Response: _StorageResponse](
        self, request: Message, response_type: type[Response]
    ) -> Response:
        response = self._connection.call(request, response_type, self._timeout)
        if response.held:
            with self._lock:
                self._held_count += 1
                if time.monotonic() >= self._next_held_warning_at:
                    self._next_held_warning_at = time.monotonic() + _HELD_WARNING_INTERVAL_SECONDS
                    _log.warning(
                        "events or flights are only in the server's memory, since Kafka or the follow service is down;"
                        " they are lost if the server stops before that recovers"
                    )
        return response

    def _read_stream[Response: Message](
        self, request_type: type[Message], requests: Message | Iterator[Message], response_type: type[Response]
    ) -> Iterator[Response]:
        connection = self._get_stream_connection()
        call = connection.open_stream(request_type, requests, response_type)
        try:
            with connection.translate_errors():
                yield from call
        finally:
            call.cancel()

    def _get_stream_connection(self) -> Connection:
        """Rotate through several connections, so that a connection-level load balancer spreads the streams."""
        with self._lock:
            if len(self._stream_connections) == _MAX_STREAM_CONNECTIONS:
                connection = self._stream_connections.popleft()
            else:
                connection = self._create_connection(enable_retries=False)
            self._stream_connections.append(connection)
        return connection

    def _read_with_reconnect[Response](self, open_stream: Callable[[], Iterator[Response]]) -> Iterator[Response]:
        """Yield the responses of `open_stream`, and call it again after each disconnection.

        The timeout is short until the first response, since a wrong address is then the probable cause of a failure.
        """
        backoff = Backoff(initial_seconds=0.05, max_seconds=1)
        disconnected_at = None
        reconnect_timeout = min(self._timeout, _FIRST_CONNECT_TIMEOUT_SECONDS)
        while True:
            stable_at = inf
            try:
                for response in open_stream():
                    # The first response only acknowledges the request, so the second proves that the stream works.
                    # An idle stream may get no second response for hours, so staying open also counts as proof.
                    is_first_response = stable_at == inf
                    stable_at = time.monotonic() + _STABLE_STREAM_SECONDS if is_first_response else -inf
                    reconnect_timeout = self._timeout
                    yield response
                return
            except UnavailableError as error:
                now = time.monotonic()
                if disconnected_at is None or now > stable_at:  # a new outage
                    backoff.reset()
                    disconnected_at = now
                was_never_admitted = isinstance(error, OverloadedError) and reconnect_timeout < self._timeout
                if was_never_admitted or now >= disconnected_at + min(reconnect_timeout, self._timeout):
                    raise
                time.sleep(backoff.get_next_delay())


def _parse_notice_kind(name: str) -> str:
    """Return the name of the NoticeKind value for `name`."""
    if name.lower() not in _NOTICE_KINDS:
        raise InputError(f"{name!r} is not a kind of notice; use one of {', '.join(_NOTICE_KINDS)}")
    return f"NOTICE_KIND_{name.upper()}"
