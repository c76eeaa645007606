"""Simulates a VHF radio channel, with new random parameters on each call."""

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, ndimage, signal

from atcsense.audio.features import SAMPLE_RATE
from atcsense.core.types import Samples

_Waveform = NDArray[np.float64]

_EQUALISER_BANDS_HERTZ = np.array([0, 200, 350, 550, 800, 1150, 1600, 2200, 3000, 4000])
_AIRCRAFT_POWER_HERTZ = 400
_CODEC_BLOCK_SAMPLES = 256
_FILTER_PADDING_SAMPLES = 256
_OUTPUT_PEAK = 0.5
_EPSILON = 1e-9


def simulate_radio_channel(speech: Samples | NDArray[np.int16], sample_rate: int, rng: Generator) -> Samples:
    """Return `speech` as a radio receiver would output it, resampled from `sample_rate` to SAMPLE_RATE."""
    waveform = _change_speed(speech.astype(np.float32), sample_rate, rng.uniform(0.88, 1.13)).astype(np.float64)
    leading_samples = _draw_silence_length(rng)
    trailing_samples = _draw_silence_length(rng)
    waveform = np.pad(_normalise_power(waveform), (leading_samples, trailing_samples))
    waveform = _simulate_transmitter(waveform, rng)
    waveform = _simulate_reception(waveform, rng)
    _apply_squelch(waveform[: leading_samples + 1], rng)
    _apply_squelch(waveform[len(waveform) - trailing_samples :][::-1], rng)
    return _normalise_peak(waveform)


def perturb_speech(speech: Samples, sample_rate: int, rng: Generator) -> Samples:
    """Return `speech` at SAMPLE_RATE, with small changes of speed, spectrum and noise.

    This is sufficient augmentation for speech that was recorded from a real radio.
    """
    resampled = _change_speed(speech, sample_rate, rng.uniform(0.92, 1.08))
    waveform = _normalise_power(_equalise(resampled, rng))
    waveform = np.pad(waveform, [int(SAMPLE_RATE * rng.uniform(0, 0.15)) for _ in range(2)])
    noise_gain = _decibels_to_gain(-rng.uniform(12, 45))
    return _normalise_peak(waveform + noise_gain * _generate_hiss(len(waveform), rng))


