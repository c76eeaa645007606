"""Creates a command's transcriber: a client if `--server` is set, and otherwise an in-process engine."""

import typer

from atcsense.cli.with_settings import CLIENT_SETTINGS
from atcsense.core.settings import Settings
from atcsense.core.site import Site
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.transcriber import Transcriber
from atcsense.v1.transmission_pb2 import Transmission

TRANSCRIBER_SETTINGS = ("flights", "site", "min_confidence", "model", "server", *CLIENT_SETTINGS)


def create_transcriber(
    settings: Settings, channel_name: str, is_followed: bool, thread_count: int
) -> tuple[Transcriber, Site]:
    """Return the transcriber and the local site, which is empty if there is no site file.

    Raises InputError for an unknown `channel_name`, and UnavailableError if the server is down, so that each is
    reported once instead of for every input.
    """
    if settings.server:
        if "min_confidence" in settings.model_fields_set or settings.site:
            raise typer.BadParameter("with --server, set --site and --min-confidence on the server")
        from atcsense.cli.remote import ClientWithFlights  # gRPC is slow to import

        client = ClientWithFlights(settings.server, settings, is_followed)
        client.process_text("", Transmission(channel=channel_name, unfollowed=True))  # checks the server and channel
        return client, Site()
    site = None
    if settings.site:
        site = Site.load(settings.site)
        site.resolve_channel(channel_name)
    engine = Engine(
        flights=settings.flights,
        site=site,
        model=settings.model,
        threads=thread_count,
        min_confidence=settings.min_confidence,
    )
    return engine, site or Site()
