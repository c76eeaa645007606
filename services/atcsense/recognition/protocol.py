"""The interfaces of the features and recognition stages, in a separate module so that text-only use needs no numba."""

from typing import Protocol

from atcsense.core.types import Floats, Samples
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.recognition_pb2 import Recognition


class FeatureStage(Protocol):
    """Converts audio to the acoustic model's input."""

    def extract(self, samples: Samples) -> Floats:
        """Return the features of `samples`, with the shape (frames, bands)."""


class RecognitionStage(Protocol):
    """Converts features to words."""

    def recognise(self, features: Floats, context: Context) -> Recognition:
        """Return the words in `features`, and scores for the best-matching flights of `context`."""
