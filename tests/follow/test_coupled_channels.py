"""The exchanges of coupled channels are followed as one, in any order of arrival."""

from datetime import timedelta
from functools import cache
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from atcsense import Follower
from atcsense.core.site import Channel, Site
from atcsense.v1 import follow_pb2 as pb
from atcsense.v1.event_pb2 import Event
from support.traffic import NOON

SITE = Site(
    channels=[
        Channel(name="north", coupled_with=["South"], alert_on_missing_readback=True),
        Channel(name="south", alert_on_missing_readback=True),
        Channel(name="east", coupled_with=["south"]),
        Channel(name="tower"),
    ]
)
INSTRUCTION = "Speedbird 41 descend FL80"


@pytest.fixture(scope="module")
def build_events(engine):
    understand_text = cache(lambda text, ptt: engine.understand(text, ptt=ptt))

    def build_timed_events(rows):
        events = []
        for index, (text, ptt, channel, seconds) in enumerate(rows):
            event = Event()
            event.CopyFrom(understand_text(text, ptt))
            event.id = str(index)
            event.channel = channel
            event.start_time.FromDatetime(NOON + timedelta(seconds=seconds))
            event.duration.FromSeconds(2)
            events.append(event)
        return events

    return build_timed_events


def follow_events(events):
    """Return the final clearances, and all alerts."""
    follower = Follower(SITE)
    updates = [update for event in events for update in follower.follow(event)]
    clearances = [follower.clearance(callsign) for callsign in ("BAW41", "DLH456")]
    updates += follower.advance(NOON.timestamp() + 10**6)
    return clearances, [update.alert for update in updates if update.HasField("alert")]


@pytest.mark.parametrize(
    ("instruction_channels", "readback_channels"),
    [(["north"], ["south"]), (["north"], ["east"]), (["north", "south"], ["south", "north"])],
    ids=["split", "transitive", "both on both"],
)
@pytest.mark.parametrize(
    ("level", "expected_status", "expected_kinds"),
    [(80, pb.ITEM_STATUS_READ_BACK, []), (60, pb.ITEM_STATUS_DISPUTED, [pb.ALERT_KIND_WRONG_VALUE])],
)
def test_one_exchange_in_every_order(
    build_events, instruction_channels, readback_channels, level, expected_status, expected_kinds
):
    readback = f"descend FL{level} Speedbird 41"
    rows = [(INSTRUCTION, True, channel, 0.1 * index) for index, channel in enumerate(instruction_channels)]
    rows += [(readback, False, channel, 3 + 0.1 * index) for index, channel in enumerate(readback_channels)]
    for events in permutations(build_events(rows)):
        clearances, alerts = follow_events(events)
        assert [alert.kind for alert in alerts] == expected_kinds
        assert [item.status for item in clearances[0].items] == [expected_status]


def test_readback_on_an_uncoupled_channel_is_missing(build_events):
    rows = [(INSTRUCTION, True, "north", 0), (INSTRUCTION, True, "south", 0)]
    _, alerts = follow_events(build_events([*rows, ("descend FL80 Speedbird 41", False, "tower", 3)]))
    assert [alert.kind for alert in alerts] == [pb.ALERT_KIND_MISSING_READBACK]


def test_different_simultaneous_calls_are_both_followed(build_events):
    rows = [(INSTRUCTION, True, "north", 0), ("Lufthansa 456 squawk 4521", True, "south", 0)]
    clearances, _ = follow_events(build_events(rows))
    assert [clearance.items[0].instruction.code for clearance in clearances] == ["DESCEND 80 FL", "SQUAWK 4521"]


@st.composite
def draw_rows(draw):
    rows = []
    seconds = 0
    for _ in range(draw(st.integers(2, 10))):
        seconds += draw(st.sampled_from([0.7, 3, 30]))
        callsign = draw(st.sampled_from(["Speedbird 41", "Lufthansa 456", ""]))
        phrase = draw(st.sampled_from(["descend FL80", "descend FL60", "squawk 4521", "disregard"]))
        ptt = draw(st.booleans())
        text = f"{callsign} {phrase}" if ptt else f"{phrase} {callsign}"
        channels = draw(st.lists(st.sampled_from(["north", "south", "east", "tower"]), min_size=1, unique=True))
        rows += [(text, ptt, channel, seconds + draw(st.sampled_from([0, 0.1]))) for channel in channels]
    return rows


@given(draw_rows(), st.randoms(use_true_random=False))
def test_any_permutation_gives_the_same_clearances(build_events, rows, random):
    events = build_events(rows)
    assert follow_events(random.sample(events, len(events)))[0] == follow_events(events)[0]


@pytest.mark.parametrize("name", ["west", "north"])
def test_coupled_name_must_be_another_channel(name):
    with pytest.raises(ValidationError, match=f"has '{name}', which is not another channel"):
        Site(channels=[Channel(name="north", coupled_with=[name])])
