"""Speech recognition, from audio and from synthetic acoustic output."""

from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.audio.transmissions import encode_audio
from atcsense.bundle.locate import open_bundle
from atcsense.phraseology.airports import get_airport_context
from atcsense.phraseology.text import join_words
from atcsense.recognition.alignment import align_phonemes, score_pronunciations
from atcsense.recognition.lexicon import Lexicon
from atcsense.v1.event_pb2 import LANGUAGE_ENGLISH, LANGUAGE_MANDARIN
from atcsense.v1.flight_pb2 import Context, Flight, SiteWord
from atcsense.v1.transmission_pb2 import Transmission

SAMPLE_TIMES = np.arange(8000) / 8000


def build_context(*callsigns, **fields):
    return Context(flights=[Flight(callsign=callsign) for callsign in callsigns], **fields)


def process_samples(engine, samples, context=None):
    return engine.process_audio(Transmission(audio=encode_audio(np.asarray(samples, np.float32))), context)


@pytest.fixture(scope="module")
def decode_text(engine):
    """Return a function that decodes synthetic acoustic output for a text, so that the search is tested in isolation.

    The frames of a word written as "four|five" match the first word slightly better than the second.
    """
    lexicon = Lexicon.load(open_bundle().get_verified_path("lexicon.json"))

    def build_one_hot_frames(word):
        labels = [label for phoneme_id in lexicon.get_phoneme_ids(word) for label in (phoneme_id, 0, 0)]
        return np.eye(len(lexicon.phonemes))[labels]

    def build_frames(word):
        variants = [build_one_hot_frames(variant) for variant in word.split("|")]
        return np.log(0.6 * variants[0] + 0.4 * variants[-1] + 6e-6)

    def decode(text, context):
        frames = np.vstack([build_frames(word) for word in text.split()], dtype=np.float32)
        return engine.recogniser.decode(frames, context)

    return decode


def get_text(recognition):
    return join_words(word.text for word in recognition.words)


def test_english_speech_gives_words_with_ordered_times(engine, load_clip):
    event = process_samples(engine, load_clip("instruction"))
    assert event.text == "speedbird four one descend flight level one two zero turn left heading two seven zero"
    assert event.language == LANGUAGE_ENGLISH
    spans = [
        (word.start.ToMilliseconds(), word.start.ToMilliseconds() + word.duration.ToMilliseconds())
        for word in event.words
    ]
    assert all(start < end <= next_start for (start, end), (next_start, _) in pairwise(spans))
    assert spans[-1][1] <= event.duration.ToMilliseconds() + 20
    assert 0.7 < event.confidence <= 1


def test_mandarin_with_english_letters_is_transcribed_in_both_scripts(engine, load_clip):
    event = process_samples(engine, load_clip("mandarin"))
    assert (event.text, event.language) == ("东方五两三四沿 victor 两滑行跑道洞两左外等待", LANGUAGE_MANDARIN)


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(0),
        np.zeros(10),
        np.zeros(24_000),
        np.tile(np.sin(2 * np.pi * 1000 * SAMPLE_TIMES), 3),
        np.tile(np.sign(np.sin(2 * np.pi * 100 * SAMPLE_TIMES)), 3),
        np.random.default_rng(0).normal(0, 0.1, 24_000),
        np.concatenate(
            [np.zeros(4000), np.ones(20), np.random.default_rng(1).normal(0, 0.1, 12_000), -np.ones(20), np.zeros(4000)]
        ),
    ],
    ids=["empty", "ten samples", "silence", "tone", "square wave", "white noise", "white noise between clicks"],
)
def test_noise_gives_no_words_regardless_of_the_context(engine, samples):
    context = build_context(
        *(f"DLH{number}" for number in range(50)), waypoints=["ROKIL"], words=[SiteWord(text="Shh")]
    )
    context.MergeFrom(get_airport_context("EDDM"))
    event = process_samples(engine, samples, context)
    assert event.text == ""
    assert not event.HasField("callsign")
    assert not event.instructions
    assert not event.uncertain_instructions


def test_similar_callsign_in_the_pool_does_not_replace_a_clear_callsign(engine, load_clip):
    callsign = process_samples(engine, load_clip("instruction"), build_context("BAW42", "BAW51", "AFR41")).callsign
    assert (callsign.icao, callsign.in_pool) == ("BAW41", False)


def test_only_the_spoken_callsign_gets_positive_log_odds(decode_text):
    recognition = decode_text("speedbird four one cleared to land", build_context("DLH4A", "BAW42", "BAW41"))
    assert recognition.candidates[0].flight_index == 2
    assert recognition.candidates[0].log_odds > 0
    assert not any(candidate.log_odds > 0 for candidate in recognition.candidates[1:])


def test_waypoint_has_high_confidence_only_if_it_is_in_the_context(decode_text):
    known = decode_text("proceed direct quvex", build_context(waypoints=["QUVEX"])).words[-1]
    assert known.text == "quvex"
    assert known.confidence > 0.9
    unknown = decode_text("proceed direct rokil", build_context()).words[-1]
    assert unknown.text == "rokil"
    assert unknown.confidence < 0.4


