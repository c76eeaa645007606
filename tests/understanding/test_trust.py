"""Lost audio, overlap and unknown runways make instructions uncertain, through each interface."""

import io
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Client, Engine, InputError
from atcsense.audio.dropouts import Interval, find_dropouts, get_lost_spans, set_lost_spans
from atcsense.audio.transmissions import encode_audio
from atcsense.core.json_lines import read_events
from atcsense.core.site import Channel, Site
from atcsense.core.types import to_seconds
from atcsense.understanding.trust import apply_trust_rules
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.gaps import count_gap_errors
from support.servers.processes import start_atcsense, wait_until
from support.traffic import INSTRUCTION_CODES, NOON, PCM_FORMAT, extract_events, get_codes, split_into_chunks

LOST_AUDIO = pb.UNCERTAINTY_REASON_LOST_AUDIO
OVERLAP = pb.UNCERTAINTY_REASON_OVERLAP
UNKNOWN_RUNWAY = pb.UNCERTAINTY_REASON_UNKNOWN_RUNWAY


def get_reasons(event):
    return {reason for instruction in event.uncertain_instructions for reason in instruction.uncertainty_reasons}


def build_transmission(samples, **fields):
    return Transmission(audio=encode_audio(samples), **fields)


@pytest.fixture(scope="module")
def intact_event(engine, load_clip):
    event = engine.process_audio(build_transmission(load_clip("instruction")))
    assert get_codes(event) == INSTRUCTION_CODES
    assert not event.HasField("lost_audio")
    assert not event.overlapped
    return event


@pytest.fixture(scope="module")
def silence_word(intact_event, load_clip):
    """Return a function that gives the instruction clip with 300 ms of zeros from just before a word."""

    def build_samples(word_index):
        samples = load_clip("instruction")
        start = 8 * intact_event.words[word_index].start.ToMilliseconds() - 320
        samples[start : start + 2400] = 0
        return samples

    return build_samples


@pytest.fixture(scope="module")
def overlapped_samples(load_clip):
    first = load_clip("instruction")
    second = np.resize(load_clip("mandarin"), len(first))
    return (first + second * first.std() / second.std()) / 2


@pytest.fixture(params=["library", "command", "Recognise", "Listen"])
def transcribe(request, write_wav):
    def transcribe_samples(samples):
        path = write_wav(samples)
        if request.param == "library":
            return list(request.getfixturevalue("engine").transcribe(path))
        if request.param == "command":
            output = request.getfixturevalue("run_command")("transcribe", path, "--json").stdout
            return list(read_events(io.BytesIO(output.encode()), "stdout"))
        with Client(request.getfixturevalue("server").address, followed=False) as client:
            if request.param == "Recognise":
                return list(client.recognise(path.read_bytes(), path.name).events)
            return extract_events(client.listen(split_into_chunks(encode_audio(samples)), PCM_FORMAT))

    return transcribe_samples


def test_unflagged_dropout_and_overlap_are_detected_in_the_audio(transcribe, silence_word, overlapped_samples):
    noise = np.random.default_rng(0).normal(0, 0.001, 16_000).astype(np.float32)
    damaged, overlapped = transcribe(np.concatenate([silence_word(6), noise, overlapped_samples]))
    assert get_codes(damaged) == ["HEADING 270 LEFT"]
    assert get_reasons(damaged) == {LOST_AUDIO}
    assert damaged.lost_audio.ToMilliseconds() == pytest.approx(300, abs=20)
    assert overlapped.overlapped
    assert not overlapped.instructions


