"""Samples training batches: clips of similar duration, each passed through a different simulated radio channel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from atcsense.audio.features import SAMPLE_RATE, compute_log_mel
from atcsense.core.types import Floats, LogProbabilities, Samples
from atcsense_train.corpus.radio import simulate_empty_channel, simulate_radio_channel
from atcsense_train.corpus.speaker_change import change_speaker
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE

_EMPTY_CHANNEL_PROBABILITY = 0.025
_DURATION_TOLERANCE = 0.07  # relative to the batch's nominal clip duration
_MEAN_PADDING_SECONDS = 0.3  # the silence that the radio simulation adds to a clip
_FRAME_COUNT_MULTIPLE = 32  # with few distinct shapes, the matrix library can reuse its kernels
_FRAMES_PER_TEMPO_KNOT = 60
_FRAMES_PER_TIME_MASK = 130
_MAX_MASK_WIDTH = 6


@dataclass(frozen=True)
class Clip:
    """One labelled utterance, at SYNTHESIS_SAMPLE_RATE."""

    pcm: NDArray[np.int16]
    phonemes: list[int]
    teacher: Callable[[Floats], LogProbabilities] | None = None
    """The network whose output is the distillation target for this clip."""


@dataclass(frozen=True)
class Batch:
    """The inputs and targets of one training step."""

    features: Floats
    """Shape: (clips, frames, bands)."""
    phonemes: list[list[int]]
    teacher_outputs: dict[int, LogProbabilities]
    """The distillation targets, by clip index."""


class WeightedCorpus(NamedTuple):
    """A corpus and its fraction of the training time."""

    clips: Sequence[Clip]
    weight: float


class BatchSampler:
    """Samples augmented batches. A batch depends only on the seed and the step, so training can be resumed."""

    def __init__(
        self,
        corpora: Sequence[WeightedCorpus],
        batch_seconds: float,
        speaker_change_probability: float,
        seed: int,
        extract_features: Callable[[Samples], Floats] = compute_log_mel,
        simulate_channel: Callable[[Samples, int, Generator], Samples] = simulate_radio_channel,
    ) -> None:
        weighted_clips = []
        for corpus in corpora:
            sample_count = sum(len(clip.pcm) for clip in corpus.clips)
            weighted_clips += [(clip, corpus.weight / sample_count) for clip in corpus.clips]
        weighted_clips.sort(key=lambda pair: len(pair[0].pcm))
        self._clips = [clip for clip, _ in weighted_clips]
        self._weights = np.array([weight for _, weight in weighted_clips])
        self._durations = np.array([len(clip.pcm) / SYNTHESIS_SAMPLE_RATE for clip in self._clips])
        self._batch_seconds = batch_seconds
        self._speaker_change_probability = speaker_change_probability
        self._seed = seed
        self._extract_features = extract_features
        self._simulate_channel = simulate_channel

    def sample_batch(self, step: int) -> Batch:
        """Return the batch for the training step `step`."""
        rng = np.random.default_rng([self._seed, step])
        clips = self._draw_clips(rng)
        augmented = [self._augment_clip(clip, rng) for clip in clips]
        # Stretching all clips to one length avoids padding, and also varies their tempo.
        target_length = np.mean([len(features) for features, _ in augmented]) * rng.uniform(0.85, 1.05)
        frame_count = _FRAME_COUNT_MULTIPLE * max(1, round(target_length / _FRAME_COUNT_MULTIPLE))
        inputs = [_mask_features(_stretch_features(features, frame_count, rng), rng) for features, _ in augmented]
        teacher_outputs = {index: clip.teacher(inputs[index]) for index, clip in enumerate(clips) if clip.teacher}
        return Batch(np.stack(inputs), [phonemes for _, phonemes in augmented], teacher_outputs)

    def _draw_clips(self, rng: Generator) -> list[Clip]:
        """Return clips of similar duration that total about `batch_seconds`."""
        duration = self._durations[_draw_indices(self._weights * self._durations, 1, rng)[0]]
        is_similar = np.abs(self._durations - duration) <= _DURATION_TOLERANCE * duration
        clip_count = max(1, round(self._batch_seconds / (duration + _MEAN_PADDING_SECONDS)))
        return [self._clips[index] for index in _draw_indices(self._weights * is_similar, clip_count, rng)]

    def _augment_clip(self, clip: Clip, rng: Generator) -> tuple[Floats, list[int]]:
        """Return the features and phoneme labels of `clip` after augmentation, which may replace it with noise."""
        if rng.random() < _EMPTY_CHANNEL_PROBABILITY:
            sample_count = len(clip.pcm) * SAMPLE_RATE // SYNTHESIS_SAMPLE_RATE
            return self._extract_features(simulate_empty_channel(sample_count, rng)), []
        speech = clip.pcm.astype(np.float32)
        if self._speaker_change_probability and rng.random() < self._speaker_change_probability:
            median_pitch_hertz = np.exp(rng.triangular(np.log(85), np.log(130), np.log(320)))
            pitch_range_factor = rng.uniform(0.6, 1.3)
            speech = change_speaker(speech, median_pitch_hertz, pitch_range_factor, Random(rng.random()))
        received = self._simulate_channel(speech, SYNTHESIS_SAMPLE_RATE, rng)
        return self._extract_features(received), clip.phonemes


def _draw_indices(weights: NDArray[np.float64], count: int, rng: Generator) -> NDArray[np.int64]:
    return rng.choice(len(weights), count, p=weights / weights.sum())


def _stretch_features(features: Floats, frame_count: int, rng: Generator) -> Floats:
    """Return `features` resampled to `frame_count` frames, at a tempo that varies as in natural speech."""
    knot_count = frame_count // _FRAMES_PER_TEMPO_KNOT + 2
    knot_tempos = np.exp(rng.normal(0, 0.15, knot_count))
    frame_tempos = np.interp(np.linspace(0, knot_count - 1, frame_count), np.arange(knot_count), knot_tempos)
    elapsed = np.cumsum(frame_tempos)
    source_positions = (elapsed - elapsed[0]) / (elapsed[-1] - elapsed[0]) * (len(features) - 1)
    return np.asarray(features[np.round(source_positions).astype(int)])


def _mask_features(features: Floats, rng: Generator) -> Floats:
    """Replace random ranges of frames and of bands with the band means (SpecAugment), in place. Return `features`."""
    frame_count, band_count = features.shape
    band_means = features.mean(axis=0)
    time_mask_count = rng.poisson(frame_count / _FRAMES_PER_TIME_MASK)
    for start in rng.integers(0, frame_count, time_mask_count):
        features[start : start + rng.integers(1, _MAX_MASK_WIDTH + 1)] = band_means
    band_mask_count = rng.integers(0, 3)
    for start in rng.integers(3, band_count * 3 // 4, band_mask_count):
        bands = slice(start, start + rng.integers(1, _MAX_MASK_WIDTH + 1))
        features[:, bands] = band_means[bands]
    return features
