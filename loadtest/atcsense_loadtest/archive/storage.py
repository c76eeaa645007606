"""Measures the disk space and the CPU time that archiving one recognised transmission takes."""

import time
from collections.abc import Sequence
from itertools import cycle, islice

from atcsense.archive.opus import encode_opus
from atcsense.archive.records import EventRecord, OpusRecord, Record, build_update_record
from atcsense.archive.store import Archive
from atcsense.audio.transmissions import encode_audio
from atcsense.core.types import to_seconds
from atcsense.errors import InputError
from atcsense.follow.follower import Follower
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.archive.traffic import START_TIME
from atcsense_loadtest.recognition import read_clips

_TRANSMISSION_INTERVAL_SECONDS = 10


def recognise_clips(engine: Engine, rows: Sequence[ManifestRow]) -> list[EventRecord]:
    """Return the event and the audio of each row that has words. Raise InputError if none has."""
    records = []
    for row, samples in read_clips(rows):
        audio = encode_audio(samples)
        event = engine.process_audio(Transmission(audio=audio, source="tower", channel="tower"), row.build_context())
        if event.words:
            records.append(EventRecord(event, START_TIME, audio=audio))
    if not records:
        raise InputError("no row of the manifest has speech")
    return records


def measure_storage(location: str, clips: Sequence[EventRecord], transmission_count: int) -> dict[str, float]:
    """Write `clips` cyclically, one to a transaction with the follower's updates, and return means per transmission."""
    start_cpu_time = time.process_time()
    encoded_clips = [(clip.event, encode_opus(clip.audio)) for clip in clips]
    encode_seconds = (time.process_time() - start_cpu_time) / len(clips)
    follower = Follower()
    write_seconds = 0.0
    with Archive.open(location) as archive:
        initial_bytes = archive.database.get_disk_bytes()
        for index, (original, content) in enumerate(islice(cycle(encoded_clips), transmission_count)):
            event_time = START_TIME + index * _TRANSMISSION_INTERVAL_SECONDS
            event = Event()
            event.CopyFrom(original)
            event.id = f"{index:020x}"
            event.start_time.FromSeconds(event_time)
            records: list[Record] = [EventRecord(event, event_time), OpusRecord(event.id, content)]
            records += [build_update_record(update, event_time) for update in follower.follow(event)]
            start_cpu_time = time.process_time()
            archive.write(records)
            write_seconds += time.process_time() - start_cpu_time
        stored_bytes = archive.database.get_disk_bytes() - initial_bytes
    return {
        "audio_seconds": round(sum(to_seconds(clip.event.duration) for clip in clips) / len(clips), 2),
        "opus_bytes": round(sum(len(content) for _, content in encoded_clips) / len(clips)),
        "stored_bytes": round(stored_bytes / transmission_count),
        "encode_cpu_ms": round(1000 * encode_seconds, 1),
        "write_cpu_ms": round(1000 * write_seconds / transmission_count, 1),
    }
