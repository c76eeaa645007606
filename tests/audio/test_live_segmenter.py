"""Segmentation of a live stream of chunks, including radio flags and checkpoints."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.audio.files import RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.audio.samples import decode_samples
from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.core.types import to_seconds
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.transmission_pb2 import Transmission
from support.recordings import make_noise
from support.traffic import PCM_FORMAT, split_into_chunks

STREAM_START_SECONDS = 1_700_000_000
ORIGIN = Transmission(source="tower", start_time={"seconds": STREAM_START_SECONDS})


def encode_pcm(samples):
    return np.round(samples * 20_000).astype("<i2").tobytes()


def split_at_fractions(data, fractions):
    boundaries = [0, *sorted(round(fraction * len(data)) for fraction in fractions), len(data)]
    return [AudioChunk(data=data[start:end]) for start, end in pairwise(boundaries)]


def build_chunks(data, **fields):
    """Return `data` as chunks of 100 ms, each with the AudioChunk `fields`."""
    return [AudioChunk(data=chunk_data, **fields) for chunk_data in split_into_chunks(data)]


def push_chunks(segmenter, chunks):
    return [transmission for chunk in chunks for transmission in segmenter.push(chunk)]


def segment_stream(chunks, raw_format=PCM_FORMAT, checkpoint=None):
    segmenter = LiveSegmenter(ORIGIN, raw_format, checkpoint)
    return push_chunks(segmenter, chunks) + segmenter.finish()


def get_offsets_and_audio(transmissions):
    return [(transmission.offset, transmission.audio) for transmission in transmissions]


def get_ids_and_extents(transmissions):
    return [(transmission.id, transmission.offset, len(transmission.audio)) for transmission in transmissions]


@pytest.fixture(scope="module")
def three_transmissions(load_clip):
    noise = make_noise(2, level=0.001)
    return np.concatenate(
        [noise, load_clip("instruction"), noise, load_clip("wilco"), noise[:9000], load_clip("mandarin"), noise]
    )


@pytest.mark.parametrize(("encoding", "subtype"), [("alaw", "ALAW"), ("mulaw", "ULAW")])
def test_g711_decoding_matches_libsndfile(tmp_path, encoding, subtype):
    all_codes = bytes(range(256))
    path = tmp_path / "all.raw"
    path.write_bytes(all_codes)
    expected, _ = soundfile.read(path, dtype="float32", samplerate=8000, channels=1, subtype=subtype)
    np.testing.assert_array_equal(decode_samples(all_codes, encoding), expected)


@settings(max_examples=15)
@given(st.lists(st.floats(0, 1), max_size=60), st.sampled_from([8000, 16_000, 44_100]))
def test_a_stream_gives_the_same_transmissions_as_its_file_for_any_chunking(
    three_transmissions, tmp_path_factory, split_fractions, rate
):
    data = encode_pcm(soxr.resample(three_transmissions, 8000, rate))
    raw_format = RawFormat("s16le", rate)
    path = tmp_path_factory.mktemp("raw") / "a.raw"
    path.write_bytes(data)
    expected = get_offsets_and_audio(find_transmissions(Recording(path, raw=raw_format)))
    assert len(expected) == 3
    assert get_offsets_and_audio(segment_stream(split_at_fractions(data, split_fractions), raw_format)) == expected


@settings(max_examples=30)
@given(st.lists(st.floats(0, 1), min_size=30, max_size=90), st.floats(0, 1), st.sampled_from([8000, 11_025]))
def test_resuming_from_any_checkpoint_gives_the_same_transmissions(
    three_transmissions, split_fractions, crash_fraction, rate
):
    chunks = split_at_fractions(encode_pcm(soxr.resample(three_transmissions, 8000, rate)), split_fractions)
    raw_format = RawFormat("s16le", rate)
    segmenter = LiveSegmenter(ORIGIN, raw_format)
    before_crash = push_chunks(segmenter, chunks[: round(crash_fraction * len(chunks))])
    checkpoint = segmenter.build_checkpoint()
    after_crash = segment_stream(chunks[checkpoint.chunk :], raw_format, checkpoint)
    assert get_ids_and_extents(before_crash + after_crash) == get_ids_and_extents(segment_stream(chunks, raw_format))


def test_radio_flags_determine_the_boundaries_and_ptt(load_clip):
    speech = encode_pcm(load_clip("instruction"))
    segmenter = LiveSegmenter(ORIGIN, PCM_FORMAT)
    chunks = [
        *build_chunks(speech, ptt=True, squelch=True),
        *build_chunks(speech, ptt=False, squelch=True),
        *build_chunks(speech, ptt=False, squelch=False),
    ]
    ptt_by_closing_chunk = {
        index: transmission.ptt for index, chunk in enumerate(chunks) for transmission in segmenter.push(chunk)
    }
    assert ptt_by_closing_chunk == {len(chunks) // 3: True, 2 * len(chunks) // 3: False}
    assert segmenter.finish() == []


def test_a_long_pause_does_not_split_a_transmission_while_the_squelch_is_open(load_clip):
    speech = encode_pcm(np.concatenate([load_clip("wilco"), np.zeros(9000), load_clip("wilco")]))
    assert len(segment_stream(build_chunks(speech))) == 2
    assert len(segment_stream(build_chunks(speech, squelch=True))) == 1


def test_chunk_timestamps_set_the_offsets_of_a_discontinuous_stream(load_clip):
    speech = encode_pcm(load_clip("wilco"))
    offsets = [5, 3_000_000]
    chunks = [AudioChunk(data=speech, time={"seconds": STREAM_START_SECONDS + offset}) for offset in offsets]
    assert [round(to_seconds(transmission.offset)) for transmission in segment_stream(chunks)] == offsets


def test_lost_audio_is_reported(load_clip):
    chunks = build_chunks(encode_pcm(load_clip("instruction")))
    chunks[10:12] = [AudioChunk(data=bytes(3200), lost=True)]
    assert [transmission.lost_audio.ToMilliseconds() for transmission in segment_stream(chunks)] == [200]


def test_an_open_transmission_already_has_its_final_id(load_clip):
    chunks = build_chunks(encode_pcm(load_clip("instruction")))
    segmenter = LiveSegmenter(ORIGIN, PCM_FORMAT)
    push_chunks(segmenter, chunks[:12])
    assert segmenter.get_open_transmission().id == segment_stream(chunks)[0].id
