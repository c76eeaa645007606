"""A callsign search treats coupled channels as one."""

import pytest

from atcsense.core.site import Channel, Site
from atcsense.serving.archived_follow import ArchivedFollowStage
from atcsense.serving.follow_service import EventWithAudio
from atcsense.v1.archive_pb2 import CALLSIGN_MATCH_EXACT as EXACT
from atcsense.v1.archive_pb2 import CALLSIGN_MATCH_INFERRED_REPLY as REPLY
from atcsense.v1.archive_pb2 import CALLSIGN_MATCH_INFERRED_SHORT_FORM as SHORT_FORM
from atcsense.v1.event_pb2 import ROLE_CONTROLLER as CONTROLLER
from atcsense.v1.event_pb2 import ROLE_PILOT as PILOT
from support.archive_samples import build_event_record, search_all_pages

SITE = Site(channels=[Channel(name="north", coupled_with=["south"]), Channel(name="south"), Channel(name="east")])

# Each call is (seconds, channel, role, callsign, expected match type).
CALLS_BY_CASE = {
    "readback and short form on the coupled channel": [
        (0, "north", CONTROLLER, "OKABC", EXACT),
        (4, "south", PILOT, "", REPLY),
        (60, "south", PILOT, "OBC", SHORT_FORM),
    ],
    "uncoupled channel": [
        (0, "north", CONTROLLER, "OKABC", EXACT),
        (4, "east", PILOT, "", None),
        (60, "east", PILOT, "OBC", None),
    ],
    "copies on both channels": [
        (0, "north", CONTROLLER, "OKABC", EXACT),
        (0, "south", CONTROLLER, "", None),
        (4, "north", PILOT, "", REPLY),
        (4, "south", PILOT, "", REPLY),
    ],
    "reply to another flight": [
        (0, "north", CONTROLLER, "OKABC", EXACT),
        (4, "south", CONTROLLER, "DLH4A", None),
        (8, "north", PILOT, "", None),
    ],
}


@pytest.mark.parametrize("calls", CALLS_BY_CASE.values(), ids=CALLS_BY_CASE)
def test_callsign_search_infers_matches_across_coupled_channels(archive, calls):
    stage = ArchivedFollowStage(archive)
    stage.use_site(SITE)
    stage.restore()
    expected = []
    for index, (seconds, channel, role, callsign, match_type) in enumerate(calls):
        event = build_event_record(index, seconds, callsign=callsign, channel=channel, role=role).event
        stage.store_events([(EventWithAudio(event), {})])
        if match_type:
            expected.append((event.id, match_type))
    results = search_all_pages(archive, callsign="OKABC")
    assert [(result.event.id, result.callsign_match) for result in results] == expected
