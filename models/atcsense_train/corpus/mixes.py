"""Simulates training examples for the overlap detector: two voices at once, and single voices with interference."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.pitch_features import HOP_SAMPLES, WINDOW_SAMPLES, extract_pitch_features
from atcsense.core.types import Samples
from atcsense.pipeline.input_manifest import read_manifest
from atcsense_train.corpus.radio import perturb_speech, simulate_empty_channel, simulate_radio_channel

_Waveform = NDArray[np.floating]

_MIN_ROWS_PER_MANIFEST = 100
_ROW_SAMPLING_RATIO = 10
_MIN_CLIP_SAMPLES = 10_000
_MAX_CLIP_SECONDS = 5
_CHANNELS_PER_CLIP = 2
_FRAME_COUNT = 150
_MARGIN_SAMPLES = (WINDOW_SAMPLES - HOP_SAMPLES) // 2
_EXAMPLE_SAMPLES = _FRAME_COUNT * HOP_SAMPLES + 2 * _MARGIN_SAMPLES
_MIN_SAME_VOICE_OFFSET_SAMPLES = 3000
_MAX_LEVEL_DIFFERENCE_DECIBELS = 7
_MODULATION_INDEX = 0.35  # at the speech's RMS level
_SPEECH_ENERGY_FRACTION = 0.08  # of the range from the noise floor to the speech level
_PAUSE_WEIGHT = 0.15  # where one of two voices pauses, only the neighbouring frames show the overlap

_RADIO_PROBABILITY = 0.8
_SAME_VOICE_PROBABILITY = 0.12
_HETERODYNE_PROBABILITY = 0.1
_CLIPPING_PROBABILITY = 0.2
_BAND_PASS_PROBABILITY = 0.3
# The cumulative probabilities of the scenarios. The first three are overlaps, and the remainder is one voice alone.
_LATE_START_LIMIT = 0.08
_EARLY_END_LIMIT = 0.16
_OVERLAP_LIMIT = 0.5
_TURN_TAKING_LIMIT = 0.58
_BACKGROUND_VOICE_LIMIT = 0.64
_NOISE_LIMIT = 0.8


class MixExample(NamedTuple):
    """The pitch features of 3 s of audio, with each frame's label and its weight in the loss."""

    statistics: NDArray[np.float16]
    correlograms: NDArray[np.float16]
    is_overlapped: NDArray[np.bool_]
    weights: NDArray[np.float64]


