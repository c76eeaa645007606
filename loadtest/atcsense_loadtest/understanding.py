"""Measures the CPU time of understanding and correcting one transmission, with a small and a large flight pool."""

import statistics
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from atcsense.core.site import Channel, Sector, Site
from atcsense.flights.formats.reports import build_report
from atcsense.phraseology.callsigns import build_spoken_forms
from atcsense.phraseology.names import load_airlines
from atcsense.pipeline.engine import Engine
from atcsense.v1.flight_pb2 import Flight
from atcsense_train.grammar.generator import load_grammar

_SECTOR_FLIGHT_COUNT = 200
_EXTRA_FLIGHT_COUNT = 10_000
_TRANSMISSION_COUNT = 1000
_CHANGING_TRANSMISSION_COUNT = 100
_TRANSMISSION_INTERVAL = timedelta(milliseconds=200)
_SECTOR_LATITUDE = 50
_DISTANT_LATITUDE = 30
_LONGITUDE = 10
_SIMULATED_TIME = datetime(2027, 1, 1, tzinfo=UTC)
_SITE = Site(channels=[Channel(name="sector", sector=Sector(centre=(_SECTOR_LATITUDE, _LONGITUDE), radius_nm=100))])


def measure_understanding(model: Path | None) -> dict[str, float]:
    """Return the mean and 99th percentile CPU time in milliseconds, for each of several pools."""
    rng = Random(0)
    sector_flights = _generate_flights(_SECTOR_FLIGHT_COUNT, _SECTOR_LATITUDE, rng)
    texts = [_generate_clearance(flight, rng) for flight in rng.choices(sector_flights, k=_TRANSMISSION_COUNT)]
    distant_flights = _generate_flights(_EXTRA_FLIGHT_COUNT, _DISTANT_LATITUDE, rng)
    nearby_flights = _generate_flights(_EXTRA_FLIGHT_COUNT, _SECTOR_LATITUDE, rng)
    crowded_flights = sector_flights + nearby_flights
    return {
        **_measure_pool("sector_only", sector_flights, texts, model),
        **_measure_pool("with_10000_elsewhere", sector_flights + distant_flights, texts, model),
        **_measure_pool("with_10000_in_sector", crowded_flights, texts, model),
        **_measure_pool(
            "with_10000_changing", crowded_flights, texts[:_CHANGING_TRANSMISSION_COUNT], model, is_changing=True
        ),
    }


def _measure_pool(
    name: str, flights: list[Flight], texts: list[str], model: Path | None, *, is_changing: bool = False
) -> dict[str, float]:
    """Return the metrics of one pool. If `is_changing`, a flight is added before each transmission."""
    durations_ms = []
    with Engine(site=_SITE, model=model) as engine:
        engine.add_flights(flights)
        engine.understand(texts[0], time=_SIMULATED_TIME)
        for index, text in enumerate(texts):
            if is_changing:
                engine.add_flights([f"DLH{index}X"])
            start_time = time.process_time()
            engine.understand(text, time=_SIMULATED_TIME + index * _TRANSMISSION_INTERVAL)
            durations_ms.append(1000 * (time.process_time() - start_time))
    return {
        f"{name}_mean_ms": round(statistics.fmean(durations_ms), 2),
        f"{name}_p99_ms": round(statistics.quantiles(durations_ms, n=100)[-1], 2),
    }


def _generate_clearance(flight: Flight, rng: Random) -> str:
    instruction_words = load_grammar().expand("clearances", frozenset({"icao", "controller"}), rng).words
    spoken_callsign = rng.choice(list(build_spoken_forms(flight.callsign)))
    return " ".join([spoken_callsign, *instruction_words])


def _generate_flights(flight_count: int, latitude: float, rng: Random) -> list[Flight]:
    designators = [airline.icao for airline in load_airlines().values() if airline.is_major]
    return [
        build_report(
            _SIMULATED_TIME.timestamp(),
            address=f"{rng.getrandbits(24):06X}",
            callsign=f"{rng.choice(designators)}{rng.randint(10, 9999)}",
            latitude=latitude + rng.uniform(-1, 1),
            longitude=_LONGITUDE + rng.uniform(-1, 1),
        )
        for _ in range(flight_count)
    ]
