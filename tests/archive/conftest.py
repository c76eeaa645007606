"""Fixtures for the archive's tests."""

import pytest

from atcsense.archive import schema
from atcsense.archive.store import Archive


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def create_empty_archive(request, tmp_path_factory):
    """Yield a function that empties one shared archive and returns it, which is faster than a new database."""
    location = tmp_path_factory.mktemp("archive")
    if request.param == "postgres":
        location = request.getfixturevalue("postgres_server").create_database()

    def empty_archive():
        with archive.database.write() as connection:
            for table in schema.metadata.tables.values():
                connection.execute(table.delete())
        return archive

    with Archive.open(location) as archive:
        yield empty_archive


@pytest.fixture
def archive(create_empty_archive):
    """Return an empty archive. The test runs once on each database."""
    return create_empty_archive()