class MixSimulator:
    """Draws examples from a tenth of the rows of each of `manifests`, and from at least 100 rows if it has them."""

    def __init__(self, manifests: Sequence[Path], rng: Generator) -> None:
        self._rng = rng
        clips = [clip for manifest in manifests for clip in self._read_clips(manifest) if len(clip) > _MIN_CLIP_SAMPLES]
        self._transmissions = [self._simulate_transmission(clip) for clip in clips * _CHANNELS_PER_CLIP]

    def draw_example(self) -> MixExample:
        """Return a new example. Half of the examples have an overlap."""
        rng = self._rng
        first = self._draw_excerpt()
        if rng.random() < _SAME_VOICE_PROBABILITY:
            offset = rng.integers(_MIN_SAME_VOICE_OFFSET_SAMPLES, _EXAMPLE_SAMPLES - _MIN_SAME_VOICE_OFFSET_SAMPLES)
            second = np.roll(first, offset)
        else:
            second = self._draw_excerpt()
        are_both_speaking = _detect_speech(first) & _detect_speech(second)

        scenario = rng.random()
        has_overlap = scenario < _OVERLAP_LIMIT
        is_before_switch = np.arange(_EXAMPLE_SAMPLES) < rng.integers(_EXAMPLE_SAMPLES // 5, 4 * _EXAMPLE_SAMPLES // 5)
        second_gains = np.ones(_EXAMPLE_SAMPLES)
        if scenario < _TURN_TAKING_LIMIT:
            second_gains *= self._draw_gain(-_MAX_LEVEL_DIFFERENCE_DECIBELS, _MAX_LEVEL_DIFFERENCE_DECIBELS)
            if scenario < _LATE_START_LIMIT:
                second_gains *= ~is_before_switch
            elif scenario < _EARLY_END_LIMIT:
                second_gains *= is_before_switch
            elif not has_overlap:
                first = first * is_before_switch
                second_gains *= ~is_before_switch
        elif scenario < _BACKGROUND_VOICE_LIMIT:
            second_gains *= self._draw_gain(-30, -18)
        elif scenario < _NOISE_LIMIT:
            second = simulate_empty_channel(_EXAMPLE_SAMPLES, rng)
            second_gains *= self._draw_gain(-22, -4) / (second.std() + 1e-6)
        else:
            second_gains.fill(0)

        if rng.random() < _HETERODYNE_PROBABILITY:
            waveform = self._demodulate_carriers(first, second, second_gains, has_overlap)
        else:
            waveform = first + second * second_gains
        features = extract_pitch_features(self._simulate_receiver(waveform))
        is_overlapped = has_overlap & (second_gains[WINDOW_SAMPLES // 2 :: HOP_SAMPLES][:_FRAME_COUNT] > 0)
        weights = np.where(is_overlapped & ~are_both_speaking, _PAUSE_WEIGHT, 1) * features.is_active
        return MixExample(
            features.statistics.astype(np.float16), features.correlograms.astype(np.float16), is_overlapped, weights
        )

    def _read_clips(self, manifest: Path) -> Iterator[Samples]:
        rows = read_manifest(manifest, "audio")
        row_count = max(_MIN_ROWS_PER_MANIFEST, len(rows) // _ROW_SAMPLING_RATIO)
        for index in np.sort(self._rng.permutation(len(rows))[:row_count]):
            row = rows[index]
            duration = min(_MAX_CLIP_SECONDS, (row.end or np.inf) - row.start)
            with soundfile.SoundFile(row.audio) as file:
                file.seek(round(row.start * file.samplerate))
                speech = file.read(round(duration * file.samplerate), dtype="float32", always_2d=True)[:, 0]
                yield soxr.resample(speech, file.samplerate, SAMPLE_RATE)

    def _simulate_transmission(self, speech: Samples) -> Samples:
        simulate = simulate_radio_channel if self._rng.random() < _RADIO_PROBABILITY else perturb_speech
        samples = simulate(speech, SAMPLE_RATE, self._rng)
        return np.asarray(samples / samples.std(), np.float32)

    def _draw_excerpt(self) -> Samples:
        samples = self._transmissions[self._rng.integers(len(self._transmissions))]
        start = self._rng.integers(max(1, len(samples) - _EXAMPLE_SAMPLES))
        return np.resize(samples[start:], _EXAMPLE_SAMPLES)

    def _draw_gain(self, min_decibels: float, max_decibels: float) -> float:
        return float(10 ** (self._rng.uniform(min_decibels, max_decibels) / 20))

    def _demodulate_carriers(
        self, first: _Waveform, second: _Waveform, second_gains: _Waveform, has_overlap: bool
    ) -> _Waveform:
        """Return the envelope of two AM carriers, which beat at the difference of their frequencies.

        Without an overlap the second carrier is weak and unmodulated, so that the tone alone is no evidence.
        """
        beat_hertz = np.exp(self._rng.uniform(np.log(20), np.log(1500)))
        second_amplitude = second_gains * (1 + _MODULATION_INDEX * second) if has_overlap else self._draw_gain(-20, -3)
        second_phasor = np.exp(2j * np.pi * beat_hertz * np.arange(_EXAMPLE_SAMPLES) / SAMPLE_RATE)
        envelope = np.abs(1 + _MODULATION_INDEX * first + second_amplitude * second_phasor)
        high_pass = signal.butter(2, 250, "highpass", fs=SAMPLE_RATE, output="sos")
        return np.asarray(signal.sosfilt(high_pass, envelope - envelope.mean()))

    def _simulate_receiver(self, waveform: _Waveform) -> Samples:
        """Apply the clipping and the filter that both voices share."""
        waveform = waveform / waveform.std()
        if self._rng.random() < _CLIPPING_PROBABILITY:
            waveform = np.tanh(waveform * self._rng.uniform(0.2, 1))
        if self._rng.random() < _BAND_PASS_PROBABILITY:
            cutoffs_hertz = [self._rng.uniform(200, 500), self._rng.uniform(2000, 3400)]
            band_pass = signal.butter(4, cutoffs_hertz, "bandpass", fs=SAMPLE_RATE, output="sos")
            waveform = signal.sosfilt(band_pass, waveform)
        return waveform.astype(np.float32)


def _detect_speech(samples: Samples) -> NDArray[np.bool_]:
    """Return whether each frame of `samples` is louder than its noise floor."""
    energies = (samples[_MARGIN_SAMPLES:-_MARGIN_SAMPLES].reshape(-1, HOP_SAMPLES) ** 2).mean(axis=1)
    noise_floor, speech_level = np.percentile(energies, [10, 90])
    return np.asarray(energies > noise_floor + _SPEECH_ENERGY_FRACTION * (speech_level - noise_floor))
