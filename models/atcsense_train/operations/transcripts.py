"""Generates the shipped classifier's training text: calls and other radio speech, with simulated recognition errors."""

from collections.abc import Iterable, Iterator
from functools import cache
from random import Random

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from atcsense.follow.operations.text_features import STOP_WORDS
from atcsense.recognition.lexicon import Lexicon
from atcsense_train.grammar.generator import generate_any_dialect
from atcsense_train.operations.announcements import draw_call

_CONTROLLED_SPEECH = "controlled"  # speech on a controlled frequency, which is labelled NONE
_CATEGORY_WEIGHTS = {"LANDING": 30, "TAKEOFF": 28, "NONE": 24, _CONTROLLED_SPEECH: 18}

_WORD_ERROR_RATES = (0, 0, 0.05, 0.15, 0.3, 0.45)
_MAX_REPEATED_ERROR_PROBABILITY = 0.6
# Cumulative probabilities of the error types. The remainder are deletions.
_CONFUSABLE_THRESHOLD = 0.45
_FRAGMENT_THRESHOLD = 0.7
_CONFUSABLE_COUNT = 12
_FRAGMENT_SOURCE_COUNT = 3000

_STOP_WORDS = sorted(STOP_WORDS)
_STOP_WORD_VARIATION_PROBABILITY = 0.6
_STOP_WORD_INSERTION_PROBABILITY = 0.17
_STOP_WORD_RETENTION_PROBABILITY = 0.5
_STOP_WORD_REPLACEMENT_PROBABILITY = 0.5

# Without a tower's name, a pilot's call with one of these words could be self-announced, so it is no example of NONE.
_AMBIGUOUS_WORDS = frozenset("traffic unicom downwind base final inbound landing vacated departing airborne".split())


class RecognitionErrorSimulator:
    """Deletes words, or replaces them with phonetically similar words or with fragments of other phraseology."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._phonemes_by_word = {
            word: pronunciation.split() for word, pronunciation in lexicon.pronunciations.items() if word.isascii()
        }
        self._phonemes_by_common_word = {
            word: self._phonemes_by_word[word] for word in lexicon.tokens if word in self._phonemes_by_word
        }
        self._get_confusables = cache(self._find_confusables)

    def add_errors(self, words: list[str], error_rate: float, rng: Random) -> list[str]:
        """Return `words` with errors at about `error_rate`, or unchanged if every word would be deleted."""
        hypothesis = []
        is_error = False
        for word in words:
            # Recognition errors are correlated: one is more probable directly after another.
            error_probability = min(_MAX_REPEATED_ERROR_PROBABILITY, 2 * error_rate) if is_error else 0.7 * error_rate
            is_error = rng.random() < error_probability
            hypothesis += self._draw_replacement(word, rng) if is_error else [word]
        return hypothesis or words

    def _draw_replacement(self, word: str, rng: Random) -> list[str]:
        random_value = rng.random()
        if random_value < _CONFUSABLE_THRESHOLD and word in self._phonemes_by_word:
            return [rng.choice(self._get_confusables(word))]
        if random_value < _FRAGMENT_THRESHOLD:
            source_words = rng.choice(_generate_fragment_sources())
            start_index = rng.randrange(len(source_words))
            return source_words[start_index : start_index + rng.choice([1, 1, 2])]
        return []

    def _find_confusables(self, word: str) -> list[str]:
        matches = process.extract(
            self._phonemes_by_word[word],
            self._phonemes_by_common_word,
            scorer=Levenshtein.distance,
            limit=_CONFUSABLE_COUNT,
        )
        return [confusable for _, _, confusable in matches if confusable != word]


def draw_transcripts(
    row_ids: Iterable[int], error_simulator: RecognitionErrorSimulator, seed: int
) -> Iterator[dict[str, object]]:
    """Yield a manifest row with `text` and `operation` for each of `row_ids`."""
    rng = Random(f"{seed}/transcripts")
    for row_id in row_ids:
        category = rng.choices(list(_CATEGORY_WEIGHTS), list(_CATEGORY_WEIGHTS.values()))[0]
        if category == _CONTROLLED_SPEECH:
            label = "NONE"
            words = _draw_controlled_speech(rng)
        else:
            label = category
            words = draw_call(label, "training", rng).words
        if rng.random() < _STOP_WORD_VARIATION_PROBABILITY:
            words = _vary_stop_words(words, rng)
        words = error_simulator.add_errors(words, rng.choice(_WORD_ERROR_RATES), rng)
        yield {"id": str(row_id), "text": " ".join(words), "operation": label}


def _vary_stop_words(words: list[str], rng: Random) -> list[str]:
    """Insert, replace and delete stop words, because pilots connect keywords in more ways than a grammar covers."""
    varied_words = []
    for word in words:
        inserted_word = rng.choice(_STOP_WORDS)
        if rng.random() < _STOP_WORD_INSERTION_PROBABILITY:
            varied_words.append(inserted_word)
        if word not in STOP_WORDS or rng.random() < _STOP_WORD_RETENTION_PROBABILITY:
            varied_words.append(word)
            continue
        replacement_word = rng.choice(_STOP_WORDS)
        if rng.random() < _STOP_WORD_REPLACEMENT_PROBABILITY:
            varied_words.append(replacement_word)
    return varied_words or words


def _draw_controlled_speech(rng: Random) -> list[str]:
    """Return the words of a transmission that cannot be mistaken for a self-announced call."""
    while True:
        utterance = generate_any_dialect(rng)
        if any("announce" in span.label for span in utterance.spans):
            continue
        intents = {span.label for span in utterance.get_outermost_spans("intent")}
        has_instruction = bool(intents - {"POSITION", "GO_AROUND"})
        if "controller" in utterance.tags or has_instruction or _AMBIGUOUS_WORDS.isdisjoint(utterance.words):
            return utterance.words


@cache
def _generate_fragment_sources() -> list[list[str]]:
    """Return the words of a fixed set of English transmissions."""
    rng = Random(0)
    utterances = (generate_any_dialect(rng) for _ in range(_FRAGMENT_SOURCE_COUNT))
    return [utterance.words for utterance in utterances if "".join(utterance.words).isascii()]
