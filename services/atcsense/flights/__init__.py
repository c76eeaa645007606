"""The flight pool, the feeds that populate it, and the correction of events against it."""
