"""The Alembic environment and the migrations of the archive's schema."""
