"""The benchmark of the archive."""
