"""Recognises the same speech in the audio of two receivers, whatever their gain, filters, noise and delay.

A fingerprint has one bit for each frame and frequency: whether the spectrum has a peak there. The peaks are the
harmonics of the voice, so two calls differ even if one speaker says the same words.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from atcsense.audio.features import PITCH_LAGS, SAMPLE_RATE
from atcsense.core.types import Floats, Samples, Seconds

HOP_SAMPLES = 160
FRAME_SECONDS = HOP_SAMPLES / SAMPLE_RATE

type FrameMask = NDArray[np.bool_]

_WINDOW_SAMPLES = 400
_FFT_SIZE = 512
_HANN = np.hanning(_WINDOW_SAMPLES).astype(np.float32)
_BAND_BINS = slice(16, 218)  # 250 to 3400 Hz
_BIT_BINS = np.arange(16, 144, 2)  # 250 to 2250 Hz, which is 64 bits for each frame
_ENVELOPE_RADIUS_BITS = 4
_SPEECH_PERCENTILE = 90
_NOISE_PERCENTILE = 20
_MIN_SPEECH_POWER_RATIO = 0.02  # relative to the speech level
_MIN_PERIODICITY = 0.25
_MAX_SNR_DECIBELS = 40.0
_MIN_SHARED_FRAMES = 6
# The agreement of two fingerprints runs from -1 to 1. That of unrelated speech decreases with the square root of the
# number of shared frames, so a short overlap needs a higher one.
_MIN_AGREEMENT = 0.15
_CHANCE_AGREEMENT = 1.0


@dataclass(frozen=True)
class Fingerprint:
    """A summary of one transmission's audio, of about 450 bytes for each second."""

    bits: NDArray[np.uint64]
    is_speech: FrameMask
    snr_decibels: float
    """An estimate of the signal-to-noise ratio, for comparing copies of the same speech."""

    @classmethod
    def compute(cls, samples: Samples) -> Self:
        """Return the fingerprint of `samples`. Frame `i` is centred on sample `i * HOP_SAMPLES`."""
        windows = sliding_window_view(np.pad(samples, _WINDOW_SAMPLES // 2), _WINDOW_SAMPLES)[::HOP_SAMPLES]
        power = np.abs(np.fft.rfft(windows * _HANN, _FFT_SIZE)) ** 2 + 1e-12
        power[:, : _BAND_BINS.start] = 0
        power[:, _BAND_BINS.stop :] = 0
        energy = power.sum(axis=1)
        is_loud = energy >= _MIN_SPEECH_POWER_RATIO * np.percentile(energy, _SPEECH_PERCENTILE)
        autocorrelation = np.fft.irfft(power)
        is_periodic = autocorrelation[:, PITCH_LAGS].max(axis=1) > _MIN_PERIODICITY * autocorrelation[:, 0]

        log_power = np.log(power[:, _BIT_BINS])
        peaks = log_power - log_power @ _build_smoothing_matrix()
        peaks -= peaks[is_loud].mean(axis=0)  # removes steady tones, and the average pitch of a monotonous voice
        bits = np.packbits(np.ascontiguousarray(peaks > 0), axis=1).view(np.uint64).ravel()
        return cls(bits, is_loud & is_periodic, _estimate_snr(power[is_loud, _BAND_BINS]))

    def __len__(self) -> int:
        return len(self.bits)

    def find_shift(self, other: Self, expected_seconds: Seconds, tolerance_seconds: Seconds) -> int | None:
        """Return the index of the frame at which `other` starts, or None if the two share no speech.

        The result can be negative, and is within `tolerance_seconds` of `expected_seconds`.
        """
        rows = np.flatnonzero(self.is_speech)
        first_shift = round((expected_seconds - tolerance_seconds) / FRAME_SECONDS)
        last_shift = round((expected_seconds + tolerance_seconds) / FRAME_SECONDS)
        shifts = np.arange(max(first_shift, 1 - len(other)), min(last_shift + 1, len(self)))
        if not (len(rows) and len(shifts)):
            return None
        columns = rows - shifts[:, None]
        is_shared = (columns >= 0) & (columns < len(other)) & other.is_speech.take(columns, mode="clip")
        differing_counts = np.bitwise_count(self.bits[rows] ^ other.bits.take(columns, mode="clip"))
        frame_agreements = 1 - differing_counts * np.float32(2 / len(_BIT_BINS))
        shared_counts = is_shared.sum(axis=1).clip(1)
        agreements = frame_agreements.sum(axis=1, where=is_shared) / shared_counts
        margins = agreements - np.hypot(_MIN_AGREEMENT, _CHANCE_AGREEMENT / np.sqrt(shared_counts))
        margins[shared_counts < _MIN_SHARED_FRAMES] = -1
        return int(shifts[margins.argmax()]) if margins.max() > 0 else None


def _estimate_snr(power: Floats) -> float:
    """Compare the mean power of loud frames with their spectral valleys, which noise fills.

    Pauses are not used, since a squelch or an automatic gain control changes their level.
    """
    noise_power = np.percentile(power, _NOISE_PERCENTILE, axis=0).mean()
    return min(_MAX_SNR_DECIBELS, float(10 * np.log10(power.mean() / noise_power)))


@cache
def _build_smoothing_matrix() -> Floats:
    indices = np.arange(len(_BIT_BINS))
    is_near = np.abs(indices[:, None] - indices) <= _ENVELOPE_RADIUS_BITS
    return np.asarray(is_near / is_near.sum(axis=0), np.float32)
