"""Stores the events of old recordings in an archive."""

import hashlib
import time
from collections.abc import Iterable
from datetime import datetime

from atcsense.archive.records import EventRecord
from atcsense.archive.store import Archive
from atcsense.audio.transmissions import compute_id
from atcsense.core.site import Site, normalise_channel_name
from atcsense.errors import InputError
from atcsense.follow.events import get_coupled_key
from atcsense.follow.follower import Follower
from atcsense.pipeline.transcriber import Transcriber
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission


class ArchivingTranscriber(Transcriber):
    """Delegates to `transcriber`, and stores each event that has words, with its audio and its readback alerts.

    It writes no clearances and no journal, so a server that uses `archive` neither replays nor publishes the events.
    """

    def __init__(self, transcriber: Transcriber, archive: Archive, site: Site) -> None:
        super().__init__()
        self._transcriber = transcriber
        self._archive = archive
        self._site = site
        self._follower = Follower(site)
        self.event_count = 0
        self.new_event_count = 0

    def process_audio(self, transmission: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for `transmission` once it is stored. Raises InputError if its time is unknown."""
        event = self._transcriber.process_audio(transmission, extra_context)
        if not event.words:
            return event
        if not event.HasField("start_time"):
            raise InputError(
                f"{event.source}: the archive needs the recording's time, in its name, --start-time or the manifest"
            )
        stored_event = Event()
        stored_event.CopyFrom(event)
        stored_event.id = _compute_content_id(event, transmission.audio)
        stored_event.unfollowed = False
        alerts = [update.alert for update in self._follower.follow(stored_event) if update.HasField("alert")]
        coupled_key = get_coupled_key(stored_event, self._site)
        event_record = EventRecord(stored_event, time.time(), audio=transmission.audio, coupled_key=coupled_key)
        self.new_event_count += self._archive.write([event_record, *alerts])
        self.event_count += 1
        return event

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for `text`, which is not stored."""
        return self._transcriber.process_text(text, metadata, extra_context)

    def add_flights(self, flights: Iterable[str | Flight]) -> None:
        """Add callsigns or flight reports to the pool."""
        self._transcriber.add_flights(flights)

    def get_flights(self, channel: str = "", time: datetime | None = None) -> list[Flight]:
        """Return the flights that correction would use for `channel` at `time`."""
        return self._transcriber.get_flights(channel, time)


def _compute_content_id(event: Event, audio: bytes) -> str:
    """An event's own id changes with the file's path, and the rows of different manifests often have the same id."""
    channel_name = normalise_channel_name(event.channel)
    return compute_id(channel_name, event.start_time.ToNanoseconds(), hashlib.sha256(audio).hexdigest())
