"""Looks up the English pronunciation of a place name. The Latin vowels of waypoints would give "boorbahnk" for Burbank.

The table is the CMU Pronouncing Dictionary, loaded on first use. Each of its sorted lines has a word of three or more
letters and the word's first pronunciation, without stress.
"""

import lzma
from bisect import bisect_left
from functools import cache, lru_cache

from atcsense.phraseology.names import DATA_DIRECTORY

_MIN_COMPONENT_LENGTH = 3
_WAYPOINT_NAME_LENGTH = 5


@lru_cache(20_000)
def find_english_pronunciation(word: str) -> str:
    """Return the ARPAbet pronunciation of `word`, or "" if it is unknown or short enough to be a waypoint.

    An unlisted word is tried as a compound of two listed words, such as "lakeway", starting with the most even split.
    """
    if len(word) <= _WAYPOINT_NAME_LENGTH:
        return ""
    pronunciation = _look_up_word(word)
    if pronunciation:
        return pronunciation
    split_indices = range(_MIN_COMPONENT_LENGTH, len(word) - _MIN_COMPONENT_LENGTH + 1)
    for split_index in sorted(split_indices, key=lambda index: abs(2 * index - len(word))):
        components = _look_up_word(word[:split_index]), _look_up_word(word[split_index:])
        if all(components):
            return " ".join(components)
    return ""


def _look_up_word(word: str) -> str:
    """Return the listed pronunciation of `word`, or "". Bisection avoids a dict, which needs ten times the memory."""
    table = _load_table()
    line_prefix = f"{word} "

    def get_line(position: int) -> str:
        return table[table.rfind("\n", 0, position) + 1 : table.index("\n", position)]

    line = get_line(bisect_left(range(len(table) - 1), line_prefix, key=get_line))
    return line.removeprefix(line_prefix) if line.startswith(line_prefix) else ""


@cache
def _load_table() -> str:
    return lzma.decompress((DATA_DIRECTORY / "english_names.txt.xz").read_bytes()).decode()
