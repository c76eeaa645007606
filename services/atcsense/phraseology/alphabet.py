"""The ICAO spelling alphabet."""

from string import ascii_uppercase

_CODE_WORDS = (
    "alpha bravo charlie delta echo foxtrot golf hotel india juliett kilo lima mike november oscar papa quebec romeo "
    "sierra tango uniform victor whiskey x-ray yankee zulu"
)
LETTER_WORDS = dict(zip(ascii_uppercase, _CODE_WORDS.split(), strict=True))
WORD_LETTERS = {word: letter for letter, word in LETTER_WORDS.items()} | {"fox": "F"}


def parse_letter(word: str) -> str | None:
    """Return the upper-case letter that `word` spells, or None. Both "kilo" and "k" give K."""
    if len(word) == 1 and word.upper() in LETTER_WORDS:
        return word.upper()
    return WORD_LETTERS.get(word)
