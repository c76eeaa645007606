"""Gives a score bonus to hypotheses that contain a runway or a frequency of the context."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from atcsense.phraseology.numbers import spell_characters
from atcsense.v1.flight_pb2 import Context

# Natural logs. They break acoustic ties, and are far smaller than the score of one clearly spoken digit.
_RUNWAY_BONUS = 2.5
_FREQUENCY_BONUS = 3.0
_CACHE_SIZE = 2000
_NEVER_MATCHING_PATTERN = "(?!)"


@dataclass(frozen=True)
class ExpectedPhrases:
    """Patterns that match the spoken forms of a context's runways and frequencies."""

    runway_pattern: re.Pattern[str]
    frequency_pattern: re.Pattern[str]

    def compute_score_bonus(self, text: str) -> float:
        """Return the amount to add to the score of a hypothesis with `text`."""
        text = text.replace("niner", "nine").replace(" point ", " decimal ")
        bonus = 0.0
        if self.runway_pattern.search(text):
            bonus += _RUNWAY_BONUS
        if self.frequency_pattern.search(text):
            bonus += _FREQUENCY_BONUS
        return bonus


def build_expected_phrases(context: Context) -> ExpectedPhrases | None:
    """Return the expected phrases of `context`, or None if it has neither runways nor frequencies."""
    if not (context.runways or context.frequencies_hz):
        return None
    return _compile_expected_phrases(tuple(context.runways), tuple(context.frequencies_hz))


@lru_cache(_CACHE_SIZE)
def _compile_expected_phrases(runways: tuple[str, ...], frequencies_hz: tuple[int, ...]) -> ExpectedPhrases:
    runway_phrases = (words for runway in runways for words in _spell_runway(runway))
    frequency_phrases = (words for frequency_hz in frequencies_hz for words in _spell_frequency(frequency_hz))
    return ExpectedPhrases(_compile_alternation(runway_phrases), _compile_alternation(frequency_phrases))


def _compile_alternation(phrases: Iterable[list[str]]) -> re.Pattern[str]:
    alternation = "|".join(" ?".join(map(re.escape, words)) for words in phrases)
    return re.compile(f"(?:{alternation or _NEVER_MATCHING_PATTERN})(?![a-z])")


def _spell_runway(runway: str) -> Iterator[list[str]]:
    if match := re.match("[0-9]{1,2}", runway):
        number = match[0].zfill(2)
        yield ["runway", *spell_characters(number)]
        yield ["跑道", *spell_characters(number, mandarin=True)]


def _spell_frequency(frequency_hz: int) -> Iterator[list[str]]:
    """Yield forms without the leading 1, and with and without the decimal point, since crews often omit both."""
    megahertz, fraction = f"{frequency_hz / 1e6:.3f}".split(".")
    fraction = fraction.rstrip("0") or "0"
    for use_mandarin in (False, True):
        for separator in (".", ""):
            yield spell_characters(megahertz[1:] + separator + fraction, use_mandarin)
