"""Measures the start-up time and resident memory of `atcsense transcribe`, on a short and a very long recording."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.files import AudioFile
from atcsense.audio.transmissions import encode_audio
from atcsense.core.types import Seconds
from atcsense.errors import AtcsenseError

_WARM_START_COUNT = 5
_SHORT_RECORDING_SECONDS = 3
_BYTES_PER_SAMPLE = 2
_NOISE_STANDARD_DEVIATION = 0.002
_RUSAGE_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


class _ProcessUsage(NamedTuple):
    elapsed_seconds: Seconds
    peak_memory_mb: float


def measure_footprint(recording: Path, hours: float, busy_fraction: float, model: Path | None) -> dict[str, float]:
    """Return the warm start time, and the elapsed time and peak memory on files of `hours` and of a tenth of that.

    Those files repeat `recording`, separated by low-level noise, so that it fills `busy_fraction` of them.
    Raises InputError if `recording` cannot be read, and AtcsenseError if the command fails.
    """
    with AudioFile(recording) as file:
        speech = np.concatenate(list(file.read_blocks()))[:, 0]
    noise_sample_count = round(len(speech) * (1 / busy_fraction - 1))
    noise = np.random.default_rng(0).normal(0, _NOISE_STANDARD_DEVIATION, noise_sample_count).astype(np.float32)
    period_pcm = encode_audio(np.concatenate([speech, noise]))
    period_sample_count = len(speech) + noise_sample_count

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "recording.wav"
        _write_wav(path, period_pcm[: _SHORT_RECORDING_SECONDS * SAMPLE_RATE * _BYTES_PER_SAMPLE], repeat_count=1)
        _run_transcribe(path, model)  # warms the caches
        start_seconds = [_run_transcribe(path, model).elapsed_seconds for _ in range(_WARM_START_COUNT)]
        metrics = {"warm_start_seconds": round(statistics.median(start_seconds), 2)}
        for file_hours in (hours / 10, hours):
            repeat_count = max(1, round(file_hours * 3600 * SAMPLE_RATE / period_sample_count))
            _write_wav(path, period_pcm, repeat_count)
            usage = _run_transcribe(path, model)
            metrics[f"{file_hours:g}_hours_seconds"] = round(usage.elapsed_seconds, 1)
            metrics[f"{file_hours:g}_hours_peak_mb"] = round(usage.peak_memory_mb)
    return metrics


def _write_wav(path: Path, pcm: bytes, repeat_count: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(_BYTES_PER_SAMPLE)
        file.setframerate(SAMPLE_RATE)
        for _ in range(repeat_count):
            file.writeframes(pcm)


def _run_transcribe(path: Path, model: Path | None) -> _ProcessUsage:
    """Run `atcsense transcribe` on `path`, and return the time from launch to exit and the peak resident memory."""
    command = [sys.executable, "-m", "atcsense", "transcribe", "--json", str(path)]
    if model:
        command += ["--model", str(model)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, wait_status, resource_usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise AtcsenseError(f"`atcsense transcribe` exited with status {process.returncode}")
    return _ProcessUsage(time.perf_counter() - start_time, resource_usage.ru_maxrss / _RUSAGE_UNITS_PER_MB)
