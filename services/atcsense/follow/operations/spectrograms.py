"""Spectral subtraction, and the spectral pipeline's features: 3 s at 22,050 Hz as 128 Mel bands by 130 frames."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from atcsense.audio.features import SAMPLE_RATE, build_hann_window, build_slaney_filters
from atcsense.core.types import Floats, Samples
from atcsense.follow.operations.features import Clip

MEL_SAMPLE_RATE = 22_050
CLIP_SECONDS = 3
MEL_BAND_COUNT = 128

_MEL_WINDOW_SAMPLES = 2048
_MEL_HOP_SAMPLES = 512
_NOISE_WINDOW_SAMPLES = 256
_NOISE_HOP_SAMPLES = 64
_NOISE_FRAME_COUNT = 12  # 0.1 s
_MIN_OPEN_SQUELCH_RATIO = 0.05  # of the median frame level
_EPSILON = 1e-10


def subtract_noise(samples: Samples) -> Samples:
    """Return `samples` less the mean magnitude of the noise. Gains are smoothed over three frames. Phase is kept."""
    spectra = _compute_stft(samples, _NOISE_WINDOW_SAMPLES, _NOISE_HOP_SAMPLES)
    magnitudes = np.abs(spectra)
    gains = np.maximum(magnitudes - _estimate_noise(magnitudes), 0) / (magnitudes + _EPSILON)
    gains = np.pad(gains, ((1, 1), (0, 0)), "edge")
    denoised_spectra = spectra * (gains[:-2] + 2 * gains[1:-1] + gains[2:]) / 4
    denoised = _compute_inverse_stft(denoised_spectra, _NOISE_WINDOW_SAMPLES, _NOISE_HOP_SAMPLES)
    return denoised[: len(samples)]


def compute_mel_power(samples: Samples) -> Floats:
    """Return bands by frames for the first `CLIP_SECONDS` of `samples` at `SAMPLE_RATE`, padded with silence."""
    resampled = soxr.resample(samples[: CLIP_SECONDS * SAMPLE_RATE], SAMPLE_RATE, MEL_SAMPLE_RATE)
    padded = np.pad(resampled, (0, CLIP_SECONDS * MEL_SAMPLE_RATE - len(resampled)))
    power = np.abs(_compute_stft(padded, _MEL_WINDOW_SAMPLES, _MEL_HOP_SAMPLES)).astype(np.float32) ** 2
    # A matrix product would use BLAS, which starts more threads than the caller allows.
    return np.asarray(np.einsum("mf,tf->mt", _build_mel_filters(), power), np.float32)


@dataclass(frozen=True)
class Spectrogram:
    """Mel power, in decibels if `logarithmic`, scaled to the range from 0 to 1."""

    logarithmic: bool

    def compute_vector(self, clip: Clip) -> Floats:
        """Return the flattened result of `compute_sequence`."""
        return self.compute_sequence(clip).ravel()

    def compute_sequence(self, clip: Clip) -> Floats:
        """Return bands by frames. Raise ValueError if `clip` has no audio."""
        if clip.mel_power is None:
            raise ValueError("a spectrogram needs audio, but clip.mel_power is None")
        levels = 10 * np.log10(clip.mel_power + _EPSILON) if self.logarithmic else clip.mel_power
        return np.asarray((levels - levels.min()) / max(float(np.ptp(levels)), _EPSILON), np.float32)


def _estimate_noise(magnitudes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the mean magnitudes of the quietest frames in which the squelch is open.

    The first frames are unsuitable: a clip that a squelch has cut starts with speech or silence, not with noise.
    """
    levels = magnitudes.sum(axis=1)
    open_frames = magnitudes[levels >= _MIN_OPEN_SQUELCH_RATIO * np.median(levels)]
    quietest_indices = np.argsort(open_frames.sum(axis=1))[:_NOISE_FRAME_COUNT]
    return np.asarray(open_frames[quietest_indices].mean(axis=0))


def _compute_stft(samples: Samples, window_length: int, hop_length: int) -> NDArray[np.complexfloating]:
    frames = sliding_window_view(np.pad(samples, window_length // 2), window_length)[::hop_length]
    return np.fft.rfft(frames * build_hann_window(window_length))


def _compute_inverse_stft(spectra: NDArray[np.complexfloating], window_length: int, hop_length: int) -> Samples:
    """Invert `_compute_stft` by overlap-add. The result keeps the padding at its end."""
    window = build_hann_window(window_length)
    frames = np.fft.irfft(spectra) * window
    sample_indices = (np.arange(len(frames))[:, None] * hop_length + np.arange(window_length)).ravel()
    window_energy = np.bincount(sample_indices, np.tile(window**2, len(frames)))
    samples = np.bincount(sample_indices, frames.ravel()) / np.maximum(window_energy, _EPSILON)
    return np.asarray(samples[window_length // 2 :], np.float32)


@cache
def _build_mel_filters() -> Floats:
    frequencies = np.fft.rfftfreq(_MEL_WINDOW_SAMPLES, 1 / MEL_SAMPLE_RATE)
    return build_slaney_filters(frequencies, MEL_SAMPLE_RATE / 2, MEL_BAND_COUNT)
