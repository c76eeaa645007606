"""The `atcsense flights` command."""

from contextlib import closing
from time import sleep
from typing import Annotated

import typer

from atcsense.cli import options
from atcsense.cli.formatting import describe_flight
from atcsense.cli.terminal import make_printable
from atcsense.core.json_lines import to_json
from atcsense.core.site import Feed, Site
from atcsense.errors import UnavailableError
from atcsense.flights.feeds import is_stream
from atcsense.flights.pool import WHOLE_POOL
from atcsense.flights.surveillance import Surveillance
from atcsense.flights.uptime import GRACE_SECONDS
from atcsense.pipeline.transcriber import assume_utc

_DEFAULT_STREAM_SECONDS = 12  # on the ground, a transponder may send its callsign only every ten seconds


def list_flights(
    sources: Annotated[list[str] | None, typer.Argument(help="Flight lists, recorded feeds or feed URLs.")] = None,
    as_json: options.AsJson = False,
    site_path: options.SiteFile = None,
    channel_name: options.ChannelName = "",
    time: options.Time = None,
    stream_seconds: Annotated[
        int, typer.Option("--seconds", min=0, max=3600, help="How long to read a streaming feed.")
    ] = _DEFAULT_STREAM_SECONDS,
) -> None:
    """List the flights that a transmission would be corrected against."""
    site = Site.load(site_path) if site_path else Site()
    feeds = [*site.feeds, *(Feed(source=source) for source in sources or [])]
    if not feeds:
        raise typer.BadParameter("specify a source of flights, or a site file that has feeds")
    channel = site.resolve_channel(channel_name)
    utc_time = assume_utc(time)
    timestamp = utc_time.timestamp() if utc_time else None
    with closing(Surveillance(site.channels, feeds)) as surveillance:
        if any(map(is_stream, feeds)):
            sleep(stream_seconds)
        flights = surveillance.get_flights(channel.name if channel else WHOLE_POOL, timestamp)
        unavailable_feeds = [name for name, age in surveillance.get_feed_ages().items() if age > GRACE_SECONDS]
    for flight in sorted(flights, key=lambda flight: (flight.callsign, flight.registration)):
        print(to_json(flight) if as_json else make_printable(describe_flight(flight)))
    if unavailable_feeds:
        raise UnavailableError(f"the pool lacks the flights of {', '.join(unavailable_feeds)}: no valid data arrived")
