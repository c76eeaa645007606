"""Builds the time-independent part of a channel's context from the site file."""

from atcsense.core.site import Channel, Site
from atcsense.phraseology.airports import get_airport_context
from atcsense.v1.flight_pb2 import Context, SiteWord

CONTEXT_LIST_FIELDS = ("waypoints", "places", "runways", "frequencies_hz", "words")
"""The repeated fields of `Context` that a caller may extend, in addition to `flights`."""


def build_static_context(site: Site, selected_channel: Channel | None) -> Context:
    """Return the context of `selected_channel` without flights. If it is None, return that of all channels."""
    channels = [selected_channel] if selected_channel else site.channels
    airports = [get_airport_context(channel.airport or "") for channel in channels]
    runway_lists = [channel.runways or airport.runways for channel, airport in zip(channels, airports, strict=True)]

    units = [channel.unit for channel in [*channels, *site.channels] if channel.unit]
    # On a self-announce channel pilots call "NAME traffic", so the recogniser needs that name in its vocabulary.
    units += [f"{name} Traffic" for channel in channels if channel.self_announce for name in channel.airport_names]

    airport_codes = {channel.airport for channel in channels}
    nearby_channels = [channel for channel in site.channels if channel.airport in airport_codes or not channel.airport]
    frequencies_hz = [channel.frequency_hz for channel in nearby_channels]
    frequencies_hz += [frequency_hz for airport in airports for frequency_hz in airport.frequencies_hz]

    # dict.fromkeys removes duplicates and preserves the order.
    return Context(
        waypoints=dict.fromkeys(waypoint for channel in channels for waypoint in channel.waypoints),
        units=dict.fromkeys(units),
        level_unit=selected_channel.level_unit if selected_channel else None,
        places=dict.fromkeys(place_name for airport in airports for place_name in airport.places),
        runways=dict.fromkeys(runway for runways in runway_lists for runway in runways),
        frequencies_hz=dict.fromkeys(filter(None, frequencies_hz)),
        words=[SiteWord(text=word.text, pronunciation=word.pronunciation) for word in site.words],
    )
