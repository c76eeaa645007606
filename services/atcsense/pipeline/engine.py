"""The library's entry point, which runs every stage in the caller's process."""

import os
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from atcsense.bundle.locate import open_bundle
from atcsense.core.settings import DEFAULT_MIN_CONFIDENCE
from atcsense.core.site import Feed, Site
from atcsense.errors import InputError
from atcsense.flights.correction import Corrector
from atcsense.flights.pool import WHOLE_POOL
from atcsense.flights.surveillance import Surveillance
from atcsense.pipeline.factory import build_pipeline, load_recogniser
from atcsense.pipeline.transcriber import PathLike, Transcriber, assume_utc
from atcsense.pipeline.validation import find_channel, normalise_context, normalise_flights, validate_transmission
from atcsense.understanding.understander import Understander
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission

if TYPE_CHECKING:
    from atcsense.recognition.recogniser import Recogniser


class Engine(Transcriber):
    """Converts recordings and text to events.

    `flights` specifies flight lists, recorded feeds or feed URLs in addition to those of `site`. An instruction below
    `min_confidence` is listed in `uncertain_instructions`. With live feeds, call `close` or use a `with` statement.
    Raises InputError for an invalid argument, and ModelError if the bundle in `model` cannot be loaded.
    """

    def __init__(
        self,
        *,
        flights: PathLike | Iterable[PathLike] = (),
        site: PathLike | Site | None = None,
        model: PathLike | None = None,
        threads: int = 1,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}")
        super().__init__()
        self.site = _load_site(site)
        self._has_site = bool(site)
        self._bundle = open_bundle(Path(model) if model else None)
        self._thread_count = threads
        understander = Understander.load(self._bundle, self._bundle.create_runner_factory(), min_confidence)
        sources = [flights] if isinstance(flights, str | os.PathLike) else flights
        feeds = [*self.site.feeds, *(Feed(source=os.fspath(source)) for source in sources)]
        self.surveillance = Surveillance(self.site.channels, feeds)
        corrector = Corrector(self.site, self.surveillance)
        self._pipeline = build_pipeline(self._bundle, understanding=understander, correction=corrector)

    def close(self) -> None:
        """Stop the live feeds, and close any open audio file."""
        self.surveillance.close()
        super().close()

    @cached_property
    def recogniser(self) -> Recogniser:
        """The recognition stage. It is built and loaded on first use, since text needs neither it nor numba."""
        return load_recogniser(self._bundle, lambda bundle: bundle.create_runner_factory(self._thread_count))

    def prepare(self) -> None:
        """Build, load and warm up the recogniser now, so that the first transmission is not delayed."""
        self.recogniser.warm_up()

    def process_audio(self, transmission: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for one segmented transmission. Raises InputError if an argument is invalid."""
        self._validate_channel(transmission.channel)
        return self._pipeline.process_audio(
            self.recogniser, validate_transmission(self.site, transmission), normalise_context(extra_context)
        )

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for the `text` of one transmission. Raises InputError if an argument is invalid."""
        self._validate_channel(metadata.channel)
        return self._pipeline.process_text(
            text, validate_transmission(self.site, metadata), normalise_context(extra_context)
        )

    def add_flights(self, flights: Iterable[str | Flight]) -> None:
        """Add callsigns or flight reports to the pool. Raises InputError if one is invalid, or the pool is full."""
        reports = normalise_flights(flights)
        self.surveillance.check_capacity(reports)
        self.surveillance.add_flights(reports)

    def get_flights(self, channel: str = "", time: datetime | None = None) -> list[Flight]:
        """Return the flights for `channel` at `time`, or the whole pool. Raises InputError for an unknown `channel`."""
        self._validate_channel(channel)
        site_channel = find_channel(self.site, channel) if channel else None
        channel_name = site_channel.name if site_channel else WHOLE_POOL
        zoned_time = assume_utc(time)
        return self.surveillance.get_flights(channel_name, zoned_time.timestamp() if zoned_time else None)

    def _validate_channel(self, name: str) -> None:
        """Raise InputError if a site was given and lacks the channel `name`, even if the site is empty."""
        if name and self._has_site:
            self.site.resolve_channel(name)


def _load_site(site: PathLike | Site | None) -> Site:
    if isinstance(site, Site):
        return site
    return Site.load(Path(site)) if site else Site()
