"""Computes a run's metrics, and checks them against the objectives."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from atcsense.core.types import Seconds
from atcsense.phraseology.text import count_word_errors
from atcsense_loadtest.load.player import Player, TransmissionRecord
from atcsense_loadtest.load.traffic import Call
from atcsense_loadtest.load.usage import Usage

_MAX_GENERATOR_DELAY_MS = 100  # one chunk


@dataclass(frozen=True)
class Objectives:
    """Upper limits on the 95th percentile of latency and on the real-time factor."""

    max_p95_ms: float
    max_rtf: float


@dataclass(frozen=True)
class RunResult:
    """The metrics of one run. The field names are JSON output keys, and None means not measured."""

    frequencies: int
    seconds: float
    busy: float
    sent: int
    lost: int
    repeated: int
    no_words: int
    rtf: float | None
    latency_p50_ms: int | None
    latency_p95_ms: int | None
    latency_p99_ms: int | None
    error_percent: float | None
    held_back_ms: int
    generator_late_p99_ms: int
    generator_fell_behind: bool
    server_cpu_cores: float | None
    generator_cpu_cores: float
    machine_cpu_cores: float
    server_memory_peak_mb: int | None
    server_memory_mb: list[int]
    errors: dict[str, int]
    missed: list[str]


class _CallOutcome(NamedTuple):
    call: Call
    transmissions: list[TransmissionRecord]
    """More than one if the segmenter split the call at a pause."""

    @property
    def is_complete(self) -> bool:
        return bool(self.transmissions) and all(record.response_count for record in self.transmissions)

    @property
    def has_words(self) -> bool:
        return any(record.text for record in self.transmissions)

    @property
    def latency_ms(self) -> float:
        return 1000 * (max(record.response_time or 0 for record in self.transmissions) - self.call.end)


def summarise_run(
    players: Sequence[Player], duration_seconds: Seconds, usage: Usage, objectives: Objectives
) -> RunResult:
    """Return the metrics of the traffic that `players` sent, with a message for each missed objective."""
    outcomes = [outcome for player in players for outcome in _match_calls_to_transmissions(player)]
    completed = [outcome for outcome in outcomes if outcome.is_complete]
    lost_count = len(outcomes) - len(completed)
    wordless_count = sum(not outcome.has_words for outcome in completed)
    p95_ms = _compute_latency_percentile(completed, 95)
    real_time_factor = _compute_real_time_factor(completed)
    error_counts = Counter(player.error for player in players if player.error)

    missed = []
    if error_counts:
        missed.append(f"{error_counts.total()} streams failed")
    if wordless_count > len(outcomes) / 2:
        missed.append(f"{wordless_count} of {len(outcomes)} calls gave no words")
    if lost_count:
        missed.append(f"{lost_count} of {len(outcomes)} calls were lost")
    if (p95_ms or 0) > objectives.max_p95_ms:
        missed.append(f"the p95 latency of {p95_ms} ms is over {objectives.max_p95_ms:g}")
    if (real_time_factor or 0) > objectives.max_rtf:
        missed.append(f"the real-time factor of {real_time_factor} is over {objectives.max_rtf:g}")

    speech_seconds = sum(min(call.end, duration_seconds) - call.start for call, _ in outcomes)
    records = [record for player in players for record in _copy_records(player)]
    wake_up_delays = np.concatenate([[0], *(player.wake_up_delays for player in players)])
    generator_delay_ms = round(1000 * np.percentile(wake_up_delays, 99))
    return RunResult(
        frequencies=len(players),
        seconds=duration_seconds,
        busy=round(speech_seconds / duration_seconds / len(players), 3),
        sent=len(outcomes),
        lost=lost_count,
        repeated=sum(max(0, record.response_count - 1) for record in records),
        no_words=wordless_count,
        rtf=real_time_factor,
        latency_p50_ms=_compute_latency_percentile(completed, 50),
        latency_p95_ms=p95_ms,
        latency_p99_ms=_compute_latency_percentile(completed, 99),
        error_percent=_compute_error_percent(outcomes),
        held_back_ms=round(1000 * max(player.max_backpressure_seconds for player in players)),
        generator_late_p99_ms=generator_delay_ms,
        generator_fell_behind=generator_delay_ms > _MAX_GENERATOR_DELAY_MS,
        server_cpu_cores=usage.server_cpu_cores,
        generator_cpu_cores=usage.generator_cpu_cores,
        machine_cpu_cores=usage.machine_cpu_cores,
        server_memory_peak_mb=max(usage.server_memory_mb, default=None),
        server_memory_mb=usage.server_memory_mb,
        errors=dict(error_counts),
        missed=missed,
    )


def _copy_records(player: Player) -> list[TransmissionRecord]:
    """Return a snapshot, because late responses may still be adding records."""
    return list(player.transmissions.values())


def _match_calls_to_transmissions(player: Player) -> list[_CallOutcome]:
    calls = player.schedule.calls
    outcomes = [_CallOutcome(call, []) for call in calls]
    for record in _copy_records(player):
        # A transmission starts slightly before its call, but never before the previous call ends.
        call_index = bisect_right(calls, record.start_time, key=lambda call: call.end)
        outcomes[min(call_index, len(calls) - 1)].transmissions.append(record)
    return outcomes


def _compute_latency_percentile(completed: Sequence[_CallOutcome], percentile: float) -> int | None:
    if not completed:
        return None
    return round(float(np.percentile([outcome.latency_ms for outcome in completed], percentile)))


def _compute_real_time_factor(completed: Sequence[_CallOutcome]) -> float | None:
    if not completed:
        return None
    records = [record for outcome in completed for record in outcome.transmissions]
    processing_seconds = sum((record.response_time or 0) - (record.close_time or 0) for record in records)
    speech_seconds = sum(outcome.call.clip.duration_seconds for outcome in completed)
    return round(processing_seconds / speech_seconds, 4)


def _compute_error_percent(outcomes: Sequence[_CallOutcome]) -> float | None:
    total_error_count = 0
    total_word_count = 0
    for call, transmissions in outcomes:
        if call.clip.text:
            hypothesis = " ".join(record.text for record in transmissions)
            error_count, word_count = count_word_errors(call.clip.text, hypothesis)
            total_error_count += error_count
            total_word_count += word_count
    return round(100 * total_error_count / total_word_count, 1) if total_word_count else None
