"""Decoding, segmentation and features of audio files."""

import av
import librosa
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense import InputError
from atcsense.audio import features
from atcsense.audio.activity import ActivityMeter
from atcsense.audio.excerpts import ExcerptReader
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import RawFormat
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS, Segmenter
from atcsense.audio.transmissions import Recording, find_transmissions
from support.recordings import make_noise, trim_silence
from support.traffic import INSTRUCTION_CODES, get_codes


def transcribe_codes(engine, path, **options):
    return [get_codes(event) for event in engine.transcribe(path, **options)]


def find_segments(audio, split_indices=()):
    segmenter = Segmenter()
    return [
        segment for chunk in np.split(audio, split_indices) for segment in segmenter.push(chunk)
    ] + segmenter.finish()


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def get_voiced_frames(frames):
    return {index: frame for index, frame in enumerate(frames) if frame.is_voiced}


def test_mel_filters_match_librosa():
    expected = librosa.filters.mel(sr=16_000, n_fft=400, n_mels=80).T[: len(features.BIN_HERTZ)]
    np.testing.assert_allclose(features.build_mel_filters(), expected, atol=1e-6)


def test_features_ignore_level_and_dc(load_clip):
    speech = load_clip("instruction")
    np.testing.assert_allclose(
        features.compute_log_mel(0.03 * speech + 0.01), features.compute_log_mel(speech), atol=0.01
    )


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8000, "PCM_16"),
        ("a.wav", 8000, "ALAW"),
        ("a.wav", 8000, "ULAW"),
        ("a.wav", 22_050, "FLOAT"),
        ("a.wav", 48_000, "PCM_24"),
        ("a.flac", 44_100, "PCM_16"),
        ("a.mp3", 16_000, "MPEG_LAYER_III"),
        ("a.ogg", 48_000, "OPUS"),
    ],
)
def test_every_format_gives_the_same_instructions(engine, load_clip, write_wav, name, rate, subtype):
    path = write_wav(soxr.resample(load_clip("instruction"), SAMPLE_RATE, rate), name=name, rate=rate, subtype=subtype)
    assert transcribe_codes(engine, path) == [INSTRUCTION_CODES]


def test_m4a_gives_the_same_instructions(engine, load_clip, tmp_path):
    with av.open(tmp_path / "a.m4a", "w") as container:
        stream = container.add_stream("aac", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(
            soxr.resample(load_clip("instruction"), SAMPLE_RATE, 16_000)[None], "fltp", "mono"
        )
        frame.rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    assert transcribe_codes(engine, tmp_path / "a.m4a") == [INSTRUCTION_CODES]


@pytest.mark.parametrize(("gain", "offset"), [(0.03, 0), (1, 0.3)])
def test_level_and_dc_offset_do_not_change_the_instructions(engine, load_clip, write_wav, gain, offset):
    assert transcribe_codes(engine, write_wav(gain * load_clip("instruction") + offset, subtype="PCM_16")) == [
        INSTRUCTION_CODES
    ]


def test_nan_and_infinite_samples_do_not_change_the_instructions(engine, load_clip, write_wav):
    speech = load_clip("instruction")
    speech[[5000, 9000, 12_000]] = np.nan, np.inf, -np.inf
    assert transcribe_codes(engine, write_wav(speech)) == [INSTRUCTION_CODES]


def test_raw_samples_require_a_sample_rate(engine, load_clip, tmp_path):
    path = tmp_path / "a.raw"
    path.write_bytes(load_clip("instruction").astype("<f4").tobytes())
    assert transcribe_codes(engine, path, raw=RawFormat("f32le", SAMPLE_RATE)) == [INSTRUCTION_CODES]
    with pytest.raises(InputError, match="rate"):
        transcribe_codes(engine, path)


@pytest.mark.parametrize("gains", [(1, 1), (1, -0.5), (1, 0), (0, 1)])
def test_stereo_with_one_signal_gives_one_set_of_events(engine, load_clip, write_wav, gains):
    events = list(engine.transcribe(write_wav(np.outer(load_clip("instruction"), gains))))
    assert [(event.callsign.icao, event.HasField("track")) for event in events] == [("BAW41", False)]


def test_stereo_with_two_signals_gives_events_for_both_tracks(engine, load_clip, write_wav):
    left = np.append(make_silence(1), load_clip("instruction"))
    right = load_clip("mandarin")
    path = write_wav(np.stack([np.pad(side, (0, 10 * SAMPLE_RATE - len(side))) for side in (left, right)], axis=1))
    assert [(event.track, event.callsign.icao) for event in engine.transcribe(path)] == [(2, "CES5234"), (1, "BAW41")]


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.wav", "PCM_16"), ("a.flac", "PCM_16"), ("a.mp3", None), ("a.ogg", "OPUS")]
)
def test_a_truncated_file_gives_its_readable_events_and_then_an_error(engine, load_clip, write_wav, name, subtype):
    path = write_wav(load_clip("instruction"), 1, make_noise(20, 0.02), name=name, subtype=subtype)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    events = engine.transcribe(path)
    assert next(events).callsign.icao == "BAW41"
    with pytest.raises(InputError, match="truncated"):
        list(events)


