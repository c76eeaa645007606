"""Computes the overlap detector's input: each frame's strongest pitch, and the pitch that remains without it."""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from atcsense.audio.features import SAMPLE_RATE
from atcsense.core.types import Floats, Samples

WINDOW_SAMPLES = 400
HOP_SAMPLES = 160
_FFT_SIZE = 1024
_HANN = np.hanning(WINDOW_SAMPLES).astype(np.float32)
_BINS = np.arange(32, 256)  # 250 to 2000 Hz; pitch variation smears the higher harmonics
_BAND_COUNT = 4
_ENVELOPE_RADIUS_BINS = 20
_SPEECH_LEVEL_PERCENTILE = 90
_NOISE_PERCENTILE = 15
_MIN_ACTIVE_POWER = 0.02  # relative to the speech level
_NEIGHBOUR_OFFSETS = -4, -2, -1, 1, 2, 4
_LAGS = np.arange(SAMPLE_RATE // 320, SAMPLE_RATE // 75, 0.5)
_LOG_LAGS = np.log(_LAGS)
_RELATED_RATIOS = 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3  # ratios of the lags at which a single voice is also periodic
_RELATED_TOLERANCE = 0.07
_LOW_BAND_BIN_COUNT = 80  # up to 875 Hz
_LAG_POOL_SIZE = 4
_POOLED_LAG_COUNT = 40
_CORRELOGRAM_SCALE = 3  # gives values of about unit range


class PitchFeatures(NamedTuple):
    """The features of a clip's frames."""

    statistics: Floats
    """The loudness and the two pitches of each frame and its neighbours, with shape (frames, statistics)."""
    correlograms: Floats
    """Autocorrelations, with shape (channels, frames, lags)."""
    is_active: NDArray[np.bool_]
    """Whether each frame is loud enough to be speech."""


def extract_pitch_features(samples: Samples) -> PitchFeatures:
    """Return the features of each 20 ms of `samples`, whose length must be at least WINDOW_SAMPLES."""
    windows = sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES] * _HANN
    power = np.abs(np.fft.rfft(windows, _FFT_SIZE)[:, _BINS]) ** 2 + 1e-12
    energy = power.sum(axis=1)
    relative_energy = energy / np.percentile(energy, _SPEECH_LEVEL_PERCENTILE)
    noise = np.percentile(power, _NOISE_PERCENTILE, axis=0)  # includes any steady tone or hum

    cosines, smoothing, notch_response, is_unrelated = _build_tables()
    # Spectral subtraction removes the noise, and division by the smoothed envelope flattens the formants.
    magnitude = np.sqrt(np.maximum(power - 3 * noise, 0.05 * power))
    whitened = _normalise_rows((magnitude / (magnitude @ smoothing) ** 0.8) ** 2)
    correlation = whitened @ cosines.T
    primary_lags = correlation.argmax(axis=1)
    # A comb notch filter cancels the primary pitch.
    residual = _normalise_rows(whitened * (1 - cosines[primary_lags]) ** 2)
    residual_correlation = (residual @ cosines.T - notch_response[primary_lags]) * is_unrelated[primary_lags]
    secondary_lags = residual_correlation.argmax(axis=1)

    frame_indices = np.arange(len(power))
    loudness = np.log(relative_energy).clip(-9)
    primary_strength = correlation[frame_indices, primary_lags]
    secondary_strength = residual_correlation[frame_indices, secondary_lags]
    band_shape = len(frame_indices), _BAND_COUNT, -1
    harmonic_power = (whitened * cosines[primary_lags]).reshape(band_shape).sum(axis=2)
    columns = [
        loudness,
        np.log(energy / noise.sum()).clip(0, 10),
        primary_strength,
        secondary_strength,
        _LOG_LAGS[primary_lags],
        _LOG_LAGS[secondary_lags],
        correlation[frame_indices, secondary_lags],
        _measure_pitch_distance(primary_lags, secondary_lags),
        *(harmonic_power / (whitened.reshape(band_shape).sum(axis=2) + 1e-12)).T,
    ]
    for offset in _NEIGHBOUR_OFFSETS:
        neighbours = (frame_indices + offset).clip(0, len(frame_indices) - 1)
        columns += [
            correlation[neighbours, primary_lags],
            correlation[neighbours, secondary_lags],
            residual_correlation[neighbours, primary_lags],
            residual_correlation[neighbours, secondary_lags],
            np.minimum(_measure_pitch_distance(primary_lags, primary_lags[neighbours]), 0.2),
            primary_strength[neighbours],
            secondary_strength[neighbours],
            loudness[neighbours],
        ]
    return PitchFeatures(
        statistics=np.stack(columns, axis=1).astype(np.float32),
        correlograms=_build_correlograms(whitened, correlation, residual_correlation),
        is_active=relative_energy > _MIN_ACTIVE_POWER,
    )


def _build_correlograms(whitened: Floats, correlation: Floats, residual_correlation: Floats) -> Floats:
    """Return the autocorrelations of the low band, the high band, both bands and the residual, max-pooled over lags."""
    cosines = _build_tables()[0]
    low_band, high_band = np.split(whitened, [_LOW_BAND_BIN_COUNT], axis=1)
    low_correlation = low_band @ cosines.T[:_LOW_BAND_BIN_COUNT]
    channels = [
        low_correlation / (low_band.sum(axis=1, keepdims=True) + 1e-3),
        (correlation - low_correlation) / (high_band.sum(axis=1, keepdims=True) + 1e-3),
        correlation,
        residual_correlation,
    ]
    correlations = np.stack(channels, dtype=np.float32)[..., : _POOLED_LAG_COUNT * _LAG_POOL_SIZE]
    pooled = reduce(np.maximum, (correlations[..., offset::_LAG_POOL_SIZE] for offset in range(_LAG_POOL_SIZE)))
    return np.asarray(_CORRELOGRAM_SCALE * pooled, np.float32)


def _measure_pitch_distance(lag_indices: NDArray[np.intp], other_indices: NDArray[np.intp]) -> Floats:
    """Return the log ratios of the lags, taking a doubled or tripled lag as the same pitch."""
    distance = np.abs(_LOG_LAGS[lag_indices] - _LOG_LAGS[other_indices])
    return np.asarray(np.abs(distance[:, None] - np.log([1, 2, 3])).min(axis=1), np.float32)


def _normalise_rows(rows: Floats) -> Floats:
    return np.asarray(rows / (rows.sum(axis=1, keepdims=True) + 1e-30))


@cache
def _build_tables() -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
    """Return each lag's cosine, the envelope's smoothing, each comb notch's own correlation, and unrelated lags."""
    cosines = np.cos(2 * np.pi * np.outer(_LAGS, _BINS) / _FFT_SIZE).astype(np.float32)
    is_near = np.abs(_BINS[:, None] - _BINS) <= _ENVELOPE_RADIUS_BINS
    smoothing = _normalise_rows(is_near.astype(np.float32)).T
    notch_response = _normalise_rows((1 - cosines) ** 2) @ cosines.T
    log_ratios = _LOG_LAGS[:, None] - _LOG_LAGS
    is_unrelated = np.abs(log_ratios[..., None] - np.log(_RELATED_RATIOS)).min(axis=2) > _RELATED_TOLERANCE
    return cosines, smoothing, notch_response, is_unrelated