@pytest.mark.parametrize(
    ("ambiguous_text", "clear_text", "context"),
    [
        (
            "cleared to land runway two five|nine",
            "cleared to land runway two five",
            build_context(runways=["11", "29"]),
        ),
        (
            "contact tower one one eight decimal five|nine",
            "contact tower one one eight decimal five",
            build_context(frequencies_hz=[118_900_000]),
        ),
    ],
)
def test_context_resolves_an_ambiguous_value_but_does_not_change_a_clear_one(
    decode_text, ambiguous_text, clear_text, context
):
    assert get_text(decode_text(ambiguous_text, build_context())) == clear_text
    resolved_word = decode_text(ambiguous_text, context).words[-1]
    assert [resolved_word.alternatives[0].text, resolved_word.text] == ambiguous_text.split()[-1].split("|")
    assert resolved_word.confidence < 0.5
    assert get_text(decode_text(clear_text, context)) == clear_text


@pytest.mark.parametrize(
    ("name", "pronunciation", "spoken_text", "expected"),
    [
        ("Zugspitze", "", "report over zugspitze", "report over zugspitze"),
        ("Kjeller", "shell air", "shell air tower good morning", "kjeller tower good morning"),
        ("Kjeller", "SH EH1 L EH0 R", "proceed direct shell air", "proceed direct kjeller"),
        ("Aix Est", "ex / nest", "contact ex nest approach", "contact aix est approach"),
        ("晶晶", "jīng jīng", "京 京 幺 两 三 四 可以 起飞", "晶晶幺两三四可以起飞"),
    ],
)
def test_site_word_is_recognised_without_training(decode_text, name, pronunciation, spoken_text, expected):
    assert get_text(decode_text(spoken_text, build_context())) != expected
    assert (
        get_text(decode_text(spoken_text, build_context(words=[SiteWord(text=name, pronunciation=pronunciation)])))
        == expected
    )


def test_words_after_a_truncated_word_are_recognised(decode_text):
    text = get_text(decode_text("雷达 服务 终 联系 塔台 幺 幺 九 点 五 再见", Context()))
    assert text.startswith("雷达服务")
    assert text.endswith("联系塔台幺幺九点五再见")


def test_malformed_context_does_not_change_the_transcript(decode_text):
    words = [
        SiteWord(text=text, pronunciation=pronunciation)
        for text in ("", "?", "龘", "a b")
        for pronunciation in ("", "/", "xq 7")
    ]
    context = build_context(
        words=words, places=["", "ü", "北 京"], runways=["", "(", "٣"], frequencies_hz=[0, 2**32 - 1]
    )
    assert get_text(decode_text("turn left heading two seven zero", context)) == "turn left heading two seven zero"


def test_word_that_other_hypotheses_replace_has_lower_confidence(decode_text):
    clear_word = decode_text("taxi via kilo", build_context()).words[2]
    ambiguous_word = decode_text("taxi via kilo|lima", build_context()).words[2]
    assert ambiguous_word.confidence + 0.1 < clear_word.confidence


def test_language_is_detected_separately_for_each_transmission(engine, load_clip):
    events = [process_samples(engine, load_clip(name)) for name in ("mandarin", "instruction", "mandarin")]
    assert [event.language for event in events] == [LANGUAGE_MANDARIN, LANGUAGE_ENGLISH, LANGUAGE_MANDARIN]
    assert events[0].words == events[2].words


def test_concurrent_and_sequential_calls_give_the_same_events(engine, load_clip):
    clips = [load_clip("instruction"), load_clip("mandarin")] * 2
    context = build_context("BAW41", "CES5234", waypoints=["ROKIL"])
    with ThreadPoolExecutor(4) as executor:
        concurrent_events = list(executor.map(lambda samples: process_samples(engine, samples, context), clips))
    assert concurrent_events == [process_samples(engine, samples, context) for samples in clips[:2]] * 2


@given(st.lists(st.integers(1, 2), max_size=3), st.integers(1, 5), st.integers(0, 1000))
def test_alignment_finds_the_best_of_all_ctc_paths(phoneme_ids, frame_count, seed):
    frames = np.log(np.random.default_rng(seed).dirichlet(np.ones(3), frame_count)).astype(np.float32)
    paths = [
        path
        for path in product(range(3), repeat=frame_count)
        if [label for label, _ in groupby(path) if label] == phoneme_ids
    ]
    best_score = max((frames[range(frame_count), path].sum() for path in paths), default=-np.inf)
    assert score_pronunciations(frames, [bytes(phoneme_ids)])[0] == pytest.approx(best_score, abs=1e-4)
    if paths:
        labels = [phoneme_ids[state // 2] if state % 2 else 0 for state in align_phonemes(frames, bytes(phoneme_ids))]
        assert frames[range(frame_count), labels].sum() == pytest.approx(best_score, abs=1e-4)


@settings(max_examples=25)
@given(st.integers(1, 60), st.sampled_from([0.01, 0.1, 10]), st.integers(0, 1000))
def test_any_acoustic_output_gives_ordered_words_with_probabilities(engine, frame_count, concentration, seed):
    frames = np.log(np.random.default_rng(seed).dirichlet(np.full(98, concentration), frame_count) + 1e-30).astype(
        np.float32
    )
    words = engine.recogniser.decode(frames, build_context("BAW41", "CES5234", "HBKEX", waypoints=["ROKIL"])).words
    starts = [word.start.ToMilliseconds() for word in words]
    assert starts == sorted(starts)
    assert all(0 <= word.confidence <= 1 for word in words)
