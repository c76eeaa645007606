"""The handlers of the public gRPC service."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from pathlib import Path

import grpc

from atcsense.archive.opus import MEDIA_TYPE
from atcsense.audio.samples import to_raw_format
from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.core.site import Site
from atcsense.core.types import Seconds, to_seconds
from atcsense.errors import InputError
from atcsense.pipeline.validation import find_channel, normalise_context, validate_timestamp, validate_transmission
from atcsense.serving.archive_reader import ArchiveReader
from atcsense.serving.archived_copies import read_overlapping_transmissions
from atcsense.serving.deadline import raise_if_deadline_exceeded
from atcsense.serving.deduplication import Deduplicator
from atcsense.serving.follow_service import EventWithAudio, FollowStage
from atcsense.serving.session import Backend, Session
from atcsense.transport.rpc.contract import choose_event_id
from atcsense.transport.rpc.server import get_call_headers
from atcsense.transport.rpc.stage_servers import stream_notices
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.archive_pb2 import GetAudioRequest, GetAudioResponse, SearchEventsRequest, SearchEventsResponse
from atcsense.v1.transmission_pb2 import Transmission

MAX_RECORDING_SECONDS = 2 * 3600


@dataclass
class GatewayServicer:
    """Implements GatewayService. Each public method is named after its RPC, and raises InputError for a bad request."""

    backend: Backend
    follow_stage: FollowStage
    archive: ArchiveReader
    _deduplicator: Deduplicator = field(init=False)

    def __post_init__(self) -> None:
        self._deduplicator = Deduplicator(partial(read_overlapping_transmissions, self.archive))

    def recognise(self, request: pb.RecogniseRequest) -> pb.RecogniseResponse:
        """Return the events of a whole recording. For a damaged file, return those before the damage."""
        validate_timestamp(request.start_time)
        validate_transmission(self._site, Transmission(source=request.name, channel=request.channel))
        recording = Recording(
            Path(request.name or "recording"),
            request.start_time.ToDatetime(UTC) if request.HasField("start_time") else None,
            request.channel,
            to_raw_format(request.raw) if request.HasField("raw") else None,
            request.content,
        )
        with recording.open() as file:
            _check_limits(0, file.duration)
        extra_context = normalise_context(request.context)
        response = pb.RecogniseResponse()
        items = []
        try:
            for transmission in find_transmissions(recording, _check_limits):
                transmission.unfollowed = request.unfollowed
                event = self.backend.pipeline.process_audio(transmission, extra_context)
                if event.words:
                    response.events.append(event)
                    items.append(self.backend.attach_audio(event, transmission.audio))
        except InputError as error:
            if not response.events:
                raise
            response.damage = str(error)
        response.held = not self._publish_events(*items)
        return response

    def listen(
        self, requests: Iterator[pb.ListenRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ListenResponse]:
        """Return the responses to a stream of live audio."""
        first_request = next(requests, None)
        if first_request is None or not first_request.HasField("config"):
            raise InputError("the stream's first message must be its config")
        session = Session(self.backend, first_request.config, context, get_call_headers(context))
        return session.process_requests(requests)

    def hear(self, request: pb.HearRequest) -> pb.HearResponse:
        """Return the event for the audio of one transmission. A copy of a stored one gets an event with no words."""
        validate_timestamp(request.transmission.start_time)
        with self._deduplicator.claim_transmission(request.transmission) as claim:
            if claim.transmission is None:
                return pb.HearResponse(event={"id": request.transmission.id})
            event = self.backend.pipeline.process_audio(claim.transmission, normalise_context(request.context))
            claim.is_stored = self._publish_events(self.backend.attach_audio(event, claim.transmission.audio))
            return pb.HearResponse(event=event, held=not claim.is_stored)

    def understand(self, request: pb.UnderstandRequest) -> pb.UnderstandResponse:
        """Return the event for the transcript of one transmission."""
        has_time = request.HasField("time")
        metadata = Transmission(
            id=choose_event_id(request.id, has_time),
            channel=request.channel,
            start_time=request.time if has_time else None,
            ptt=request.ptt if request.HasField("ptt") else None,
            unfollowed=request.unfollowed,
        )
        event = self.backend.pipeline.process_text(request.text, metadata, normalise_context(request.context))
        return pb.UnderstandResponse(event=event, held=not self._publish_events(EventWithAudio(event)))

    def update_flights(self, request: pb.UpdateFlightsRequest) -> pb.UpdateFlightsResponse:
        """Apply flight reports to the pool."""
        return pb.UpdateFlightsResponse(held=self.backend.correction.add_flights(request.reports))

    def list_flights(self, request: pb.ListFlightsRequest) -> pb.ListFlightsResponse:
        """Return the flights in the pool for a channel and a time."""
        validate_timestamp(request.time)
        channel = find_channel(self._site, request.channel) if request.channel else None
        time = to_seconds(request.time) if request.HasField("time") else None
        context = self.backend.correction.get_context(channel.name if channel else "", time)
        return pb.ListFlightsResponse(flights=context.flights, incomplete=context.incomplete)

    def get_clearance(self, request: pb.GetClearanceRequest) -> pb.GetClearanceResponse:
        """Return a flight's current or past clearance. Raises NotFoundError if it has none."""
        if not request.HasField("time"):
            return pb.GetClearanceResponse(clearance=self.follow_stage.get_clearance(request.callsign))
        validate_timestamp(request.time)
        time = request.time.ToMicroseconds() / 1e6  # `to_seconds` truncates, which would exclude an event at that time
        return pb.GetClearanceResponse(clearance=self.archive.get_clearance(request.callsign, time))

    def search_events(self, request: SearchEventsRequest) -> SearchEventsResponse:
        """Return one page of the archived events that match `request`."""
        return self.archive.search(request)

    def get_audio(self, request: GetAudioRequest) -> GetAudioResponse:
        """Return an event's archived audio. Raises NotFoundError if there is none."""
        return GetAudioResponse(content=self.archive.get_audio(request.event_id), media_type=MEDIA_TYPE)

    def subscribe(self, request: pb.SubscribeRequest, context: grpc.ServicerContext) -> Iterator[pb.SubscribeResponse]:
        """Yield the notices that match `request` until the subscriber disconnects."""
        for channel in request.channels:
            find_channel(self._site, channel)  # raises for an unknown channel
        for notice in stream_notices(self.follow_stage, request, context, self.backend.draining):
            yield pb.SubscribeResponse(notice=notice)

    @property
    def _site(self) -> Site:
        return self.backend.pipeline.site_watcher.site

    def _publish_events(self, *items: EventWithAudio) -> bool:
        """Return whether `items` are stored or dead-lettered. Raises AtcsenseError if one is rejected."""
        followed_items = [item for item in items if item.event.words and not item.event.unfollowed]
        deliveries = list(map(self.backend.enqueue_event, followed_items))
        return self.backend.event_queue.has_delivered(*deliveries)


def _check_limits(decoded_duration: Seconds, declared_duration: Seconds | None) -> None:
    """Raise DeadlineError if the call has ended, and InputError if the recording is too long."""
    raise_if_deadline_exceeded()
    if max(decoded_duration, declared_duration or 0) > MAX_RECORDING_SECONDS:
        raise InputError(f"one call takes at most {MAX_RECORDING_SECONDS // 3600} h of audio; stream it with Listen")
