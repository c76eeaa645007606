"""Computes the cascade recogniser's features: 13 MFCCs, their first and second deltas, and the log energy."""

from functools import cache

import numpy as np

from atcsense.audio.features import SAMPLE_RATE, build_slaney_filters, compute_power_spectra
from atcsense.core.types import Floats, Samples

COEFFICIENT_COUNT = 13
DIMENSION_COUNT = 3 * COEFFICIENT_COUNT + 1
WINDOW_SAMPLES = 160  # 20 ms
HOP_SAMPLES = 120  # 15 ms
BAND_COUNT = 26

_MIN_RELATIVE_POWER = 1e-5  # relative to the loudest band, so that digital silence does not dominate the variance


def compute_mfcc(samples: Samples) -> Floats:
    """Return features with shape (frames, dimensions), each dimension normalised to zero mean and unit variance."""
    spectra = compute_power_spectra(samples, WINDOW_SAMPLES, HOP_SAMPLES)
    band_powers = np.einsum("tf,fm->tm", spectra, _build_filters())
    power_floor = max(_MIN_RELATIVE_POWER * float(band_powers.max()), 1e-20)
    cepstra = np.einsum("tm,mc->tc", np.log(np.maximum(band_powers, power_floor)), _build_dct_matrix())
    log_energy = np.log(np.maximum(spectra.sum(axis=1, keepdims=True), power_floor))
    deltas = _compute_deltas(cepstra)
    features = np.hstack([cepstra, deltas, _compute_deltas(deltas), log_energy])
    return np.asarray((features - features.mean(axis=0)) / (features.std(axis=0) + 1e-3), np.float32)


@cache
def _build_filters() -> Floats:
    bin_hertz = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE)
    return build_slaney_filters(bin_hertz, SAMPLE_RATE / 2, BAND_COUNT).T.copy()


@cache
def _build_dct_matrix() -> Floats:
    phases = np.outer(np.arange(BAND_COUNT) + 0.5, np.arange(COEFFICIENT_COUNT)) * np.pi / BAND_COUNT
    return np.cos(phases).astype(np.float32)


def _compute_deltas(frames: Floats) -> Floats:
    """Return the central differences of `frames` over time."""
    padded = np.pad(frames, ((1, 1), (0, 0)), mode="edge")
    return (padded[2:] - padded[:-2]) / np.float32(2)
