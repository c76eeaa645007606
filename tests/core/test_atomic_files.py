"""Atomic replacement of a file."""

import pytest

from atcsense.core.atomic_files import atomic_write


@pytest.fixture
def existing_file(tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("old")
    return path


def test_file_is_replaced_only_when_the_block_ends(existing_file):
    with atomic_write(existing_file) as temporary_path:
        temporary_path.write_text("new")
        assert existing_file.read_text() == "old"
    assert existing_file.read_text() == "new"
    assert list(existing_file.parent.iterdir()) == [existing_file]


def test_failed_write_keeps_the_old_file_and_leaves_no_temporary_file(existing_file):
    with pytest.raises(OSError, match="disk full"), atomic_write(existing_file) as temporary_path:
        temporary_path.write_text("truncated")
        raise OSError("disk full")
    assert existing_file.read_text() == "old"
    assert list(existing_file.parent.iterdir()) == [existing_file]
