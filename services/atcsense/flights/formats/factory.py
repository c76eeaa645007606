"""Detects a file's format, and creates the decoder for a format."""

from collections.abc import Iterable
from pathlib import Path

from atcsense.core.site import Feed, FeedFormat
from atcsense.flights.formats.plan_messages import MESSAGE_START_PATTERN
from atcsense.flights.formats.plans import PlanDecoder
from atcsense.flights.formats.reports import Decoder
from atcsense.flights.formats.sbs import SbsDecoder
from atcsense.flights.formats.snapshots import SnapshotDecoder
from atcsense.flights.formats.state_vectors import has_state_vector_header
from atcsense.v1.flight_pb2 import Flight

CAPTURE_MAGIC_NUMBERS = (
    b"\xd4\xc3\xb2\xa1",  # pcap, little-endian, microseconds
    b"\xa1\xb2\xc3\xd4",  # pcap, big-endian, microseconds
    b"\x4d\x3c\xb2\xa1",  # pcap, little-endian, nanoseconds
    b"\xa1\xb2\x3c\x4d",  # pcap, big-endian, nanoseconds
    b"\n\r\r\n",  # pcapng
)

_BEAST_MESSAGE_PREFIXES = (b"\x1a1", b"\x1a2", b"\x1a3")
_FORMAT_BY_SUFFIX: dict[str, FeedFormat] = {
    ".json": "json",
    ".sbs": "sbs",
    ".beast": "beast",
    ".ast": "asterix",
    ".asterix": "asterix",
    ".pcap": "asterix",
    ".fpl": "fpl",
}


def detect_file_format(path: Path, first_bytes: bytes) -> FeedFormat:
    """Return the format that the suffix of `path` implies or, for an unknown suffix, that `first_bytes` implies."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[suffix]
    if first_bytes.startswith(CAPTURE_MAGIC_NUMBERS):
        return "asterix"
    if first_bytes.startswith(_BEAST_MESSAGE_PREFIXES):
        return "beast"
    text = first_bytes.decode("ascii", "ignore")
    if text.lstrip().startswith("{"):
        return "json"
    if has_state_vector_header(text):
        return "opensky"
    if "MSG," in text:
        return "sbs"
    return "fpl" if MESSAGE_START_PATTERN.search(text) else "list"


def create_decoder(feed_format: FeedFormat, feed: Feed, open_plans: Iterable[Flight] = ()) -> Decoder:
    """Return a new decoder for `feed`. `open_plans` restores the state of an `fpl` decoder after a restart."""
    # The binary formats' libraries are imported lazily: the ASTERIX library alone takes a second.
    match feed_format:
        case "beast":
            from atcsense.flights.formats.beast import BeastDecoder

            return BeastDecoder(recorded=not feed.is_url)
        case "asterix":
            from atcsense.flights.formats.asterix import AsterixDecoder

            return AsterixDecoder()
        case "sbs":
            return SbsDecoder(None if feed.is_url else feed.timezone)
        case "fpl":
            return PlanDecoder(open_plans, recorded=not feed.is_url)
    return SnapshotDecoder()
