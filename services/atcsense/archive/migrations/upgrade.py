"""Brings an archive's schema to the current revision."""

import threading
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from atcsense.archive.schema import VERSION_TABLE_NAME
from atcsense.errors import InputError

_alembic_lock = threading.Lock()  # Alembic's `context` and `op` are global


def get_revision(connection: Connection) -> str | None:
    """Return the revision of the database's schema, or None if the database contains no archive."""
    if not inspect(connection).has_table(VERSION_TABLE_NAME):
        return None
    return connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE_NAME)))


def upgrade_schema(connection: Connection) -> None:
    """Run the pending migrations in the write transaction of `connection`. Raise InputError for a newer schema."""
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _alembic_lock:
        revision = get_revision(connection)
        known_revisions = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        if revision is not None and revision not in known_revisions:
            raise InputError(f"the archive has schema revision {revision!r} from a later release; upgrade atcsense")
        command.upgrade(config, "head")
