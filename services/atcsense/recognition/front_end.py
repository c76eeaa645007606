"""The features stage: the front end that a bundle's acoustic model was trained on."""

from collections.abc import Callable
from typing import NamedTuple

from atcsense.audio.features import compute_log_mel
from atcsense.audio.mfcc import compute_mfcc
from atcsense.bundle.manifest import Bundle
from atcsense.core.types import Floats, Samples


class FrontEndSpec(NamedTuple):
    """A feature extractor and the time resolution of the acoustic models that use it."""

    extract: Callable[[Samples], Floats]
    step_milliseconds: int
    """The duration of one step of the acoustic model's output, which covers two feature frames."""


FRONT_ENDS = {
    "whisper-log-mel": FrontEndSpec(compute_log_mel, step_milliseconds=20),
    "mfcc-40": FrontEndSpec(compute_mfcc, step_milliseconds=30),
}


class FrontEnd:
    """Extracts the features that the manifest of `bundle` names."""

    def __init__(self, bundle: Bundle) -> None:
        self._extract = FRONT_ENDS[bundle.manifest.front_end].extract

    def extract(self, samples: Samples) -> Floats:
        """Return the features of `samples`, with the shape (frames, bands)."""
        return self._extract(samples)
