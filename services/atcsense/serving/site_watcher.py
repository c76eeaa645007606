"""Reloads the site file when it changes, and keeps its last valid content."""

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from atcsense.core.site import Feed, Site
from atcsense.errors import InputError
from atcsense.flights.feeds import is_live

_log = logging.getLogger(__name__)
_POLL_INTERVAL_SECONDS = 1.0

type _Fingerprint = tuple[int, int, int] | None
"""A file's inode, size and modification time, or None if there is no such file."""


class SiteWatcher:
    """Polls the files, because a mounted ConfigMap changes through symbolic links, which file notifications miss.

    `feed_sources` are added to the site's feeds. The constructor raises InputError if the site file is invalid.
    """

    def __init__(self, path: Path | None, feed_sources: Sequence[str] = ()) -> None:
        self._path = path
        self._extra_feeds = [Feed(source=source) for source in feed_sources]
        self._listeners: list[Callable[[Site], None]] = []
        self._lock = threading.Lock()
        self._initial_fingerprint = _get_fingerprint(path)  # before the load, so that a concurrent change is detected
        self.site = self._load_site()

    def add_listener(self, listener: Callable[[Site], None]) -> None:
        """Call `listener` with the current site, and again after each change."""
        with self._lock:
            listener(self.site)
            self._listeners.append(listener)

    def watch(self, stopped: threading.Event) -> None:
        """Reload the site whenever its file or one of its flight lists changes, until `stopped` is set."""
        applied_fingerprints = [self._initial_fingerprint, *self._get_flight_list_fingerprints()]
        previous_fingerprints = applied_fingerprints
        while not stopped.wait(_POLL_INTERVAL_SECONDS):
            fingerprints = [_get_fingerprint(self._path), *self._get_flight_list_fingerprints()]
            # A file may still be being written, so it must be unchanged for one interval.
            if fingerprints == previous_fingerprints and fingerprints != applied_fingerprints:
                applied_fingerprints = fingerprints
                self._reload_site()
            previous_fingerprints = fingerprints

    def _reload_site(self) -> None:
        try:
            site = self._load_site()
            with self._lock:
                for listener in self._listeners:
                    listener(site)
                self.site = site
            _log.info("the changed site is in use")
        except InputError as error:
            _log.error("%s; the previous site configuration remains active", error)

    def _load_site(self) -> Site:
        site = Site.load(self._path) if self._path else Site()
        return site.model_copy(update={"feeds": [*site.feeds, *self._extra_feeds]})

    def _get_flight_list_fingerprints(self) -> list[_Fingerprint]:
        return [_get_fingerprint(Path(feed.source)) for feed in self.site.feeds if not is_live(feed)]


def _get_fingerprint(path: Path | None) -> _Fingerprint:
    if path is None:
        return None
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
