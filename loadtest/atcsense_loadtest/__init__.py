"""Benchmarks of accuracy, speed and memory."""

import atcsense  # noqa: F401  (disables telemetry before any submodule imports a library)
