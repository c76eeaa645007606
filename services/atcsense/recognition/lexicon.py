"""The words that can be recognised, with their pronunciations and their tokens in the word language model (LM)."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from atcsense.bundle.manifest import SearchSettings
from atcsense.errors import ModelError, format_validation_error
from atcsense.phraseology.english_names import find_english_pronunciation
from atcsense.phraseology.pronunciation import parse_pronunciation, pronounce_name

# LM tokens that represent a class of phrases.
AIRLINE = "<airline>"
MANDARIN_AIRLINE = "<zh_airline>"
PLACE = "<place>"
CALLSIGN = "<callsign>"
MANDARIN_CALLSIGN = "<zh_callsign>"
FIX = "<fix>"
# The two halves of a five-letter fix that is not in the context.
FIX_HEAD = "<fix_head>"
FIX_TAIL = "<fix_tail>"

CONTEXT_CLASSES = (AIRLINE, MANDARIN_AIRLINE, PLACE, CALLSIGN, MANDARIN_CALLSIGN, FIX)
"""The classes that a context adds phrases to. Every lexicon must have them."""
TAG_SEPARATOR = "@"
"""Separates the word from the tag in a token such as "two@frequency3"."""

_WORD_CACHE_SIZE = 50_000
_MAX_PHONEME_COUNT = 256  # a phoneme id is one byte

PronouncedWords = tuple[tuple[str, bytes], ...]
"""A phrase's words, or its Mandarin characters, each with its phoneme ids."""


def strip_tag(token: str) -> str:
    """Return the word of `token`, without any tag."""
    return token.partition(TAG_SEPARATOR)[0]


class LexiconEntry(NamedTuple):
    """A phrase that the search can output."""

    phrase: str
    phoneme_ids: bytes
    """Each byte is an index into Lexicon.phonemes."""
    token: int
    score: float
    """The log-probability of the phrase within its token's class."""
    pronounced_words: PronouncedWords

    def compute_weighted_score(self, settings: SearchSettings) -> float:
        """Return this entry's contribution to a hypothesis's score, excluding the acoustic and n-gram scores."""
        word_count = 1 + self.phrase.count(" ")
        mandarin_character_count = 0
        if not self.phrase.isascii():
            mandarin_character_count = sum(not text.isascii() for text, _ in self.pronounced_words)
        bonus = settings.word_bonus * word_count + settings.character_bonus * mandarin_character_count
        return settings.lm_weight * self.score + bonus


