"""Errors that a user can act on. Each message is one line that names the cause and, where there is one, the fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class AtcsenseError(Exception):
    """The base class of all errors that atcsense raises deliberately."""


class InputError(AtcsenseError):
    """A recording, list, manifest, site file, setting or text is invalid."""


class ModelError(AtcsenseError):
    """A model bundle is missing or corrupt, or cannot be built."""


class UnavailableError(AtcsenseError):
    """A server or a broker is temporarily unreachable. A retry may succeed."""


class OverloadedError(UnavailableError):
    """A queue or a pool is full."""


class DeadlineError(UnavailableError):
    """A call exceeded its deadline."""


class NotFoundError(AtcsenseError):
    """The requested item does not exist."""


class CursorError(AtcsenseError):
    """The messages that follow a cursor are no longer retained."""


class AccessError(AtcsenseError):
    """Credentials are missing or invalid."""


def format_validation_error(error: ValidationError) -> str:
    """Return the first failure in `error` as one line, prefixed with the path of its field."""
    failure = error.errors()[0]
    field_path = ".".join(str(key) for key in failure["loc"])
    message = failure["msg"].removeprefix("Value error, ")
    return f"{field_path}: {message}" if field_path else message
