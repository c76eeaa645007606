"""Reads transmissions back from the archive, so that a restarted gateway recognises their copies."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from atcsense.audio.copies import MAX_DELAY_SECONDS
from atcsense.audio.files import AudioFile
from atcsense.audio.transmissions import encode_audio, get_audio_duration
from atcsense.core.types import to_seconds
from atcsense.errors import InputError, NotFoundError, UnavailableError
from atcsense.follow.events import get_end_time
from atcsense.serving.archive_reader import ArchiveReader
from atcsense.serving.deduplication import MAX_START_DIFFERENCE_SECONDS
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.transmission_pb2 import Transmission


def read_overlapping_transmissions(archive: ArchiveReader, transmission: Transmission) -> Iterator[Transmission]:
    """Yield the archived transmissions of the same channel and time. Yield none if `archive` is unavailable."""
    start_time = to_seconds(transmission.start_time)
    if not transmission.channel or start_time < MAX_START_DIFFERENCE_SECONDS:
        return
    request = SearchEventsRequest(channels=[transmission.channel])
    request.start_time.FromSeconds(int(start_time - MAX_START_DIFFERENCE_SECONDS))
    request.end_time.FromSeconds(int(start_time + get_audio_duration(transmission) + MAX_DELAY_SECONDS) + 1)
    with suppress(UnavailableError, InputError, NotFoundError):  # live events must not depend on the archive
        for result in archive.search(request).results:
            event = result.event
            if not result.has_audio or get_end_time(event) < start_time - MAX_DELAY_SECONDS:
                continue
            with AudioFile(Path("archived.opus"), None, archive.get_audio(event.id)) as file:
                samples = np.concatenate([block[:, 0] for block in file.read_blocks()])
            yield Transmission(
                id=event.id,
                channel=event.channel,
                start_time=event.start_time,
                time_uncertainty=event.time_uncertainty if event.HasField("time_uncertainty") else None,
                audio=encode_audio(samples),
                deduplicate=True,
            )
