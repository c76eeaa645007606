"""Converts numbers between digits and radiotelephony words, in English and Mandarin."""

from collections.abc import Sequence

from atcsense.phraseology.alphabet import LETTER_WORDS

DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEEN_WORDS = (
    "ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
TENS_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
MANDARIN_DIGITS = "洞幺两三四五六拐八九"
POINT_WORDS = frozenset({"decimal", "point", "dot", "点"})
REPEAT_COUNTS = {"double": 2, "triple": 3}

_MANDARIN_QUANTITY_DIGITS = "零一两三四五六七八九"
_MANDARIN_SCALE_WORDS = "万", "千", "百", "十", ""
_DIGIT_VALUES = (
    {word: digit for digit, word in enumerate(DIGIT_WORDS)}
    | {"niner": 9, "oh": 0, "零": 0, "一": 1, "二": 2, "七": 7}
    | {character: digit for digit, character in enumerate(MANDARIN_DIGITS)}
)
_TEEN_VALUES = {word: 10 + index for index, word in enumerate(TEEN_WORDS)}
_TENS_VALUES = {word: 20 + 10 * index for index, word in enumerate(TENS_WORDS)}
_VALUES_UNDER_100 = _DIGIT_VALUES | _TEEN_VALUES | _TENS_VALUES
_SCALE_VALUES = {"hundred": 100, "thousand": 1000, "十": 10, "百": 100, "千": 1000, "万": 10000}

NUMBER_WORDS = frozenset({*_DIGIT_VALUES, *_TEEN_VALUES, *_TENS_VALUES, *_SCALE_VALUES})


def spell_characters(text: str, mandarin: bool = False) -> list[str]:
    """Return a word for each digit, point or upper-case letter: "8HR" gives "eight hotel romeo".

    Letters are English even with `mandarin`.
    """
    digit_words: Sequence[str] = MANDARIN_DIGITS if mandarin else DIGIT_WORDS
    words = []
    for character in text:
        if character.isdigit():
            words.append(digit_words[int(character)])
        elif character == ".":
            words.append("点" if mandarin else "decimal")
        else:
            words.append(LETTER_WORDS[character])
    return words


def verbalise_grouped(digits: str) -> list[str]:
    """Return `digits` in US group form, paired from the right: "1295" gives "twelve ninety five"."""
    if len(digits) > 2:
        if digits.endswith("000"):
            return [*verbalise_grouped(digits[:-3] or "0"), "thousand"]
        if digits.endswith("00"):
            return [*verbalise_grouped(digits[:-2]), "hundred"]
        return verbalise_grouped(digits[:-2]) + verbalise_grouped(digits[-2:])
    tens, ones = divmod(int(digits), 10)
    if tens == 0:
        return spell_characters(digits)
    if tens == 1:
        return [TEEN_WORDS[ones]]
    words = [TENS_WORDS[tens - 2]]
    if ones:
        words.append(DIGIT_WORDS[ones])
    return words


def verbalise_thousands(value: int) -> list[str]:
    """Return a multiple of 100 in ICAO form: 11,500 gives "one one thousand five hundred"."""
    thousands, hundreds = divmod(value // 100, 10)
    words: list[str] = []
    if thousands:
        words += [*spell_characters(str(thousands)), "thousand"]
    if hundreds:
        words += [DIGIT_WORDS[hundreds], "hundred"]
    return words


def verbalise_mandarin_quantity(value: int) -> list[str]:
    """Return the full Mandarin form of a positive `value` under 100,000: 9800 gives 九千八百."""
    digits = str(value)
    text = ""
    for digit, scale_word in zip(digits, _MANDARIN_SCALE_WORDS[-len(digits) :], strict=True):
        if digit == "2" and scale_word in {"十", ""}:  # 两 is used only before 百 and larger scales
            text += "二" + scale_word
        elif digit != "0":
            text += _MANDARIN_QUANTITY_DIGITS[int(digit)] + scale_word
        elif not text.endswith("零"):
            text += "零"
    text = text.rstrip("零")
    if len(digits) == 2:
        text = text.removeprefix("一")  # 15 is 十五
    return list(text)


def expand_repeats(words: Sequence[str]) -> list[str]:
    """Return `words` with "double" and "triple" expanded: "triple hotel" gives "hotel hotel hotel"."""
    expanded: list[str] = []
    repeat_count = 1
    for word in words:
        if word in REPEAT_COUNTS:
            repeat_count = REPEAT_COUNTS[word]
        else:
            expanded += [word] * repeat_count
            repeat_count = 1
    return expanded


def parse_digits(words: Sequence[str]) -> str:
    """Return the digits of the spoken integer in `words`, with leading zeros, or "". Other words are skipped."""
    words = [word for word in expand_repeats(words) if word in NUMBER_WORDS]
    scale_words = (word for word in words if word in _SCALE_VALUES)
    largest_scale_word = max(scale_words, key=_SCALE_VALUES.__getitem__, default=None)
    if largest_scale_word is None:
        return _parse_digit_sequence(words)

    scale = _SCALE_VALUES[largest_scale_word]
    scale_index = words.index(largest_scale_word)
    multiplier = int(parse_digits(words[:scale_index]) or 1)
    remainder_words = words[scale_index + 1 :]
    remainder = int(parse_digits(remainder_words) or 0)
    if len(remainder_words) == 1 and not largest_scale_word.isascii():
        remainder *= scale // 10  # 九千八 is 9800
    elif len(remainder_words) == 1 and scale == 1000 and remainder < 10:
        remainder *= 100  # "three thousand five" is 3500
    if remainder >= scale:
        return f"{multiplier * scale}{remainder}"  # two consecutive numbers
    return str(multiplier * scale + remainder)


def parse_decimal(words: Sequence[str]) -> str:
    """Return the digits as `parse_digits` does, with a decimal point at the first of POINT_WORDS."""
    for index, word in enumerate(words):
        if word in POINT_WORDS:
            return f"{parse_digits(words[:index])}.{parse_digits(words[index + 1 :])}"
    return parse_digits(words)


def _parse_digit_sequence(words: Sequence[str]) -> str:
    """Return the concatenated digits of number words that include no scale word."""
    digits = ""
    follows_tens_word = False
    for word in words:
        if follows_tens_word and _DIGIT_VALUES.get(word):
            digits = digits[:-1]  # "ninety five" is 95, not 905
        digits += str(_VALUES_UNDER_100[word])
        follows_tens_word = word in _TENS_VALUES
    return digits
