"""Converts ids, names and times to column values.

Callers' strings are stored only inside messages. Columns contain their hashes, which have a fixed size and no character
that a database rejects.
"""

from hashlib import blake2b

KEY_BYTES = 16
MIN_TIME = -(2**62)
MAX_TIME = 2**62
MICROSECONDS_PER_SECOND = 1_000_000


def compute_key(value: str | bytes) -> bytes:
    """Return a collision-resistant hash of `value`."""
    data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return blake2b(data, digest_size=KEY_BYTES).digest()


def compute_integer_key(value: str) -> int:
    """Return a signed 64-bit hash of `value`."""
    return int.from_bytes(compute_key(value)[:8], signed=True)


def to_microseconds(seconds: float) -> int:
    """Return `seconds`, which may be infinite, in microseconds from `MIN_TIME` to `MAX_TIME`."""
    return round(min(max(seconds * MICROSECONDS_PER_SECOND, MIN_TIME), MAX_TIME))
