"""Builds model bundles: speech synthesis, radio simulation, training and export. Needs the `train` extra."""

import atcsense  # noqa: F401  (disables telemetry before any submodule imports a library)
