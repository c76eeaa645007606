"""The file watcher's recovery from a full disk, read errors and damaged recordings."""

import errno
import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import av
import pytest

from atcsense.core.site import Channel
from atcsense.transport.ingest.files import FileWatcher
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter
from support.servers.processes import wait_until
from support.traffic import INSTRUCTION_PATH

CHANNEL = Channel(name="tower")


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool", 2**20)


@contextmanager
def run_watcher(spool, source_path):
    writer = SpoolWriter(CHANNEL, spool)
    watcher = FileWatcher(writer, CHANNEL, str(source_path), None, False)
    threading.Thread(target=watcher.run, daemon=True).start()
    try:
        yield
    finally:
        writer.stopped.set()


def backdate_file(path):
    """Set an old modification time, so that the watcher treats the file as complete."""
    os.utime(path, (0, 0))


def wait_for_processed_paths(spool):
    return list(wait_until(lambda: spool.get_processed_files(CHANNEL.name)))


def test_directory_is_still_watched_after_a_spool_write_error(tmp_path, spool, caplog):
    path = tmp_path / "broken.wav"
    shutil.copy(__file__, path)
    backdate_file(path)
    spool._database.execute("PRAGMA query_only = ON")
    with run_watcher(spool, tmp_path):
        wait_until(lambda: "cannot be written" in caplog.text)
        spool._database.execute("PRAGMA query_only = OFF")
        assert wait_for_processed_paths(spool) == [path]


@pytest.mark.parametrize(("failure_count", "expected_warning_count"), [(1, 0), (6, 1)])
def test_recording_is_retried_after_transient_read_errors(
    tmp_path, spool, monkeypatch, caplog, failure_count, expected_warning_count
):
    path = shutil.copy(INSTRUCTION_PATH, tmp_path)
    backdate_file(path)
    attempt_count = 0

    # The error is injected because file permissions have no effect when the tests run as root.
    def raise_stale_handle(*_, **__):
        nonlocal attempt_count
        attempt_count += 1
        if attempt_count == failure_count:
            monkeypatch.undo()
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(av, "open", raise_stale_handle)
    monkeypatch.setattr(Path, "open", raise_stale_handle)
    with run_watcher(spool, path):
        wait_for_processed_paths(spool)
    assert spool.entry_count == 1
    assert caplog.text.count("Stale file handle; retrying") == expected_warning_count


def test_truncated_recording_is_spooled_once_and_not_retried(spool, write_wav, load_clip, caplog):
    path = write_wav(load_clip("instruction"), 6)
    path.write_bytes(path.read_bytes()[:-40_000])
    backdate_file(path)
    with run_watcher(spool, path):
        wait_for_processed_paths(spool)
    assert spool.entry_count == 1
    assert caplog.text.count(": truncated") == 1
