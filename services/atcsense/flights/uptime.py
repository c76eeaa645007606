"""Records the intervals in which each live feed was up."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch
from atcsense.flights.pool import HISTORY_SECONDS

HEARTBEAT_INTERVAL_SECONDS = 2.0
"""How often a feed with no new reports signals that it is up."""
GRACE_SECONDS = 15
"""The maximum time between two heartbeats of a feed that counts as up."""


@dataclass
class _UpInterval:
    """The times of the first and last of a series of consecutive heartbeats."""

    start: Epoch
    end: Epoch


class UptimeTracker:
    """Tracks the heartbeats of live feeds, by feed name."""

    def __init__(self) -> None:
        self._expected_feeds: set[str] = set()
        self._intervals_by_feed: dict[str, list[_UpInterval]] = {}

    @property
    def has_feeds(self) -> bool:
        """Whether any live feed is expected or has sent a heartbeat."""
        return bool(self._expected_feeds or self._intervals_by_feed)

    def set_expected_feeds(self, feed_names: Iterable[str]) -> None:
        """Set the site's feeds, which count as down until their first heartbeat."""
        expected_feeds = set(feed_names)
        for removed_feed in self._expected_feeds - expected_feeds:
            self.remove_feed(removed_feed)
        self._expected_feeds = expected_feeds

    def remove_feed(self, feed_name: str) -> None:
        """Delete the history of `feed_name`."""
        self._intervals_by_feed.pop(feed_name, None)

    def record_heartbeat(self, feed_name: str, timestamp: Epoch) -> None:
        """Record that `feed_name` was up at `timestamp`."""
        intervals = self._intervals_by_feed.setdefault(feed_name, [])
        if intervals and timestamp <= intervals[-1].end + GRACE_SECONDS:
            intervals[-1].end = max(timestamp, intervals[-1].end)
        else:
            intervals.append(_UpInterval(timestamp, timestamp))

    def evict_before(self, timestamp: Epoch) -> None:
        """Delete the intervals that ended before `timestamp`."""
        retained_intervals = {
            feed_name: [interval for interval in intervals if interval.end >= timestamp]
            for feed_name, intervals in self._intervals_by_feed.items()
        }
        self._intervals_by_feed = {
            feed_name: intervals for feed_name, intervals in retained_intervals.items() if intervals
        }

    def was_down(self, timestamp: Epoch) -> bool:
        """Return whether any feed was down at `timestamp`.

        A feed that is not in the site file counts from its first heartbeat until HISTORY_SECONDS after its last.
        """
        active_feeds = {
            feed_name
            for feed_name, intervals in self._intervals_by_feed.items()
            if intervals[0].start <= timestamp <= intervals[-1].end + HISTORY_SECONDS
        }
        return not all(self._was_up(feed_name, timestamp) for feed_name in self._expected_feeds | active_feeds)

    def get_feed_ages(self) -> dict[str, Seconds]:
        """Return the time since each feed's last heartbeat. It is HISTORY_SECONDS for an expected feed with none."""
        ages = dict.fromkeys(self._expected_feeds, float(HISTORY_SECONDS))
        for feed_name, intervals in self._intervals_by_feed.items():
            ages[feed_name] = max(0.0, time.time() - intervals[-1].end)
        return ages

    def _was_up(self, feed_name: str, timestamp: Epoch) -> bool:
        return any(
            interval.start - GRACE_SECONDS <= timestamp <= interval.end + GRACE_SECONDS
            for interval in self._intervals_by_feed.get(feed_name, ())
        )
