"""Validates and normalises callers' input, so that every interface applies the same rules."""

from collections.abc import Iterable
from itertools import islice

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from atcsense.audio.excerpts import MAX_EXCERPT_SECONDS
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.source_names import apply_file_naming
from atcsense.core.site import Channel, Site
from atcsense.errors import InputError
from atcsense.flights.formats.lists import MAX_FLIGHTS
from atcsense.flights.formats.reports import normalise_callsign
from atcsense.flights.static_context import CONTEXT_LIST_FIELDS
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

MAX_NAME_CHARACTERS = 4096
MAX_LOST_SPANS = 10_000
MAX_WAYPOINTS = 10_000
MAX_FLIGHT_BYTES = 8192
MAX_EPOCH_SECONDS = 7_258_118_400  # the year 2200
_MAX_WAYPOINT_CHARACTERS = 100
_BYTES_PER_SAMPLE = 2
_NANOSECONDS_PER_SECOND = 10**9


def find_channel(site: Site, name: str, frequency_hz: int | None = None) -> Channel | None:
    """Return the channel of `site` for `name` or `frequency_hz`. Raises InputError if `name` is unknown.

    A site without channels accepts any name, and the result is None.
    """
    return site.resolve_channel(name, frequency_hz) if site.channels else None


def validate_transmission(site: Site, transmission: Transmission) -> Transmission:
    """Return a copy of `transmission` with the site's name for its channel, and by default that channel's frequency.

    Raises InputError if a field is invalid or exceeds its limit.
    """
    if max(map(len, (transmission.id, transmission.source, transmission.channel))) > MAX_NAME_CHARACTERS:
        raise InputError(f"an id, a source or a channel is over the limit of {MAX_NAME_CHARACTERS} characters")
    _validate_audio(transmission.audio)
    if not (_is_valid_duration(transmission.offset) and _is_valid_duration(transmission.lost_audio)):
        raise InputError("a transmission's `offset` or `lost_audio` is not a valid duration")
    _validate_lost_spans(transmission)
    transmission = apply_file_naming(site, transmission)
    validate_timestamp(transmission.start_time)
    channel = find_channel(site, transmission.channel, transmission.frequency_hz)
    validated = Transmission(frequency_hz=channel.frequency_hz if channel else None)
    validated.MergeFrom(transmission)
    validated.channel = channel.name if channel else transmission.channel
    return validated


def validate_timestamp(time: Timestamp) -> None:
    """Raise InputError unless `time` is from 1970 to 2200."""
    if not (0 <= time.seconds < MAX_EPOCH_SECONDS and 0 <= time.nanos < _NANOSECONDS_PER_SECOND):
        raise InputError(f"{time.seconds} is not a time in seconds from 1970 to 2200; is it in milliseconds?")


def normalise_flights(flights: Iterable[str | Flight]) -> list[Flight]:
    """Return copies of `flights` with normalised identifiers. Raises InputError for invalid or too many flights."""
    # One message can contain millions of flights, and copying all of them would take gigabytes.
    first_flights = list(islice(flights, MAX_FLIGHTS + 1))
    if len(first_flights) > MAX_FLIGHTS:
        raise InputError(f"the flights in one request are over the limit of {MAX_FLIGHTS}")
    return [
        _normalise_flight(Flight(callsign=flight) if isinstance(flight, str) else flight) for flight in first_flights
    ]


def normalise_reports(reports: FlightReports) -> FlightReports:
    """Return a copy of `reports` with normalised flights. Raises InputError if a field is invalid or too large."""
    validate_timestamp(reports.feed_up_at)
    if len(reports.feed) > MAX_NAME_CHARACTERS:
        raise InputError(f"a feed's name is over the limit of {MAX_NAME_CHARACTERS} characters")
    return FlightReports(
        flights=normalise_flights(reports.flights),
        feed=reports.feed,
        feed_up_at=reports.feed_up_at if reports.HasField("feed_up_at") else None,
        feed_ended=reports.feed_ended,
    )


def normalise_context(context: Context | None) -> Context | None:
    """Return a copy of `context` with only the fields that a caller may set. Raises InputError past a limit."""
    if context is None:
        return None
    names = [*context.waypoints, *context.places, *context.runways]
    names += [text for word in context.words for text in (word.text, word.pronunciation)]
    has_long_name = any(len(name) > _MAX_WAYPOINT_CHARACTERS for name in names)
    if has_long_name or len(names) + len(context.frequencies_hz) > MAX_WAYPOINTS:
        limit = f"{MAX_WAYPOINTS} waypoints and other names, of {_MAX_WAYPOINT_CHARACTERS} characters each"
        raise InputError(f"the limit is {limit}")
    name_fields = {field: getattr(context, field) for field in CONTEXT_LIST_FIELDS}
    return Context(flights=normalise_flights(context.flights), incomplete=context.incomplete, **name_fields)


def _validate_audio(audio: bytes) -> None:
    if len(audio) % _BYTES_PER_SAMPLE:
        raise InputError("a transmission's audio has an odd number of bytes; it must be 16-bit samples at 8 kHz")
    if len(audio) > _BYTES_PER_SAMPLE * SAMPLE_RATE * MAX_EXCERPT_SECONDS:
        raise InputError(f"one transmission is at most {MAX_EXCERPT_SECONDS} s; send longer audio as a stream")


def _is_valid_duration(duration: Duration) -> bool:
    has_consistent_sign = duration.seconds * duration.nanos >= 0
    is_in_range = abs(duration.seconds) <= MAX_EPOCH_SECONDS and abs(duration.nanos) < _NANOSECONDS_PER_SECOND
    return has_consistent_sign and is_in_range


def _validate_lost_spans(transmission: Transmission) -> None:
    if len(transmission.lost_spans) > MAX_LOST_SPANS:
        raise InputError(f"a transmission's `lost_spans` are over the limit of {MAX_LOST_SPANS}")
    for span in transmission.lost_spans:
        for duration in (span.start, span.duration):
            if not (0 <= duration.seconds <= MAX_EXCERPT_SECONDS and 0 <= duration.nanos < _NANOSECONDS_PER_SECOND):
                limits = f"from 0 to {MAX_EXCERPT_SECONDS} s"
                raise InputError(f"each `start` and `duration` in `lost_spans` must be {limits}")


def _normalise_flight(flight: Flight) -> Flight:
    if flight.ByteSize() > MAX_FLIGHT_BYTES:
        raise InputError(f"one flight is over the limit of {MAX_FLIGHT_BYTES} bytes")
    validate_timestamp(flight.time)
    validate_timestamp(flight.valid_until)
    normalised = Flight()
    normalised.CopyFrom(flight)
    normalised.callsign = normalise_callsign(flight.callsign)
    normalised.registration = normalise_callsign(flight.registration)
    normalised.mode_s_address = flight.mode_s_address.strip().upper()
    if not (normalised.callsign or normalised.registration or normalised.mode_s_address or normalised.id):
        raise InputError(
            f"the flight {flight.callsign[:40]!r} needs a callsign of 2 to 10 letters and digits, a registration,"
            " an address or an id"
        )
    return normalised
