"""The archive's defaults and limits."""

from datetime import timedelta

DEFAULT_RETENTION = timedelta(days=30)
DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_PAGE_BYTES = 3_000_000
"""A page ends early at this size, so that it fits gRPC's default limit of 4 MiB."""
MAX_JOURNAL_RECORDS = 20_000
MAX_FILTER_VALUES = 100
MAX_WORDS_LENGTH = 200
