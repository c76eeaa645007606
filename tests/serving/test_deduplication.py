"""Dropping the copies that several ingest replicas send."""

import pytest

from atcsense.audio.transmissions import encode_audio
from atcsense.serving import deduplication
from atcsense.serving.deduplication import Deduplicator
from atcsense.v1.transmission_pb2 import Transmission
from support.rtp_calls import CLIMB, TURN


def build_transmission(identifier, samples, seconds=0, **fields):
    fields = {"channel": "tower", "deduplicate": True} | fields
    transmission = Transmission(id=identifier, audio=encode_audio(samples), **fields)
    transmission.start_time.FromMilliseconds(round((1_800_000_000 + seconds) * 1000))
    return transmission


def process_transmission(deduplicator, transmission, is_stored=True):
    """Return the id under which `transmission` is recognised, or None if it is dropped."""
    with deduplicator.claim_transmission(transmission) as claim:
        claim.is_stored = is_stored
        return claim.transmission.id if claim.transmission else None


@pytest.mark.parametrize(
    ("call", "first_sample", "seconds", "fields", "expected_id"),
    [
        (TURN, 0, 0, {}, None),
        (TURN, 333, -1.5, {"channel": "Tower"}, None),
        (TURN, 12_000, 3, {}, None),
        (TURN, 0, 4, {}, "second"),
        (TURN, 0, 0, {"channel": "ground"}, "second"),
        (TURN, 0, 0, {"deduplicate": False}, "second"),
        (CLIMB, 0, 0, {}, "second"),
    ],
    ids=["equal", "other clock", "tail", "repeated later", "other channel", "unflagged", "other speech"],
)
def test_only_the_same_speech_at_the_same_time_is_dropped(call, first_sample, seconds, fields, expected_id):
    deduplicator = Deduplicator()
    process_transmission(deduplicator, build_transmission("first", TURN.load_samples()))
    second = build_transmission("second", call.load_samples()[first_sample:], seconds, **fields)
    assert process_transmission(deduplicator, second) == expected_id


def test_complete_copy_is_recognised_after_a_truncated_one():
    deduplicator = Deduplicator()
    process_transmission(deduplicator, build_transmission("truncated", TURN.load_samples()[:12_000]))
    assert process_transmission(deduplicator, build_transmission("complete", TURN.load_samples())) == "complete"


def test_copy_takes_the_id_of_an_unconfirmed_first_copy():
    deduplicator = Deduplicator()
    first = build_transmission("first", TURN.load_samples())
    process_transmission(deduplicator, first, is_stored=False)
    assert process_transmission(deduplicator, build_transmission("second", TURN.load_samples(), 0.1)) == "first"
    assert process_transmission(deduplicator, first) is None


def test_evicted_transmission_is_loaded_from_the_history(monkeypatch):
    monkeypatch.setattr(deduplication, "_MAX_ENTRIES", 1)
    first = build_transmission("first", TURN.load_samples(), 10**9)
    deduplicator = Deduplicator(lambda transmission: [first])
    process_transmission(deduplicator, first)
    process_transmission(deduplicator, build_transmission("later", CLIMB.load_samples(), 10**9 + 100))
    assert process_transmission(deduplicator, build_transmission("copy", TURN.load_samples(), 10**9)) is None
