"""Looks up an airport's names, runways and frequencies in the packaged table."""

from functools import cache

from atcsense.phraseology.names import DATA_DIRECTORY
from atcsense.v1.flight_pb2 import Context

_EMPTY_ROW = ",,"


def get_airport_context(icao: str) -> Context:
    """Return the names, runways and frequencies of the airport `icao`, or an empty Context if it is not listed."""
    names, runways, frequencies = _load_rows_by_icao().get(icao.strip().upper(), _EMPTY_ROW).split(",")
    return Context(
        places=filter(None, names.split("|")),
        runways=runways.split(),
        frequencies_hz=[round(float(megahertz) * 1e6) for megahertz in frequencies.split()],
    )


@cache
def _load_rows_by_icao() -> dict[str, str]:
    """Return the rows unparsed, because parsing all 10,000 would slow every startup."""
    _header, *lines = (DATA_DIRECTORY / "airports.csv").read_text("utf-8").splitlines()
    return dict(line.split(",", 1) for line in lines)
