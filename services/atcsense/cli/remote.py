"""The gRPC client that commands use with `--server`."""

from atcsense.core.settings import Settings
from atcsense.core.site import Feed, Site
from atcsense.core.types import to_seconds
from atcsense.flights.correction import Corrector
from atcsense.flights.pool import WHOLE_POOL
from atcsense.flights.surveillance import Surveillance
from atcsense.flights.time_span import get_context_during
from atcsense.transport.rpc.client import Client
from atcsense.transport.rpc.security import Credentials
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.transmission_pb2 import Transmission


class ClientWithFlights(Client):
    """A client that sends the flights of `--flights` with each call, so that the server's pool does not store them."""

    def __init__(self, address: str, settings: Settings, followed: bool) -> None:
        super().__init__(address, Credentials.from_settings(settings), followed=followed)
        self._surveillance = Surveillance(feeds=[Feed(source=source) for source in settings.flights])

    def close(self) -> None:
        """Stop the feeds, and close the connection."""
        self._surveillance.close()
        super().close()

    def process_audio(self, transmission: Transmission, extra_context: Context | None = None) -> Event:
        """Return the server's event for `transmission`, with the flights at its start time added to the context."""
        return super().process_audio(transmission, self._build_context(transmission, extra_context))

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the server's event for `text`, with the flights at its start time added to the context."""
        return super().process_text(text, metadata, self._build_context(metadata, extra_context))

    def _build_context(self, metadata: Transmission, extra_context: Context | None) -> Context:
        timestamp = to_seconds(metadata.start_time) if metadata.HasField("start_time") else None
        corrector = Corrector(Site(), self._surveillance)
        local_context = get_context_during(corrector, WHOLE_POOL, timestamp, to_seconds(metadata.time_uncertainty))
        context = Context(flights=local_context.flights, incomplete=local_context.incomplete)
        context.MergeFrom(extra_context or Context())
        return context
