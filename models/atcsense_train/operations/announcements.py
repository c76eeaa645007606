"""Generates labelled self-announced calls from the grammar files in `wording/`."""

from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import Literal, Self

from atcsense.phraseology.callsigns import build_spoken_forms
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import NUMBER_WORDS, spell_characters, verbalise_grouped
from atcsense.phraseology.text import is_mandarin
from atcsense_train.grammar.notation import Grammar, Span, Utterance
from atcsense_train.grammar.random_values import create_builtin_rules, load_name_classes

Wording = Literal["training", "held_out"]
"""A set of grammar files. No model is trained on the held-out set."""

_CALL_TYPE_WEIGHTS = {
    "TAKEOFF": {"taxi_out": 2.0, "take_runway": 5.0, "climb_out": 4.0},
    "LANDING": {"inbound": 4.0, "crosswind": 0.8, "downwind": 2.0, "base": 2.0, "final": 4.0, "clear": 2.5},
    "NONE": {"other": 6.0, "talk": 5.0, "go_around": 0.6},
}
"""For each label, its call types (which are grammar rules) and their sampling weights."""

_GRAMMAR_FILE_STEMS = {
    "training": ["frame", "training", "loose_landing", "loose_others"],
    "held_out": ["frame", "held_out"],
}
_INFORMAL_WORDING_PROBABILITY = 0.5
_COLOUR_PROBABILITY = 0.08
_TYPE_IN_SHORT_FORM_PROBABILITY = 0.75
_LEADING_ZERO_PROBABILITY = 0.15
_GROUPED_RUNWAY_PROBABILITY = 0.06
_NINER_PROBABILITY = 0.4
_US_DIALECT_PROBABILITY = 0.8
_JET_PROBABILITY = 0.25
# A repeated type is drawn more often.
_AIRCRAFT_TYPES = (
    "cessna,cessna,cessna,skyhawk,skyhawk,cirrus,cherokee,piper,archer,warrior,bonanza,mooney,diamond,skylane,"
    "experimental,baron,king air,citation,pilatus,helicopter,cub,gulfstream,cessna,cherokee,seminole,twin cessna,"
    "cardinal,centurion,caravan,grumman,husky,decathlon,saratoga,arrow,dakota,comanche,r v,light sport,glider"
).split(",")
_COLOURS = "white,yellow,red,blue,red and white,blue and white,white and green".split(",")
_REGISTRATION_LETTERS = [letter for letter in ascii_uppercase if letter not in "IO"]


@dataclass(frozen=True)
class Aircraft:
    """An aircraft's written callsign, its spoken forms, and the grammar tags of its calls."""

    callsign: str
    full_form: str
    short_form: str
    """The abbreviation that is used after the first call."""
    tags: frozenset[str]

    @classmethod
    def draw_light_aircraft(cls, rng: Random, dialect: str = "us") -> Self:
        """Return an aircraft with a random registration: an N-number, unless `dialect` is "icao"."""
        aircraft_type = rng.choice(_AIRCRAFT_TYPES)
        tags = frozenset({dialect})
        if dialect == "icao":
            prefix = rng.choice(["G", "D", "VH", "ZK", "C"])
            registration = (prefix + "".join(rng.choices(_REGISTRATION_LETTERS, k=4)))[:5]
            abbreviation = registration[0] + registration[-2:]
            return cls(registration, _spell_characters(registration), _spell_characters(abbreviation), tags)

        letter_count = rng.choice([0, 1, 2, 2])
        digits = str(rng.randrange(10 ** (4 - letter_count), 10 ** (5 - letter_count)))
        tail_number = digits + "".join(rng.choices(_REGISTRATION_LETTERS, k=letter_count))
        if rng.random() < _COLOUR_PROBABILITY:
            aircraft_type = f"{rng.choice(_COLOURS)} {aircraft_type}"
        prefix = rng.choice([aircraft_type, aircraft_type, aircraft_type, "november", f"{aircraft_type} november"])
        short_form = _spell_characters(tail_number[-3:])
        if rng.random() < _TYPE_IN_SHORT_FORM_PROBABILITY:
            short_form = f"{aircraft_type} {short_form}"
        return cls(f"N{tail_number}", f"{prefix} {_spell_characters(tail_number)}", short_form, tags)

    @classmethod
    def draw_jet(cls, rng: Random) -> Self:
        """Return a flight of a major airline, with a random flight number."""
        designator = rng.choice(_list_major_airlines())
        max_digit_count = rng.choice([3, 4])
        callsign = f"{designator}{rng.randrange(10, 10**max_digit_count)}"
        form_weights = {form: weight for form, weight in build_spoken_forms(callsign).items() if not is_mandarin(form)}
        full_form, short_form = rng.choices(list(form_weights), list(form_weights.values()), k=2)
        return cls(callsign, full_form, short_form, frozenset({"us", "jet"}))


