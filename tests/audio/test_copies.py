"""Selecting the best copy of a transmission from several receivers, or from the tracks of a file."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.audio.copies import Copy, CopySelector
from atcsense.audio.transmissions import Recording, encode_audio, find_transmissions
from atcsense.v1.transmission_pb2 import Transmission
from support.recordings import make_stereo
from support.rtp_calls import add_noise
from support.servers.processes import ROOT

CLIP_NAMES = ["instruction", "mandarin", "self_announced", "wilco"]


def select_copies(selector, *rows):
    """Return the selections for rows of (receiver, start in seconds, samples)."""
    candidates = {
        Copy.from_samples(samples, start, receiver): Transmission(audio=encode_audio(samples))
        for receiver, start, samples in rows
    }
    return selector.select_transmissions(candidates)


@settings(max_examples=30)
@given(st.sampled_from(CLIP_NAMES), st.integers(0, 1600), st.floats(-1.5, 1.5), st.floats(-0.5, 0.5), st.booleans())
def test_less_noisy_copy_is_selected_despite_delay_gain_and_filter(load_clip, name, padding, offset, tilt, is_first):
    speech = load_clip(name)
    noisy = add_noise(np.pad(speech, (padding, 0)), 8)
    clean = add_noise(np.convolve(speech, [-0.1, tilt / 10]).astype(np.float32), 30, seed=1)
    selections = select_copies(CopySelector(), (int(is_first), offset, noisy), (int(not is_first), 0, clean))
    assert [selection.receiver for selection in selections] == [int(not is_first)]


@pytest.mark.parametrize("name", CLIP_NAMES[1:])
def test_different_simultaneous_calls_are_both_selected(load_clip, name):
    assert len(select_copies(CopySelector(), (0, 0, load_clip("instruction")), (1, 0, load_clip(name)))) == 2


@pytest.mark.parametrize("damage", ["truncated", "dropout", "split"])
def test_complete_copy_is_preferred_to_a_cleaner_damaged_one(load_clip, damage):
    speech = load_clip("instruction")
    main_rows = {
        "truncated": [(0, 0, speech[:16_000])],
        "dropout": [(0, 0, np.concatenate([speech[:12_000], np.zeros(3200, np.float32), speech[15_200:]]))],
        "split": [(0, 0, speech[:12_000]), (0, 2.5, speech[20_000:])],
    }[damage]
    (selection,) = select_copies(CopySelector(), *main_rows, (1, 0, add_noise(speech, 15)))
    assert selection.receiver == 1
    assert selection.partial_receivers == {0}


def test_late_copy_is_dropped_but_the_reply_that_it_includes_is_kept(load_clip):
    instruction = load_clip("instruction")
    reply = np.pad(load_clip("wilco"), (2400, 0))
    selector = CopySelector()
    select_copies(selector, (0, 0, instruction))
    assert select_copies(selector, (1, 0.3, add_noise(instruction, 20))) == []
    (selection,) = select_copies(selector, (2, 0, np.concatenate([instruction, reply])))
    assert selection.transmission.offset.ToMilliseconds() == pytest.approx(len(instruction) / 8, abs=40)
    assert len(selection.transmission.audio) / 2 == pytest.approx(len(reply), abs=320)


def test_file_with_a_delayed_second_receiver_has_one_transmission():
    (transmission,) = find_transmissions(Recording(ROOT / "tests" / "data" / "same_call_20ms_apart.wav"))
    assert not transmission.HasField("track")


def test_each_call_of_a_stereo_file_comes_from_its_better_side(load_clip, write_wav):
    speech = np.pad(load_clip("instruction"), 8000)
    noisy = add_noise(np.roll(speech, 400), 10)
    path = write_wav(make_stereo(speech, noisy), make_stereo(noisy, speech))
    expected = find_transmissions(Recording(write_wav(make_stereo(speech, speech)[:, 0], name="mono.wav")))
    assert [transmission.audio for transmission in find_transmissions(Recording(path))] == [next(expected).audio] * 2


def test_stereo_file_with_two_frequencies_keeps_both_tracks(load_clip, write_wav):
    path = write_wav(make_stereo(load_clip("instruction"), load_clip("mandarin")))
    assert {transmission.track for transmission in find_transmissions(Recording(path))} == {1, 2}
