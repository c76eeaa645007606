"""Estimates whether two calls are from one aircraft, although callsigns are abbreviated, misrecognised or omitted."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, pairwise
from math import exp, log
from typing import Self

from atcsense.phraseology.alphabet import WORD_LETTERS
from atcsense.phraseology.callsigns import parse_characters, split_callsign
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.v1.event_pb2 import Event

CERTAIN_LOG_ODDS = 12.0
_MAX_SIMILARITY_LOG_ODDS = 9.0
_TYPED_MISMATCH_LOG_ODDS = -8.0
# The terms of a match score, all in natural log odds.
_SAME_DIGIT_SCORE = 1.9
_SAME_LETTER_SCORE = 2.7
_SAME_SUFFIX_SCORE = 1.5
_SAME_PREFIX_SCORE = 2.0
_INNER_MISMATCH_PENALTY = 1.6
_OUTER_MISMATCH_PENALTY = 0.7
_PREFIX_CONFLICT_PENALTY = 1.0
_COINCIDENCE_PENALTY = 3.2

_GARBLED_PROBABILITY = 0.03  # that no character of a callsign is recognised correctly
_MAX_CALLSIGN_START_INDEX = 7
_MAX_CALLSIGN_CHARACTERS = 8
_MAX_TRAILING_CHARACTERS = 2
_WORDS_BEFORE_VALUE = frozenset("runway final base downwind crosswind upwind departing for of to at on via".split())
_UNIT_WORDS = frozenset({"mile", "miles", "thousand"})


@dataclass(frozen=True)
class Identity:
    """The information in one call that identifies its aircraft."""

    callsign: str
    characters: str
    """The spoken digits and letters of the callsign."""
    prefix: str
    """The word before `characters`: an aircraft type or an airline."""
    is_typed: bool
    """Whether the call was text, and not audio."""
    address: str
    """The Mode S address or the pool's callsign. Empty if the aircraft is not in the pool."""

    @classmethod
    def from_event(cls, event: Event) -> Self:
        """Return the identity of the speaker of `event`."""
        callsign = event.callsign
        words = [word.text for word in event.words]
        word_range = _find_callsign_words(words)
        characters = parse_characters(words[word_range.start : word_range.stop])
        is_typed = not event.HasField("confidence")
        _, tagged_characters = split_callsign(callsign.icao)
        # A short number after the callsign is not part of it, unlike a long one: "Cessna one seven two, four two kilo".
        has_long_remainder = len(characters) > len(tagged_characters) + _MAX_TRAILING_CHARACTERS
        contains_tagged = bool(tagged_characters) and tagged_characters in characters
        if callsign.in_pool or not characters or (is_typed and contains_tagged and not has_long_remainder):
            characters = tagged_characters
        previous_word = words[word_range.start - 1] if word_range.start else ""
        return cls(
            callsign=callsign.icao or characters,
            characters=characters.removeprefix("N")[:_MAX_CALLSIGN_CHARACTERS],
            prefix="" if previous_word == "traffic" else previous_word,
            is_typed=is_typed,
            address=(callsign.mode_s_address or callsign.icao) if callsign.in_pool else "",
        )

    def compute_match_log_odds(self, other: Self) -> float:
        """Return the log odds that `other` is the same aircraft."""
        if self.address and other.address:
            is_same = self.address == other.address or self.callsign == other.callsign
            return CERTAIN_LOG_ODDS if is_same else -CERTAIN_LOG_ODDS
        has_prefixes = bool(self.prefix and other.prefix)
        has_same_prefix = has_prefixes and self.prefix == other.prefix
        prefix_score = _SAME_PREFIX_SCORE if has_same_prefix else 0.0
        shorter, longer = sorted((self.characters, other.characters), key=len)
        if len(shorter) < 2:
            return prefix_score
        # An abbreviation keeps the end of a callsign, so "Alaska 2204" is not "United 220".
        is_suffix = longer.endswith(shorter)
        has_prefix_conflict = has_prefixes and not has_same_prefix and not is_suffix
        if self.is_typed and other.is_typed and (has_prefix_conflict or shorter not in longer):
            return _TYPED_MISMATCH_LOG_ODDS  # two aircraft of one fleet may differ in only one character
        score = _compute_alignment_score(shorter, longer)
        if is_suffix:
            score += _SAME_SUFFIX_SCORE
        score += prefix_score
        if has_prefix_conflict:
            score -= _PREFIX_CONFLICT_PENALTY
        return min(log(_GARBLED_PROBABILITY + exp(score - _COINCIDENCE_PENALTY)), _MAX_SIMILARITY_LOG_ODDS)


@lru_cache(20_000)
def _compute_alignment_score(shorter: str, longer: str) -> float:
    """Return the score of the common characters, less penalties for mismatches between them and at the ends."""
    blocks = SequenceMatcher(None, shorter, longer, autojunk=False).get_matching_blocks()[:-1]
    common_characters = "".join(shorter[block.a : block.a + block.size] for block in blocks)
    match_score = sum(
        _SAME_DIGIT_SCORE if character.isdigit() else _SAME_LETTER_SCORE for character in common_characters
    )
    inner_mismatch_count = sum(max(right.a - left.a, right.b - left.b) - left.size for left, right in pairwise(blocks))
    aligned_length = blocks[-1].a + blocks[-1].size - blocks[0].a if blocks else 0
    outer_mismatch_count = len(shorter) - aligned_length
    return match_score - _INNER_MISMATCH_PENALTY * inner_mismatch_count - _OUTER_MISMATCH_PENALTY * outer_mismatch_count


def _find_callsign_words(words: list[str]) -> range:
    """Return the indices of the first run of digits and letters near the start of `words`, or an empty range.

    The tagger's callsign is not used, because it may have missing or extra characters.
    """
    start = 0
    for is_character, run in groupby(words, lambda word: word in NUMBER_WORDS or word in WORD_LETTERS):
        end = start + len(list(run))
        if start > _MAX_CALLSIGN_START_INDEX or (start and words[start - 1] in _WORDS_BEFORE_VALUE):
            break
        if is_character:
            ends_with_quantity = end < len(words) and words[end] in _UNIT_WORDS
            callsign_end = end - 1 if ends_with_quantity else end
            if len(parse_characters(words[start:callsign_end])) > 1:
                return range(start, callsign_end)
        start = end
    return range(0)
