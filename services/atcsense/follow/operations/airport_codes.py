"""Distinguishes an airport's code from its spoken names."""

import re
from collections.abc import Sequence

from atcsense.errors import InputError
from atcsense.phraseology.airports import get_airport_context

_LOCAL_CODE = re.compile(r"(?=.*\d)[A-Z0-9]{3,5}", re.ASCII)  # S43, 0S9, WA77


def split_airport_values(values: Sequence[str]) -> tuple[str | None, list[str]]:
    """Return the code among `values`, or None, and the spoken names. Raise InputError if there are two codes."""
    codes = set()
    spoken_names = []
    for value in values:
        code = _parse_code(value.strip())
        if code:
            codes.add(code)
        else:
            spoken_names.append(value)
    if len(codes) > 1:
        raise InputError(f"--airport takes one code, not {' and '.join(sorted(codes))}; count each airport separately")
    return next(iter(codes), None), spoken_names


def _parse_code(value: str) -> str | None:
    code = value.upper()
    if _LOCAL_CODE.fullmatch(code):
        return code
    if value.istitle():  # Lima is a name, although LIMA is a code
        return None
    # The FAA's three-letter identifier is the ICAO code without its K. In lower case, it may be a name such as ada.
    candidates = [code, f"K{code}"] if value.isupper() else [code]
    return next((candidate for candidate in candidates if get_airport_context(candidate).ByteSize()), None)
