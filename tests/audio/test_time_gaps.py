"""A forward jump in the times of a sender's chunks is lost audio, and jitter is not."""

from datetime import timedelta

import numpy as np
import pytest

from atcsense.audio.dropouts import get_lost_spans
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.audio.time_gaps import find_time_gaps
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.transmission_pb2 import Transmission
from support.traffic import INSTRUCTION_PATH, NOON, PCM_FORMAT, read_pcm, split_into_chunks

CHUNK_SECONDS = 0.1
MID_VOWEL_CHUNK_INDEX = 22
CHUNKS = split_into_chunks(read_pcm(INSTRUCTION_PATH) + bytes(32_000))


def segment_chunks(missing_indices, has_sender_times=True):
    segmenter = LiveSegmenter(Transmission(), PCM_FORMAT, has_sender_times=has_sender_times)
    transmissions = []
    for index, data in enumerate(CHUNKS):
        if index not in missing_indices:
            transmissions += segmenter.push(AudioChunk(data=data, time=NOON + timedelta(seconds=index * CHUNK_SECONDS)))
    return transmissions + segmenter.finish()


def test_short_jump_is_a_lost_span_at_its_position():
    (transmission,) = segment_chunks(range(20, 23))
    start = 20 * CHUNK_SECONDS - transmission.offset.ToMicroseconds() / 1e6
    assert get_lost_spans(transmission) == [pytest.approx((start, start + 3 * CHUNK_SECONDS))]


def test_jump_in_estimated_times_is_not_lost_audio():
    (transmission,) = segment_chunks(range(20, 23), has_sender_times=False)
    assert not transmission.lost_spans


def test_long_jump_is_lost_audio_only_if_it_interrupts_a_vowel():
    truncated, _ = segment_chunks(range(MID_VOWEL_CHUNK_INDEX, MID_VOWEL_CHUNK_INDEX + 7))
    assert truncated.lost_spans
    (complete,) = segment_chunks(range(len(CHUNKS) - 18, len(CHUNKS) - 5))
    assert not complete.lost_spans


@pytest.mark.parametrize(
    "delays",
    [
        np.random.default_rng(0).uniform(0, 0.1, 60),
        np.resize([0.4, 0.3, 0.2, 0.1, 0], 58),
        np.r_[np.zeros(20), 0.3, 0.2, 0.1, np.zeros(20)],
        np.arange(60) * 0.002,
        np.arange(60) * -0.1,
        np.zeros(0),
    ],
    ids=["jitter", "batches", "stall", "drift", "faster than real time", "no chunks"],
)
def test_timestamp_noise_is_not_a_gap(delays):
    assert find_time_gaps(delays.tolist()) == {}


def test_gap_is_found_despite_jitter():
    delays = np.random.default_rng(0).uniform(0, 0.1, 60)
    delays[30:] += 0.3
    assert find_time_gaps(delays.tolist()) == {30: pytest.approx(0.3, abs=0.1)}
