"""Search gives the same results as a plain filter, on both databases."""

from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.archive import index_plan
from atcsense.archive.records import EventRecord
from atcsense.errors import InputError
from atcsense.v1 import archive_pb2 as pb
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.event_pb2 import ROLE_CONTROLLER, ROLE_PILOT, ROLE_UNSPECIFIED, Event
from atcsense.v1.follow_pb2 import ALERT_KIND_MISSING_READBACK, ALERT_KIND_WRONG_VALUE, Alert
from atcsense.v1.instruction_pb2 import INTENT_CLIMB, INTENT_DESCEND, INTENT_SQUAWK
from support.archive_samples import START_TIME, build_event_record, search_all_pages, search_ids

EXACT = pb.CALLSIGN_MATCH_EXACT
SHORT_FORM = pb.CALLSIGN_MATCH_INFERRED_SHORT_FORM
REPLY = pb.CALLSIGN_MATCH_INFERRED_REPLY
FULL_FORMS = {"123": {"CSA123", "DLH123"}, "HEX": {"HBKEX"}}

words = st.sampled_from(["climb", "one", "two", "米"])
channels = st.sampled_from(["tower", "radar"])
roles = st.sampled_from([ROLE_UNSPECIFIED, ROLE_CONTROLLER, ROLE_PILOT])
intents = st.lists(st.sampled_from([INTENT_CLIMB, INTENT_DESCEND, INTENT_SQUAWK]), max_size=2)
alert_kinds = st.lists(st.sampled_from([ALERT_KIND_WRONG_VALUE, ALERT_KIND_MISSING_READBACK]), max_size=2, unique=True)
event_specifications = st.fixed_dictionaries(
    {
        "gap": st.sampled_from([0, 5, 5, 23, 24, 900, 1800, 9000]),
        "words": st.lists(words, min_size=1, max_size=6),
        "callsign": st.sampled_from(["", "", "CSA123", "CSA123", "DLH123", "123", "HBKEX", "HEX"]),
        "channel": channels,
        "role": roles,
        "intents": intents,
        "alert_kinds": alert_kinds,
    }
)
query_specifications = st.fixed_dictionaries(
    {"page_size": st.sampled_from([1, 3, 3, 100]), "newest_first": st.booleans()},
    optional={
        "phrases": st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=2),
        "callsign": st.sampled_from(["CSA123", "HBKEX", "123"]),
        "channels": st.lists(channels, max_size=2),
        "role": roles,
        "intents": intents,
        "alert_kinds": alert_kinds,
        "start_index": st.integers(0, 8),
        "end_index": st.integers(8, 24),
    },
)


def resolve_short_form(events, index):
    event = events[index]
    for others in (events[:index], events[index + 1 :]):
        nearby_callsigns = {other["callsign"] for other in others if abs(other["seconds"] - event["seconds"]) <= 1800}
        full_forms = nearby_callsigns & FULL_FORMS.get(event["callsign"], set())
        if full_forms:
            return full_forms.pop() if len(full_forms) == 1 else None
    return None


def match_callsign(events, callsign):
    """Return the match type by event id. `events` are in order."""
    match_types = {}
    for channel in ("tower", "radar"):
        channel_events = [event for event in events if event["channel"] == channel]
        for index, event in enumerate(channel_events):
            previous = channel_events[index - 1]
            if event["callsign"] == callsign:
                match_types[event["id"]] = EXACT
            elif event["callsign"] and resolve_short_form(channel_events, index) == callsign:
                match_types[event["id"]] = SHORT_FORM
            elif not event["callsign"] and index and previous["id"] in match_types:
                last_named = [other for other in channel_events[:index] if other["callsign"]][-1]
                is_in_time = event["seconds"] <= min(previous["seconds"] + 23, last_named["seconds"] + 120)
                if is_in_time and (event["role"] != previous["role"] or not event["role"]):
                    match_types[event["id"]] = REPLY
    return match_types


def contains_phrase(event_words, phrase):
    return any(event_words[start : start + len(phrase)] == phrase for start in range(len(event_words)))


