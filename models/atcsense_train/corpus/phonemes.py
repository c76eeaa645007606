"""The phoneme set: ARPAbet for English, and toneless initials and finals for Mandarin, each with its IPA."""

from collections.abc import Iterable

ENGLISH_VOWELS = {
    "AA": "ɑː", "AE": "æ", "AH": "ʌ", "AO": "ɔː", "AW": "aʊ", "AY": "aɪ", "EH": "ɛ", "ER": "ɜː", "EY": "eɪ", "IH": "ɪ",
    "IY": "iː", "OW": "oʊ", "OY": "ɔɪ", "UH": "ʊ", "UW": "uː",
}  # fmt: skip
ENGLISH_CONSONANTS = {
    "B": "b", "CH": "tʃ", "D": "d", "DH": "ð", "F": "f", "G": "ɡ", "HH": "h", "JH": "dʒ", "K": "k", "L": "l", "M": "m",
    "N": "n", "NG": "ŋ", "P": "p", "R": "ɹ", "S": "s", "SH": "ʃ", "T": "t", "TH": "θ", "V": "v", "W": "w", "Y": "j",
    "Z": "z", "ZH": "ʒ",
}  # fmt: skip
MANDARIN_INITIALS = {
    "b": "p", "p": "pʰ", "m": "m", "f": "f", "d": "t", "t": "tʰ", "n": "n", "l": "l", "g": "k", "k": "kʰ", "h": "x",
    "j": "ʨ", "q": "ʨʰ", "x": "ɕ", "zh": "ꭧ", "ch": "ꭧʰ", "sh": "ʂ", "r": "ɻ", "z": "ʦ", "c": "ʦʰ", "s": "s",
}  # fmt: skip
# The dot marks the position of the tone. "ii" is the vowel of zi and zhi.
MANDARIN_FINALS = {
    "a": "a.", "ai": "ai.", "an": "a.n", "ang": "a.ŋ", "ao": "au.", "e": "ɤ.", "ei": "ei.", "en": "ə.n", "eng": "ə.ŋ",
    "er": "ɚ.", "i": "i.", "ii": "ɨ.", "ia": "ja.", "ian": "jɛ.n", "iang": "ja.ŋ", "iao": "jau.", "ie": "je.",
    "in": "i.n", "ing": "i.ŋ", "iong": "jʊ.ŋ", "iou": "jou.", "o": "wo.", "ong": "ʊ.ŋ", "ou": "ou.", "u": "u.",
    "ua": "wa.", "uai": "wai.", "uan": "wa.n", "uang": "wa.ŋ", "uei": "wei.", "uen": "wə.n", "ueng": "wə.ŋ",
    "uo": "wo.", "v": "y.", "van": "ɥɛ.n", "ve": "ɥe.", "vn": "y.n",
}  # fmt: skip

BLANK = "-"
PHONEMES = (BLANK, *ENGLISH_VOWELS, *ENGLISH_CONSONANTS, *MANDARIN_INITIALS, *MANDARIN_FINALS)
_PHONEME_IDS = {phoneme: index for index, phoneme in enumerate(PHONEMES)}

Pronunciation = tuple[str, ...]
"""A sequence of phonemes, in which each vowel or final ends in its stress or tone digit."""


def is_syllabic(phoneme: str) -> bool:
    """Return whether `phoneme` ends in a stress or tone digit, as vowels and finals do."""
    return phoneme[-1:].isdigit()


def strip_stress(phoneme: str) -> str:
    """Return `phoneme` without its stress or tone digit."""
    return phoneme.rstrip("012345")


def encode_phonemes(phonemes: Iterable[str]) -> list[int]:
    """Return each phoneme's index in PHONEMES, ignoring stress and tone."""
    return [_PHONEME_IDS[strip_stress(phoneme)] for phoneme in phonemes]