@dataclass
class Lexicon:
    """The content of a lexicon file, whose keys are the field names. Raises ValueError for inconsistent fields."""

    phonemes: list[str]
    tokens: list[str]
    """The word LM's vocabulary: words and classes."""
    pronunciations: dict[str, str]
    """Each word's phonemes, separated by spaces, with a full stop between Mandarin syllables."""
    classes: dict[str, dict[str, float]]
    """Each class's phrases and their log-probabilities."""

    def __post_init__(self) -> None:
        used_phonemes = set(" ".join(self.pronunciations.values()).replace(".", " ").split())
        if not used_phonemes <= set(self.phonemes):
            raise ValueError("`pronunciations` uses a phoneme that is not in `phonemes`")
        if len(self.phonemes) > _MAX_PHONEME_COUNT:
            raise ValueError(f"`phonemes` has more than {_MAX_PHONEME_COUNT} items")
        if not set(CONTEXT_CLASSES) <= set(self.tokens):
            raise ValueError(f"`tokens` must include {', '.join(CONTEXT_CLASSES)}")
        self._phoneme_index = {phoneme: index for index, phoneme in enumerate(self.phonemes)}
        self.token_index = {token: index for index, token in enumerate(self.tokens)}
        self._pronounce_word_cached = lru_cache(_WORD_CACHE_SIZE)(self._pronounce_word)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the lexicon in the JSON file at `path`. Raises ModelError if the content is invalid."""
        try:
            return TypeAdapter(cls).validate_json(path.read_bytes())
        except ValidationError as error:
            raise ModelError(f"{path}: not a lexicon ({format_validation_error(error)})") from error

    def save(self, path: Path) -> None:
        """Write the lexicon to `path` as JSON."""
        content = {name: getattr(self, name) for name in self.__dataclass_fields__}
        path.write_text(json.dumps(content, ensure_ascii=False, indent=0) + "\n", "utf-8")

    def get_phoneme_ids(self, word: str) -> bytes:
        """Return the pronunciation of `word`, which need not be in the lexicon."""
        return b"".join([phoneme_ids for _, phoneme_ids in self._pronounce_word_cached(word)])

    def guess_phoneme_ids(self, word: str) -> bytes:
        """Return the pronunciation of `word` by letter-to-sound rules, without stress marks."""
        return self._encode_phonemes([phoneme.rstrip("01") for phoneme in pronounce_name(word)])

    def pronounce_phrase(self, phrase: str) -> PronouncedWords:
        """Return each word or Mandarin character of `phrase` with its pronunciation."""
        return sum(map(self._pronounce_word_cached, phrase.split()), ())

    def parse_custom_pronunciation(self, phrase: str, pronunciation: str) -> PronouncedWords:
        """Return the words of `phrase` with a site's `pronunciation`, or an empty tuple if the two do not match."""
        try:
            pairs = parse_pronunciation(phrase.split(), pronunciation, self._get_phonemes)
            return tuple((word, self._encode_phonemes(phonemes)) for word, phonemes in pairs)
        except ValueError, KeyError:
            return ()

    def build_entry(
        self, phrase: str, token: str, score: float, pronounced_words: PronouncedWords = ()
    ) -> LexiconEntry:
        """Return an entry for `phrase`, with its default pronunciation unless `pronounced_words` is given."""
        pronounced_words = pronounced_words or self.pronounce_phrase(phrase)
        all_phoneme_ids = b"".join([phoneme_ids for _, phoneme_ids in pronounced_words])
        return LexiconEntry(phrase, all_phoneme_ids, self.token_index[token], score, pronounced_words)

    def iter_entries(self) -> Iterator[LexiconEntry]:
        """Yield an entry for each word and each class phrase, in token order."""
        for token in self.tokens:
            word = strip_tag(token)
            if word in self.pronunciations:
                yield self.build_entry(word, token, 0.0)
            for phrase, score in self.classes.get(token, {}).items():
                yield self.build_entry(phrase, token, score)

    def _get_phonemes(self, word: str) -> list[str]:
        return [self.phonemes[phoneme_id] for phoneme_id in self.get_phoneme_ids(word)]

    def _pronounce_word(self, word: str) -> PronouncedWords:
        return self._pronounce_english_word(word) if word.isascii() else self._pronounce_mandarin_word(word)

    def _pronounce_english_word(self, word: str) -> PronouncedWords:
        """Use the lexicon, then the dictionary of English names, then letter-to-sound rules."""
        pronunciation = self.pronunciations.get(word) or find_english_pronunciation(word)
        phoneme_ids = self._encode_phonemes(pronunciation.split()) if pronunciation else self.guess_phoneme_ids(word)
        return ((word, phoneme_ids),)

    def _pronounce_mandarin_word(self, word: str) -> PronouncedWords:
        """Use the lexicon, or else the syllable that each character has in other words."""
        if pronunciation := self.pronunciations.get(word):
            syllables = pronunciation.split(".")
        else:
            syllables = [self._syllable_by_character.get(character, "") for character in word]
        return tuple(
            (character, self._encode_phonemes(syllable.split()))
            for character, syllable in zip(word, syllables, strict=True)
        )

    @cached_property
    def _syllable_by_character(self) -> dict[str, str]:
        return {
            character: syllable
            for word, pronunciation in self.pronunciations.items()
            if not word.isascii()
            for character, syllable in zip(word, pronunciation.split("."), strict=True)
        }

    def _encode_phonemes(self, phonemes: Sequence[str]) -> bytes:
        return bytes([self._phoneme_index[phoneme] for phoneme in phonemes])
