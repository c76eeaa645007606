"""Locations that are neither a directory nor a PostgreSQL URL."""

import pytest

from atcsense.archive.store import Archive
from atcsense.errors import InputError


@pytest.mark.parametrize(
    "location",
    [
        "host=127.0.0.1 dbname=atcsense password=hunter2",
        "Server=127.0.0.1;Password=hunter2",
        "jdbc:postgresql://127.0.0.1/atcsense?password=hunter2",
        '"postgresql://user:hunter2@127.0.0.1/atcsense"',
        "postgresql:/user:hunter2@127.0.0.1/atcsense",
    ],
)
def test_other_connection_string_is_refused_without_its_password(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="a directory or a postgresql:// URL") as raised:
        Archive.open(location)
    assert "hunter2" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []
