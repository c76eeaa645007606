"""Normalises text to spoken form: lower-case English words and Mandarin characters, without digits or punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from atcsense.phraseology.names import DATA_DIRECTORY, load_registration_prefixes
from atcsense.phraseology.numbers import (
    DIGIT_WORDS,
    MANDARIN_DIGITS,
    spell_characters,
    verbalise_grouped,
    verbalise_mandarin_quantity,
    verbalise_thousands,
)

FILLERS = ("uh", "um")

_HANZI_RANGE = "\u3400-\u9fff"
_MANDARIN_CHARACTER = re.compile(f"[{_HANZI_RANGE}]")
_TOKEN = rf"[{_HANZI_RANGE}]|\d{{1,2}},\d[05]0(?!\d)|\d+(?:\.\d+)*|[a-z]+(?:'[a-z]+)?"
_TOKEN_AND_PUNCTUATION = re.compile(rf"({_TOKEN})\s?([,?]?)")
_THOUSANDS_ABBREVIATION = re.compile(r"((?:maintain|climb|descend|altitude)(?:ing)?(?: to)? \d\d?)k(?![a-z\d])")
_RUNWAY_SIDE = re.compile(
    r"((?:runway|rwy|跑道|land|take-? ?off|ils|rnav|rnp|visual|approach"
    r"|short|short of|cross|up|wait|final|downwind),? ?\d\d?"
    r"|(?<![a-z\d])\d\d(?=[lrc] ?号?跑道|[lrc],? (?:cleared|line up))) ?([lrc])(?![a-z0-9])"
)
_METRES_ABBREVIATION = re.compile(r"(?<![a-z\d])([\d,]+[05]0) ?m(?![a-z\d])")
# Matches DLH8HR, N123AB, SS205, 8HR and HB-KEX, but not FL120 or 5000ft.
_IDENTIFIER = re.compile(
    r"(?<![a-z\d.])(?:(?!fl\d|qnh|qfe|rwy|hdg)([a-z]{1,3})(\d[a-z\d]{0,5})|()(\d{1,4}(?!ft|kt|nm|km|st|nd|rd|th)[a-z]{1,2})"
    r"|([a-z]{1,2})-([a-z]{3,4}))(?![a-z\d])"
)
_ENGLISH_SIDE_WORDS = {"l": "left", "r": "right", "c": "center"}
_MANDARIN_SIDE_WORDS = {"l": "左", "r": "右", "c": "中"}
_CANONICAL_SPELLINGS = {
    "tree": "three", "fife": "five", "fower": "four", "tousand": "thousand", "fourty": "forty", "alfa": "alpha",
    "juliet": "juliett", "juliette": "juliett", "whisky": "whiskey", "oskar": "oscar", "xray": "x-ray", "ok": "okay",
    "fl": "flight level", "ft": "feet", "foot": "feet", "kt": "knots", "kts": "knots", "rwy": "runway",
    "metres": "meters", "meter": "meters", "metre": "meters", "lineup": "line up", "goodbye": "good bye",
    "x ray": "x-ray", "take off": "takeoff", "push back": "pushback", "start up": "startup", "down wind": "downwind",
    "back track": "backtrack", "read back": "readback", "call sign": "callsign", "localiser": "localizer",
    "q n h": "qnh", "i l s": "ils", "v f r": "vfr", "i f r": "ifr", "r nav": "rnav", "d m e": "dme", "v o r": "vor",
    "q f e": "qfe", "canceled": "cancelled", "canceling": "cancelling", "authorised": "authorized",
    "k l m": "klm", "u p s": "ups", "fox trot": "foxtrot", "panpan": "pan pan", "may day": "mayday", "hdg": "heading",
}  # fmt: skip
_SPELLING_VARIANT = re.compile(rf"(?<!\S)({'|'.join(_CANONICAL_SPELLINGS).replace(' ', ',? ')})(?![^\s,?])")
_WORD_AND_PUNCTUATION = re.compile(r"([^\s,?]+)([,?]?)")
_CONFUSABLE_SETS = (DIGIT_WORDS, tuple(MANDARIN_DIGITS), ("left", "right"), ("左", "右"))
_CORPUS_MARKUP = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")
_CORRECTION_CUES = "correction", "sorry", "imean", "更正"  # matched against words joined without spaces
_FLIGHT_LEVEL_PREFIXES = frozenset({"fl", "level"})
_HEIGHT_UNITS = frozenset({"ft", "feet", "meters", "metres", "米"})
_LANGUAGE_CONTEXT_CHARACTERS = 20


class PunctuatedWord(NamedTuple):
    """A word in spoken form, and the "," or "?" that follows it in the text, or else an empty string."""

    text: str
    punctuation: str


def is_mandarin(text: str) -> bool:
    """Return whether `text` contains a Mandarin character."""
    return _MANDARIN_CHARACTER.search(text) is not None


def has_correction(words: Iterable[str]) -> bool:
    """Return whether `words` contain a cue for a self-correction, such as "correction" or "I mean"."""
    text = "".join(words)
    return any(cue in text for cue in _CORRECTION_CUES)


def join_words(words: Iterable[str]) -> str:
    """Return `words` joined by spaces, except between two Mandarin characters."""
    return re.sub(f"(?<=[{_HANZI_RANGE}]) (?=[{_HANZI_RANGE}])", "", " ".join(words))


def split_characters(words: Iterable[str]) -> list[str]:
    """Return `words` with each non-ASCII word split into its characters."""
    return [token for word in words for token in ([word] if word.isascii() else word)]


def verbalise_text(text: str) -> list[str]:
    """Return the spoken form of `text`: "Descend FL120." gives "descend flight level one two zero"."""
    return [word.text for word in verbalise_with_punctuation(text)]


def verbalise_with_punctuation(text: str) -> list[PunctuatedWord]:
    """Return the spoken form of `text`, with the comma or question mark that follows each word."""
    text = _normalise_characters(text)
    mandarin = is_mandarin(text)
    side_words = _MANDARIN_SIDE_WORDS if mandarin else _ENGLISH_SIDE_WORDS
    text = _RUNWAY_SIDE.sub(lambda match: f"{match[1]} {side_words[match[2]]} ", text)
    text = _METRES_ABBREVIATION.sub(r"\1米" if mandarin else r"\1 meters", text)
    text = _THOUSANDS_ABBREVIATION.sub(r"\g<1>000", text)
    text = _IDENTIFIER.sub(_verbalise_identifier, text)

    matches = _TOKEN_AND_PUNCTUATION.findall(text)
    tokens = [token for token, _ in matches]
    words: list[str] = []
    for index, (token, punctuation) in enumerate(matches):
        if token[0].isdigit():
            context = tokens[max(0, index - 1) : index + 2]
            words += _verbalise_number(token, context, mandarin)
        else:
            words.append(token)
        words[-1] += punctuation
    spoken_text = _SPELLING_VARIANT.sub(_get_canonical_spelling, " ".join(words))
    return [PunctuatedWord(*match) for match in _WORD_AND_PUNCTUATION.findall(spoken_text)]


def verbalise_transcript(transcript: str) -> list[str]:
    """Return the spoken form of `transcript`, without corpus markup such as [noise] and <unk>."""
    return verbalise_text(_CORPUS_MARKUP.sub(" ", transcript))


def normalise_for_scoring(transcript: str) -> list[str]:
    """Return the spoken form of `transcript` for counting errors: no markup or fillers, and "nine" for "niner"."""
    return ["nine" if word == "niner" else word for word in verbalise_transcript(transcript) if word not in FILLERS]


def count_word_errors(reference: str, hypothesis: str) -> tuple[int, int]:
    """Return the word edit distance between two transcripts, and the word count of `reference`.

    Both pass through `normalise_for_scoring`. The word error rate is the first value divided by the second. Each
    Mandarin character counts as a word.
    """
    reference_words = normalise_for_scoring(reference)
    return Levenshtein.distance(reference_words, normalise_for_scoring(hypothesis)), len(reference_words)


@lru_cache(1000)
def get_confusable_words(word: str) -> list[str]:
    """Return the words that could replace `word` and change a value: the other digits, or the opposite side."""
    word = "nine" if word == "niner" else word
    confusables = [other for group in _CONFUSABLE_SETS if word in group for other in group if other != word]
    return [*confusables, "niner"] if "nine" in confusables else confusables


def _get_canonical_spelling(match: re.Match[str]) -> str:
    return _CANONICAL_SPELLINGS[match[1].replace(",", "")]


def _normalise_characters(text: str) -> str:
    """Return `text` case-folded, without diacritics or full-width forms, and in simplified Mandarin characters."""
    decomposed = unicodedata.normalize("NFKD", text.replace("’", "'").replace("，", " ")).casefold()
    base_characters = "".join(character for character in decomposed if not unicodedata.combining(character))
    return base_characters.translate(_load_character_variants())


def _verbalise_identifier(match: re.Match[str]) -> str:
    """Return the spoken form of an _IDENTIFIER match. A hyphenated word that is not a registration is unchanged."""
    prefix, suffix = (group for group in match.groups() if group is not None)
    if suffix.isalpha() and prefix.upper() not in load_registration_prefixes():
        return match[0]
    context_start = max(0, match.start() - _LANGUAGE_CONTEXT_CHARACTERS)
    mandarin = is_mandarin(match.string[context_start : match.end() + _LANGUAGE_CONTEXT_CHARACTERS])
    # A three-letter prefix is an airline designator or a beacon, and stays one word.
    prefix_words = [prefix] if len(prefix) == 3 else spell_characters(prefix.upper())
    words = prefix_words + spell_characters(suffix.upper(), mandarin)
    return f" {' '.join(words)} "


def _verbalise_number(token: str, context: Sequence[str], mandarin: bool) -> list[str]:
    """Return a multiple of 100 or a height as a quantity, and any other number digit by digit.

    `context` is `token` with the tokens before and after it, where they exist.
    """
    # int() converts the digits of any script to ASCII.
    digits = re.sub(r"\d", lambda digit: str(int(digit[0])), token.replace(",", ""))
    can_be_quantity = digits.isdigit() and 3 <= len(digits) <= 5 and digits[0] != "0"
    if not can_be_quantity or context[0] in _FLIGHT_LEVEL_PREFIXES:
        return spell_characters(digits, mandarin)
    hundreds, remainder = divmod(int(digits), 100)
    if remainder and context[-1] not in _HEIGHT_UNITS:
        return spell_characters(digits, mandarin)
    if mandarin:
        return verbalise_mandarin_quantity(int(digits))
    words = verbalise_thousands(100 * hundreds)
    if remainder:
        words += verbalise_grouped(f"{remainder:02}")
    return words


@cache
def _load_character_variants() -> dict[int, str]:
    """Return a `str.translate` table from the phraseology's traditional and variant characters to simplified ones."""
    pairs = (DATA_DIRECTORY / "character_variants.txt").read_text("utf-8").split()
    return {ord(pair[0]): pair[1] for pair in pairs}
