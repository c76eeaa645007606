"""Loads the clips that a load test plays, and schedules them on a frequency."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import ceil
from pathlib import Path
from statistics import fmean

import numpy as np

from atcsense.audio.excerpts import ExcerptReader
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import RawFormat
from atcsense.audio.segmenter import Segmenter
from atcsense.audio.transmissions import Recording, decode_audio, encode_audio
from atcsense.core.types import Seconds
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import read_manifest
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.flight_pb2 import Context

AUDIO_FORMAT = RawFormat("s16le", SAMPLE_RATE)
CHUNK_SECONDS = 0.1
MAX_CLIP_COUNT = 2000

_BYTES_PER_SAMPLE = 2
_SAMPLES_PER_CHUNK = round(CHUNK_SECONDS * SAMPLE_RATE)
_BYTES_PER_CHUNK = _BYTES_PER_SAMPLE * _SAMPLES_PER_CHUNK
_NOISE_STANDARD_DEVIATION = 33  # in 16-bit steps: 60 dB below full scale, like a closed squelch on an analogue line
_NOISE_CHUNK_COUNT = 997
_MIN_GAP_CHUNK_COUNT = 15  # follows every call, so that the segmenter ends each one separately


@dataclass(frozen=True)
class Clip:
    """The audio of one call, with its reference transcript and context."""

    chunks: list[bytes]
    """Padded at the start, so that the speech ends with the last chunk."""
    duration_seconds: Seconds
    text: str | None
    context: Context


@dataclass(frozen=True)
class Call:
    """A clip at a position in a schedule."""

    clip: Clip
    first_chunk_index: int

    @property
    def start(self) -> Seconds:
        """The start of the first chunk, relative to the start of the schedule."""
        return self.first_chunk_index * CHUNK_SECONDS

    @property
    def end(self) -> Seconds:
        """The end of the speech, relative to the start of the schedule."""
        return (self.first_chunk_index + len(self.clip.chunks)) * CHUNK_SECONDS


@dataclass(frozen=True)
class Schedule:
    """One frequency's traffic: calls, with noise between them."""

    calls: list[Call]
    chunk_count: int
    sends_squelch: bool
    noise_offset: int

    @property
    def context(self) -> Context:
        """The stream's single context: as many flights as its first call has, taken from all its calls in turn."""
        if not self.calls:
            return Context()
        first_context = self.calls[0].clip.context
        flight_count = len(first_context.flights)
        flights_by_callsign = {}
        for index in range(flight_count):
            for call in self.calls:
                flights = call.clip.context.flights
                if index < len(flights):
                    flights_by_callsign[flights[index].callsign] = flights[index]
        return Context(flights=list(flights_by_callsign.values())[:flight_count], waypoints=first_context.waypoints)

    def generate_chunks(self) -> Iterator[tuple[Seconds, AudioChunk]]:
        """Yield the scheduled time of each chunk's last sample, and the chunk."""
        open_squelch = True if self.sends_squelch else None
        closed_squelch = False if self.sends_squelch else None
        noise_chunks = _generate_noise_chunks()
        sent_count = 0
        for call in [*self.calls, None]:  # None stands for the noise after the last call
            while sent_count < (call.first_chunk_index if call else self.chunk_count):
                sent_count += 1
                noise = noise_chunks[(sent_count + self.noise_offset) % len(noise_chunks)]
                yield sent_count * CHUNK_SECONDS, AudioChunk(data=noise, squelch=closed_squelch)
            for speech in call.clip.chunks if call else ():
                sent_count += 1
                yield sent_count * CHUNK_SECONDS, AudioChunk(data=speech, squelch=open_squelch)
            if self.sends_squelch:  # a radio signals the loss of the carrier immediately
                yield sent_count * CHUNK_SECONDS, AudioChunk(squelch=False)


