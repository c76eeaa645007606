"""Generates labelled transmissions from the grammar files."""

from functools import cache
from pathlib import Path
from random import Random
from typing import Literal

from atcsense_train.grammar.notation import Grammar, Utterance
from atcsense_train.grammar.random_values import create_builtin_rules

Dialect = Literal["icao", "us", "china", "mandarin"]
"""The dialect "china" is the English of Chinese airspace: ICAO phraseology with metric levels."""

_GRAMMAR_DIRECTORY = Path(__file__).parent / "data"
_DIALECT_WEIGHTS: dict[Dialect, int] = {"icao": 58, "china": 4, "us": 20, "mandarin": 18}


@cache
def load_grammar() -> Grammar:
    """Return the grammar parsed from all of the grammar files, with the built-in rules."""
    source = "\n".join(path.read_text("utf-8") for path in sorted(_GRAMMAR_DIRECTORY.glob("*.txt")))
    return Grammar(source, create_builtin_rules())


def generate_utterance(dialect: Dialect, rng: Random, english_rule: str = "transmission") -> Utterance:
    """Return one non-empty transmission, tagged with `dialect` and the speaker's role, "controller" or "pilot".

    `english_rule` is the start rule for the English dialects.
    """
    base_dialect = "icao" if dialect == "china" else dialect
    role = rng.choice(["controller", "pilot"])
    tags = frozenset({dialect, base_dialect, role})
    start_rule = "zh_transmission" if dialect == "mandarin" else english_rule
    while True:
        utterance = load_grammar().expand(start_rule, tags, rng)
        if utterance.words:
            return utterance


def generate_any_dialect(rng: Random, english_rule: str = "transmission") -> Utterance:
    """Return one transmission in a random dialect, in the proportions that the text models are trained on."""
    dialect = rng.choices(list(_DIALECT_WEIGHTS), list(_DIALECT_WEIGHTS.values()))[0]
    return generate_utterance(dialect, rng, english_rule)
