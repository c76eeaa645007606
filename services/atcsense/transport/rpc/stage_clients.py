"""gRPC clients of the pipeline's stages. Each implements the same Protocol as the local stage.

Every method raises UnavailableError if the service does not respond.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from google.protobuf.message import Message

from atcsense.core.retry import retry_transient_errors
from atcsense.core.types import Floats, Samples, Seconds
from atcsense.errors import AccessError, AtcsenseError, OverloadedError, UnavailableError
from atcsense.flights.formats.reports import Epoch
from atcsense.serving.deadline import raise_if_deadline_exceeded
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.feature_encoding import WIRE_DTYPE, decode_features, encode_features
from atcsense.v1 import stages_pb2 as pb
from atcsense.v1.archive_pb2 import SearchEventsRequest, SearchEventsResponse
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.follow_pb2 import Clearance
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest
from atcsense.v1.recognition_pb2 import CandidateScore, Recognition, Word
from atcsense.v1.reports_pb2 import FlightReports

_DEFAULT_TIMEOUT_SECONDS = 30
_RECOGNITION_TIMEOUT_SECONDS = 120
_CORRECTION_TIMEOUT_SECONDS = 5
_ADD_FLIGHTS_TIMEOUT_SECONDS = 15
_PROBE_DELAY_SECONDS = 0.1
_PROBE_TIMEOUT_SECONDS = 1
_SUBSCRIBER_POLL_INTERVAL_SECONDS = 1


@dataclass(frozen=True)
class RemoteFeatureStage:
    """A client of the features service."""

    connection: Connection

    def extract(self, samples: Samples) -> Floats:
        """Return the acoustic features of `samples`."""
        request = pb.ExtractRequest(samples=samples.astype(WIRE_DTYPE, copy=False).tobytes())
        return decode_features(self.connection.call(request, pb.ExtractResponse, _DEFAULT_TIMEOUT_SECONDS).features)


@dataclass(frozen=True)
class RemoteRecognitionStage:
    """A client of the recognition service."""

    connection: Connection

    def recognise(self, features: Floats, context: Context) -> Recognition:
        """Return the words recognised in `features`."""
        request = pb.DecodeRequest(features=encode_features(features), context=context)
        return self.connection.call(request, pb.DecodeResponse, _RECOGNITION_TIMEOUT_SECONDS).recognition


@dataclass(frozen=True)
class RemoteUnderstandingStage:
    """A client of the understanding service."""

    connection: Connection

    def understand(self, words: Sequence[Word], level_unit: str = "") -> Event:
        """Return the event that `words` express."""
        request = pb.InterpretRequest(words=words, level_unit=level_unit)
        return self.connection.call(request, pb.InterpretResponse, _DEFAULT_TIMEOUT_SECONDS).event


class RemoteCorrectionStage:
    """A client of the correction service, with a circuit breaker so that an outage does not delay events.

    After a failure, calls fail immediately until a background probe succeeds.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._outage_message: str | None = None
        self._probe_lock = threading.Lock()

    def get_context(self, channel: str, time: Epoch | None) -> Context:
        """Return the context of `channel` at `time`."""
        request = pb.GetContextRequest(channel=channel)
        if time is not None:
            request.time.FromMilliseconds(round(time * 1000))
        return self._call(request, pb.GetContextResponse).context

    def correct(self, event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> Event:
        """Return `event` corrected against `context`."""
        recognition = None if candidates is None else Recognition(candidates=candidates)
        request = pb.CorrectRequest(event=event, context=context, recognition=recognition)
        return self._call(request, pb.CorrectResponse).event

    def add_flights(self, reports: FlightReports) -> bool:
        """Apply `reports` to the pool. Return True if they are only in memory, and not yet stored in Kafka."""
        request = pb.AddFlightsRequest(reports=reports)
        return self._call(request, pb.AddFlightsResponse, _ADD_FLIGHTS_TIMEOUT_SECONDS).held

    def _call[Response: Message](
        self, request: Message, response_type: type[Response], timeout: Seconds = _CORRECTION_TIMEOUT_SECONDS
    ) -> Response:
        if self._outage_message:
            raise UnavailableError(self._outage_message)
        try:
            return self._connection.call(request, response_type, timeout)
        except OverloadedError:
            raise
        except (UnavailableError, AccessError) as error:
            # An expired caller deadline must not mark the service as unavailable.
            raise_if_deadline_exceeded()
            if self._probe_lock.acquire(blocking=False):
                self._outage_message = str(error)
                threading.Thread(target=self._probe_until_available, name="correction", daemon=True).start()
            raise UnavailableError(str(error)) from None

    def _probe_until_available(self) -> None:
        time.sleep(_PROBE_DELAY_SECONDS)
        send_probe = partial(self._connection.call, pb.CorrectRequest(), pb.CorrectResponse, _PROBE_TIMEOUT_SECONDS)
        with suppress(AtcsenseError):  # a permanent error is still a response
            retry_transient_errors(send_probe, threading.Event())
        self._outage_message = None
        self._probe_lock.release()


@dataclass(frozen=True)
class RemoteArchive:
    """A client of the archive service."""

    connection: Connection

    def search(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of results. Raises InputError if `request` is invalid."""
        find_request = pb.FindEventsRequest(query=request)
        return self.connection.call(find_request, pb.FindEventsResponse, _DEFAULT_TIMEOUT_SECONDS).page

    def get_audio(self, event_id: str) -> bytes:
        """Return an event's audio as an Ogg Opus file. Raises NotFoundError if there is none."""
        request = pb.FindAudioRequest(event_id=event_id)
        return self.connection.call(request, pb.FindAudioResponse, _DEFAULT_TIMEOUT_SECONDS).content

    def get_clearance(self, callsign: str, time: Epoch) -> Clearance:
        """Return the clearance of `callsign` at `time`. Raises NotFoundError if it had none."""
        request = pb.FindPastClearanceRequest(callsign=callsign)
        request.time.FromMicroseconds(round(time * 1e6))
        return self.connection.call(request, pb.FindPastClearanceResponse, _DEFAULT_TIMEOUT_SECONDS).clearance


@dataclass(frozen=True)
class RemoteFollowStage:
    """A client of the follow service."""

    connection: Connection

    def follow(self, events: Sequence[Event]) -> None:
        """Apply `events` to the clearances, alerts and operations."""
        self.connection.call(pb.FollowRequest(events=events), pb.FollowResponse, _DEFAULT_TIMEOUT_SECONDS)

    def get_clearance(self, callsign: str) -> Clearance:
        """Return the current clearance of `callsign`. Raises NotFoundError if it has none."""
        request = pb.FindClearanceRequest(callsign=callsign)
        return self.connection.call(request, pb.FindClearanceResponse, _DEFAULT_TIMEOUT_SECONDS).clearance

    def watch(self, request: SubscribeRequest, is_active: Callable[[], bool]) -> Iterator[Notice]:
        """Yield the notices that match `request` until `is_active` returns False."""
        call = self.connection.open_stream(pb.WatchRequest, pb.WatchRequest(subscription=request), pb.WatchResponse)

        def cancel_when_inactive() -> None:
            while not call.done() and is_active():
                time.sleep(_SUBSCRIBER_POLL_INTERVAL_SECONDS)
            call.cancel()

        threading.Thread(target=cancel_when_inactive, name="watch", daemon=True).start()
        try:
            with self.connection.translate_errors():
                yield from (response.notice for response in call)
        except UnavailableError:
            if is_active():
                raise
