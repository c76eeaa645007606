"""The interface and the sample rate that the speech synthesisers share."""

from random import Random
from typing import Protocol

from atcsense.core.types import Samples

SYNTHESIS_SAMPLE_RATE = 16_000


class Synthesiser(Protocol):
    """Converts IPA to speech."""

    def speak(self, ipa: str, is_mandarin: bool, rng: Random) -> Samples:
        """Return `ipa` spoken by a random voice, at SYNTHESIS_SAMPLE_RATE."""
