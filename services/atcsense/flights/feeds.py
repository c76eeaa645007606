"""Names a site's live feeds, and starts and stops them as the site file changes."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from atcsense.core.network import parse_url, redact_url
from atcsense.core.site import Feed
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.reports_pb2 import FlightReports

if TYPE_CHECKING:
    from atcsense.flights.live import LiveFeed, ReportHandler

_FIRST_ATTEMPT_TIMEOUT_SECONDS = 3.0


def is_live(feed: Feed) -> bool:
    """Return whether `feed` is a URL or a polled file, as opposed to a recording or a list."""
    return feed.is_url or feed.poll_seconds is not None


def is_stream(feed: Feed) -> bool:
    """Return whether `feed` sends one message at a time, as opposed to snapshots of all aircraft."""
    return feed.is_url and parse_url(feed.source).scheme not in {"http", "https"}


def assign_feed_names(feeds: Iterable[Feed]) -> dict[Feed, str]:
    """Return a unique name for each live feed, without credentials or query.

    Duplicate names are numbered in order. A hash of the omitted text would allow guessing a password offline.
    """
    names: dict[Feed, str] = {}
    name_counts: Counter[str] = Counter()
    for feed in dict.fromkeys(filter(is_live, feeds)):
        name = redact_url(parse_url(feed.source)) if feed.is_url else Path(feed.source).name
        name_counts[name] += 1
        names[feed] = name if name_counts[name] == 1 else f"{name}#{name_counts[name]}"
    return names


class LiveFeeds:
    """The running live feeds, which pass their reports to `on_reports`.

    `load_plans` returns the flight plans that the feed with a given name had sent before it was last stopped.
    """

    def __init__(self, on_reports: ReportHandler, load_plans: Callable[[str], Iterable[Flight]] = lambda _: ()) -> None:
        self._on_reports = on_reports
        self._load_plans = load_plans
        self._running_feeds: dict[tuple[Feed, str], LiveFeed] = {}

    @property
    def has_unbound_ports(self) -> bool:
        """Whether any UDP feed has yet to bind its port."""
        return any(live_feed.is_unbound for live_feed in list(self._running_feeds.values()))

    def configure(self, feeds: Iterable[Feed], local_feeds: Container[Feed] | None = None) -> None:
        """Run the live feeds among `feeds`, restricted to `local_feeds` if given, and stop all others.

        An unchanged feed keeps its connection. Raises InputError, without changing anything, if a feed is invalid.
        """
        required_keys = {
            (feed, name)
            for feed, name in assign_feed_names(feeds).items()
            if local_feeds is None or feed in local_feeds
        }
        required_names = {name for _, name in required_keys}
        new_keys = required_keys - self._running_feeds.keys()
        new_feeds = {(feed, name): self._create_feed(feed, name) for feed, name in new_keys}
        for feed, name in self._running_feeds.keys() - required_keys:
            self._running_feeds.pop((feed, name)).close()
            if name not in required_names:
                self._on_reports(FlightReports(feed=name, feed_ended=True))
        self._running_feeds |= new_feeds
        for live_feed in new_feeds.values():
            live_feed.start()
        for live_feed in new_feeds.values():
            live_feed.wait_for_first_attempt(_FIRST_ATTEMPT_TIMEOUT_SECONDS)

    def close(self) -> None:
        """Stop all feeds."""
        while self._running_feeds:
            _, live_feed = self._running_feeds.popitem()
            live_feed.close()

    def _create_feed(self, feed: Feed, name: str) -> LiveFeed:
        from atcsense.flights.live import LiveFeed  # imports httpx2, which is slow

        return LiveFeed(feed, name, self._on_reports, self._load_plans(name))
