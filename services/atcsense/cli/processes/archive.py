"""Opens the archive of a server process, and applies its limits in the background."""

import logging
import os
import shutil
import tempfile
import threading
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from atcsense.cli.archive.location import get_default_directory
from atcsense.cli.processes.lifecycle import Lifecycle
from atcsense.core.network import parse_address
from atcsense.core.retry import retry_transient_errors
from atcsense.core.settings import Settings
from atcsense.core.site import is_url
from atcsense.errors import AtcsenseError

if TYPE_CHECKING:
    from atcsense.archive.store import Archive

_log = logging.getLogger(__name__)
_RETENTION_INTERVAL_SECONDS = 60
_DEFAULT_DISK_FRACTION = 0.5


def open_archive(lifecycle: Lifecycle, is_exclusive: bool) -> Archive:
    """Return the archive that the settings of `lifecycle` describe, waiting while its database is unreachable.

    Raises InputError if the location is unusable, or if `is_exclusive` is set and another server has the archive.
    """
    from atcsense.archive.store import Archive

    settings = lifecycle.settings
    location = settings.archive_location.get_secret_value() if settings.archive_location else None
    location = location or str(_choose_default_directory(lifecycle))
    open_location = partial(
        Archive.open,
        location,
        retention=timedelta(days=settings.archive_days),
        max_bytes=_get_size_limit(settings, location),
        store_audio=settings.archive_audio,
        exclusive=is_exclusive,
    )
    archive = retry_transient_errors(open_location, lifecycle.draining)
    lifecycle.add_exit_callback(archive.close)
    lifecycle.start_background_task("retention", partial(_run_retention_loop, archive))
    _log.info("the archive is in %s", archive.database.name)
    return archive


def _choose_default_directory(lifecycle: Lifecycle) -> Path:
    """Return the default directory, or a temporary one for a server that has no fixed port or cannot write there."""
    _, port = parse_address(lifecycle.settings.listen)
    directory = get_default_directory(lifecycle.settings.listen)
    if port == 0:
        reason = "the server has no fixed port"
    elif not os.access(_find_existing_ancestor(directory), os.W_OK):
        reason = f"{directory} is not writable"
    else:
        return directory
    _log.warning("%s, so its archive is deleted at exit; set --archive-location to keep it", reason)
    temporary_directory = tempfile.TemporaryDirectory(prefix="atcsense-archive-")
    lifecycle.add_exit_callback(temporary_directory.cleanup)
    return Path(temporary_directory.name)


def _find_existing_ancestor(path: Path) -> Path:
    path = path.absolute()
    return next(filter(os.path.exists, (path, *path.parents)))


def _get_size_limit(settings: Settings, location: str) -> int | None:
    """The default depends on the disk's capacity, not its free space, so that other programs cause no deletion."""
    if settings.archive_megabytes:
        return settings.archive_megabytes * 2**20
    if is_url(location):
        return None
    capacity_bytes = shutil.disk_usage(_find_existing_ancestor(Path(location).expanduser())).total
    return round(_DEFAULT_DISK_FRACTION * capacity_bytes) or None  # some virtual file systems report no capacity


def _run_retention_loop(archive: Archive, stopped: threading.Event) -> None:
    while not stopped.is_set():
        try:
            archive.apply_retention()
        except AtcsenseError as error:
            _log.warning("the archive's limits were not applied: %s", error)
        stopped.wait(_RETENTION_INTERVAL_SECONDS)
