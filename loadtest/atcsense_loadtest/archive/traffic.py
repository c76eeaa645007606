"""Generates the events of a busy site from templates, without a model."""

from collections.abc import Iterator
from random import Random
from string import ascii_uppercase

from atcsense.phraseology.callsigns import get_airline_names
from atcsense.phraseology.text import join_words, verbalise_text
from atcsense.v1.event_pb2 import ROLE_CONTROLLER, ROLE_PILOT, Event, Role
from atcsense.v1.instruction_pb2 import Intent

START_TIME = 1_735_689_600
EVENT_INTERVAL_SECONDS = 30 * 86_400 / 1_000_000
"""The mean over all channels: a million events take 30 days."""
CHANNELS = ("ground", "tower", "departure", "approach", "director", "north", "south", "upper")

_AIRLINES = ("DLH", "BAW", "CSA", "SWR", "RYR", "AFR", "KLM", "UAL", "AUA", "THY")
_MANDARIN_AIRLINES = {"CCA": "国航", "CES": "东方", "CSN": "南方"}
_ENGLISH_TEMPLATES = (
    ("DESCEND", "descend FL{level}"),
    ("CLIMB", "climb FL{level} and report passing {altitude} feet"),
    ("DESCEND", "descend to altitude {altitude} feet QNH {pressure}"),
    ("HEADING", "turn left heading {heading:03}"),
    ("HEADING", "turn right heading {heading:03} cleared ILS approach runway {runway:02}"),
    ("FREQUENCY", "contact radar {frequency:.3f} good bye"),
    ("SQUAWK", "squawk {squawk:04o}"),
    ("DIRECT_TO", "proceed direct {fix}"),
    ("SPEED", "reduce speed {speed} knots"),
    ("CLEARED_LAND", "wind {heading:03} degrees {runway} knots runway {runway:02} cleared to land"),
)
_MANDARIN_TEMPLATES = (
    ("DESCEND", "下降到{altitude}米保持"),
    ("HEADING", "左转航向{heading:03}"),
    ("FREQUENCY", "联系进近{frequency:.2f}再见"),
)
_ACTIVE_FLIGHT_COUNT = 40
_EXCHANGES_PER_CHANNEL = 4
_CHANNELS_PER_FLIGHT = 3
_WORD_MILLISECONDS = 280


def generate_events(event_count: int) -> list[Event]:
    """Return `event_count` events in time order. The same count always gives the same events."""
    random = Random(0)
    flights = [_generate_flight(random) for _ in range(_ACTIVE_FLIGHT_COUNT)]
    events: list[Event] = []
    while len(events) < event_count:
        index = random.randrange(len(flights))
        exchange = next(flights[index], None)
        if exchange is None:
            flights[index] = _generate_flight(random)
        else:
            events += exchange
    for index, event in enumerate(events):
        event.id = f"{random.getrandbits(80):020x}"
        event.start_time.FromMilliseconds(round(1000 * (START_TIME + index * EVENT_INTERVAL_SECONDS)))
    return events[:event_count]


def generate_instruction(random: Random, is_mandarin: bool) -> tuple[str, str]:
    """Return the intent's name and the written text of a random instruction."""
    intent_name, template = random.choice(_MANDARIN_TEMPLATES if is_mandarin else _ENGLISH_TEMPLATES)
    text = template.format(
        level=random.randrange(60, 410, 10),
        altitude=random.randrange(2000, 9000, 100),
        pressure=random.randrange(990, 1035),
        heading=random.randrange(5, 365, 5),
        runway=random.choice((6, 12, 24, 30)),
        frequency=118 + 0.025 * random.randrange(720),
        squawk=random.randrange(4096),
        speed=random.randrange(160, 300, 10),
        fix=random.choice("bdgklmnprs") + random.choice("aeiou") + random.choice(("lom", "nex", "rik", "tav", "bus")),
    )
    return intent_name, text


def _generate_flight(random: Random) -> Iterator[list[Event]]:
    """Yield a flight's exchanges. A tenth of its readbacks have a short form of the callsign, and a tenth have none."""
    designator = random.choice([*_AIRLINES, *_MANDARIN_AIRLINES])
    is_mandarin = designator in _MANDARIN_AIRLINES
    number = str(random.randrange(100, 10_000))
    if not is_mandarin and random.random() < 0.3:
        number = number[0] + "".join(random.sample(ascii_uppercase, 2))
    callsign = designator + number
    spoken_callsign = f"{_MANDARIN_AIRLINES.get(designator) or get_airline_names(callsign)[0]} {number}"
    readback_callsigns = [(callsign, spoken_callsign)] * 8 + [(number, number), ("", "")]
    for channel in random.sample(CHANNELS, _CHANNELS_PER_FLIGHT):
        for _ in range(_EXCHANGES_PER_CHANNEL):
            intent_name, text = generate_instruction(random, is_mandarin)
            readback_callsign, spoken_readback_callsign = random.choice(readback_callsigns)
            yield [
                _build_event(channel, ROLE_CONTROLLER, callsign, intent_name, f"{spoken_callsign}, {text}"),
                _build_event(channel, ROLE_PILOT, readback_callsign, intent_name, f"{text} {spoken_readback_callsign}"),
            ]


def _build_event(channel: str, role: Role, callsign: str, intent_name: str, text: str) -> Event:
    words = verbalise_text(text)
    event = Event(source=channel, channel=channel, role=role, text=join_words(words), confidence=0.9)
    event.duration.FromMilliseconds(len(words) * _WORD_MILLISECONDS)
    event.callsign.icao = callsign
    event.instructions.add(intent=Intent.Value(f"INTENT_{intent_name}"), code=intent_name, confidence=0.9)
    for index, word_text in enumerate(words):
        word = event.words.add(text=word_text, confidence=0.9)
        word.start.FromMilliseconds(index * _WORD_MILLISECONDS)
        word.duration.FromMilliseconds(_WORD_MILLISECONDS)
    return event
