"""Compiles the pattern with which a site describes the file names of its recordings."""

import re
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

MONTH_NAMES = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"

# Each placeholder's group name and regular expression.
_PLACEHOLDERS = {
    "%Y": ("year", r"\d{4}"),
    "%y": ("year", r"\d\d"),
    "%m": ("month", r"\d\d"),
    "%b": ("month", "|".join(MONTH_NAMES)),
    "%d": ("day", r"\d\d"),
    "%H": ("hour", r"\d\d"),
    "%M": ("minute", r"\d\d"),
    "%S": ("second", r"\d\d"),
    "%p": ("meridiem", "am|pm"),
    "%z": ("zone", r"z|[+-]\d\d(?::?\d\d)?"),
    "%s": ("epoch", r"\d{10}"),
    "{hz}": ("hz", r"\d{6,10}"),
    "{khz}": ("khz", r"\d{3,7}(?:\.\d{1,3})?"),
    "{mhz}": ("mhz", r"\d{1,3}(?:\.\d{1,6})?"),
}
_TIME_GROUPS = "year", "month", "day", "hour", "minute", "second"
_TOKEN = re.compile(r"%.?|\{\w*\}|.", re.DOTALL)


@lru_cache(256)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Return a regular expression to match at the start of a name. Raises ValueError for an invalid `pattern`."""
    groups: list[str] = []
    expression = ""
    for section in pattern.split("*"):
        section_expression = ""
        for token in _TOKEN.findall(section):
            if token in _PLACEHOLDERS:
                group, group_expression = _PLACEHOLDERS[token]
                if group in groups:
                    raise ValueError(f"{pattern!r} has more than one placeholder for the {group}")
                groups.append(group)
                section_expression += f"(?P<{group}>{group_expression})"
            elif len(token) > 1 or token == "%":
                raise ValueError(f"{token!r} is not a placeholder; use {', '.join(_PLACEHOLDERS)} or *")
            else:
                section_expression += re.escape(token)
        # A section never starts or ends inside a number. The atomic group prevents backtracking across wildcards.
        expression += rf"(?>.*?(?!(?<=\d)\d){section_expression}(?!(?<=\d)\d))"
    _validate_groups(pattern, groups)
    return re.compile(expression, re.IGNORECASE | re.ASCII)


def _validate_groups(pattern: str, groups: list[str]) -> None:
    """Raise ValueError unless the time fields include a full date and have no gaps."""
    if not groups:
        raise ValueError(f"{pattern!r} has no placeholder; an example is 'twr_%d-%m-%Y_%H%M%S'")
    time_group_count = sum(group in groups for group in _TIME_GROUPS)
    if time_group_count or {"meridiem", "zone"}.intersection(groups):
        last_required_group = "hour" if "meridiem" in groups else "day"
        required_count = max(time_group_count, _TIME_GROUPS.index(last_required_group) + 1)
        for group in _TIME_GROUPS[:required_count]:
            if group not in groups:
                raise ValueError(f"{pattern!r} has no placeholder for the {group}")


def _validate_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


class FileNaming(BaseModel):
    """The `file_names` table of a site or a channel."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    pattern: Annotated[str, StringConstraints(max_length=200), AfterValidator(_validate_pattern)] | None = None
    """A pattern that takes precedence over the built-in formats."""
    timezone: ZoneInfo | None = None
    """The time zone of a name that states none. None means UTC."""
    continuous: bool = False
    """Whether a file that is named for an hour or a day starts at the beginning of that period and includes silence."""