@dataclass(frozen=True)
class Airfield:
    """An airfield's spoken name, its active runway and the direction of its circuit."""

    name: str
    runway: int
    circuit_direction: str = "left"


def draw_call(label: str, wording: Wording, rng: Random) -> Utterance:
    """Return a call with the operation `label`, from a random aircraft at a random airfield."""
    type_weights = _CALL_TYPE_WEIGHTS[label]
    call_type = rng.choices(list(type_weights), list(type_weights.values()))[0]
    place_name = " ".join(load_name_classes()["place"].draw_name(rng))
    name_suffix = rng.choices(["", " county", " municipal"], weights=[20, 1, 1])[0]
    airfield = Airfield(place_name + name_suffix, rng.randint(1, 36), rng.choice(["left", "left", "right"]))
    dialect = "us" if rng.random() < _US_DIALECT_PROBABILITY else "icao"
    is_jet = rng.random() < _JET_PROBABILITY
    aircraft = Aircraft.draw_jet(rng) if is_jet else Aircraft.draw_light_aircraft(rng, dialect)
    intention_tags = {rng.choice(["touch", "stop", "stop"]), rng.choice(["stay", "leave", "leave"])}
    spoken_callsign = rng.choice([aircraft.full_form, aircraft.short_form])
    return generate_announcement(call_type, airfield, aircraft, spoken_callsign, intention_tags, wording, rng)


def generate_announcement(
    call_type: str,
    airfield: Airfield,
    aircraft: Aircraft,
    spoken_callsign: str,
    intention_tags: set[str],
    wording: Wording,
    rng: Random,
) -> Utterance:
    """Return one call of `call_type`. `intention_tags` has "touch" or "stop", and "stay" or "leave"."""
    tags = aircraft.tags | intention_tags | {"pilot"}
    substitutions = {
        "FIELD": airfield.name.split(),
        "CALLSIGN": spoken_callsign.split(),
        "RUNWAY": _draw_runway_words(airfield.runway, tags, rng),
        "SIDE": [airfield.circuit_direction],
    }
    is_informal = wording == "training" and rng.random() < _INFORMAL_WORDING_PROBABILITY
    body_rule = f"loose_{call_type}" if is_informal else call_type
    rules = [body_rule] if call_type == "talk" else ["opening", body_rule, "closing"]
    call = Utterance(tags)
    for rule in rules:
        _append_phrase(call, _load_wording_grammar(wording).expand(rule, tags, rng), substitutions)
    return call


def _draw_runway_words(runway: int, tags: frozenset[str], rng: Random) -> list[str]:
    has_leading_zero = "icao" in tags or rng.random() < _LEADING_ZERO_PROBABILITY
    digits = f"{runway:02}" if has_leading_zero else str(runway)
    words = verbalise_grouped(digits) if rng.random() < _GROUPED_RUNWAY_PROBABILITY else spell_characters(digits)
    if runway % 10 == 9 and rng.random() < _NINER_PROBABILITY:
        return ["niner" if word == "nine" else word for word in words]
    return words


def _append_phrase(call: Utterance, phrase: Utterance, substitutions: dict[str, list[str]]) -> None:
    """Append `phrase` to `call`, replacing its placeholders and shifting its pauses and spans to match."""
    new_indices = []
    for index, word in enumerate(phrase.words):
        start_index = len(call.words)
        new_indices.append(start_index)
        if call.words and (index == 0 or index in phrase.pauses):
            call.pauses.add(start_index)
        call.words += substitutions.get(word, [word])
        _add_name_spans(call, word, start_index)
    new_indices.append(len(call.words))
    call.spans += [span._replace(start=new_indices[span.start], end=new_indices[span.end]) for span in phrase.spans]


def _add_name_spans(call: Utterance, placeholder: str, start_index: int) -> None:
    """Add the spans that the phraseology's rules would, so that the word language model can train on these calls."""
    if placeholder == "FIELD":
        call.add_span("rule", "place", start_index)
    elif placeholder == "CALLSIGN" and "jet" in call.tags:
        airline_words = list(takewhile(lambda word: word not in NUMBER_WORDS, call.words[start_index:]))
        if " ".join(airline_words) in load_name_classes()["airline"].weights:
            call.spans.append(Span("rule", "airline", start_index, start_index + len(airline_words)))
        call.add_span("rule", "callsign", start_index)


def _spell_characters(characters: str) -> str:
    return " ".join(spell_characters(characters))


@cache
def _list_major_airlines() -> list[str]:
    return [airline.icao for airline in load_airlines().values() if airline.is_major and airline.english_names]


@cache
def _load_wording_grammar(wording: Wording) -> Grammar:
    directory = Path(__file__).parent / "wording"
    source = "\n".join((directory / f"{stem}.txt").read_text("utf-8") for stem in _GRAMMAR_FILE_STEMS[wording])
    return Grammar(source, create_builtin_rules())
