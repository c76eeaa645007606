"""Letter-to-sound rules for names that are in no lexicon, and a parser for the pronunciations in word lists.

Waypoint names are designed to be read with Latin vowels by speakers of any language, so a few rules suffice.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence

_GRAPHEME_PHONEMES = {
    "sch": "SH", "ch": "CH", "sh": "SH", "th": "T", "ph": "F", "ck": "K", "qu": "K W", "ee": "IY", "oo": "UW",
    "ou": "UW", "ai": "AY", "ay": "EY", "ei": "EY", "ey": "EY", "au": "AW", "oi": "OY", "oy": "OY",
    "a": "AA", "b": "B", "c": "K", "d": "D", "e": "EH", "f": "F", "g": "G", "h": "HH", "i": "IY", "j": "JH", "k": "K",
    "l": "L", "m": "M", "n": "N", "o": "OW", "p": "P", "q": "K", "r": "R", "s": "S", "t": "T", "u": "UW", "v": "V",
    "w": "W", "x": "K S", "y": "IY", "z": "Z",
}  # fmt: skip
_GRAPHEME = re.compile("|".join(_GRAPHEME_PHONEMES))
_DOUBLED_CONSONANT = re.compile(r"([^aeiou])\1")
_ARPABET_PHONEMES = frozenset(
    "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
)
_PINYIN_SYLLABLE = re.compile(
    r"([zcs]h|[bpmfdtnlgkhjqxrzcs]|)"
    r"([iuv]?(?:[ae](?:ng|n)?|ai|ao|ei|ou|ong|o)|ing|in|[iuv]|vn|er)"
)
# Substitutions, applied in order, that reverse pinyin's orthographic rules.
_PINYIN_SUBSTITUTIONS = (
    ("yu", "v"), ("yi", "i"), ("y", "i"), ("wu", "u"), ("w", "u"), ("(?<=[jqx])u", "v"), ("(?<=[nl])ue", "ve"),
    ("iu", "iou"), ("ui", "uei"), ("un", "uen"),
)  # fmt: skip
_APICAL_VOWEL_ONSETS = frozenset("zcsr")  # after z, c, s, zh, ch, sh and r, pinyin "i" is the apical vowel "ii"
_DIACRITIC = re.compile("[\u0300-\u036f]")


def pronounce_name(name: str) -> list[str]:
    """Return the ARPAbet phonemes of `name`, with stress on the first vowel. Only the letters a to z are pronounced."""
    phonemes: list[str] = []
    stress = "1"
    for grapheme in _GRAPHEME.findall(_DOUBLED_CONSONANT.sub(r"\1", name.lower())):
        for phoneme in _GRAPHEME_PHONEMES[grapheme].split():
            if phoneme[0] in "AEIOU":
                phonemes.append(phoneme + stress)
                stress = "0"
            else:
                phonemes.append(phoneme)
    return phonemes


def parse_pronunciation(
    words: Sequence[str], pronunciation: str, pronounce: Callable[[str], list[str]] = pronounce_name
) -> list[tuple[str, list[str]]]:
    """Return each of the spoken-form `words` with its phonemes. Raises ValueError if `pronunciation` does not fit.

    For Mandarin, `pronunciation` has a pinyin syllable for each character. For English, it has upper-case ARPAbet or
    respellings for `pronounce`, with a slash between the pronunciations of consecutive words.
    """
    if not "".join(words).isascii():
        return _parse_mandarin_pronunciation(words, pronunciation)
    if len(words) == 1:
        word_pronunciations = [pronunciation]
    else:
        word_pronunciations = pronunciation.split("/" if "/" in pronunciation else None)
    if len(word_pronunciations) != len(words):
        raise ValueError(f"specify a pronunciation for each of its {len(words)} words, with a slash between them")
    return [
        (word, _parse_english_phonemes(text, pronounce)) for word, text in zip(words, word_pronunciations, strict=True)
    ]


def _parse_english_phonemes(text: str, pronounce: Callable[[str], list[str]]) -> list[str]:
    tokens = re.findall("[A-Za-z']+", _DIACRITIC.sub("", unicodedata.normalize("NFD", text)))
    if _ARPABET_PHONEMES.issuperset(tokens):
        phonemes = tokens
    else:
        phonemes = [phoneme for token in tokens for phoneme in pronounce(token.lower())]
    if not phonemes:
        raise ValueError("write the pronunciation in Latin letters")
    return phonemes


def _parse_mandarin_pronunciation(characters: Sequence[str], pinyin: str) -> list[tuple[str, list[str]]]:
    decomposed = unicodedata.normalize("NFD", pinyin.lower()).replace("u\u0308", "v")  # ü is written as v
    syllables = re.findall("[a-z]+", _DIACRITIC.sub("", decomposed))
    if len(syllables) != len(characters):
        raise ValueError(f"specify {len(characters)} pinyin syllables, separated by spaces")
    return list(zip(characters, map(_parse_pinyin_syllable, syllables), strict=True))


def _parse_pinyin_syllable(syllable: str) -> list[str]:
    """Return the initial, if there is one, and the final of a toneless `syllable`. Raises ValueError."""
    normalised = syllable
    for pattern, replacement in _PINYIN_SUBSTITUTIONS:
        normalised = re.sub(pattern, replacement, normalised)
    match = _PINYIN_SYLLABLE.fullmatch(normalised)
    if not match:
        raise ValueError(f"{syllable!r} is not a pinyin syllable")
    initial, final = match.groups()
    if final == "i" and initial[:1] in _APICAL_VOWEL_ONSETS:
        final = "ii"
    return [initial, final] if initial else [final]
