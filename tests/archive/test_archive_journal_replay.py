"""An unreadable journal entry does not prevent a restart."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from atcsense.archive import schema
from atcsense.errors import NotFoundError
from atcsense.serving.archived_follow import ArchivedFollowStage
from atcsense.serving.follow_service import EventWithAudio
from atcsense.v1.stages_pb2 import JournalEntry
from support.archive_samples import search_ids


@pytest.mark.parametrize("content", [b"\xff\xff", JournalEntry(notices=[{}]).SerializeToString()])
def test_restore_skips_an_unreadable_journal_entry(archive, engine, caplog, content):
    def store_instruction(stage, callsign):
        event = engine.understand(f"{callsign}, descend FL120", channel="tower", time=datetime.now(UTC), ptt=True)
        stage.store_events([(EventWithAudio(event), {})])

    stage = ArchivedFollowStage(archive)
    stage.restore()
    for callsign in ("DLH4A", "BAW41", "CSA123"):
        store_instruction(stage, callsign)
    with archive.database.write() as connection:
        connection.execute(update(schema.journal).where(schema.journal.c.sequence_number == 2).values(content=content))

    restored_stage = ArchivedFollowStage(archive)
    restored_stage.restore()
    assert "journal entry 2 could not be replayed" in caplog.text
    for callsign in ("DLH4A", "CSA123"):
        assert restored_stage.get_clearance(callsign) == stage.get_clearance(callsign)
    with pytest.raises(NotFoundError):
        restored_stage.get_clearance("BAW41")
    store_instruction(restored_stage, "SWR12")
    assert len(search_ids(archive)) == 4
