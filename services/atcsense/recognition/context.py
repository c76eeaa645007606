"""Converts the names and callsigns of a transmission's context to lexicon entries."""

import unicodedata
from functools import lru_cache
from math import log

from atcsense.phraseology.callsigns import build_spoken_forms, get_airline_names, get_flight_identifiers, split_callsign
from atcsense.phraseology.numbers import spell_characters
from atcsense.phraseology.text import is_mandarin, verbalise_text
from atcsense.recognition.lexicon import (
    AIRLINE,
    CALLSIGN,
    FIX,
    MANDARIN_AIRLINE,
    MANDARIN_CALLSIGN,
    PLACE,
    Lexicon,
    LexiconEntry,
)
from atcsense.v1.flight_pb2 import Context

_CACHE_SIZE = 20_000
# Light aircraft are often missing from surveillance, and an abbreviated registration matches many of them.
_ABBREVIATED_REGISTRATION_PENALTY = 3.5
_MAX_ABBREVIATED_REGISTRATION_WORDS = 3
_MAX_SPELLED_WAYPOINT_LETTERS = 3

WordList = tuple[tuple[str, str], ...]
"""A site's custom words, each with its pronunciation or an empty string."""


class ContextEntryBuilder:
    """Builds lexicon entries from contexts, and caches their pronunciations."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._get_callsign_entries = lru_cache(_CACHE_SIZE)(self._pronounce_callsign)
        self._get_name_entries = lru_cache(_CACHE_SIZE)(self._pronounce_name)

    def build_name_entries(self, context: Context) -> list[LexiconEntry]:
        """Return entries for the waypoints, places and airlines of `context`."""
        phrases_by_token = {
            FIX: {form for waypoint in context.waypoints for form in _get_waypoint_forms(waypoint)},
            PLACE: {*filter(None, map(_get_place_name, context.units)), *context.places},
            AIRLINE: {name for flight in context.flights for name in get_airline_names(flight.callsign)},
        }
        return self._build_class_entries(phrases_by_token, {})

    def build_site_word_entries(self, words: WordList) -> list[LexiconEntry]:
        """Return entries that let each of `words` be recognised as a waypoint, a place or an airline."""
        pronunciations = {" ".join(verbalise_text(text)): pronunciation for text, pronunciation in words}
        english_phrases = set(filter(str.isascii, pronunciations))
        phrases_by_token = {
            FIX: set(pronunciations),
            PLACE: english_phrases,
            AIRLINE: english_phrases,
            MANDARIN_AIRLINE: pronunciations.keys() - english_phrases,
        }
        return self._build_class_entries(phrases_by_token, pronunciations)

    def build_callsign_entries(
        self, context: Context, is_mandarin_speech: bool
    ) -> tuple[list[int], list[LexiconEntry]]:
        """Return two parallel lists: indices into `context.flights`, and the spoken forms of those flights."""
        flight_indices: list[int] = []
        forms: list[LexiconEntry] = []
        for flight_index, flight in enumerate(context.flights):
            for name in get_flight_identifiers(flight):
                forms += self._get_callsign_entries(name, is_mandarin_speech)
            flight_indices += [flight_index] * (len(forms) - len(flight_indices))
        return flight_indices, forms

    def _build_class_entries(
        self, phrases_by_token: dict[str, set[str]], pronunciations: dict[str, str]
    ) -> list[LexiconEntry]:
        """Return entries that are more probable than the lexicon's other phrases of the same class."""
        return [
            entry._replace(score=-log(len(phrases) + 1))
            for token, phrases in phrases_by_token.items()
            for phrase in sorted(phrases)
            for entry in self._get_name_entries(phrase, token, pronunciations.get(phrase, ""))
        ]

    def _pronounce_name(self, phrase: str, token: str, pronunciation: str) -> list[LexiconEntry]:
        if pronunciation:
            variants = [self._lexicon.parse_custom_pronunciation(phrase, pronunciation)]
        else:
            variants = [self._lexicon.pronounce_phrase(phrase)]
            if token != AIRLINE and " " not in phrase:
                # Local speakers are likely to pronounce a local name with Latin vowels.
                variants.append(((phrase, self._lexicon.guess_phoneme_ids(phrase)),))
        return [
            self._lexicon.build_entry(phrase, token, 0.0, pronounced_words)
            for pronounced_words in dict.fromkeys(variants)
            if pronounced_words and all(phoneme_ids for _, phoneme_ids in pronounced_words)
        ]

    def _pronounce_callsign(self, callsign: str, is_mandarin_speech: bool) -> list[LexiconEntry]:
        token = MANDARIN_CALLSIGN if is_mandarin_speech else CALLSIGN
        is_registration = not split_callsign(callsign)[0]
        entries = []
        for phrase, probability in build_spoken_forms(callsign).items():
            if is_mandarin(phrase) != is_mandarin_speech:
                continue
            score = log(probability)
            if is_registration and len(phrase.split()) <= _MAX_ABBREVIATED_REGISTRATION_WORDS:
                score -= _ABBREVIATED_REGISTRATION_PENALTY
            entries.append(self._lexicon.build_entry(phrase, token, score))
        return entries


@lru_cache(_CACHE_SIZE)
def _get_place_name(unit_name: str) -> str:
    """Return `unit_name` without its last word, which is the unit type, or an empty string for a Mandarin name."""
    return "" if is_mandarin(unit_name) else " ".join(verbalise_text(unit_name)[:-1])


@lru_cache(_CACHE_SIZE)
def _get_waypoint_forms(waypoint: str) -> list[str]:
    """Return `waypoint` as one word, or else spelled in English and in Mandarin."""
    decomposed = unicodedata.normalize("NFKD", waypoint).upper()
    identifier = "".join(character for character in decomposed if character.isascii() and character.isalnum())
    if identifier.isalpha() and len(identifier) > _MAX_SPELLED_WAYPOINT_LETTERS:
        return [identifier.lower()]
    return [" ".join(spell_characters(identifier, use_mandarin)) for use_mandarin in (False, True)]
