"""Generates the text to synthesise: phraseology, plus general vocabulary to cover each phoneme in many contexts."""

import json
from functools import cache
from random import Random

from atcsense.bundle.hub import download_file
from atcsense.phraseology.text import FILLERS
from atcsense_train.corpus.pronunciation import load_cmudict
from atcsense_train.grammar.generator import Dialect, generate_utterance
from atcsense_train.grammar.notation import Utterance

_MAX_WORD_COUNT = 34
_GENERAL_VOCABULARY_SIZE = 9000
_US_DIALECT_PROBABILITY = 0.22
_FILLER_PROBABILITY = 0.15
# Level 1 of GB 2312 holds the common characters, in rows that start at the bytes B0 A1.
_COMMON_HANZI_COUNT = 3755
_HANZI_PER_ROW = 94


@cache
def load_general_words() -> list[str]:
    """Return English words, roughly most frequent first: byte-pair encoding merges frequent words early."""
    vocabulary = json.loads(download_file("openai/whisper-small", "vocab.json").read_text("utf-8"))
    # "Ġ" marks a token that starts a word.
    words = (token[1:] for token in sorted(vocabulary, key=vocabulary.get) if token.startswith("Ġ"))
    return [word for word in words if word.islower() and len(word) > 3 and word in load_cmudict()]


def draw_filler(rng: Random) -> str:
    """Return a random hesitation word."""
    return rng.choices(FILLERS, [5, 1])[0]


def draw_sentence(dialect: Dialect, rng: Random, general_text_probability: float) -> Utterance:
    """Return a transmission in `dialect` or, with `general_text_probability`, a sequence of general words.

    The dialect "icao" is sometimes replaced by "us".
    """
    if dialect == "icao" and rng.random() < _US_DIALECT_PROBABILITY:
        dialect = "us"
    if rng.random() < general_text_probability:
        return Utterance(frozenset({dialect}), _draw_general_words(dialect, rng))
    utterance = generate_utterance(dialect, rng)
    while len(utterance.words) > _MAX_WORD_COUNT:
        utterance = generate_utterance(dialect, rng)
    if dialect != "mandarin" and utterance.pauses and rng.random() < _FILLER_PROBABILITY:
        return _insert_filler(utterance, rng)
    return utterance


def _draw_general_words(dialect: Dialect, rng: Random) -> list[str]:
    if dialect == "mandarin":
        return [_draw_common_hanzi(rng) + _draw_common_hanzi(rng) for _ in range(rng.randint(4, 9))]
    # Squaring the uniform variate favours frequent words.
    ranks = [int(_GENERAL_VOCABULARY_SIZE * rng.random() ** 2) for _ in range(rng.randint(4, 11))]
    return [load_general_words()[rank] for rank in ranks]


def _draw_common_hanzi(rng: Random) -> str:
    row, cell = divmod(rng.randrange(_COMMON_HANZI_COUNT), _HANZI_PER_ROW)
    return bytes([0xB0 + row, 0xA1 + cell]).decode("gb2312")


def _insert_filler(utterance: Utterance, rng: Random) -> Utterance:
    """Return `utterance` with a filler before one of its pauses, and without spans."""
    filler_index = rng.choice(sorted(utterance.pauses))
    words = list(utterance.words)
    words.insert(filler_index, draw_filler(rng))
    pauses = {pause + 1 if pause >= filler_index else pause for pause in utterance.pauses}
    return Utterance(utterance.tags, words, pauses=pauses)
