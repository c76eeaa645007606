"""The journal's cursors, and the timing of the alerts that the follow stage writes to it."""

import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense.core.site import Channel, Site
from atcsense.errors import CursorError
from atcsense.serving.follow_service import LocalFollowStage
from atcsense.serving.journal import MAX_NOTICES, Journal
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest
from support.traffic import NOON


def write_batches(journal, batch_sizes):
    """Write one batch of notices for each size, with event ids of the form "SEQUENCE_NUMBER/INDEX"."""
    for sequence_number, batch_size in enumerate(batch_sizes):
        notices = [Notice(event={"id": f"{sequence_number}/{index}"}) for index in range(batch_size)]
        journal.write(notices, sequence_number)


def read_notices(journal, cursor, notice_count):
    """Return `notice_count` notices after `cursor`, without the first notice, which only carries a cursor."""
    notices = journal.read(SubscribeRequest(cursor=cursor), lambda: True)
    return list(islice(notices, 1, notice_count + 1))


def get_current_cursor(journal):
    return next(journal.read(SubscribeRequest(), lambda: True)).cursor


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.data())
def test_reading_from_any_cursor_returns_exactly_the_later_notices(batch_sizes, data):
    journal = Journal()
    initial_cursor = get_current_cursor(journal)
    write_batches(journal, batch_sizes)
    notices = read_notices(journal, initial_cursor, sum(batch_sizes))
    assert len({notice.event.id for notice in notices}) == sum(batch_sizes)
    index = data.draw(st.integers(0, len(notices) - 1))
    expected_notices = notices[index + 1 :]
    assert read_notices(journal, notices[index].cursor, len(expected_notices)) == expected_notices


def test_cursor_is_valid_after_a_restart_only_if_the_journal_is_rebuilt():
    original_journal = Journal()
    rebuilt_journal = Journal(is_rebuilt=True)
    unrelated_journal = Journal()
    initial_cursor = get_current_cursor(original_journal)
    for journal in (original_journal, rebuilt_journal, unrelated_journal):
        write_batches(journal, [1, 2, 1])
    cursor = read_notices(original_journal, initial_cursor, 2)[1].cursor
    assert [notice.event.id for notice in read_notices(rebuilt_journal, cursor, 3)] == ["1/0", "1/1", "2/0"]
    with pytest.raises(CursorError):
        read_notices(unrelated_journal, cursor, 1)


def test_cursor_of_an_evicted_notice_is_rejected():
    journal = Journal()
    initial_cursor = get_current_cursor(journal)
    write_batches(journal, [MAX_NOTICES + 1])
    with pytest.raises(CursorError, match="no cursor"):
        read_notices(journal, initial_cursor, 1)


@pytest.mark.parametrize(("seconds_since_arrival", "expected_alert_count"), [(1, 0), (120, 1)])
def test_readback_timeout_starts_at_arrival_not_at_the_audio_time(engine, seconds_since_arrival, expected_alert_count):
    follow_stage = LocalFollowStage(Journal())
    follow_stage.use_site(Site(channels=[Channel(name="tower", alert_on_missing_readback=True)]))
    event = engine.understand("DLH4A, descend FL120", channel="tower", time=NOON, ptt=True)
    follow_stage.process_event(event, 0, time.time() - seconds_since_arrival)
    assert sum(update.HasField("alert") for update in follow_stage.advance_clock()) == expected_alert_count


def test_clock_tick_between_instruction_and_wrong_readback_does_not_suppress_the_alert(engine):
    follow_stage = LocalFollowStage(Journal())
    now = datetime.now(UTC)
    follow_stage.process_event(engine.understand("DLH4A, descend FL120", channel="tower", time=now, ptt=True))
    follow_stage.advance_clock()
    readback = engine.understand("descend FL110, DLH4A", channel="tower", time=now + timedelta(seconds=4), ptt=False)
    updates = follow_stage.process_event(readback)
    assert [update.alert.readback.code for update in updates if update.HasField("alert")] == ["DESCEND 110 FL"]
