"""Metric levels, which have irregular short forms in Mandarin."""

from collections.abc import Sequence

from atcsense.phraseology.numbers import parse_digits

METRIC_LEVELS = {
    600: "六百", 900: "九百", 1200: "幺两", 1500: "幺五", 1800: "幺八", 2100: "两幺", 2400: "两千四", 2700: "两拐",
    3000: "三千", 3300: "三千三", 3600: "三千六", 3900: "三千九", 4200: "四两", 4500: "四千五", 4800: "四千八",
    5100: "五幺", 5400: "五千四", 5700: "五拐", 6000: "六千", 6300: "六千三", 6600: "六千六", 6900: "六千九",
    7200: "拐两", 7500: "拐五", 7800: "拐八", 8100: "八幺", 8400: "八千四", 8900: "八千九", 9200: "九千二",
    9500: "九千五", 9800: "九千八", 10100: "幺洞幺", 10400: "幺洞四", 10700: "幺洞拐", 11000: "幺幺洞",
    11300: "幺幺三", 11600: "幺幺六", 11900: "幺幺九", 12200: "幺两两", 12500: "幺两五",
}  # fmt: skip


def parse_metric_level(words: Sequence[str]) -> int | None:
    """Return the level in metres for Mandarin `words`, or None if they contain no number.

    A number that is a standard level in hundreds of metres denotes that level: 幺两 gives 1200.
    """
    digits = parse_digits(words)
    if not digits:
        return None
    number = int(digits)
    return number * 100 if number * 100 in METRIC_LEVELS else number