def filter_events(events, query, start_seconds, end_seconds):
    match_types = match_callsign(events, query["callsign"]) if "callsign" in query else {}
    matches = [
        (event["id"], match_types.get(event["id"], pb.CALLSIGN_MATCH_UNSPECIFIED))
        for event in events
        if start_seconds <= event["seconds"] < end_seconds
        and ("callsign" not in query or event["id"] in match_types)
        and (not query.get("channels") or event["channel"] in query["channels"])
        and (not query.get("role") or event["role"] == query["role"])
        and all(not query.get(name) or set(query[name]) & set(event[name]) for name in ("intents", "alert_kinds"))
        and all(contains_phrase(event["words"], phrase) for phrase in query.get("phrases", []))
    ]
    return matches[::-1] if query["newest_first"] else matches


def build_records(event):
    instructions = [{"intent": intent} for intent in event["intents"]]
    yield build_event_record(
        event["id"],
        event["seconds"],
        " ".join(event["words"]),
        event["callsign"],
        channel=event["channel"],
        role=event["role"],
        instructions=instructions[:1],
        uncertain_instructions=instructions[1:],
    )
    for kind in event["alert_kinds"]:
        yield Alert(id=f"{event['id']}/{kind}", kind=kind, instruction_event_id=event["id"])


@settings(max_examples=25)
@given(
    st.lists(event_specifications, min_size=12, max_size=24),
    st.lists(query_specifications, min_size=3, max_size=3),
    st.sampled_from([4, 5000]),
    st.randoms(use_true_random=True),
)
def test_search_equals_a_plain_filter(create_empty_archive, specifications, queries, max_counted_entries, random):
    events = []
    seconds = 0
    for index, specification in enumerate(specifications):
        seconds += specification["gap"]
        events.append(specification | {"id": str(index), "seconds": seconds})
    random.shuffle(events)
    archive = create_empty_archive()
    archive.write(record for event in events for record in build_records(event))
    events.sort(key=lambda event: event["seconds"])  # stable, so equal times stay in the order of storage
    times = [event["seconds"] for event in events] + [seconds + 1] * 24

    for query in [*queries, {"callsign": "CSA123", "page_size": 5, "newest_first": queries[0]["newest_first"]}]:
        start_seconds = times[query.get("start_index", 0)]
        end_seconds = times[query.get("end_index", -1)]
        fields = {name: value for name, value in query.items() if name in SearchEventsRequest.DESCRIPTOR.fields_by_name}
        with patch.object(index_plan, "MAX_COUNTED_ENTRIES", max_counted_entries):  # a low limit selects the scan
            results = search_all_pages(
                archive,
                start_time={"seconds": START_TIME + start_seconds},
                end_time={"seconds": START_TIME + end_seconds},
                words=", ".join(map(" ".join, query.get("phrases", []))),
                **fields,
            )
        expected = filter_events(events, query, start_seconds, end_seconds)
        assert [(result.event.id, result.callsign_match) for result in results] == expected


TEXTS = {
    "level": "descend flight level one two zero",
    "round": "climb uh flight level one hundred",
    "altitude": "descend to three thousand five hundred feet qnh niner niner eight",
    "frequency": "contact tower one one eight point one",
    "runway": "runway two four left cleared for takeoff",
    "metres": "国航幺两三上升到八千四保持",
    "heading": "左转航向两拐洞",
}
EXPECTED_IDS_BY_WORDS = {
    "FL120": ["level"],
    "Descend FL 120.": ["level"],
    "FL100": ["round"],
    "climb flight level one hundred": ["round"],
    "3,500 ft": ["altitude"],
    "thousand": ["altitude"],
    "QNH 998": ["altitude"],
    "qnh nine nine eight, descend": ["altitude"],
    "118.1": ["frequency"],
    "RWY 24L": ["runway"],
    "take-off": ["runway"],
    "descend": ["level", "altitude"],
    "上升到8400": ["metres"],
    "八千四": ["metres"],
    "國航123": ["metres"],
    "航向270，左转": ["heading"],
    "航": ["metres", "heading"],
    "FL130": [],
    "level flight": [],
    "desc": [],
    "desc%": [],
    "d_scend": [],
    "descend' OR '1'='1": [],
    '"descend"\0*': ["level", "altitude"],
}


