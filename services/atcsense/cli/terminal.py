"""Terminal output: error messages and progress bars, which go to standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from atcsense.errors import AtcsenseError


def make_printable(text: str) -> str:
    """Return `text` with "?" for each unprintable character. A file name may contain newlines or escape sequences."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_error(error: AtcsenseError | str) -> None:
    """Print `error` as one line on standard error."""
    print(f"atcsense: {make_printable(str(error))}", file=sys.stderr)


def create_progress(transient: bool = True) -> Progress:
    """Return a progress display. If `transient`, it appears only on a terminal; otherwise each bar also logs a line."""
    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        transient=transient,
        disable=transient and not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # otherwise piped output would be redirected to standard error
    )


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` while showing a progress bar, which remains after the last item."""
    with create_progress(transient=False) as progress:
        yield from progress.track(items, total, description=description)


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a ModuleNotFoundError in the block into an AtcsenseError that names the optional `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise AtcsenseError(f"this needs {error.name}; install atcsense with its `{extra}` extra") from error
