"""The Sink that delivers spool entries to a gateway over gRPC."""

from functools import partial

from atcsense.audio.features import SAMPLE_RATE
from atcsense.errors import UnavailableError
from atcsense.serving.isolation import PROBE_TEXT, FailureHistory, Isolator
from atcsense.transport.rpc.connection import Connection
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

_PIPELINE_TIMEOUT_SECONDS = 120
_FLIGHTS_TIMEOUT_SECONDS = 20
_PROBE_AUDIO = bytes(2 * SAMPLE_RATE)  # one second of 16-bit silence


class GatewaySink:
    """Each method returns once the gateway has stored the result, and raises UnavailableError if it must be retried."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._isolator = Isolator(self._probe_gateway)
        self._histories_by_id: dict[str, FailureHistory] = {}
        """A poison transmission's history is kept, so that it is not sent again until a restart."""

    def send_transmission(self, transmission: Transmission) -> None:
        """Send `transmission`. Raises PoisonRecordError if it crashes the gateway or a service behind the gateway."""
        history = self._histories_by_id.setdefault(transmission.id, FailureHistory())
        response = self._isolator.run_attempt(partial(self._send_audio, transmission), history)
        self._histories_by_id.pop(transmission.id, None)
        if response.held:
            raise UnavailableError("the gateway cannot deliver its events to Kafka or the follow service")

    def send_flights(self, reports: FlightReports) -> None:
        """Send `reports` to the gateway's pool."""
        request = pb.UpdateFlightsRequest(reports=reports)
        response = self._connection.call(request, pb.UpdateFlightsResponse, _FLIGHTS_TIMEOUT_SECONDS)
        if response.held:
            raise UnavailableError("the gateway cannot store flights in Kafka")

    def _send_audio(self, transmission: Transmission) -> pb.HearResponse:
        request = pb.HearRequest(transmission=transmission)
        return self._connection.call(request, pb.HearResponse, _PIPELINE_TIMEOUT_SECONDS)

    def _probe_gateway(self) -> None:
        self._send_audio(Transmission(audio=_PROBE_AUDIO, unfollowed=True))
        text_request = pb.UnderstandRequest(text=PROBE_TEXT, unfollowed=True)
        self._connection.call(text_request, pb.UnderstandResponse, _PIPELINE_TIMEOUT_SECONDS)
