"""The input of an operation classifier, and the interface of its features, for both training and inference."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from atcsense.core.types import Floats


class Clip(NamedTuple):
    """The words and the audio of one call."""

    words: Sequence[str]
    mel_power: Floats | None = None
    """The output of `spectrograms.compute_mel_power`, or None for typed text."""


class Features(Protocol):
    """Converts a clip to a classifier's input."""

    def compute_vector(self, clip: Clip) -> Floats:
        """Return a vector of fixed length, for the traditional classifiers."""

    def compute_sequence(self, clip: Clip) -> Floats:
        """Return a matrix for the neural networks: tokens by values, or bands by frames."""
