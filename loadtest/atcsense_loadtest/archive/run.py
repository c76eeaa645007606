"""Runs the archive's benchmarks on temporary archives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from uuid import uuid4

from atcsense.archive.postgres import PostgresDatabase
from atcsense.archive.records import EventRecord
from atcsense_loadtest.archive.search import measure_search
from atcsense_loadtest.archive.storage import measure_storage

_EVENTS_PER_STORED_CLIP = 1000


def measure_archive(clips: Sequence[EventRecord], event_count: int, postgres_url: str | None) -> dict[str, object]:
    """Return the metrics for SQLite and, if `postgres_url` is given, for PostgreSQL. The archives are deleted."""
    location_factories: dict[str, Callable[[], AbstractContextManager[str]]] = {}
    if postgres_url:  # first, so that an invalid URL fails early
        location_factories["postgres"] = partial(_create_temporary_schema, postgres_url)
    location_factories["sqlite"] = TemporaryDirectory
    metrics: dict[str, object] = {}
    for database_name, create_location in location_factories.items():
        with create_location() as location:
            storage_metrics = measure_storage(location, clips, max(len(clips), event_count // _EVENTS_PER_STORED_CLIP))
        with create_location() as location:
            metrics[database_name] = {"per_transmission": storage_metrics} | measure_search(location, event_count)
    return metrics


@contextmanager
def _create_temporary_schema(url: str) -> Iterator[str]:
    """Yield a URL that selects a new schema in the database at `url`."""
    name = f"atcsense_benchmark_{uuid4().hex[:8]}"
    with closing(PostgresDatabase(url)) as database:
        with database.write() as connection:
            connection.exec_driver_sql(f"CREATE SCHEMA {name}")
        try:
            yield f"{url}{'&' if '?' in url else '?'}options=-csearch_path%3D{name}"
        finally:
            with database.write() as connection:
                connection.exec_driver_sql(f"DROP SCHEMA {name} CASCADE")
