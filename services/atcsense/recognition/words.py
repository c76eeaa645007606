"""Converts the search's lexicon entries to words with times, confidences and alternatives."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import exp, log
from statistics import fmean
from typing import NamedTuple

import numpy as np

from atcsense.core.types import LogProbabilities
from atcsense.phraseology.text import FILLERS, get_confusable_words
from atcsense.recognition.alignment import align_phonemes, score_pronunciations
from atcsense.recognition.hypotheses import TEMPERATURE, NBestList
from atcsense.recognition.lexicon import CALLSIGN, FIX_HEAD, FIX_TAIL, MANDARIN_CALLSIGN, Lexicon, LexiconEntry
from atcsense.v1.recognition_pb2 import Word

_END_PADDING_FRAMES = 3  # CTC emits a phoneme near its start
_MIN_ALTERNATIVE_PROBABILITY = 0.005
_GUESSED_SPELLING_CONFIDENCE = 0.3
_NEIGHBOUR_COUNT = 2  # on each side of a word
_MAX_EXPONENT = 30  # prevents overflow in the logistic function


class _PronouncedWord(NamedTuple):
    text: str
    phoneme_ids: bytes
    confidence_factor: float = 1.0
    is_from_pool: bool = False
    """True in a callsign from the pool. The search never considered those, so the N-best list gives no evidence."""


class WordConfidenceScorer:
    """Scores the words of one transmission by their acoustic match and by the agreement of the N-best list."""

    def __init__(self, frames: LogProbabilities, step_milliseconds: int, n_best: NBestList, lexicon: Lexicon) -> None:
        self._frames = frames
        self._step_milliseconds = step_milliseconds
        self._n_best = n_best
        self._lexicon = lexicon
        self._cumulative_best_scores = np.append(0, np.cumsum(frames.max(axis=1), dtype=np.float64)).tolist()

    def score_words(self, entries: Sequence[LexiconEntry]) -> list[Word]:
        """Return the words of `entries` without fillers, or an empty list if they cannot be aligned to the frames."""
        pronounced_words = list(self._split_entries(entries))
        path = align_phonemes(self._frames, b"".join(word.phoneme_ids for word in pronounced_words))
        if path is None:
            return []
        # Word i spans the frames from start_frames[i] to end_frames[i + 1]. Both lists have an extra boundary.
        blank_states = 2 * np.array(list(accumulate((len(word.phoneme_ids) for word in pronounced_words), initial=0)))
        start_frames = np.searchsorted(path, blank_states + 1).tolist()
        end_frames = np.searchsorted(path, blank_states).tolist()
        mismatches = [
            self._compute_mismatch(word.phoneme_ids, start_frames[index], end_frames[index + 1])
            for index, word in enumerate(pronounced_words)
        ]
        disagreements = self._compute_disagreements(pronounced_words)

        words = []
        for index, pronounced in enumerate(pronounced_words):
            if pronounced.text in FILLERS:
                continue
            neighbours = slice(max(0, index - _NEIGHBOUR_COUNT), index + _NEIGHBOUR_COUNT + 1)
            probability = _estimate_word_probability(
                mismatches[index], disagreements[index], fmean(mismatches[neighbours]), fmean(disagreements[neighbours])
            )
            word = Word(text=pronounced.text, confidence=pronounced.confidence_factor * probability)
            previous_end_frame = end_frames[index]
            next_start_frame = start_frames[index + 1]
            self._score_confusables(word, pronounced.phoneme_ids, self._frames[previous_end_frame:next_start_frame])
            start_frame = start_frames[index]
            end_frame = min(end_frames[index + 1] + _END_PADDING_FRAMES, next_start_frame)
            word.start.FromMilliseconds(start_frame * self._step_milliseconds)
            word.duration.FromMilliseconds((end_frame - start_frame) * self._step_milliseconds)
            words.append(word)
        return words

    def _split_entries(self, entries: Sequence[LexiconEntry]) -> Iterator[_PronouncedWord]:
        """Yield the words of `entries`, joining the two halves of an unknown fix into one word."""
        padded_tokens = ["", *(self._lexicon.tokens[entry.token] for entry in entries), ""]
        for index, entry in enumerate(entries):
            previous_token, token, next_token = padded_tokens[index : index + 3]
            if (token, next_token) == (FIX_HEAD, FIX_TAIL):
                tail = entries[index + 1]
                phoneme_ids = entry.phoneme_ids + tail.phoneme_ids
                yield _PronouncedWord(entry.phrase + tail.phrase, phoneme_ids, _GUESSED_SPELLING_CONFIDENCE)
            elif (previous_token, token) != (FIX_HEAD, FIX_TAIL):
                for text, phoneme_ids in entry.pronounced_words:
                    yield _PronouncedWord(text, phoneme_ids, is_from_pool=token in {CALLSIGN, MANDARIN_CALLSIGN})

    def _compute_mismatch(self, phoneme_ids: bytes, start_frame: int, end_frame: int) -> float:
        """Return the best possible score in these frames minus the score of `phoneme_ids`, per phoneme."""
        best_score = self._cumulative_best_scores[end_frame] - self._cumulative_best_scores[start_frame]
        word_score = float(score_pronunciations(self._frames[start_frame:end_frame], [phoneme_ids])[0])
        return max(0.0, best_score - word_score) / len(phoneme_ids)

    def _compute_disagreements(self, words: Sequence[_PronouncedWord]) -> list[float]:
        disagreements = self._n_best.compute_disagreements([word.text for word in words])
        return [
            0.0 if word.is_from_pool else disagreement for word, disagreement in zip(words, disagreements, strict=True)
        ]

    def _score_confusables(self, word: Word, phoneme_ids: bytes, frames: LogProbabilities) -> None:
        """Add the words that are confusable with `word` as its alternatives, and lower its confidence to match.

        Only acoustic scores are used, so that neither the language model nor the context can make a value confident.
        """
        confusables = get_confusable_words(word.text)
        if not confusables:
            return
        scores = score_pronunciations(frames, [phoneme_ids, *map(self._lexicon.get_phoneme_ids, confusables)])
        weights = np.exp((scores - scores.max()) / TEMPERATURE)
        word_probability, *confusable_probabilities = (weights / weights.sum()).tolist()
        word.confidence *= word_probability
        for probability, text in sorted(zip(confusable_probabilities, confusables, strict=True), reverse=True):
            if probability >= _MIN_ALTERNATIVE_PROBABILITY:
                word.alternatives.add(text=text, probability=probability)


def _estimate_word_probability(
    mismatch: float, disagreement: float, mean_neighbour_mismatch: float, mean_neighbour_disagreement: float
) -> float:
    """Return the probability that a word is correct, by a logistic regression that was fitted on real radio."""
    log_odds = (
        -1.0
        - 0.4 * mismatch
        - 0.8 * log(disagreement + 0.02)
        - 0.6 * log(mean_neighbour_mismatch + 0.1)
        - 2.8 * mean_neighbour_disagreement
    )
    return 1 / (1 + exp(min(-log_odds, _MAX_EXPONENT)))
