"""The clearance at a past time equals the one that the follower had then."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense import Follower
from atcsense.archive.records import EventRecord, build_update_record
from atcsense.errors import NotFoundError
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import ITEM_STATUS_READ_BACK
from support.archive_samples import START_TIME

TRANSMISSIONS = [
    ("Speedbird 41 descend FL80", True),
    ("Speedbird 41 descend FL60", True),
    ("Speedbird 41 runway 27 cleared for takeoff", True),
    ("Speedbird 41 good morning", True),
    ("Lufthansa 456 squawk 4521", True),
    ("descend FL80 Speedbird 41", False),
    ("descend FL80", False),
    ("airborne Speedbird 41", False),
]


@pytest.fixture(scope="module")
def build_event(engine):
    understand_text = cache(lambda text, ptt: engine.understand(text, ptt=ptt))

    def build_timed_event(text, ptt, time, channel="tower"):
        event = Event()
        event.CopyFrom(understand_text(text, ptt))
        event.id = f"{channel}/{time}"
        event.channel = channel
        event.start_time.FromSeconds(time)
        return event

    return build_timed_event


def follow_and_store(follower, archive, event):
    time = event.start_time.seconds
    archive.write([EventRecord(event, time), *(build_update_record(update, time) for update in follower.follow(event))])


def get_archived_clearance(archive, time):
    try:
        return archive.get_clearance("baw 41", time)
    except NotFoundError:
        return None


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(TRANSMISSIONS), st.sampled_from([5, 5, 601, 1800, 1801])), max_size=8))
def test_past_clearance_equals_that_of_the_follower(create_empty_archive, build_event, transmissions):
    archive = create_empty_archive()
    follower = Follower()
    time = START_TIME
    expected_clearances = {time - 1: None}
    for (text, ptt), gap in transmissions:
        follow_and_store(follower, archive, build_event(text, ptt, time))
        for query_time in (time, time + gap - 0.5):
            expected_clearances[query_time] = follower.clearance("BAW41", query_time)
        time += gap
    assert {time: get_archived_clearance(archive, time) for time in expected_clearances} == expected_clearances


def test_late_event_from_another_channel_is_included(archive, build_event):
    follower = Follower()
    follow_and_store(follower, archive, build_event("Speedbird 41 descend FL80", True, START_TIME + 10))
    follow_and_store(follower, archive, build_event("descend FL80 Speedbird 41", False, START_TIME + 15))
    follow_and_store(follower, archive, build_event("Speedbird 41 squawk 4521", True, START_TIME, "radar"))
    clearance = archive.get_clearance("BAW41", START_TIME + 100)
    assert clearance == follower.clearance("BAW41")
    assert len(clearance.items) == 2


def test_readback_without_a_callsign_is_included(archive, build_event):
    follower = Follower()
    follow_and_store(follower, archive, build_event("Speedbird 41 descend FL80", True, START_TIME))
    follow_and_store(follower, archive, build_event("descend FL80", False, START_TIME + 5))
    assert archive.get_clearance("BAW41", START_TIME + 4).items[0].status != ITEM_STATUS_READ_BACK
    assert archive.get_clearance("BAW41", START_TIME + 5).items[0].status == ITEM_STATUS_READ_BACK