def load_clips(manifest: Path | None) -> list[Clip]:
    """Return up to `MAX_CLIP_COUNT` clips from `manifest`, or the packaged clips if it is None.

    Rows in which the segmenter detects no speech are skipped, because they would be counted as lost calls.
    Raises InputError if the manifest or its audio cannot be read, or no row has speech.
    """
    manifest = manifest or Path(str(files("atcsense_loadtest") / "clips" / "manifest.jsonl"))
    rows = read_manifest(manifest, "audio")
    stride = max(1, ceil(len(rows) / MAX_CLIP_COUNT))
    clips = []
    with closing(ExcerptReader()) as reader:
        for row in rows[::stride]:
            assert row.audio is not None
            samples = reader.read(Recording(row.audio), row.start, row.end).samples
            pcm = _pad_and_add_noise(encode_audio(samples))
            if _has_speech(pcm):
                clips.append(Clip(_split_into_chunks(pcm), len(samples) / SAMPLE_RATE, row.text, row.build_context()))
    if not clips:
        raise InputError(f"{manifest}: no row contains speech")
    return clips


def build_schedule(
    clips: Sequence[Clip], duration_seconds: Seconds, busy_fraction: float, sends_squelch: bool, seed: int
) -> Schedule:
    """Return a schedule in which `clips`, with exponentially distributed gaps, fill `busy_fraction` of the time.

    A call that starts within `duration_seconds` is played to its end.
    """
    rng = random.Random(seed)
    chunk_count = round(duration_seconds / CHUNK_SECONDS)
    if not busy_fraction:
        return Schedule([], chunk_count, sends_squelch, noise_offset=seed)
    mean_call_chunks = fmean(len(clip.chunks) for clip in clips)
    mean_gap_chunks = max(mean_call_chunks * (1 - busy_fraction) / busy_fraction, _MIN_GAP_CHUNK_COUNT + 1)
    mean_period_chunks = round(mean_call_chunks + mean_gap_chunks)
    chunk_index = rng.randrange(max(1, min(chunk_count, mean_period_chunks)))
    first_clip_index = rng.randrange(len(clips))
    calls: list[Call] = []
    while chunk_index < chunk_count or not calls:
        clip = clips[(first_clip_index + len(calls)) % len(clips)]
        calls.append(Call(clip, chunk_index))
        gap_chunks = _MIN_GAP_CHUNK_COUNT + round(rng.expovariate(1 / (mean_gap_chunks - _MIN_GAP_CHUNK_COUNT)))
        chunk_index += len(clip.chunks) + gap_chunks
    chunk_count = max(chunk_count, round(calls[-1].end / CHUNK_SECONDS) + _MIN_GAP_CHUNK_COUNT)
    return Schedule(calls, chunk_count, sends_squelch, noise_offset=rng.randrange(_NOISE_CHUNK_COUNT))


def _pad_and_add_noise(pcm: bytes) -> bytes:
    """Return `pcm` at half its amplitude, padded at the start to whole chunks and mixed with the line noise."""
    padding = bytes(-len(pcm) % _BYTES_PER_CHUNK)
    speech = np.frombuffer(padding + pcm, "<i2")
    noise = np.resize(np.frombuffer(b"".join(_generate_noise_chunks()), "<i2"), len(speech))
    return bytes((speech // 2 + noise).astype("<i2"))


def _has_speech(pcm: bytes) -> bool:
    leading_noise = b"".join(_generate_noise_chunks()[:_MIN_GAP_CHUNK_COUNT])
    segmenter = Segmenter()
    return bool(segmenter.push(decode_audio(leading_noise + pcm)) or segmenter.finish())


def _split_into_chunks(pcm: bytes) -> list[bytes]:
    return [pcm[offset : offset + _BYTES_PER_CHUNK] for offset in range(0, len(pcm), _BYTES_PER_CHUNK)]


@cache
def _generate_noise_chunks() -> list[bytes]:
    noise = np.random.default_rng(0).normal(0, _NOISE_STANDARD_DEVIATION, _NOISE_CHUNK_COUNT * _SAMPLES_PER_CHUNK)
    return _split_into_chunks(noise.astype("<i2").tobytes())
