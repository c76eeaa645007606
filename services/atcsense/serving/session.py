"""Processes one live stream's transmissions in order, while its reader thread receives further requests."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from atcsense.archive.opus import encode_opus
from atcsense.core.retry import retry_transient_errors
from atcsense.errors import OverloadedError, UnavailableError
from atcsense.flights.formats.lists import MAX_FLIGHTS
from atcsense.pipeline.validation import normalise_context
from atcsense.serving.correction_service import CorrectionStage
from atcsense.serving.deadline import Caller, bind_caller
from atcsense.serving.delivery_queue import DeliveryFuture, DeliveryQueue
from atcsense.serving.follow_service import EventWithAudio
from atcsense.serving.instrumented_pipeline import InstrumentedPipeline
from atcsense.serving.stream_reader import InterimAudio, StreamItem, StreamReader
from atcsense.serving.telemetry.traces import Headers, start_span
from atcsense.v1.event_pb2 import Event
from atcsense.v1.gateway_pb2 import ListenConfig, ListenRequest, ListenResponse
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

_RETRY_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Backend:
    """The components that all of a gateway's calls share."""

    pipeline: InstrumentedPipeline
    correction: CorrectionStage
    event_queue: DeliveryQueue[EventWithAudio]
    draining: threading.Event
    archives_audio: bool = False

    def attach_audio(self, event: Event, audio: bytes) -> EventWithAudio:
        """Return `event` with the encoded samples `audio`, or with no audio if it would not be archived."""
        is_archived = self.archives_audio and bool(event.words) and not event.unfollowed
        return EventWithAudio(event, encode_opus(audio) if is_archived else b"")

    def enqueue_event(self, item: EventWithAudio) -> DeliveryFuture:
        """Queue `item` for delivery, and return its future. Raise OverloadedError if the queue rejects it."""
        return self.event_queue.enqueue(item, len(item.opus_audio))


class Session:
    """One `Listen` call. The constructor raises InputError if `config` is invalid."""

    def __init__(self, backend: Backend, config: ListenConfig, caller: Caller, trace_headers: Headers) -> None:
        self._backend = backend
        self._caller = caller
        self._trace_headers = trace_headers
        self._extra_context = normalise_context(config.context)
        self._ended = threading.Event()
        self._reader = StreamReader(config, backend.pipeline.site_watcher.site, backend.draining, self._ended)
        self._unsent_reports: deque[FlightReports] = deque()
        """Reports that the correction stage has not accepted yet."""
        self._unstored_reports: deque[FlightReports] = deque()
        """Reports that are in the pool, starting with the first that was not yet stored in Kafka."""
        self._pending_deliveries: list[DeliveryFuture] = []
        """One for each event that is not known to be delivered."""
        self._withheld_checkpoint: ListenResponse | None = None

    def process_requests(self, requests: Iterator[ListenRequest]) -> Iterator[ListenResponse]:
        """Yield the responses to `requests`, which follow the config. Raise AtcsenseError if the stream fails."""
        self._caller.add_callback(self._ended.set)
        yield self._reader.build_checkpoint()
        self._reader.start(requests)
        while self._caller.is_active():
            for item in self._reader.poll_items():
                if item is None:
                    yield from self._finish_stream()
                    return
                yield from self._process_item(item)

    def _process_item(self, item: StreamItem) -> Iterator[ListenResponse]:
        match item:
            case Exception():
                raise item
            case Transmission():
                self._send_reports()
                with bind_caller(self._caller), start_span("listen", self._trace_headers):
                    response = self._process_transmission(item)
                yield response
            case FlightReports():
                self._unsent_reports.append(item)
                self._send_reports()
            case InterimAudio() if not self._reader.has_queued_items and not self._backend.pipeline.is_busy:
                with suppress(UnavailableError):
                    text = self._backend.pipeline.transcribe_interim(item.transmission, self._extra_context)
                    yield ListenResponse(interim_text={"id": item.transmission.id, "text": text})
            # A checkpoint lets the client discard what it has sent, so its events and flights must be stored first.
            case ListenResponse() if item.HasField("checkpoint") and not self._confirm_storage():
                self._withheld_checkpoint = item
            case ListenResponse():
                if item.HasField("checkpoint"):
                    self._withheld_checkpoint = None
                yield item

    def _finish_stream(self) -> Iterator[ListenResponse]:
        """Wait for the delivery of the stream's events, because the status OK acknowledges them."""

        def require_delivery() -> None:
            if not self._confirm_event_delivery():
                raise UnavailableError("the stream's events wait for Kafka or the follow service")

        retry_transient_errors(require_delivery, self._ended, _RETRY_TIMEOUT_SECONDS)
        if self._withheld_checkpoint and self._confirm_storage():
            yield self._withheld_checkpoint

    def _process_transmission(self, transmission: Transmission) -> ListenResponse:
        process_audio = partial(
            self._backend.pipeline.process_audio, transmission, self._extra_context, allow_unknown_channel=True
        )
        event = retry_transient_errors(process_audio, self._ended, _RETRY_TIMEOUT_SECONDS)
        if not event.words:
            return ListenResponse(no_words={"id": event.id})
        if not event.unfollowed and self._caller.is_active():  # a broken stream may have truncated the transmission
            enqueue_event = partial(self._backend.enqueue_event, self._backend.attach_audio(event, transmission.audio))
            self._pending_deliveries.append(retry_transient_errors(enqueue_event, self._ended, _RETRY_TIMEOUT_SECONDS))
        return ListenResponse(event=event)

    def _send_reports(self) -> None:
        """Send the queued reports. While the correction stage is unavailable they stay queued, and audio continues."""
        try:
            while self._unsent_reports:
                is_pending = self._backend.correction.add_flights(self._unsent_reports[0])
                reports = self._unsent_reports.popleft()
                if is_pending or self._unstored_reports:
                    self._unstored_reports.append(reports)
        except OverloadedError:
            raise
        except UnavailableError:
            if _count_flights(self._unsent_reports) > MAX_FLIGHTS:
                raise
        if _count_flights(self._unstored_reports) > MAX_FLIGHTS:
            raise UnavailableError(f"over {MAX_FLIGHTS} of the stream's flights wait for Kafka")

    def _confirm_storage(self) -> bool:
        """Return whether all of the stream's events and reports are stored.

        A pending report can be confirmed only by sending it again. Later reports are resent too, to keep their order.
        """
        self._send_reports()
        with suppress(UnavailableError):
            while self._unstored_reports and not self._backend.correction.add_flights(self._unstored_reports[0]):
                self._unstored_reports.popleft()
        return self._confirm_event_delivery() and not self._unsent_reports and not self._unstored_reports

    def _confirm_event_delivery(self) -> bool:
        """Return whether every event is delivered. Raise AtcsenseError, which ends the stream, if one was rejected."""
        if self._backend.event_queue.has_delivered(*self._pending_deliveries):
            self._pending_deliveries.clear()
        return not self._pending_deliveries


def _count_flights(queue: Iterable[FlightReports]) -> int:
    """Count each message as one extra flight, so that messages with no flights are bounded too."""
    return sum(len(reports.flights) + 1 for reports in queue)
