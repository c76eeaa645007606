"""Manifest rows with reference labels."""

from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from atcsense.flights.formats.reports import normalise_callsign
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.v1.instruction_pb2 import Intent


def get_intent(code: str) -> str:
    """Return the intent of an instruction code: "CLIMB" for "CLIMB 120 FL"."""
    return code.partition(" ")[0]


def _normalise_code(text: str) -> str:
    code = " ".join(text.upper().split())
    if f"INTENT_{get_intent(code)}" not in Intent.keys():  # noqa: SIM118 - an enum, not a dictionary
        raise ValueError(f"{text!r} is not an instruction code")
    return code


def _normalise_callsign(text: str) -> str:
    return normalise_callsign(text) or text.strip().upper()


class LabelledRow(ManifestRow):
    """A row with reference labels. An absent label is not scored; an empty one means that none was spoken."""

    callsign: Annotated[str, AfterValidator(_normalise_callsign)] | None = None
    codes: list[Annotated[str, AfterValidator(_normalise_code)]] | None = Field(default=None, max_length=100)
    role: Annotated[str, StringConstraints(to_upper=True, pattern="^(?i:controller|pilot)$")] | None = None
