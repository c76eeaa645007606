"""Mixes of two stations are marked as overlapped and give no trusted instruction. Single stations are not marked."""

import io

import numpy as np
import pytest
import soundfile

from atcsense import Client
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.overlap import has_overlap
from atcsense.audio.transmissions import encode_audio
from atcsense.core.json_lines import read_events
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.overlaps import mix_clips
from support.servers.processes import ROOT
from support.traffic import get_codes

CLIP_PATHS = {
    path.stem: path
    for directory in ("loadtest/atcsense_loadtest/clips", "tests/data")
    for path in sorted((ROOT / directory).glob("*.flac"))
}
# The first clip, the second clip, the second's gain in dB, and its delay in seconds.
MIXES = [
    ("instruction", "self_announced", 0, 0),
    ("taxi", "mandarin", 0, 1),
]


def read_clip(name):
    samples, sample_rate = soundfile.read(CLIP_PATHS[name], dtype="float32")
    assert sample_rate == SAMPLE_RATE
    return samples


@pytest.fixture(params=["library", "command", "gRPC"])
def transcribe_file(request):
    """Return a function that returns the events of a file, through one interface."""

    def get_events(path):
        if request.param == "library":
            return list(request.getfixturevalue("engine").transcribe(path))
        if request.param == "command":
            output = request.getfixturevalue("run_command")("transcribe", path, "--json").stdout
            return list(read_events(io.BytesIO(output.encode()), "stdout"))
        with Client(request.getfixturevalue("server").address, followed=False) as client:
            return list(client.recognise(path.read_bytes(), path.name).events)

    return get_events


def test_mixes_are_marked_and_have_no_trusted_instruction(transcribe_file, write_wav):
    segments = []
    for first, second, gain_decibels, delay_seconds in MIXES:
        mix = mix_clips(read_clip(first), read_clip(second), gain_decibels, round(delay_seconds * SAMPLE_RATE))
        segments += [mix, 2]
    events = transcribe_file(write_wav(*segments))
    assert [event.overlapped for event in events] == [True] * len(MIXES)
    assert not any(event.instructions for event in events)


@pytest.mark.parametrize(
    ("second", "gain_decibels", "delay_seconds"), [("climb_readback", -3, 1), ("instruction", -2, 1.3)]
)
def test_hard_to_detect_mix_has_no_wrong_code(engine, second, gain_decibels, delay_seconds):
    sources = [read_clip("instruction"), read_clip(second)]
    mix = mix_clips(*sources, gain_decibels, round(delay_seconds * SAMPLE_RATE))
    mix_codes, first_codes, second_codes = (
        set(get_codes(engine.process_audio(Transmission(audio=encode_audio(samples))))) for samples in [mix, *sources]
    )
    assert mix_codes <= first_codes | second_codes


@pytest.mark.parametrize("name", CLIP_PATHS)
def test_single_station_is_not_marked(engine, name):
    event = engine.process_audio(Transmission(audio=encode_audio(read_clip(name))))
    assert event.words
    assert not event.overlapped


def test_demo_is_not_marked(engine):
    assert {event.overlapped for event in engine.transcribe(ROOT / "examples" / "demo.flac")} == {False}


@pytest.mark.parametrize("sample_count", [0, 399, 400, 401, 8000])
def test_silence_of_any_length_has_no_overlap(sample_count):
    assert not has_overlap(np.zeros(sample_count, np.float32), confidence=0)
