"""Alembic executes this module to run the migrations, in the transaction that `upgrade.upgrade_schema` has begun."""

from alembic import context

from atcsense.archive.schema import VERSION_TABLE_NAME

if __name__ != f"{__package__}.env":  # a plain import has no Alembic context
    connection = context.config.attributes["connection"]
    context.configure(connection=connection, version_table=VERSION_TABLE_NAME, transactional_ddl=True)
    context.run_migrations()
