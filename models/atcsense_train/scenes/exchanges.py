"""Synthesises instructions with their readbacks, some with an injected error, for measuring alerts."""

from pathlib import Path
from random import Random
from string import ascii_uppercase
from typing import NamedTuple

from atcsense.cli.terminal import track_progress
from atcsense.phraseology.callsigns import build_spoken_forms
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import parse_digits
from atcsense.phraseology.text import is_mandarin
from atcsense_train.grammar.generator import load_grammar
from atcsense_train.scenes.renderer import render_script, write_manifest

_POOL_SIZE = 20
_MANDARIN_PROBABILITY = 0.25
_LETTER_SUFFIX_PROBABILITY = 0.3
_WRONG_VALUE_CANDIDATE_COUNT = 300
_ALERT_WEIGHTS = {"": 4, "WRONG_VALUE": 4.5, "WRONG_AIRCRAFT": 1.5}
# Each entry has the grammar rule of the value, the controller's instruction and the pilot's readback.
_ENGLISH_TEMPLATES = (
    ("flight_level", "descend flight level {}", "descend flight level {}"),
    ("flight_level", "climb to flight level {}", "climbing flight level {}"),
    ("feet", "descend to {} feet", "descending {} feet"),
    ("degrees", "turn left heading {}", "left heading {}"),
    ("degrees", "fly heading {}", "heading {}"),
    ("knots", "reduce speed {} knots", "speed {} knots"),
    ("megahertz", "contact tower {} , good day", "tower {}"),
    ("squawk_code", "squawk {}", "squawk {}"),
    ("pressure", "qnh {}", "qnh {}"),
    ("runway_number", "runway {} , cleared to land", "cleared to land runway {}"),
    ("runway_number", "hold short of runway {}", "holding short runway {}"),
)
_MANDARIN_TEMPLATES = (
    ("metres", "上升 到 {} 保持", "上到 {}"),
    ("metres", "下到 {}", "下到 {}"),
    ("degrees", "右转 航向 {}", "右转 航向 {}"),
    ("knots", "减速 {}", "速度 {}"),
    ("megahertz", "联系 塔台 {} , 再见", "塔台 {}"),
    ("pressure", "修正 海压 {}", "修正 海压 {}"),
)


class _Exchange(NamedTuple):
    script: list[str]
    pool_callsigns: list[str]
    expected_alert: str


def write_exchanges(output_directory: Path, cache_directory: Path, exchange_count: int, seed: int) -> None:
    """Write one recording for each exchange, and exchanges.jsonl, whose `alert` is the injected error, if any."""
    rows = []
    for index in track_progress(range(exchange_count), "Synthesising exchanges"):
        exchange_id = f"exchange-{seed}-{index}"
        exchange = _draw_exchange(Random(exchange_id))
        relative_path = f"audio/{exchange_id}.flac"
        path = output_directory / relative_path
        if not path.exists():
            render_script(exchange.script, path, cache_directory, seed=exchange_id)
        rows.append(
            {
                "id": exchange_id,
                "audio": relative_path,
                "callsigns": exchange.pool_callsigns,
                "alert": exchange.expected_alert,
                "script": exchange.script,
            }
        )
    write_manifest(rows, output_directory / "exchanges.jsonl")


def _draw_exchange(rng: Random) -> _Exchange:
    in_mandarin = rng.random() < _MANDARIN_PROBABILITY
    callsigns = _draw_callsigns(in_mandarin, rng)
    alert = rng.choices(list(_ALERT_WEIGHTS), list(_ALERT_WEIGHTS.values()))[0]
    templates = _MANDARIN_TEMPLATES if in_mandarin else _ENGLISH_TEMPLATES
    value_rule, instruction_template, readback_template = rng.choice(templates)
    tags = frozenset({"mandarin" if in_mandarin else "icao", "controller"})
    value = load_grammar().expand(value_rule, tags, rng).words
    readback_value = _draw_wrong_value(value, value_rule, tags, rng) if alert == "WRONG_VALUE" else value
    addressed_callsign = callsigns[0]
    responding_callsign = callsigns[1] if alert == "WRONG_AIRCRAFT" else addressed_callsign
    instruction = instruction_template.format(" ".join(value))
    readback = readback_template.format(" ".join(readback_value))
    script = [
        f"{_get_most_probable_form(addressed_callsign, in_mandarin)} , {instruction}",
        f"{readback} , {_get_most_probable_form(responding_callsign, in_mandarin)}",
    ]
    return _Exchange(script, sorted(callsigns), alert)


def _draw_callsigns(in_mandarin: bool, rng: Random) -> list[str]:
    """Return a pool whose first two flights share an airline, because such flights take each other's calls."""
    if in_mandarin:
        eligible_designators = [airline.icao for airline in load_airlines().values() if airline.mandarin_names]
        number_range = range(1000, 9999)
    else:
        eligible_designators = [airline.icao for airline in load_airlines().values() if airline.is_major]
        number_range = range(100, 2500)
    designators = rng.choices(eligible_designators, k=_POOL_SIZE - 1)
    designators.insert(0, designators[0])
    callsigns = []
    for designator, number in zip(designators, rng.sample(number_range, _POOL_SIZE), strict=True):
        flight_number = str(number)
        if not in_mandarin and rng.random() < _LETTER_SUFFIX_PROBABILITY:
            flight_number = flight_number[:2] + rng.choice(ascii_uppercase)
        callsigns.append(designator + flight_number)
    return callsigns


def _get_most_probable_form(callsign: str, in_mandarin: bool) -> str:
    form_weights = build_spoken_forms(callsign)
    forms = [form for form in form_weights if is_mandarin(form) == in_mandarin]
    return max(forms, key=lambda form: form_weights[form])


def _draw_wrong_value(value: list[str], rule: str, tags: frozenset[str], rng: Random) -> list[str]:
    """Return the most similar different value that `rule` generates, because most real errors are of one digit."""

    def compute_distance(words: list[str]) -> int:
        substitution_count = sum(word != expected for word, expected in zip(words, value, strict=False))
        return 2 * abs(len(words) - len(value)) + substitution_count

    significant_digits = parse_digits(value).strip("0")
    candidates = (load_grammar().expand(rule, tags, rng).words for _ in range(_WRONG_VALUE_CANDIDATE_COUNT))
    wrong_values = [words for words in candidates if parse_digits(words).strip("0") != significant_digits]
    return min(wrong_values, key=compute_distance)
