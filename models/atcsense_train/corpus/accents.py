"""Converts pronunciations to IPA in a random accent, with the elisions of fast speech.

The training label remains the dictionary pronunciation, so the model learns to be robust to both.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random

from atcsense_train.corpus.phonemes import (
    ENGLISH_CONSONANTS,
    ENGLISH_VOWELS,
    MANDARIN_FINALS,
    MANDARIN_INITIALS,
    Pronunciation,
    is_syllabic,
    strip_stress,
)

_DEFAULT_IPA = ENGLISH_VOWELS | ENGLISH_CONSONANTS | MANDARIN_INITIALS | {"AH0": "ə", "ER0": "ɚ", "IY0": "i"}
_TONE_MARKS = {"1": "→", "2": "↗", "3": "↓", "4": "↘", "5": ""}
_STRESS_MARKS = {"1": "ˈ", "2": "ˌ"}

# Each accent maps the phonemes that it changes to their possible realisations in IPA. "_" deletes the phoneme.
_NON_RHOTIC = {"ER0": "ə", "OW": "əʊ", "AA": "ɒ ɑː ɒ"}
_CONTINENTAL = {
    "TH": "t s f t", "DH": "d z", "AE": "a ɛ", "AH": "a", "AH0": "ɛ a ə", "IH": "i ɪ", "OW": "o oː ɔ", "AA": "a ɔ",
    "EY": "eɪ eː ɛɪ", "UH": "u", "AO": "ɔ o",
}  # fmt: skip
_TRILLED = {"R": "r ɾ", "ER": "ɛr ər", "ER0": "ɛr ər"}
_ACCENTS: dict[str, dict[str, str]] = {
    "american": {},
    "british": _NON_RHOTIC | {"AE": "a æ"},
    "australian": _NON_RHOTIC | {"EY": "aɪ æɪ", "AY": "ɑɪ ɔɪ", "AW": "æʊ", "EH": "e ɛ", "IH": "i ɪ"},
    "slavic": _CONTINENTAL | _TRILLED | {"W": "v w", "NG": "ŋk ŋɡ", "HH": "h x", "Z": "s z"},
    "german": _CONTINENTAL | {"W": "v w", "V": "f v", "Z": "s", "ER0": "ɐ ə ɛr", "R": "ɹ ʁ r", "JH": "tʃ"},
    "french": _CONTINENTAL | {"R": "ʁ ɹ", "HH": "_ h", "ER": "œʁ ɜː", "ER0": "œʁ ɛʁ ɜː", "CH": "ʃ tʃ"},
    "romance": _CONTINENTAL | _TRILLED | {"V": "b v", "Z": "s z", "HH": "x _", "Y": "j dʒ"},
    "indian": _TRILLED | {"TH": "t", "DH": "d", "W": "v", "EY": "eː", "OW": "oː", "Z": "z dʒ"},
    "chinese": {"TH": "s", "DH": "z d", "V": "w f", "IH": "i", "AE": "ɛ a", "R": "ɹ l", "AH": "a"},
}
_ACCENT_WEIGHTS = (3, 2, 1.5, 3, 3, 2, 1.5, 0.7, 0.7)
_ACCENTS_WITHOUT_FINAL_R = {"british", "australian", "german"}
_SOUTHERN_MANDARIN = {"zh": "ʦ", "ch": "ʦʰ", "sh": "s"}
_SOUTHERN_MANDARIN_PROBABILITY = 0.2

_WEAK_VOWELS = {"AH0", "IH0"}
_WEAK_CONSONANTS = {"T", "D", "V", "L", "K", "DH"}  # weak unless a vowel follows
_STRONG_PHONEME_ELISION_FACTOR = 0.08


@dataclass(frozen=True)
class Accent:
    """One speaker's realisation of the phoneme set."""

    name: str
    ipa_by_phoneme: dict[str, str]
    elision_probability: float
    """The probability that a weak phoneme is omitted."""

    @classmethod
    def draw(cls, rng: Random, name: str | None = None) -> Accent:
        """Return a random speaker with the accent `name`, or with a random accent if `name` is None."""
        name = name or rng.choices(list(_ACCENTS), _ACCENT_WEIGHTS)[0]
        substitution_probability = rng.uniform(0.4, 1.0)
        ipa_by_phoneme = dict(_DEFAULT_IPA)
        for phoneme, realisations in _ACCENTS[name].items():
            if rng.random() < substitution_probability:
                ipa_by_phoneme[phoneme] = rng.choice(realisations.split()).strip("_")
        if rng.random() < _SOUTHERN_MANDARIN_PROBABILITY:
            ipa_by_phoneme |= _SOUTHERN_MANDARIN
        return cls(name, ipa_by_phoneme, elision_probability=rng.choice([0, 0.08, 0.2, 0.35]))

    def transcribe(self, words: Sequence[Pronunciation], pauses: Collection[int], rng: Random) -> str:
        """Return `words` as punctuated IPA. A comma may precede each word whose index is in `pauses`."""
        pause_probability = rng.choice([0, 0.2, 0.6])
        ipa = ""
        for index, word in enumerate(words):
            is_mandarin = word[0].islower()
            if index > 0:
                # Mandarin syllables are joined: with a space after each digit, the voice would read them as a list.
                is_joined = is_mandarin and len(word) <= 2 and rng.random() < 0.7
                if index in pauses and rng.random() < pause_probability:
                    ipa += ", "
                elif not is_joined:
                    ipa += " "
            ipa += self._transcribe_mandarin(word) if is_mandarin else self._transcribe_english(word, rng)
        return ipa + rng.choice([".", ".", ",", ""])

    def _transcribe_mandarin(self, word: Pronunciation) -> str:
        ipa = ""
        for phoneme in word:
            if is_syllabic(phoneme):
                ipa += MANDARIN_FINALS[strip_stress(phoneme)].replace(".", _TONE_MARKS[phoneme[-1]])
            else:
                ipa += self.ipa_by_phoneme[phoneme]
        return ipa

    def _transcribe_english(self, word: Pronunciation, rng: Random) -> str:
        ipa = ""
        for previous, phoneme, following in zip(("", *word), word, (*word[1:], ""), strict=False):
            precedes_vowel = is_syllabic(following)
            is_weak = phoneme in _WEAK_VOWELS or (phoneme in _WEAK_CONSONANTS and not precedes_vowel)
            elision_factor = 1 if is_weak else _STRONG_PHONEME_ELISION_FACTOR
            if len(word) > 2 and rng.random() < self.elision_probability * elision_factor:
                continue
            if phoneme == "R" and not precedes_vowel and self.name in _ACCENTS_WITHOUT_FINAL_R:
                if not ipa.endswith("ː"):
                    ipa += "ə"
            elif phoneme == "T" and self.name == "american" and is_syllabic(previous) and following.endswith("0"):
                ipa += "ɾ"  # T is flapped between a vowel and an unstressed vowel
            else:
                key = phoneme if phoneme in self.ipa_by_phoneme else strip_stress(phoneme)
                ipa += _STRESS_MARKS.get(phoneme[-1], "") + self.ipa_by_phoneme[key]
        return ipa
