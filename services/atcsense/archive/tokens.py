"""Converts events and queries to tokens, and tokens to the terms of the inverted index.

A token is a word, or a tag for an attribute such as the channel. An event matches a phrase if it has its tokens
consecutively. Each word has one term, which concatenates its hash with those of the next two words. A phrase of three
words therefore has a single term, and a shorter one has a contiguous range of terms.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import batched, groupby
from typing import NamedTuple

from atcsense.archive.keys import compute_integer_key, compute_key
from atcsense.core.site import normalise_channel_name
from atcsense.follow.events import get_all_instructions
from atcsense.phraseology.numbers import NUMBER_WORDS, POINT_WORDS, expand_repeats, parse_digits
from atcsense.phraseology.text import FILLERS, verbalise_text
from atcsense.v1.event_pb2 import Event

_TAG_PREFIX = "#"
_NUMBER_PREFIX = "="  # distinguishes the number 1 from the spoken digit "one" in a longer number
_FORM_SEPARATOR = "|"
_WORDS_PER_TERM = 3
_WORD_HASH_BITS = 21
_MAX_NUMBER_WORDS = 16
_PHRASE_SEPARATOR = re.compile(r"[;；，、]|(?<!\d),|,(?!\d)")
_DIGIT_RUN = re.compile(r"\b(\d+)(?: decimal (\d+))?")
# These numbers have a fixed length, so further digits are another number, such as a speed or a short callsign.
_FIXED_LENGTH_NUMBER = re.compile(r"\b((?:flight level|heading|航 向) \d{3}|squawk \d{4}|runway \d{2})(?=\d{2})")
_CALLSIGN_LEADING_ZEROS = re.compile(r"(?<=^[A-Z]{3})0+(?=\d)")
_CANONICAL_WORDS = {word: parse_digits([word]) for word in NUMBER_WORDS if len(parse_digits([word])) == 1}
_CANONICAL_WORDS |= dict.fromkeys(POINT_WORDS, "decimal")


class TermRange(NamedTuple):
    """The terms from `first` to `last`, inclusive."""

    first: int
    last: int

    @property
    def is_single_term(self) -> bool:
        """Whether the range has one term. Its index entries are then in time order."""
        return self.first == self.last


def build_channel_tag(channel: str) -> str:
    """Return the tag of a channel name in any letter case."""
    return f"{_TAG_PREFIX}ch{compute_key(normalise_channel_name(channel))[:8].hex()}"


def strip_leading_zeros(callsign: str) -> str:
    """Return `callsign` without the leading zeros of its flight number: BAW041 gives BAW41."""
    return _CALLSIGN_LEADING_ZEROS.sub("", callsign)


def build_callsign_tag(callsign: str) -> str:
    """Return the tag of a callsign in capitals and digits. Leading zeros of the flight number do not affect it."""
    return f"{_TAG_PREFIX}cs{strip_leading_zeros(callsign).lower()}"


def build_intent_tag(intent: int) -> str:
    """Return the tag of an `Intent` value."""
    return f"{_TAG_PREFIX}in{intent}"


def build_event_tokens(event: Event, callsigns: Iterable[str]) -> list[str]:
    """Return the words of `event`, then the same with one token for each number if it has any, and then its tags."""
    words = _split_words(event.text)
    tokens = _canonicalise_words(words)
    numeric_tokens = _convert_numbers(words)
    if numeric_tokens != tokens:
        tokens += [_FORM_SEPARATOR, *numeric_tokens]
    intents = sorted({instruction.intent for instruction in get_all_instructions(event)})
    tokens.append(build_channel_tag(event.channel or event.source))
    tokens += map(build_callsign_tag, callsigns)
    tokens += map(build_intent_tag, intents)
    return tokens


def parse_phrases(text: str) -> list[list[str]]:
    """Return the tokens of each phrase of `text` that has any. A number in digits matches all of its spoken forms."""
    phrases = []
    for phrase in _PHRASE_SEPARATOR.split(text):
        convert_words = _convert_numbers if any(map(str.isdecimal, phrase)) else _canonicalise_words
        phrases.append(convert_words(_split_words(phrase)))
    return list(filter(None, phrases))


def join_tokens(tokens: Iterable[str]) -> str:
    """Return `tokens` with a space on both sides of each, so that a substring test matches whole tokens."""
    return f" {' '.join(tokens)} "


def compute_terms(tokens: Sequence[str]) -> set[int]:
    """Return the index terms of an event's `tokens`."""
    words = [token for token in tokens if not token.startswith(_TAG_PREFIX)]
    word_terms = {_compute_range(words[index : index + _WORDS_PER_TERM]).first for index in range(len(words))}
    return word_terms | {compute_tag_term(token) for token in tokens if token.startswith(_TAG_PREFIX)}


def compute_tag_term(tag: str) -> int:
    """Return the index term of `tag`. It is negative, unlike the terms of words."""
    return ~abs(compute_integer_key(tag) >> 1)


def compute_phrase_ranges(phrase: Sequence[str]) -> list[TermRange]:
    """Return ranges of terms. An event that contains `phrase` has a term in each of them."""
    start_count = max(1, len(phrase) - _WORDS_PER_TERM + 1)
    return [_compute_range(phrase[start : start + _WORDS_PER_TERM]) for start in range(start_count)]


def _split_words(text: str) -> list[str]:
    return [word for word in verbalise_text(text) if word not in FILLERS]


def _canonicalise_words(words: Iterable[str]) -> list[str]:
    """Return `words` with one token for all names of a digit: "nine", "niner" and 九 give "9"."""
    return [_CANONICAL_WORDS.get(word, word) for word in words]


def _convert_numbers(words: Sequence[str]) -> list[str]:
    """Return `words` with one token for each number: "one hundred" and "one zero zero" give "=100"."""
    tokens: list[str] = []
    for is_number, run in groupby(expand_repeats(words), NUMBER_WORDS.__contains__):
        if is_number:
            tokens.append("".join(map(parse_digits, batched(run, _MAX_NUMBER_WORDS, strict=False))))
        else:
            tokens += _canonicalise_words(run)
    text = _FIXED_LENGTH_NUMBER.sub(r"\1 ", " ".join(tokens))
    return _DIGIT_RUN.sub(_format_number_token, text).split()


def _format_number_token(match: re.Match[str]) -> str:
    """Return the token for a match of `_DIGIT_RUN`, without leading zeros or the fraction's trailing zeros."""
    integer, fraction = match.groups("")
    return f"{_NUMBER_PREFIX}{integer.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")


def _compute_range(words: Sequence[str]) -> TermRange:
    prefix = 0
    for word in words:
        prefix = (prefix << _WORD_HASH_BITS) | _hash_word(word)
    free_bit_count = _WORD_HASH_BITS * (_WORDS_PER_TERM - len(words))
    return TermRange(prefix << free_bit_count, ((prefix + 1) << free_bit_count) - 1)


@lru_cache(10_000)
def _hash_word(word: str) -> int:
    return compute_integer_key(word) % (1 << _WORD_HASH_BITS)
