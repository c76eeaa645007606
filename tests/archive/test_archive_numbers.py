"""Numbers in words match whole, and a flight number's leading zeros are ignored."""

import pytest

from atcsense.errors import NotFoundError
from atcsense.v1 import archive_pb2 as pb
from support.archive_samples import START_TIME, build_event_record, search_all_pages, search_ids

TEXTS = {
    "level": "descend flight level one two zero",
    "low level": "descend flight level zero eight zero",
    "heading": "turn left heading two seven zero",
    "altitude": "climb three thousand feet",
    "frequency": "contact tower one one eight decimal one",
    "long frequency": "contact tower one one eight decimal one two five",
    "level and speed": "flight level one three zero two five zero knots",
    "holding point": "taxi to holding point seven",
    "mandarin": "左转航向两拐洞",
}
EXPECTED_IDS_BY_WORDS = {
    "FL120": ["level"],
    "FL12": [],
    "FL1": [],
    "20": [],
    "FL80": ["low level"],
    "heading 27": [],
    "heading 270": ["heading"],
    "heading two seven": ["heading"],
    "270": ["heading", "mandarin"],
    "航向27": [],
    "climb 3": [],
    "climb 300": [],
    "climb 3000": ["altitude"],
    "118": [],
    "118.1": ["frequency"],
    "118.100": ["frequency"],
    "118.12": [],
    "118.125": ["long frequency"],
    "125": [],
    "FL130, 250 knots": ["level and speed"],
    "holding point 7": ["holding point"],
    "7": ["holding point"],
}


def test_number_in_digits_does_not_match_a_longer_number(archive):
    archive.write(build_event_record(name, index, text) for index, (name, text) in enumerate(TEXTS.items()))
    assert {text: search_ids(archive, words=text) for text in EXPECTED_IDS_BY_WORDS} == EXPECTED_IDS_BY_WORDS


@pytest.mark.parametrize("callsign", ["baw 041", "BAW41", "BAW0041"])
def test_callsign_search_ignores_leading_zeros(archive, callsign):
    stored_callsigns = ["BAW41", "BAW041", "BAW401", "BAW410"]
    archive.write(build_event_record(name, 60 * index, callsign=name) for index, name in enumerate(stored_callsigns))
    matches = [(result.event.id, result.callsign_match) for result in search_all_pages(archive, callsign=callsign)]
    assert matches == [("BAW41", pb.CALLSIGN_MATCH_EXACT), ("BAW041", pb.CALLSIGN_MATCH_EXACT)]


def test_past_clearance_requires_the_exact_callsign(archive):
    archive.write([build_event_record("call", callsign="BAW41")])
    with pytest.raises(NotFoundError):
        archive.get_clearance("BAW041", START_TIME + 10)