def test_words_match_in_spoken_and_written_forms(archive):
    archive.write(build_event_record(name, index, text) for index, (name, text) in enumerate(TEXTS.items()))
    assert {text: search_ids(archive, words=text) for text in EXPECTED_IDS_BY_WORDS} == EXPECTED_IDS_BY_WORDS


def test_callsign_search_marks_short_forms_and_replies_as_inferred(archive):
    first_call = {"text": "ruzyne tower good morning", "unit": {"heard": "ruzyne tower"}}
    archive.write(
        [
            build_event_record("instruction", 0, callsign="OKABC", role=ROLE_CONTROLLER),
            build_event_record("readback", 4, role=ROLE_PILOT),
            build_event_record("other channel", 5, role=ROLE_PILOT, channel="radar"),
            build_event_record("abbreviated", 60, callsign="OBC", role=ROLE_CONTROLLER),
            build_event_record("first call", 64, role=ROLE_PILOT, **first_call),
            build_event_record("next day", 86_400, callsign="OBC"),
        ]
    )
    matches = [(result.event.id, result.callsign_match) for result in search_all_pages(archive, callsign="ok-abc")]
    assert matches == [("instruction", EXACT), ("readback", REPLY), ("abbreviated", SHORT_FORM)]


def test_callsign_search_finds_the_second_aircraft_of_a_transmission(archive, engine):
    event = engine.understand("Speedbird 41 descend FL80 break break Lufthansa 456 climb FL240", ptt=True)
    archive.write([EventRecord(event, START_TIME)])
    assert search_ids(archive, callsign="DLH456") == [event.id]


def test_cursor_is_stable_while_events_are_added(archive):
    archive.write(build_event_record(index) for index in range(4))
    first_page = archive.search(SearchEventsRequest(page_size=2))
    archive.write([build_event_record("earlier", -1), build_event_record("later", 1)])
    assert search_ids(archive, cursor=first_page.next_cursor) == ["2", "3", "later"]
    with pytest.raises(InputError, match="another search"):
        search_ids(archive, cursor=first_page.next_cursor, role=ROLE_PILOT)


def test_page_of_large_events_ends_early_with_a_cursor(archive):
    archive.write(build_event_record(index, bundle="x" * 1_200_000) for index in range(3))
    assert len(archive.search(SearchEventsRequest()).results) == 2
    assert search_ids(archive) == ["0", "1", "2"]


def test_result_time_is_corrected_for_skew_or_is_the_arrival_time(archive):
    untimed = EventRecord(Event(id="untimed", source="Tape.wav"), START_TIME + 50)
    archive.write([build_event_record("skewed", 100, clock_skew={"seconds": 90}), untimed])
    assert [result.time.seconds - START_TIME for result in search_all_pages(archive)] == [10, 50]
    assert search_ids(archive, channels=["tape.WAV"]) == ["untimed"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"page_size": 1001}, "limit is 1000"),
        ({"words": "a" * 201}, "limit is 200"),
        ({"words": "%"}, "no English or Mandarin word"),
        ({"channels": ["tower"] * 101}, "limit is 100"),
        ({"callsign": "%"}, "not a callsign"),
        ({"cursor": "a.b.c"}, "malformed"),
        ({"cursor": f"a.{10**30}.1"}, "malformed"),
        ({"start_time": {"seconds": 2}, "end_time": {"seconds": 1}}, "before its start_time"),
        ({"end_time": {"seconds": 2**60}}, "not a valid timestamp"),
    ],
)
def test_invalid_request_is_refused(archive, fields, message):
    with pytest.raises(InputError, match=message):
        archive.search(SearchEventsRequest(**fields))
