"""Identifies the airfield of a call. Nearby airfields share a frequency, so a call starts and ends with a name."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile, takewhile
from typing import NamedTuple

from rapidfuzz import fuzz

from atcsense.core.site import Channel
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.phraseology.text import FILLERS, verbalise_text
from atcsense.v1.event_pb2 import Event

_ADDRESSEE_WORDS = frozenset({"traffic", "unicom", "radio", "multicom"})
_GENERIC_WORDS = frozenset("county municipal muni regional international airport airfield airpark field area".split())
_GREETING_WORDS = frozenset({*FILLERS, "and", "hello", "okay", "good", "morning", "afternoon", "evening", "attention"})
_ROUTE_PREPOSITIONS = frozenset({"to", "for", "towards", "from"})
_MAX_NAME_WORDS = 4
# Merges consonants that are confusable on the radio, and deletes vowels.
_PHONETIC_TRANSLATION = str.maketrans("bdgcqzvmj", "ptkkksfnk", "aeiouyhw'-")
_SAME_NAME_SIMILARITY = 0.87
_MIN_NAME_SIMILARITY = 0.7

_SAME_NAME_LOG_ODDS = 3
_SIMILAR_NAME_LOG_ODDS = 1
_OTHER_TYPED_NAME_LOG_ODDS = -3
_OTHER_RECOGNISED_NAME_LOG_ODDS = -1.2
_NO_RECOGNISED_NAME_LOG_ODDS = -0.4
_LISTED_RUNWAY_LOG_ODDS = 0.7
_UNLISTED_RUNWAY_LOG_ODDS = -1.2


class AirfieldMatch(NamedTuple):
    """The airfield that a call names."""

    name: str
    """The matching name in the site file, or else the recognised words."""
    log_odds: float
    """The log odds that the call is for the channel's airfield, and not for a neighbouring one."""


def get_listed_runways(channel: Channel) -> list[str]:
    """Return the runways of `channel` with two digits each, such as "09" and "27L"."""
    return [runway.upper().zfill(3 if runway[-1].isalpha() else 2) for runway in channel.runways]


def has_addressee(event: Event) -> bool:
    """Return whether `event` starts by addressing an airfield, as in "Harvey traffic"."""
    _, addressee_index = _find_addressee(event)
    return addressee_index is not None


def match_airfield(event: Event, channel: Channel) -> AirfieldMatch:
    """Compare the airfield name and the runway in `event` with those of `channel`."""
    words, addressee_index = _find_addressee(event)
    opening_words = _get_opening_words(words, addressee_index)
    name = ""
    if addressee_index is not None:
        name = " ".join(opening_words if addressee_index > 0 else opening_words[:1])

    log_odds = 0.0
    if channel.airport_names:
        is_audio = event.HasField("confidence")
        phrases = _list_candidate_phrases(words, opening_words, addressee_index)
        similarity, listed_name = max(
            (_compute_similarity(phrases, listed_name, is_audio), listed_name) for listed_name in channel.airport_names
        )
        if similarity >= _MIN_NAME_SIMILARITY:
            name = listed_name
            log_odds = _SAME_NAME_LOG_ODDS if similarity >= _SAME_NAME_SIMILARITY else _SIMILAR_NAME_LOG_ODDS
        elif is_audio:
            log_odds = _OTHER_RECOGNISED_NAME_LOG_ODDS if name else _NO_RECOGNISED_NAME_LOG_ODDS
        elif name:
            log_odds = _OTHER_TYPED_NAME_LOG_ODDS
    if event.runway and channel.runways:
        is_listed = any(runway[:2] == event.runway[:2] for runway in get_listed_runways(channel))
        log_odds += _LISTED_RUNWAY_LOG_ODDS if is_listed else _UNLISTED_RUNWAY_LOG_ODDS
    return AirfieldMatch(name, log_odds)


def _find_addressee(event: Event) -> tuple[list[str], int | None]:
    """Return the words after any greeting, and the index of an addressee word near their start, or None."""
    words = list(dropwhile(_GREETING_WORDS.__contains__, (word.text for word in event.words)))
    indices = (index for index, word in enumerate(words[: _MAX_NAME_WORDS + 1]) if word in _ADDRESSEE_WORDS)
    return words, next(indices, None)


def _get_opening_words(words: Sequence[str], addressee_index: int | None) -> list[str]:
    """Return the words that may contain the name: those before the addressee word, or else before the first number."""
    if addressee_index:
        return _remove_generic_words(words[:addressee_index])
    start_index = 1 if addressee_index == 0 else 0
    leading_words = takewhile(lambda word: word not in NUMBER_WORDS, words[start_index:_MAX_NAME_WORDS])
    return _remove_generic_words(list(leading_words))


def _list_candidate_phrases(
    words: Sequence[str], opening_words: list[str], addressee_index: int | None
) -> list[list[str]]:
    """Return the word sequences at the start and the end of `words` that may be an airfield's name."""
    phrases = []
    for end in range(1, len(opening_words) + 1):
        # With no addressee word after the name, the name must be at the start of `opening_words`.
        start_count = end if addressee_index else 1
        phrases += [opening_words[start:end] for start in range(start_count)]
    last_words = [word for word in words[-_MAX_NAME_WORDS - 1 :] if word not in _ADDRESSEE_WORDS]
    closing_words = _remove_generic_words(last_words)
    for start in range(1, len(closing_words)):
        if closing_words[start - 1] not in _ROUTE_PREPOSITIONS:
            phrases.append(closing_words[start:])
    return phrases


def _remove_generic_words(words: Sequence[str]) -> list[str]:
    """Return `words` without those such as "municipal", unless that removes all of them."""
    return [word for word in words if word not in _GENERIC_WORDS] or list(words)


def _compute_similarity(phrases: Sequence[Sequence[str]], name: str, is_audio: bool) -> float:
    """Return the highest similarity between `name` and any of `phrases`, from 0 to 1.

    Sounds are compared as well as spellings, because a recogniser writes an unknown name as other words.
    """
    name_spelling = _normalise_name(name)
    name_sounds = name_spelling.translate(_PHONETIC_TRANSLATION)
    phonetic_weight = min(0.9, 0.45 + 0.12 * len(name_sounds))  # a few consonants often match by chance
    best_similarity = 0.0
    for spelling in map("".join, phrases):
        best_similarity = max(best_similarity, fuzz.ratio(spelling, name_spelling) / 100)
        sounds = spelling.translate(_PHONETIC_TRANSLATION)
        if is_audio or sounds == name_sounds:
            best_similarity = max(best_similarity, fuzz.ratio(sounds, name_sounds) / 100 * phonetic_weight)
    return best_similarity


@lru_cache(10_000)
def _normalise_name(name: str) -> str:
    return "".join(_remove_generic_words(verbalise_text(name)))
