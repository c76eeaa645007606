"""Voice activity detection: measures the voicing, power and DC change of each 20 ms frame of a stream."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atcsense.audio.features import PITCH_LAGS, SAMPLE_RATE
from atcsense.core.types import Floats, Samples

FRAMES_PER_SECOND = 50
FRAME_SAMPLES = SAMPLE_RATE // FRAMES_PER_SECOND

_WINDOW_SAMPLES = 2 * FRAME_SAMPLES
_FFT_SIZE = 512
_HANN = np.hanning(_WINDOW_SAMPLES).astype(np.float32)
_UNIT_SUM_HANN = _HANN / _HANN.sum()
_POWER_SCALED_HANN = _HANN * np.sqrt(2 / (_FFT_SIZE * (_HANN @ _HANN)))  # a spectrum then sums to the signal's power
_HANN_AUTOCORRELATION = np.correlate(_HANN, _HANN, "full")[_WINDOW_SAMPLES - 1 :] / (_HANN @ _HANN)
_LAG_TAPER = _HANN_AUTOCORRELATION[PITCH_LAGS] ** 0.5
_VOICE_BINS = slice(16, 208)  # 250 to 3250 Hz
_BAND_COUNT = 8
_SPECTRAL_COMPRESSION_EXPONENT = 0.7
_MIN_PERIODICITY = 0.2  # band-limited noise exceeds this in under 10% of frames, and rarely in two consecutive ones
_NOISE_FLOOR_FRAMES = FRAMES_PER_SECOND
# Power relative to the noise floor. Stationary noise measures 2.4, so it skips the more expensive periodicity test.
_MIN_BAND_POWER_RATIO = 2.8
# The same ratio for a cheaper prefilter: the energy of a difference signal, which is most sensitive at 1.3 kHz.
_MIN_DIFFERENCE_ENERGY_RATIO = 1.9
_DIFFERENCE_LAG_SAMPLES = 3
_DIGITAL_SILENCE_POWER = 1e-9


class Frame(NamedTuple):
    """The measurements of one 20 ms frame."""

    is_voiced: bool
    """Whether it is periodic at a human pitch, unlike noise, and above the noise floor, unlike a steady tone."""
    power: float
    """The power in the voice band."""
    peak_power: float
    """The power of the largest sample."""
    dc_step_power: float
    """The power of the change in DC level, which an AM receiver produces when a carrier starts or stops."""


_SKIPPED_FRAME = Frame(is_voiced=False, power=0, peak_power=0, dc_step_power=0)


class ActivityMeter:
    """Measures the frames of one stream. The results do not depend on how the stream is chunked."""

    def __init__(self) -> None:
        self._pending_samples: Samples | None = None
        self._skipped_frame_count = 0
        """The leading frames of `_pending_samples` that were skipped, but are retained for the noise floor."""
        self._recent_energies = np.full(_NOISE_FLOOR_FRAMES - 1, np.inf, np.float32)
        self._recent_band_powers = np.full((_NOISE_FLOOR_FRAMES - 1, _BAND_COUNT), np.inf, np.float32)
        self._last_dc_level: float | None = None

    def measure(self, samples: Samples, skip_unvoiced: bool = False) -> list[Frame]:
        """Return the frames that `samples` complete.

        With `skip_unvoiced`, a chunk in which no frame can be voiced gives frames of zeros, which saves its FFTs.
        """
        if not len(samples):
            return []
        prefix = self._pending_samples
        if prefix is None:
            prefix = np.full(FRAME_SAMPLES // 2, samples[0])  # centres each window on its frame
        samples = np.concatenate([prefix, samples])
        skipped_count = self._skipped_frame_count
        frame_count = max(0, len(samples) // FRAME_SAMPLES - 1)
        if frame_count <= skipped_count:
            self._pending_samples = samples
            return []

        half_windows = samples[: (frame_count + 1) * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        is_candidate = self._find_voice_candidates(half_windows[skipped_count:])
        can_skip = skip_unvoiced and not is_candidate.any()
        self._skipped_frame_count = min(frame_count, _NOISE_FLOOR_FRAMES) if can_skip else 0
        self._pending_samples = samples[(frame_count - self._skipped_frame_count) * FRAME_SAMPLES :]
        if can_skip:
            return [_SKIPPED_FRAME] * (frame_count - skipped_count)
        is_candidate = np.concatenate([np.zeros(skipped_count, bool), is_candidate])
        return self._analyse_frames(half_windows, is_candidate)[skipped_count:]

    def _find_voice_candidates(self, half_windows: Samples) -> NDArray[np.bool_]:
        """Return whether each frame has more energy than stationary noise. Differencing removes DC and hum."""
        differences = half_windows[:, _DIFFERENCE_LAG_SAMPLES:] - half_windows[:, :-_DIFFERENCE_LAG_SAMPLES]
        energies = np.einsum("fs,fs->f", differences, differences)
        history = np.concatenate([self._recent_energies, energies[:-1] + energies[1:]])
        self._recent_energies = history[len(energies) - 1 :]
        thresholds = _MIN_DIFFERENCE_ENERGY_RATIO * _compute_noise_floors(history)
        return np.asarray(history[_NOISE_FLOOR_FRAMES - 1 :] > thresholds)

    def _analyse_frames(self, half_windows: Samples, is_candidate: NDArray[np.bool_]) -> list[Frame]:
        # Live chunks are short, so the number of NumPy calls matters more than the size of their arrays.
        windows = np.concatenate([half_windows[:-1], half_windows[1:]], axis=1)
        dc_levels = (windows * _UNIT_SUM_HANN).sum(axis=1)
        windows -= dc_levels[:, None]
        peak_powers = np.abs(windows[:, FRAME_SAMPLES // 2 : -FRAME_SAMPLES // 2]).max(axis=1) ** 2
        spectra = np.abs(np.fft.rfft(windows * _POWER_SCALED_HANN, _FFT_SIZE)[:, _VOICE_BINS]) ** 2
        band_powers = spectra.reshape(len(windows), _BAND_COUNT, -1).sum(axis=2)

        history = np.concatenate([self._recent_band_powers, band_powers])
        self._recent_band_powers = history[len(windows) :]
        powers = band_powers.sum(axis=1)
        noise_floors = _compute_noise_floors(history).sum(axis=1)
        is_voiced = is_candidate & (powers > np.maximum(_MIN_BAND_POWER_RATIO * noise_floors, _DIGITAL_SILENCE_POWER))
        if is_voiced.any():
            is_voiced[is_voiced] = _compute_periodicity(spectra[is_voiced]) > _MIN_PERIODICITY

        dc_step_powers = self._measure_dc_steps(dc_levels.tolist())
        rows = zip(is_voiced.tolist(), powers.tolist(), peak_powers.tolist(), dc_step_powers, strict=True)
        return list(map(Frame._make, rows))

    def _measure_dc_steps(self, dc_levels: list[float]) -> list[float]:
        """Return the squared difference between each DC level and the previous one."""
        initial_level = dc_levels[0] if self._last_dc_level is None else self._last_dc_level
        self._last_dc_level = dc_levels[-1]
        return [(level - previous) ** 2 for previous, level in pairwise([initial_level, *dc_levels])]


def _compute_noise_floors(history: Floats) -> Floats:
    """Return the sliding minimum of `history` over _NOISE_FLOOR_FRAMES rows. Infinite rows precede the stream."""
    floors = history
    span = 1
    while span < _NOISE_FLOOR_FRAMES:  # each pass doubles the span
        step = min(span, _NOISE_FLOOR_FRAMES - span)
        floors = np.minimum(floors[:-step], floors[step:])
        span += step
    if history.flat[0] == np.inf:  # for the first half second, assume that the stream started in silence
        first_column = history.reshape(len(history), -1)[:_NOISE_FLOOR_FRAMES, 0]
        missing_row_count = np.count_nonzero(np.isinf(first_column))
        floors[: max(0, missing_row_count + 1 - _NOISE_FLOOR_FRAMES // 2)] = 0
    return floors


def _compute_periodicity(spectra: Floats) -> Floats:
    """Return the peak of each frame's normalised autocorrelation over the pitch lags.

    The spectrum is compressed first, so that a single strong formant is not mistaken for a pitch.
    """
    compressed = np.zeros((len(spectra), _FFT_SIZE // 2 + 1), np.float32)
    compressed[:, _VOICE_BINS] = spectra**_SPECTRAL_COMPRESSION_EXPONENT
    autocorrelation = np.fft.irfft(compressed, _FFT_SIZE)
    return np.asarray((autocorrelation[:, PITCH_LAGS] / _LAG_TAPER).max(axis=1) / autocorrelation[:, 0])
