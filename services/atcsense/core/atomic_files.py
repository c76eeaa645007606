"""Atomic replacement of files, so that a failed or interrupted write leaves no truncated file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception.

    Otherwise the temporary file is deleted and `path` is unchanged. The temporary name ends in `.part`, so a writer
    cannot infer a format from it. Raises OSError if the rename fails.
    """
    temporary_path = path.with_name(f"{path.name}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
