"""Stores events, audio and the follower's results in SQLite or PostgreSQL, and searches them.

`store.Archive` is the entry point. Import it only when an archive is opened, because it loads SQLAlchemy. `records`,
`limits` and `opus` do not.
"""
