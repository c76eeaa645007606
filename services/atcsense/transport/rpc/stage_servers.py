"""The handlers of the stages' gRPC services. Each method is named after its RPC."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass

import grpc
import numpy as np

from atcsense.core.types import to_seconds
from atcsense.errors import UnavailableError
from atcsense.recognition.protocol import FeatureStage, RecognitionStage
from atcsense.serving.archive_reader import ArchiveReader
from atcsense.serving.correction_service import CorrectionStage
from atcsense.serving.follow_service import FollowStage
from atcsense.transport.rpc.feature_encoding import WIRE_DTYPE, decode_features, encode_features
from atcsense.understanding.understander import UnderstandingStage
from atcsense.v1 import stages_pb2 as pb
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest


@dataclass(frozen=True)
class FeaturesServicer:
    """Implements FeaturesService."""

    stage: FeatureStage

    def extract(self, request: pb.ExtractRequest) -> pb.ExtractResponse:
        """Return the acoustic features of the request's samples."""
        samples = np.frombuffer(request.samples, WIRE_DTYPE)
        return pb.ExtractResponse(features=encode_features(self.stage.extract(samples)))


@dataclass(frozen=True)
class RecognitionServicer:
    """Implements RecognitionService."""

    stage: RecognitionStage

    def decode(self, request: pb.DecodeRequest) -> pb.DecodeResponse:
        """Return the words recognised in the request's features."""
        features = decode_features(request.features)
        return pb.DecodeResponse(recognition=self.stage.recognise(features, request.context))


@dataclass(frozen=True)
class UnderstandingServicer:
    """Implements UnderstandingService."""

    stage: UnderstandingStage

    def interpret(self, request: pb.InterpretRequest) -> pb.InterpretResponse:
        """Return the event that the request's words express."""
        return pb.InterpretResponse(event=self.stage.understand(list(request.words), request.level_unit))


@dataclass(frozen=True)
class CorrectionServicer:
    """Implements CorrectionService."""

    stage: CorrectionStage

    def get_context(self, request: pb.GetContextRequest) -> pb.GetContextResponse:
        """Return the context for a channel and a time."""
        time = to_seconds(request.time) if request.HasField("time") else None
        return pb.GetContextResponse(context=self.stage.get_context(request.channel, time))

    def correct(self, request: pb.CorrectRequest) -> pb.CorrectResponse:
        """Return the request's event, corrected against its context."""
        candidates = request.recognition.candidates if request.HasField("recognition") else None
        return pb.CorrectResponse(event=self.stage.correct(request.event, request.context, candidates))

    def add_flights(self, request: pb.AddFlightsRequest) -> pb.AddFlightsResponse:
        """Apply flight reports to the pool."""
        return pb.AddFlightsResponse(held=self.stage.add_flights(request.reports))


@dataclass(frozen=True)
class FollowServicer:
    """Implements FollowService."""

    stage: FollowStage
    draining: threading.Event
    reads_from_kafka: bool

    def follow(self, request: pb.FollowRequest) -> pb.FollowResponse:
        """Process the request's events. Raises UnavailableError if this service takes its events from Kafka."""
        if self.reads_from_kafka:
            raise UnavailableError("the service reads its events from Kafka, so the gateway needs --kafka too")
        self.stage.follow(request.events)
        return pb.FollowResponse()

    def find_clearance(self, request: pb.FindClearanceRequest) -> pb.FindClearanceResponse:
        """Return a flight's current clearance. Raises NotFoundError if it has none."""
        return pb.FindClearanceResponse(clearance=self.stage.get_clearance(request.callsign))

    def watch(self, request: pb.WatchRequest, context: grpc.ServicerContext) -> Iterator[pb.WatchResponse]:
        """Yield the notices that match the request's subscription."""
        for notice in stream_notices(self.stage, request.subscription, context, self.draining):
            yield pb.WatchResponse(notice=notice)


@dataclass(frozen=True)
class ArchiveServicer:
    """Implements ArchiveService."""

    archive: ArchiveReader

    def find_events(self, request: pb.FindEventsRequest) -> pb.FindEventsResponse:
        """Return one page of the events that match the request's query."""
        return pb.FindEventsResponse(page=self.archive.search(request.query))

    def find_audio(self, request: pb.FindAudioRequest) -> pb.FindAudioResponse:
        """Return an event's audio. Raises NotFoundError if there is none."""
        return pb.FindAudioResponse(content=self.archive.get_audio(request.event_id))

    def find_past_clearance(self, request: pb.FindPastClearanceRequest) -> pb.FindPastClearanceResponse:
        """Return a flight's clearance at the request's time. Raises NotFoundError if it had none."""
        clearance = self.archive.get_clearance(request.callsign, request.time.ToMicroseconds() / 1e6)
        return pb.FindPastClearanceResponse(clearance=clearance)


def stream_notices(
    stage: FollowStage, request: SubscribeRequest, context: grpc.ServicerContext, draining: threading.Event
) -> Iterator[Notice]:
    """Yield notices until the subscriber disconnects. Raises UnavailableError once `draining` is set."""
    yield from stage.watch(request, lambda: context.is_active() and not draining.is_set())
    if context.is_active():  # a subscriber's disconnection does not count as a failed call
        raise UnavailableError("the server is shutting down; subscribe again from the last cursor")
