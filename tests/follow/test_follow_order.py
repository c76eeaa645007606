"""The follower's result is independent of the order in which events arrive."""

from datetime import timedelta
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Follower
from atcsense.core.site import Channel, Site
from atcsense.follow import flight_history
from atcsense.follow import follower as follower_module
from atcsense.v1.event_pb2 import Event
from support.traffic import NOON

CHANNELS = ["radar", "approach", "tower"]
SITE = Site(channels=[Channel(name=name, alert_on_missing_readback=True) for name in CHANNELS])
SPOKEN_CALLSIGNS = ["Speedbird 41", "Lufthansa 456", "HB-KEX", "hotel echo x-ray", ""]
CALLSIGNS = ["BAW41", "DLH456", "HBKEX", "HEX"]
INSTRUCTIONS = [
    "descend FL80",
    "descend FL60",
    "squawk 4521",
    "runway 27 cleared for takeoff",
    "taxi to holding point runway 24",
    "disregard",
    "descend FL80 break break Lufthansa 456 climb FL240",
]
REPLIES = ["descend FL80", "descend FL60", "squawk 4521", "runway 30", "unable", "wilco", "airborne", ""]


@pytest.fixture(scope="module")
def build_event(engine):
    understand_text = cache(lambda text, ptt: engine.understand(text, ptt=ptt))

    def build_timed_event(text, ptt, channel, seconds, event_id):
        event = Event()
        event.CopyFrom(understand_text(text, ptt))
        event.id = str(event_id)
        event.channel = channel
        event.start_time.FromDatetime(NOON + timedelta(seconds=seconds))
        return event

    return build_timed_event


@st.composite
def draw_script(draw, pauses):
    """Draw a list of (text, ptt, channel, seconds) in time order."""
    script = []
    seconds = 0
    for _ in range(draw(st.integers(3, 15))):
        channel = draw(st.sampled_from(CHANNELS))
        callsign = draw(st.sampled_from(SPOKEN_CALLSIGNS))
        seconds += draw(st.sampled_from(pauses))
        script.append((f"{callsign} {draw(st.sampled_from(INSTRUCTIONS))}", True, channel, seconds))
        for _ in range(draw(st.integers(0, 2))):
            seconds += draw(st.sampled_from([1, 4]))
            reply_callsign = draw(st.sampled_from([callsign, *SPOKEN_CALLSIGNS]))
            script.append((f"{draw(st.sampled_from(REPLIES))} {reply_callsign}", False, channel, seconds))
    return script


def follow_events(events):
    """Return the final clearances of `CALLSIGNS`, and the sorted ids of all alerts."""
    follower = Follower(SITE)
    updates = [update for event in events for update in follower.follow(event)]
    clearances = [follower.clearance(callsign) for callsign in CALLSIGNS]
    updates += follower.advance(NOON.timestamp() + 10**6)
    return clearances, sorted(update.alert.id for update in updates if update.HasField("alert"))


@given(draw_script([0, 1, 5, 30, 700, 2000]), st.randoms(use_true_random=False))
def test_any_interleaving_of_channels_with_repeats_gives_the_same_clearances_and_alerts(build_event, script, random):
    events = [build_event(*row, index) for index, row in enumerate(script)]
    queues = {channel: [event for event in events if event.channel == channel] for channel in CHANNELS}
    arrivals = []
    for event in random.sample(events, len(events)):
        arrivals.append(queues[event.channel].pop(0))
        if random.random() < 0.3:
            arrivals.append(random.choice(arrivals))
    clearances, alert_ids = follow_events(arrivals)
    assert (clearances, alert_ids) == follow_events(events)
    assert len(alert_ids) == len(set(alert_ids))


@given(draw_script([1, 5, 30]), st.randoms(use_true_random=False))
def test_any_permutation_gives_the_same_clearances_and_loses_no_alert(build_event, script, random):
    events = [build_event(*row, index) for index, row in enumerate(script)]
    expected_clearances, expected_alert_ids = follow_events(events)
    clearances, alert_ids = follow_events(random.sample(events, len(events)))
    assert clearances == expected_clearances
    assert set(alert_ids) >= set(expected_alert_ids)
    assert len(alert_ids) == len(set(alert_ids))


@pytest.mark.parametrize(
    ("module", "limit_name"), [(follower_module, "MAX_RETAINED_EVENTS"), (flight_history, "MAX_RECORDS")]
)
def test_compaction_keeps_items_and_rejects_older_events(build_event, monkeypatch, module, limit_name):
    monkeypatch.setattr(module, limit_name, 4)
    events = [build_event("Speedbird 41 descend FL80", True, "radar", 10, "first")]
    events += [build_event("Speedbird 41 squawk 4521", True, "tower", 20 + index, index) for index in range(10)]
    events.append(build_event("Speedbird 41 descend FL240", True, "approach", 0, "late"))
    clearances, _ = follow_events(events)
    assert [item.instruction.code for item in clearances[0].items] == ["DESCEND 80 FL", "SQUAWK 4521"]
