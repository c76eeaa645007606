"""Computes Whisper's log-mel spectrogram, normalised to be independent of the receiver.

Receivers add DC steps, digital silence and noise of any bandwidth, so only the voice band is kept, and the level is
normalised. That band fits in 8 kHz audio, where a 25 ms window has the same 40 Hz bins as Whisper's at 16 kHz.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from atcsense.core.types import Floats, Samples

SAMPLE_RATE = 8000
WINDOW_SAMPLES = 200
HOP_SAMPLES = 80
MEL_BAND_COUNT = 80
BIN_HERTZ = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE)
PITCH_LAGS = slice(SAMPLE_RATE // 400, SAMPLE_RATE // 70)
"""The autocorrelation lags, in samples, of a human pitch: 400 Hz down to 70 Hz."""

_WHISPER_MAX_HERTZ = 8000
_VOICE_BAND_MIN_HERTZ = 180
_VOICE_BAND_MAX_HERTZ = 3800
_SPEECH_LEVEL_PERCENTILE = 90
_TARGET_SPEECH_POWER = 5.0  # the power of the loud frames of ordinary speech in Whisper's training audio
_MIN_BAND_POWER = 1e-6
# Slaney's mel scale is linear below the knee and logarithmic above it.
_KNEE_HERTZ = 1000
_KNEE_MEL = 15
_LOG_STEP_PER_MEL = np.log(6.4) / 27


def build_slaney_filters(bin_hertz: NDArray[np.floating], max_hertz: float, band_count: int) -> Floats:
    """Return Slaney's triangular mel filters from 0 Hz to `max_hertz`, with shape (bands, bins)."""
    max_mel = _KNEE_MEL + np.log(max_hertz / _KNEE_HERTZ) / _LOG_STEP_PER_MEL
    edge_mels = np.linspace(0, max_mel, band_count + 2)
    edge_hertz = np.where(
        edge_mels < _KNEE_MEL,
        edge_mels * _KNEE_HERTZ / _KNEE_MEL,
        _KNEE_HERTZ * np.exp(_LOG_STEP_PER_MEL * (edge_mels - _KNEE_MEL)),
    )
    filters = []
    for band in range(band_count):
        low, centre, high = edge_hertz[band : band + 3]
        filters.append(np.interp(bin_hertz, [low, centre, high], [0, 2 / (high - low), 0]))
    return np.array(filters, np.float32)


@cache
def build_mel_filters() -> Floats:
    """Return Whisper's 0 to 8 kHz mel filters, restricted to the bins up to 4 kHz, with shape (bins, bands)."""
    return build_slaney_filters(BIN_HERTZ, _WHISPER_MAX_HERTZ, MEL_BAND_COUNT).T


@cache
def _build_voice_band_filters() -> Floats:
    high_pass = BIN_HERTZ**8 / (BIN_HERTZ**8 + _VOICE_BAND_MIN_HERTZ**8)  # fourth-order Butterworth, in power
    band_pass = high_pass * (BIN_HERTZ <= _VOICE_BAND_MAX_HERTZ)
    return np.ascontiguousarray(build_mel_filters() * band_pass[:, None], np.float32)


def build_hann_window(length: int) -> Floats:
    """Return a periodic Hann window of `length` samples, as used for an STFT."""
    return np.hanning(length + 1)[:-1].astype(np.float32)


def compute_power_spectra(samples: Samples, window_samples: int, hop_samples: int) -> Floats:
    """Return power spectra without DC, with shape (frames, bins). Frame n is centred on sample n * `hop_samples`."""
    padded = np.pad(samples, window_samples // 2, mode="edge") if len(samples) else np.zeros(window_samples, np.float32)
    frames = sliding_window_view(padded, window_samples)[::hop_samples]
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * build_hann_window(window_samples))
    return np.asarray(spectra.real**2 + spectra.imag**2, np.float32)


def compute_log_mel(samples: Samples) -> Floats:
    """Return the level-normalised log-mel spectrogram of `samples` on Whisper's scale, with shape (frames, bands)."""
    spectra = compute_power_spectra(samples, WINDOW_SAMPLES, HOP_SAMPLES)
    # A matrix product would use BLAS, which starts more threads than the caller allows.
    band_powers = np.einsum("tf,fm->tm", spectra, _build_voice_band_filters())
    speech_power = float(np.percentile(band_powers.sum(axis=1), _SPEECH_LEVEL_PERCENTILE))
    band_powers *= _TARGET_SPEECH_POWER / max(speech_power, 1e-12)
    return np.asarray((np.log10(np.maximum(band_powers, _MIN_BAND_POWER)) + 4) / 4, np.float32)