def simulate_empty_channel(sample_count: int, rng: Generator) -> Samples:
    """Return a receiver's output when there is no speech: hiss, tones, engine noise and clicks."""
    noise_generators = (_generate_hiss, _generate_tone, _generate_cockpit_noise)
    waveform = np.zeros(sample_count)
    for index in rng.choice(len(noise_generators), rng.integers(1, 3), replace=False):
        gain = _decibels_to_gain(-rng.uniform(0, 30))
        waveform += gain * noise_generators[index](sample_count, rng)
    waveform = _normalise_power(waveform)
    if rng.random() < 0.3:
        waveform = waveform * _generate_fading_envelope(sample_count, rng)
    for start in rng.integers(0, sample_count, rng.poisson(1.5)):
        _apply_squelch(waveform[start : start + SAMPLE_RATE // 2], rng)
    return _normalise_peak(waveform)


def _simulate_transmitter(waveform: _Waveform, rng: Generator) -> _Waveform:
    """Apply the cockpit's acoustics, the microphone's response, gain control, clipping and the channel filter."""
    if rng.random() < 0.25:
        waveform = _add_reverberation(waveform, rng)
    if rng.random() < 0.5:
        noise_gain = _decibels_to_gain(-rng.uniform(8, 30))
        waveform = waveform + noise_gain * _generate_cockpit_noise(len(waveform), rng)
    waveform = _normalise_power(_equalise(waveform, rng))
    if rng.random() < 0.7:
        waveform = _compress_dynamic_range(waveform, rng)
    if rng.random() < 0.55:
        waveform = np.tanh(waveform * rng.uniform(0.2, 1.5))
    return _normalise_power(_apply_band_pass(waveform, rng))


def _simulate_reception(waveform: _Waveform, rng: Generator) -> _Waveform:
    """Apply fading, receiver noise, an interfering tone and a recorder's lossy codec."""
    if rng.random() < 0.2:
        waveform = waveform * _generate_fading_envelope(len(waveform), rng)
    hiss_gain = _decibels_to_gain(-rng.triangular(1, 12, 32))
    waveform = waveform + hiss_gain * _generate_hiss(len(waveform), rng)
    if rng.random() < 0.08:
        tone_gain = _decibels_to_gain(-rng.uniform(8, 25))
        waveform = waveform + tone_gain * _generate_tone(len(waveform), rng)
    if rng.random() < 0.2:
        waveform = _simulate_codec(waveform, rng)
    return waveform


def _change_speed(speech: Samples, sample_rate: int, speed_factor: float) -> Samples:
    """Return `speech` at SAMPLE_RATE, played `speed_factor` times as fast."""
    return np.asarray(soxr.resample(speech, sample_rate * speed_factor, SAMPLE_RATE, "LQ"))


def _draw_silence_length(rng: Generator) -> int:
    return int(SAMPLE_RATE * min(0.8, rng.exponential(0.15)))


def _decibels_to_gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def _normalise_peak(waveform: _Waveform) -> Samples:
    return np.asarray(_OUTPUT_PEAK * waveform / (np.abs(waveform).max() + _EPSILON), np.float32)


def _normalise_power(waveform: _Waveform) -> _Waveform:
    return waveform / (float(waveform.std()) + _EPSILON)


def _apply_frequency_response(
    waveform: _Waveform | Samples, frequencies_hertz: NDArray[np.float64], gains_decibels: NDArray[np.float64]
) -> _Waveform:
    fft_size = fft.next_fast_len(len(waveform) + _FILTER_PADDING_SAMPLES, real=True)
    bin_frequencies = fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    gains = 10 ** (np.interp(bin_frequencies, frequencies_hertz, gains_decibels) / 20)
    return np.asarray(fft.irfft(fft.rfft(waveform, fft_size) * gains, fft_size)[: len(waveform)])


def _equalise(waveform: _Waveform | Samples, rng: Generator) -> _Waveform:
    octaves_from_1_kilohertz = np.log2(np.maximum(_EQUALISER_BANDS_HERTZ, 150) / 1000)
    tilt_decibels = rng.uniform(-3, 6) * octaves_from_1_kilohertz
    ripple_decibels = rng.normal(0, 4, len(tilt_decibels))
    return _apply_frequency_response(waveform, _EQUALISER_BANDS_HERTZ, tilt_decibels + ripple_decibels)


def _apply_band_pass(waveform: _Waveform, rng: Generator) -> _Waveform:
    cutoffs_hertz = [rng.triangular(150, 300, 700), rng.triangular(2200, 3000, 3950)]
    filter_order = rng.integers(2, 7)
    sections = signal.butter(filter_order, cutoffs_hertz, "bandpass", fs=SAMPLE_RATE, output="sos")
    return np.asarray(signal.sosfilt(sections, waveform))


def _add_reverberation(waveform: _Waveform, rng: Generator) -> _Waveform:
    response_length = int(SAMPLE_RATE * rng.uniform(0.04, 0.35))
    decay = np.exp(-7 * np.arange(response_length) / response_length)
    impulse_response = rng.standard_normal(response_length) * decay
    impulse_response *= _decibels_to_gain(-rng.uniform(2, 15)) / np.linalg.norm(impulse_response)
    impulse_response[0] = 1  # the direct path
    return np.asarray(signal.fftconvolve(waveform, impulse_response)[: len(waveform)])


def _compress_dynamic_range(waveform: _Waveform, rng: Generator) -> _Waveform:
    """Simulate a transmitter's gain control, which amplifies weak sounds and the cockpit noise between words."""
    window_samples = int(SAMPLE_RATE * rng.uniform(0.02, 0.3))
    power = ndimage.uniform_filter1d(waveform**2, window_samples)
    power_floor = rng.uniform(0.005, 0.1)
    exponent = rng.uniform(0.1, 0.42)
    return _normalise_power(waveform / (np.abs(power) + power_floor) ** exponent)


def _generate_fading_envelope(sample_count: int, rng: Generator) -> _Waveform:
    """Return the gain at each sample, for slow fading or for the fast modulation that a rotor causes."""
    frequency_hertz = rng.uniform(0.3, 3) if rng.random() < 0.6 else rng.uniform(10, 40)
    depth = rng.uniform(0.1, 0.6)
    phase_cycles = frequency_hertz * np.arange(sample_count) / SAMPLE_RATE + rng.random()
    return 1 + depth * np.sin(2 * np.pi * phase_cycles)


def _generate_tone(sample_count: int, rng: Generator) -> _Waveform:
    frequency_hertz = _AIRCRAFT_POWER_HERTZ if rng.random() < 0.3 else rng.uniform(200, 3500)
    return np.asarray(np.sqrt(2) * np.sin(2 * np.pi * frequency_hertz * np.arange(sample_count) / SAMPLE_RATE))


def _generate_hiss(sample_count: int, rng: Generator) -> _Waveform:
    noise = rng.standard_normal(sample_count)
    if rng.random() < 0.5:
        noise = _equalise(noise, rng)
    if rng.random() < 0.7:
        noise = _apply_band_pass(noise, rng)
    return _normalise_power(noise)


def _generate_cockpit_noise(sample_count: int, rng: Generator) -> _Waveform:
    white_noise = rng.standard_normal(sample_count)
    gains_decibels = np.array([0, 0, -rng.uniform(5, 30)])
    noise = _normalise_power(_apply_frequency_response(white_noise, np.array([0.0, 400, 4000]), gains_decibels))
    if rng.random() < 0.5:
        # Any periodic waveform has harmonics like an engine's, so one random cycle is repeated.
        period_samples = int(SAMPLE_RATE / rng.uniform(40, 140))
        engine_gain = rng.uniform(0.3, 2)
        cycle = _normalise_power(np.cumsum(rng.standard_normal(period_samples)))
        noise += engine_gain * np.resize(cycle, sample_count)
    return _normalise_power(noise - noise.mean())


def _simulate_codec(waveform: _Waveform, rng: Generator) -> _Waveform:
    """Quantise the spectrum coarsely, which causes the spectral gaps and warbling of MP3 at a low bit rate."""
    padded = np.pad(waveform, (0, -len(waveform) % _CODEC_BLOCK_SAMPLES))
    coefficients = fft.dct(padded.reshape(-1, _CODEC_BLOCK_SAMPLES), norm="ortho")
    step_sizes = (coefficients.std(axis=1, keepdims=True) + 1e-6) * rng.uniform(0.15, 0.8)
    quantised = np.round(coefficients / step_sizes) * step_sizes
    return np.asarray(fft.idct(quantised, norm="ortho").ravel()[: len(waveform)])


def _apply_squelch(segment: _Waveform, rng: Generator) -> None:
    """Mute `segment` in place until the squelch opens at a random sample, and add a noise burst there."""
    open_index = int(rng.integers(0, len(segment) + 1))
    if rng.random() < 0.5:
        segment[:open_index] *= rng.choice([0, 0.03])
    if rng.random() < 0.45:
        burst_samples = int(SAMPLE_RATE * rng.uniform(0.004, 0.12))
        burst = segment[open_index : open_index + burst_samples]
        burst += rng.uniform(0.3, 2.5) * rng.standard_normal(len(burst))