@pytest.mark.parametrize("interface", ["library", "Hear", "Kafka"])
def test_a_transmissions_flags_make_its_instructions_uncertain(request, interface, load_clip, intact_event, tmp_path):
    level_start_seconds = to_seconds(intact_event.words[6].start)
    with_lost_span = build_transmission(load_clip("instruction"), id="located")
    set_lost_spans(with_lost_span, [Interval(level_start_seconds, level_start_seconds + 0.02)])
    transmissions = [
        with_lost_span,
        build_transmission(load_clip("instruction"), id="as in 0.1.0", lost_audio=timedelta(milliseconds=300)),
        build_transmission(load_clip("instruction"), id="overlapped", overlapped=True),
    ]
    if interface == "library":
        events = list(map(request.getfixturevalue("engine").process_audio, transmissions))
    elif interface == "Hear":
        with Client(request.getfixturevalue("server").address, followed=False) as client:
            events = list(map(client.process_audio, transmissions))
    else:
        kafka = request.getfixturevalue("kafka")
        for transmission in transmissions:
            kafka.publisher.send_transmission(transmission)
        with start_atcsense(tmp_path, "worker", **kafka.settings).wait_until_ready():
            wait_until(lambda: not kafka.get_consumer_lag())
        events = kafka.read_messages("events", Event)
    assert {event.id: (get_codes(event), get_reasons(event)) for event in events} == {
        "located": (["HEADING 270 LEFT"], {LOST_AUDIO}),
        "as in 0.1.0": ([], {LOST_AUDIO}),
        "overlapped": ([], {OVERLAP}),
    }


@pytest.mark.parametrize(("flag", "reason"), [("lost", LOST_AUDIO), ("overlapped", OVERLAP)])
def test_chunk_flag_in_a_listen_stream_makes_instructions_uncertain(server, load_clip, intact_event, flag, reason):
    chunks = [AudioChunk(data=data) for data in split_into_chunks(encode_audio(load_clip("instruction")))]
    setattr(chunks[intact_event.words[6].start.ToMilliseconds() // 100], flag, True)
    with Client(server.address, followed=False) as client:
        (event,) = extract_events(client.listen(chunks, PCM_FORMAT))
    assert "DESCEND 120 FL" not in get_codes(event)
    assert get_reasons(event) == {reason}


def test_a_gap_in_the_callsign_makes_every_instruction_uncertain(engine, silence_word):
    event = engine.process_audio(build_transmission(silence_word(1)))
    assert get_codes(event) == []
    assert [instruction.code for instruction in event.uncertain_instructions] == INSTRUCTION_CODES


def test_a_sliding_gap_gives_no_wrong_trusted_instruction(engine, load_clip, intact_event):
    counts = count_gap_errors(engine, load_clip("instruction"), intact_event, step_samples=2400)
    assert counts["flagged_wrong"] == counts["unflagged_wrong"] == 0
    assert counts["flagged_changed_callsign"] == 0
    assert counts["flagged_trusted"] > 0


@pytest.mark.parametrize(
    ("loss", "expected_codes"),
    [
        (Interval(0.0, 0.1), INSTRUCTION_CODES),  # in the noise before the call
        (Interval(0.0, 0.9), []),  # the call's start
        (Interval(7.6, 8.2), []),  # the call's end, where a correction may have followed
        (Interval(3.6, 4.2), []),  # long enough for a phrase
        (Interval(4.85, 4.95), []),  # between the instructions, where "expect" may have been
        (Interval(6.5, 6.8), ["DESCEND 120 FL"]),
    ],
)
def test_a_loss_affects_the_instructions_that_it_could_have_changed(engine, loss, expected_codes):
    event = engine.understand("speedbird four one descend flight level one two zero turn left heading two seven zero")
    for index, word in enumerate(event.words):
        word.start.FromMilliseconds(1000 + 440 * index)
        word.duration.FromMilliseconds(400)
    event.duration.FromMilliseconds(8200)
    set_lost_spans(event, [loss])
    apply_trust_rules(event)
    assert get_codes(event) == expected_codes


def test_truncated_vowel_is_a_dropout_but_closed_squelch_is_not(load_clip):
    speech = load_clip("instruction")
    assert find_dropouts(np.pad(speech, 4000)) == []
    loudest_index = int(np.convolve(speech**2, np.ones(400), "same").argmax())
    assert len(find_dropouts(np.pad(speech[:loudest_index], (0, 4000)))) == 1


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(1, 30))))
def test_lost_spans_are_the_union_of_the_losses(losses):
    event = Event()
    set_lost_spans(event, [Interval(start / 100, (start + length) / 100) for start, length in losses])
    expected_frames = {frame for start, length in losses for frame in range(start, start + length)}
    actual_frames = [
        frame for span in get_lost_spans(event) for frame in range(round(span.start * 100), round(span.end * 100))
    ]
    assert actual_frames == sorted(expected_frames)
    assert event.lost_audio.ToMilliseconds() == 10 * len(expected_frames)