def test_a_playlist_is_rejected(load_clip, write_wav, tmp_path):
    write_wav(load_clip("instruction"), name="real.wav")
    path = tmp_path / "list.wav"
    path.write_text("ffconcat version 1.0\nfile real.wav\n")
    with pytest.raises(InputError, match="not audio"):
        list(find_transmissions(Recording(path)))


@pytest.mark.parametrize(
    ("name", "expected_time", "expected_hz"),
    [
        ("twr_20270102_235959_118700000.wav", "2027-01-02 23:59", 118_700_000),
        ("twr_20270102_23.wav", "2027-01-02 23:00", 0),
        ("app_120.5MHz.wav", "1970-01-01 00:00", 120_500_000),
    ],
)
def test_a_file_name_gives_its_time_and_frequency(load_clip, write_wav, name, expected_time, expected_hz):
    (transmission,) = find_transmissions(Recording(write_wav(load_clip("instruction"), name=name)))
    assert f"{transmission.start_time.ToDatetime():%Y-%m-%d %H:%M}" == expected_time
    assert transmission.frequency_hz == expected_hz


def test_a_dropout_does_not_split_a_transmission(load_clip):
    speech = load_clip("instruction")
    speech[6000:8400] = 0
    assert len(find_segments(speech)) == 1


def test_a_click_splits_a_quick_readback(load_clip):
    speech = trim_silence(load_clip("instruction"), threshold=0.3)
    gap = make_noise(0.2, 0.002)
    gap[780:820] += make_noise(0.005, np.abs(speech).max())
    assert len(find_segments(np.concatenate([speech, gap, speech]))) == 2


def test_an_overlong_transmission_is_split_without_losing_audio(load_clip):
    speech = np.tile(trim_silence(load_clip("instruction"), threshold=0.3), 25)
    segments = find_segments(speech, range(SAMPLE_RATE, len(speech), SAMPLE_RATE))
    assert max(len(segment.samples) for segment in segments) <= (MAX_TRANSMISSION_SECONDS + 0.1) * SAMPLE_RATE
    assert sum(len(segment.samples) for segment in segments) > 0.99 * len(speech)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 12 * SAMPLE_RATE), max_size=40))
def test_segments_do_not_depend_on_chunking(load_clip, split_indices):
    audio = np.concatenate(
        [make_noise(1, 0.003), load_clip("instruction"), make_noise(1.5, 0.003), load_clip("mandarin")]
    )
    expected = [(segment.start, segment.samples.tobytes()) for segment in find_segments(audio)]
    chunked = [(segment.start, segment.samples.tobytes()) for segment in find_segments(audio, sorted(split_indices))]
    assert len(expected) == 2
    assert chunked == expected


def test_excerpts_are_exact_in_any_order(write_wav):
    path = write_wav(make_noise(20))
    audio, _ = soundfile.read(path, dtype="float32")
    reader = ExcerptReader()
    for start, end in ((1, 2), (1.5, 9), (15, 20.05), (0, 0.5), (18, None)):
        end_sample = None if end is None else round(end * SAMPLE_RATE)
        expected = audio[round(start * SAMPLE_RATE) : end_sample]
        np.testing.assert_allclose(reader.read(Recording(path), start, end).samples, expected, atol=1e-6)
    with pytest.raises(InputError, match=r"ends at 20\.00 s"):
        reader.read(Recording(path), 19, 25)


@pytest.mark.parametrize(
    "noise",
    [make_noise(12, 0.03), 0.5 * np.sin(np.arange(12 * SAMPLE_RATE) * 2 * np.pi * 50 / SAMPLE_RATE), make_silence(12)],
)
def test_skipping_stationary_noise_changes_no_voiced_frame(load_clip, noise):
    audio = noise.astype(np.float32) + np.pad(
        load_clip("wilco"), (6 * SAMPLE_RATE, 6 * SAMPLE_RATE - len(load_clip("wilco")))
    )
    meter = ActivityMeter()
    frames = [frame for chunk in np.split(audio, 24) for frame in meter.measure(chunk, skip_unvoiced=True)]
    voiced_frames = get_voiced_frames(frames)
    assert voiced_frames == get_voiced_frames(ActivityMeter().measure(audio))
    assert sum(index > 300 for index in voiced_frames) > 5  # the speech starts at frame 300
    skipped_count = sum(not frame.power for frame in frames)
    assert skipped_count > 5
