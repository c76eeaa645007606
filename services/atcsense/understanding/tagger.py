"""Runs the joint network that tags each word with an intent and a slot, and the transmission with a speaker role."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from atcsense.bundle.runner import Runner
from atcsense.core.types import Floats
from atcsense.errors import ModelError, format_validation_error
from atcsense.phraseology.alphabet import WORD_LETTERS
from atcsense.phraseology.callsigns import find_airline_names
from atcsense.phraseology.names import load_place_weights
from atcsense.phraseology.numbers import NUMBER_WORDS

OUTSIDE_TAG = "O"
UNKNOWN_WORD_INDEX = 0
NUMBER_SEPARATOR = ","
"""The network's token for a typed comma before a number that could otherwise continue the preceding value."""
ROLES = ("controller", "pilot")
MENTION_LABELS = frozenset({"QUESTION", "DENIAL"})
"""The intent labels that name a speech act with no code, and not an Intent."""

# The values of the network's second input feature.
PLAIN_WORD = 0
AIRLINE_NAME = 1
PLACE_NAME = 2
NAME_TYPES = (PLAIN_WORD, AIRLINE_NAME, PLACE_NAME)


@dataclass
class Labels:
    """The network's vocabulary and output tags. The field names are the keys of a labels file.

    `intents` and `slots` are IOB tags, such as "B-CLIMB", "I-level" and "O".
    """

    words: list[str]
    intents: list[str]
    slots: list[str]

    def __post_init__(self) -> None:
        self._word_index = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the labels in the JSON file at `path`. Raises ModelError if the content is invalid."""
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except ValidationError as error:
            raise ModelError(f"{path}: not a tagger's labels ({format_validation_error(error)})") from error

    def save(self, path: Path) -> None:
        """Write the labels to `path` as JSON."""
        content = {name: getattr(self, name) for name in self.__dataclass_fields__}
        path.write_text(json.dumps(content, ensure_ascii=False, indent=0) + "\n", "utf-8")

    def has_word(self, word: str) -> bool:
        """Return whether `word` is in the vocabulary."""
        return word in self._word_index

    def encode_words(self, words: Sequence[str]) -> NDArray[np.int64]:
        """Return the network's input: a row for each of `words`, with its vocabulary index and its name type.

        The name type comes from the airline and place tables, which cover many names that the vocabulary lacks.
        """
        word_indices = [self._word_index.get(word, UNKNOWN_WORD_INDEX) for word in words]
        name_types = [PLACE_NAME if word in _get_place_words() else PLAIN_WORD for word in words]
        for name_indices in find_airline_names(words):
            name_types[name_indices.start : name_indices.stop] = [AIRLINE_NAME] * len(name_indices)
        return np.array([word_indices, name_types], np.int64).T


class Chunk(NamedTuple):
    """The words [start, end), which share a label."""

    label: str
    start: int
    end: int
    confidence: float


class Tagging(NamedTuple):
    """The tagger's result for one transmission."""

    intents: list[Chunk]
    slots: list[Chunk]
    pilot_probability: float
    unknown_indices: frozenset[int] = frozenset()
    """The indices of the words that are not in the network's vocabulary."""


class Tagger:
    """Encodes words for the network in `runner`, and decodes its outputs with `labels`."""

    def __init__(self, runner: Runner, labels: Labels) -> None:
        self._runner = runner
        self._labels = labels

    def tag_words(self, words: Sequence[str], comma_indices: Collection[int] = ()) -> Tagging:
        """Return the most probable chunks of `words`, and the probability that a pilot spoke them.

        `comma_indices` are the indices of the words that a typed comma follows.
        """
        tokens: list[str] = []
        word_rows = []
        for index, word in enumerate(words):
            is_separated = index - 1 in comma_indices and is_number_boundary(words[index - 1], word)
            if is_separated and self._labels.has_word(NUMBER_SEPARATOR):
                tokens.append(NUMBER_SEPARATOR)
            word_rows.append(len(tokens))
            tokens.append(word)
        outputs = self._runner.run({"words": self._labels.encode_words(tokens)})
        intent_probabilities, slot_probabilities, role_probabilities = outputs
        return Tagging(
            intents=_decode_chunks(intent_probabilities[word_rows], self._labels.intents),
            slots=_decode_chunks(slot_probabilities[word_rows], self._labels.slots),
            pilot_probability=float(role_probabilities[ROLES.index("pilot")]),
            unknown_indices=frozenset(index for index, word in enumerate(words) if not self._labels.has_word(word)),
        )


def is_number_boundary(previous_word: str, word: str) -> bool:
    """Return whether `word` is an English number word that could continue a value that ends with `previous_word`."""
    return word.isascii() and word in NUMBER_WORDS and (previous_word in NUMBER_WORDS or previous_word in WORD_LETTERS)


def group_chunks(tags: Sequence[str], confidences: Sequence[float]) -> list[Chunk]:
    """Return the chunks of the IOB `tags`, each with the mean of its words' `confidences`."""
    spans: list[tuple[str, int, int]] = []
    for index, tag in enumerate(tags):
        if tag == OUTSIDE_TAG:
            continue
        label = tag[2:]
        if tag.startswith("I-") and spans:
            previous_label, previous_start, previous_end = spans[-1]
            if previous_label == label and previous_end == index:
                spans[-1] = (label, previous_start, index + 1)
                continue
        spans.append((label, index, index + 1))
    return [Chunk(label, start, end, sum(confidences[start:end]) / (end - start)) for label, start, end in spans]


def _decode_chunks(probabilities: Floats, tag_names: Sequence[str]) -> list[Chunk]:
    tags = [tag_names[index] for index in probabilities.argmax(axis=1)]
    return group_chunks(tags, probabilities.max(axis=1).tolist())


@cache
def _get_place_words() -> frozenset[str]:
    return frozenset(word for place in load_place_weights() for word in place.split())
