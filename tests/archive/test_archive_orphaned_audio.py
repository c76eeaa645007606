"""The deletion of audio that has no event."""

import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from atcsense.archive import retention
from atcsense.archive.records import OpusRecord
from atcsense.archive.store import Archive
from atcsense.core.site import Site
from atcsense.errors import NotFoundError
from atcsense.serving.follow_service import EventWithAudio
from atcsense.transport.kafka import archive_consumer
from atcsense.v1.event_pb2 import Event
from support.archive_samples import SECONDS_PER_DAY, ManualClock, build_event_record
from support.servers.processes import wait_until


def test_only_old_audio_without_an_event_is_deleted(archive_location, monkeypatch):
    monkeypatch.setattr(retention, "_MAX_SCANNED_AUDIO_ROWS", 1)
    clock = ManualClock()
    with Archive.open(archive_location, clock=clock) as archive:
        archive.write([OpusRecord("original", b"original"), OpusRecord("copy", b"copy")])
        archive.delete_orphaned_audio(timedelta(days=3))
        clock.time += 3 * SECONDS_PER_DAY + 1
        archive.write([build_event_record("original"), OpusRecord("recent", b"recent")])
        for _ in range(3):
            archive.delete_orphaned_audio(timedelta(days=3))
        assert archive.get_audio("original") == b"original"
        assert archive.get_audio("recent") == b"recent"
        with pytest.raises(NotFoundError):
            archive.get_audio("copy")

        clock.time += 3 * SECONDS_PER_DAY + 1
        archive.delete_orphaned_audio(timedelta(days=3))
        with pytest.raises(NotFoundError):
            archive.get_audio("recent")


def test_consumer_reads_the_backlog_of_events_before_it_deletes_audio(tmp_path, kafka, monkeypatch):
    monkeypatch.setattr(archive_consumer, "_METADATA_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(archive_consumer, "_MAX_POLL_RECORDS", 1)
    event_ids = ["first", "second", "third"]
    events = [Event(id=event_id, words=[{"text": "wilco"}]) for event_id in event_ids]
    kafka.publisher.publish_events([(EventWithAudio(event), {}) for event in events])
    clock = ManualClock()
    with Archive.open(tmp_path / "archive", clock=clock) as archive:
        archive.write([OpusRecord(event_id, b"audio") for event_id in [*event_ids, "copy"]])
        clock.time += 4 * SECONDS_PER_DAY
        consumer = archive_consumer.ArchiveConsumer(kafka.cluster, archive, SimpleNamespace(site=Site()), True)
        stopped = threading.Event()
        thread = threading.Thread(target=consumer.run, args=[stopped])
        thread.start()
        try:
            wait_until(lambda: archive.get_property("last_scanned_audio_row_id"))
        finally:
            stopped.set()
            thread.join()
        assert [archive.get_audio(event_id) for event_id in event_ids] == [b"audio"] * 3
        with pytest.raises(NotFoundError):
            archive.get_audio("copy")
