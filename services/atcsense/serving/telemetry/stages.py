"""Times and traces the pipeline's stages through proxies, so that the stages do not depend on telemetry."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from atcsense.core.types import Seconds
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import start_span

_stage_durations: ContextVar[dict[str, Seconds]] = ContextVar("stage_durations")


class _InstrumentedStage:
    def __init__(self, stage: object, name: str) -> None:
        self._stage = stage
        self._name = name

    def __getattr__(self, method_name: str) -> Callable[..., Any]:
        def call_method(*arguments: object) -> object:
            with start_span(self._name), time_stage(self._name):
                return getattr(self._stage, method_name)(*arguments)

        return call_method


def instrument_stage[Stage](stage: Stage, name: str) -> Stage:
    """Return a proxy that traces and times each method call on `stage` as `name`. Arguments must be positional."""
    return cast(Stage, _InstrumentedStage(stage, name))


@contextmanager
def time_stage(name: str) -> Iterator[None]:
    """Add the block's duration to the stage `name` of the enclosing `measure_transmission`, if there is one."""
    durations = _stage_durations.get({})
    start_time = time.perf_counter()
    yield
    durations[name] = durations.get(name, 0) + time.perf_counter() - start_time


@contextmanager
def measure_transmission(audio_seconds: Seconds) -> Iterator[None]:
    """Record the stage durations of one transmission. Text has `audio_seconds` 0, and so no real-time factor."""
    durations: dict[str, Seconds] = {}
    token = _stage_durations.set(durations)
    try:
        with time_stage("total"):
            yield
    finally:
        _stage_durations.reset(token)
    for name, duration in durations.items():
        metrics.stage_duration.record(duration, {"stage": name})
        if audio_seconds:
            metrics.real_time_factor.record(duration / audio_seconds, {"stage": name})