def test_invalid_lost_span_is_rejected(engine):
    with pytest.raises(InputError, match="lost_spans"):
        engine.process_audio(Transmission(lost_spans=[{"duration": timedelta(seconds=-1)}]))


@pytest.mark.parametrize(
    ("channel", "text", "is_trusted"),
    [
        ({"airport": "LKPR"}, "runway two four left cleared to land", False),
        ({"airport": "LKPR"}, "runway two four cleared to land", True),
        ({"airport": "LKPR"}, "taxi to holding point runway two seven", False),
        ({"airport": "LKPR"}, "cross runway one eight", False),
        ({"airport": "LKPR"}, "cleared to land", True),
        ({"airport": "KLAX"}, "runway two four cleared to land", True),
        ({"airport": "LKPR", "runways": ["7l"]}, "runway two five right cleared for takeoff", True),
        ({"airport": "LKPR", "runways": ["7l"]}, "runway two four cleared for takeoff", False),
        ({}, "runway two four left cleared to land", True),
    ],
)
def test_a_runway_that_the_airport_lacks_is_uncertain(channel, text, is_trusted):
    with Engine(site=Site(channels=[Channel(name="tower", **channel)])) as engine:
        event = engine.understand(f"speedbird four one {text}", channel="tower")
    assert bool(event.instructions) == is_trusted
    assert get_reasons(event) == (set() if is_trusted else {UNKNOWN_RUNWAY})


def test_an_unknown_runway_is_uncertain_in_audio_and_text_through_grpc(server, load_clip):
    context = Context(runways=["09", "27"])
    with Client(server.address, followed=False) as client:
        audio_event = client.process_audio(build_transmission(load_clip("mandarin")), context)
        text_event = client.process_text("runway two four left cleared to land", Transmission(), context)
    assert get_reasons(audio_event) == get_reasons(text_event) == {UNKNOWN_RUNWAY}
    assert not any(instruction.runway for instruction in (*audio_event.instructions, *text_event.instructions))


def test_alternatives_for_an_unknown_runway_include_only_known_runways(engine):
    event = engine.understand("runway two four left cleared to land")
    for code in ("CLEARED_LAND 24R", "CLEARED_LAND 25L"):
        event.instructions[0].alternatives.add(text=code, probability=0.1)
    apply_trust_rules(event, ["25L", "25R"])
    assert [alternative.text for alternative in event.uncertain_instructions[0].alternatives] == ["CLEARED_LAND 25L"]


def test_an_uncertain_time_is_corrected_against_the_flights_of_its_whole_span():
    text = "speedbird four one descend flight level one two zero"
    with Engine() as engine:
        engine.add_flights([Flight(callsign="BAW41", time=NOON + timedelta(minutes=40), on_ground=True)])
        exact_event = engine.process_text(text, Transmission(start_time=NOON))
        minutes_event = engine.process_text(text, Transmission(start_time=NOON, time_uncertainty=timedelta(minutes=20)))
        hour_event = engine.process_text(text, Transmission(start_time=NOON, time_uncertainty=timedelta(hours=1)))
    assert [event.callsign.in_pool for event in (exact_event, minutes_event, hour_event)] == [False, False, True]
    assert not hour_event.callsign.HasField("on_ground")
