"""Test signals, and the formats and file names that recorders use."""

import io
import json

import av
import numpy as np
import soundfile
import soxr

from atcsense.audio.features import SAMPLE_RATE
from support.traffic import INSTRUCTION_PATH

DATED_FILE_NAME = "twr_20270102_235959_118700000.mp3"
RECORDER_NAMES = [
    ("KXYZ1-Twr-Jan-02-2027-1430Z.mp3", "2027-01-02T14:30:00Z", None),
    ("audio_118700000Hz_14-30-05_02-01-2027.wav", "2027-01-02T14:30:05Z", 118_700_000),
    ("101-1798900205_118700000-call_12.wav", "2027-01-02T14:30:05Z", 118_700_000),
    ("SDRSharp_20270102_143005Z_118700kHz_AF.wav", "2027-01-02T14:30:05Z", 118_700_000),
    ("AUD_20270102T143005_0118700000Hz.WAV", "2027-01-02T14:30:05Z", 118_700_000),
    ("2027_01_02_14-30-05.wav", "2027-01-02T14:30:05Z", None),
    ("20270102143005.wav", "2027-01-02T14:30:05Z", None),
    ("twr_20270102T143005+0100.wav", "2027-01-02T13:30:05Z", None),
]
"""File names of common recorders, each with its start time and its frequency in hertz."""
_SOUNDFILE_FORMATS = {
    "16-bit.wav": (8000, "PCM_16"),
    "24-bit.WAV": (48_000, "PCM_24"),
    "float.wav": (22_050, "FLOAT"),
    "a-law.wav": (8000, "ALAW"),
    "mu-law.wav": (8000, "ULAW"),
    "call.flac": (44_100, "PCM_16"),
    "call.aiff": (16_000, "PCM_16"),
    "opus.ogg": (48_000, "OPUS"),
    DATED_FILE_NAME: (16_000, "MPEG_LAYER_III"),
}


def write_in_every_format(directory):
    """Write the instruction clip to `directory` in each recorder format, and return the paths."""
    speech, source_rate = soundfile.read(INSTRUCTION_PATH, dtype="float32")
    for name, (rate, subtype) in _SOUNDFILE_FORMATS.items():
        soundfile.write(directory / name, soxr.resample(speech, source_rate, rate), rate, subtype)
    with av.open(directory / "call.m4a", "w") as container:
        stream = container.add_stream("aac", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(soxr.resample(speech, source_rate, 16_000)[None], "fltp", "mono")
        frame.rate = 16_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return [directory / name for name in (*_SOUNDFILE_FORMATS, "call.m4a")]


def encode_audio(samples, container="WAV"):
    """Return the content of an audio file of format `container` with `samples` at SAMPLE_RATE."""
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, SAMPLE_RATE, format=container)
    return buffer.getvalue()


def insert_non_finite_samples(samples):
    """Return a copy of `samples` with three of them replaced by NaN, infinity and negative infinity."""
    corrupted = samples.copy()
    corrupted[[5000, 9000, 12_000]] = [np.nan, np.inf, -np.inf]
    return corrupted


def make_stereo(left, right):
    """Return 8 seconds of stereo samples, with each side padded with silence."""
    return np.stack([np.pad(side, (0, 64_000 - len(side))) for side in (left, right)], 1)


def make_noise(seconds, level=0.1, seed=0):
    """Return Gaussian white noise with a standard deviation of `level`."""
    return np.random.default_rng(seed).normal(0, level, round(seconds * SAMPLE_RATE)).astype(np.float32)


def trim_silence(samples, threshold=0.1):
    """Return `samples` between the first and the last one that exceed `threshold` times the peak amplitude."""
    loud_indices = np.flatnonzero(np.abs(samples) > threshold * np.abs(samples).max())
    return samples[loud_indices[0] : loud_indices[-1]]


def write_manifest(path, rows):
    """Write `rows` as JSON Lines, with each row's index as its default `id`, and return `path`."""
    path.write_text("".join(json.dumps({"id": index, **row}) + "\n" for index, row in enumerate(rows)))
    return path
