"""Runs the load test at a fixed load, and searches for the highest load that meets the objectives."""

import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from atcsense.core.types import Seconds
from atcsense.errors import AtcsenseError
from atcsense_loadtest.load.player import Player
from atcsense_loadtest.load.results import Objectives, RunResult, summarise_run
from atcsense_loadtest.load.targets import Target
from atcsense_loadtest.load.traffic import CHUNK_SECONDS, Clip, build_schedule
from atcsense_loadtest.load.usage import UsageMeter

MAX_FREQUENCY_COUNT = 2000

# The schedules start after this delay, so that every stream is open by then.
_BASE_START_DELAY_SECONDS = 0.5
_START_DELAY_SECONDS_PER_STREAM = 0.01
_CAPACITY_RELATIVE_TOLERANCE = 0.07


@dataclass(frozen=True)
class LoadTest:
    """The parameters that are the same at every load."""

    target: Target
    clips: Sequence[Clip]
    meter: UsageMeter
    objectives: Objectives
    duration_seconds: Seconds
    busy_fraction: float
    sends_squelch: bool
    timeout_seconds: Seconds
    """How long to wait for responses after the last schedule ends."""
    seed: int

    def run(self, frequency_count: int) -> RunResult:
        """Play `frequency_count` frequencies concurrently, and return the result, which lists any stream errors."""
        rng = random.Random(self.seed)
        stopped = threading.Event()
        run_name = f"loadtest-{secrets.token_hex(3)}"
        schedules = [
            build_schedule(
                self.clips, self.duration_seconds, self.busy_fraction, self.sends_squelch, rng.getrandbits(32)
            )
            for _ in range(frequency_count)
        ]
        start_time = time.monotonic() + _BASE_START_DELAY_SECONDS + _START_DELAY_SECONDS_PER_STREAM * frequency_count
        players = [
            Player(f"{run_name}-{index}", schedule, start_time + rng.uniform(0, CHUNK_SECONDS), stopped)
            for index, schedule in enumerate(schedules)
        ]
        threads = [threading.Thread(target=self._play_schedule, args=[player], daemon=True) for player in players]
        try:
            for thread in threads:
                thread.start()
            time.sleep(max(0, start_time - time.monotonic()))
            usage = self.meter.measure_until(start_time + self.duration_seconds, stopped)
            max_chunk_count = max(schedule.chunk_count for schedule in schedules)
            deadline = start_time + max_chunk_count * CHUNK_SECONDS + self.timeout_seconds
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))
            return summarise_run(players, self.duration_seconds, usage, self.objectives)
        finally:
            stopped.set()

    def _play_schedule(self, player: Player) -> None:
        try:
            self.target.play_schedule(player)
        except AtcsenseError as error:
            player.error = str(error)


def search_capacity(run_load_test: Callable[[int], RunResult], initial_frequency_count: int) -> Iterator[RunResult]:
    """Yield the result of each run, doubling the load until an objective is missed and then bisecting."""
    max_passed_count = 0
    min_failed_count = None
    frequency_count = initial_frequency_count
    while frequency_count > max_passed_count:
        result = run_load_test(frequency_count)
        yield result
        if result.missed:
            min_failed_count = frequency_count
        else:
            max_passed_count = frequency_count

        if min_failed_count is None:
            frequency_count = min(2 * max_passed_count, MAX_FREQUENCY_COUNT)
        elif min_failed_count - max_passed_count > _CAPACITY_RELATIVE_TOLERANCE * min_failed_count:
            frequency_count = (max_passed_count + min_failed_count) // 2
        else:
            return
