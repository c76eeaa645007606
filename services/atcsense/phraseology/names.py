"""Loads the packaged tables of airlines, place names and registration prefixes."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

DATA_DIRECTORY = Path(__file__).parent / "data"


@dataclass(frozen=True)
class Airline:
    """An airline's ICAO designator and its radio names."""

    icao: str
    english_names: tuple[str, ...]
    """The most common name is first."""
    mandarin_names: tuple[str, ...]
    is_major: bool
    """Whether the airline is frequent enough to take precedence for a shared name, and to be favoured in training."""


@cache
def load_airlines() -> dict[str, Airline]:
    """Return the airlines by ICAO designator."""
    return {
        row["icao"]: Airline(
            icao=row["icao"],
            english_names=_split_names(row["english"]),
            mandarin_names=_split_names(row["mandarin"]),
            is_major=row["major"] == "1",
        )
        for row in _read_rows("airlines.csv")
    }


@cache
def load_place_weights() -> dict[str, int]:
    """Return the names of air traffic units and airports, each with its relative frequency."""
    return {row["name"]: int(row["weight"]) for row in _read_rows("places.csv")}


@cache
def load_registration_prefixes() -> tuple[str, ...]:
    """Return the nationality prefixes of aircraft registrations, such as HB."""
    return tuple((DATA_DIRECTORY / "registration_prefixes.txt").read_text("utf-8").split())


def _read_rows(file_name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((DATA_DIRECTORY / file_name).read_text("utf-8").splitlines()))


def _split_names(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, cell.split("|")))
