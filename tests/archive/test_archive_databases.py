"""Opening, migrating, locking and losing the archive's database."""

import stat
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from atcsense.archive import schema, sqlite
from atcsense.archive.migrations.upgrade import get_revision
from atcsense.archive.store import Archive
from atcsense.errors import AccessError, InputError, UnavailableError
from support.archive_samples import build_event_record, search_ids
from support.servers.postgres_server import PASSWORD, PostgresServer
from support.servers.processes import reserve_port

WRITER_SCRIPT = """
import sys
import alembic.command
from atcsense.archive.records import Event, EventRecord
from atcsense.archive.store import Archive
print(flush=True)
sys.stdin.read()
with Archive.open(sys.argv[1]) as archive:
    archive.write([EventRecord(Event(id=sys.argv[2]), float(sys.argv[2]))])
"""


def test_migrations_produce_the_declared_schema(archive):
    with archive.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE_NAME})
        assert compare_metadata(context, schema.metadata) == []
        assert get_revision(connection) == schema.REVISION


def test_processes_can_create_one_archive_simultaneously(archive_location):
    commands = [[sys.executable, "-c", WRITER_SCRIPT, archive_location, str(index)] for index in range(2)]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
    for process in processes:
        with process.stdout:
            process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    with Archive.open(archive_location) as archive:
        assert search_ids(archive) == ["0", "1"]


def test_schema_of_a_later_release_is_refused(archive_location):
    with Archive.open(archive_location) as archive, archive.database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE_NAME} SET version_num = '9999'")
    with pytest.raises(InputError, match="later release"):
        Archive.open(archive_location)


def test_missing_archive_is_not_created_for_a_reader(archive_location, tmp_path):
    with pytest.raises(InputError, match="there is no archive"):
        Archive.open(archive_location, create=False)
    assert list(tmp_path.iterdir()) == []


def test_second_exclusive_user_is_refused_until_the_first_closes(archive_location, monkeypatch):
    monkeypatch.setattr(sqlite, "OWNER_LOCK_TIMEOUT_SECONDS", 0)
    with Archive.open(archive_location, exclusive=True):
        with pytest.raises(InputError, match="another server"):
            Archive.open(archive_location, exclusive=True)
        with Archive.open(archive_location) as archive:
            assert archive.write([build_event_record("back-filled")]) == 1
    Archive.open(archive_location, exclusive=True).close()


def test_files_are_private_to_their_owner(tmp_path):
    directory = tmp_path / "state #1?%20"
    with Archive.open(directory, exclusive=True) as archive:
        archive.write([build_event_record("a")])
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert {stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()} == {0o600}
        assert (directory / "archive.sqlite-wal").exists()


def test_file_that_is_not_a_database_is_refused_and_kept(tmp_path):
    path = tmp_path / "archive.sqlite"
    path.write_text("text" * 1000)
    with pytest.raises(InputError, match="is corrupt or is not an archive"):
        Archive.open(tmp_path)
    assert path.read_text() == "text" * 1000
    with pytest.raises(InputError, match="cannot be used"):
        Archive.open(path)


def test_connection_errors_never_contain_the_password(postgres_server):
    port = postgres_server.port
    error_types_by_url = {
        f"postgresql://atcsense:{PASSWORD}x@127.0.0.1:{port}/postgres": AccessError,
        f"postgresql://atcsense:{PASSWORD}@127.0.0.1:{reserve_port()}/postgres": UnavailableError,
        f"postgresql://atcsense:{PASSWORD}%@127.0.0.1:{port}/postgres": InputError,
        f"postgresql://atcsense:x@{PASSWORD}@127.0.0.1:{port}/postgres": InputError,
        f"postgresql://127.0.0.1:{PASSWORD}/x@127.0.0.1:{port}/postgres": InputError,
        f"mysql://atcsense:{PASSWORD}@127.0.0.1:{port}/postgres": InputError,
    }
    for url, error_type in error_types_by_url.items():
        with pytest.raises(error_type) as error:
            Archive.open(url)
        assert PASSWORD not in str(error.value)


def test_url_can_end_in_a_newline(postgres):
    with Archive.open(f"{postgres}\n") as archive:
        assert search_ids(archive) == []


def test_killed_postgres_loses_nothing_and_the_owner_reconnects(tmp_path):
    with PostgresServer(tmp_path) as server:
        url = server.wait_until_ready().get_url()
        with Archive.open(url, exclusive=True) as archive:
            archive.write([build_event_record("before")])
            server.kill()
            with pytest.raises(UnavailableError):
                archive.write([build_event_record("during")])
            server.start().wait_until_ready()
            archive.write([build_event_record("after")])
            assert search_ids(archive) == ["before", "after"]
            with pytest.raises(InputError, match="another server"):
                Archive.open(url, exclusive=True)


def test_records_and_encoder_do_not_import_sqlalchemy():
    script = "import sys, atcsense.archive.records, atcsense.archive.opus; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
