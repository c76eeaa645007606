"""Recognition hypotheses, the interface of the decoders that produce them, and N-best lists."""

from collections.abc import Sequence
from math import exp
from typing import NamedTuple, Protocol

from rapidfuzz.distance import Levenshtein

from atcsense.core.types import LogProbabilities
from atcsense.phraseology.text import get_confusable_words
from atcsense.recognition.lexicon import LexiconEntry

MAX_HYPOTHESIS_COUNT = 24
MAX_SCORE_GAP = 9.0
"""A hypothesis that scores further than this below the best one is discarded."""
TEMPERATURE = 2.0
"""Divides scores before a softmax. The acoustic model, trained on synthetic speech, is overconfident on real radio."""
_MINIMUM_RISK_CANDIDATE_COUNT = 8


class Hypothesis(NamedTuple):
    """One candidate transcript of a transmission, with its score as a natural log."""

    entries: list[LexiconEntry]
    score: float

    @property
    def text(self) -> str:
        """The entries' phrases, separated by spaces."""
        return " ".join(entry.phrase for entry in self.entries)


class WordDecoder(Protocol):
    """The implementation of a bundle's pronunciation model (`pm`) slot."""

    def with_lexicon_entries(self, entries: Sequence[LexiconEntry]) -> WordDecoder:
        """Return a decoder whose lexicon also contains `entries`."""

    def decode_hypotheses(self, frames: LogProbabilities, context_entries: Sequence[LexiconEntry]) -> list[Hypothesis]:
        """Return at least one hypothesis, best first. A decoder with a closed vocabulary ignores `context_entries`."""


def rescore_hypotheses(hypotheses: Sequence[Hypothesis], score_bonuses: Sequence[float]) -> list[Hypothesis]:
    """Return `hypotheses` with `score_bonuses` added to their scores, best first."""
    rescored = (
        Hypothesis(entries, score + bonus) for (entries, score), bonus in zip(hypotheses, score_bonuses, strict=True)
    )
    return sorted(rescored, key=lambda hypothesis: -hypothesis.score)


class NBestList:
    """Hypotheses, sorted best first, as word sequences with posterior probabilities."""

    def __init__(self, hypotheses: Sequence[Hypothesis]) -> None:
        self._hypotheses = hypotheses
        weights = [exp((hypothesis.score - hypotheses[0].score) / TEMPERATURE) for hypothesis in hypotheses]
        total_weight = sum(weights)
        self._probabilities = [weight / total_weight for weight in weights]
        self._word_sequences = [
            [text for entry in hypothesis.entries for text, _ in entry.pronounced_words] for hypothesis in hypotheses
        ]

    def select_minimum_risk(self) -> Hypothesis:
        """Return the hypothesis with the fewest expected word errors, which is not always the most probable one."""
        risks = [self._compute_risk(words) for words in self._word_sequences[:_MINIMUM_RISK_CANDIDATE_COUNT]]
        return self._hypotheses[risks.index(min(risks))]

    def compute_disagreements(self, words: Sequence[str]) -> list[float]:
        """Return, for each of `words`, the total probability of the hypotheses that delete or replace it.

        Replacement by a confusable word does not count, since confusable words are scored separately.
        """
        disagreements = [0.0] * len(words)
        for other_words, probability in zip(self._word_sequences, self._probabilities, strict=True):
            for edit in Levenshtein.editops(words, other_words):
                index = edit.src_pos
                is_replaced = edit.tag == "replace" and other_words[edit.dest_pos] not in get_confusable_words(
                    words[index]
                )
                if is_replaced or edit.tag == "delete":
                    disagreements[index] += probability
        return disagreements

    def _compute_risk(self, words: Sequence[str]) -> float:
        return sum(
            probability * Levenshtein.distance(words, other_words)
            for other_words, probability in zip(self._word_sequences, self._probabilities, strict=True)
        )
