"""Accounts for the memory that a server's open calls use."""

import threading
from contextvars import ContextVar
from math import inf
from typing import Self

from atcsense.errors import OverloadedError

# A call that reserves more than this must leave part of the budget free, so that live streams and small calls continue.
_LARGE_CALL_BYTES = 8 * 2**20
_LARGE_CALL_MAX_FRACTION = 0.85
_READ_AHEAD_MAX_FRACTION = 0.5


class MemoryBudget:
    """A byte count that all calls share. Thread-safe."""

    def __init__(self, limit_bytes: float = inf) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self.lock = threading.Lock()


class Reservation:
    """One call's bytes in a budget. `get_reservation` returns it inside its `with` block, whose exit releases them."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self._reserved_bytes = 0
        self._is_closed = False

    def __enter__(self) -> Self:
        _current_reservation.set(self)  # gRPC runs each call in a separate context
        return self

    def __exit__(self, *_: object) -> None:
        with self._budget.lock:
            self._budget.used_bytes -= self._reserved_bytes
            self._is_closed = True

    def acquire(self, byte_count: int) -> None:
        """Reserve `byte_count` bytes. Raise OverloadedError, and reserve nothing, if they do not fit the budget."""
        max_fraction = _LARGE_CALL_MAX_FRACTION if self._reserved_bytes + byte_count > _LARGE_CALL_BYTES else 1
        if not self._acquire_within(byte_count, max_fraction):
            raise OverloadedError(
                f"the request does not fit the server's {self._budget.limit_bytes / 2**20:.0f} MB for open calls;"
                " try again later, send less at once, or raise max_request_megabytes"
            )

    def acquire_for_read_ahead(self, byte_count: int) -> bool:
        """Reserve `byte_count` bytes for work that can wait. Return False unless half of the budget would stay free."""
        return self._acquire_within(byte_count, _READ_AHEAD_MAX_FRACTION)

    def release(self, byte_count: int) -> None:
        """Return `byte_count` acquired bytes to the budget."""
        with self._budget.lock:
            self._add_bytes(-byte_count)

    def _acquire_within(self, byte_count: int, max_fraction: float) -> bool:
        with self._budget.lock:
            if byte_count and self._budget.used_bytes + byte_count > max_fraction * self._budget.limit_bytes:
                return False
            self._add_bytes(byte_count)
            return True

    def _add_bytes(self, byte_count: int) -> None:
        if not self._is_closed:  # a stream's reader thread can outlive its call
            self._reserved_bytes += byte_count
            self._budget.used_bytes += byte_count


_current_reservation: ContextVar[Reservation | None] = ContextVar("reservation", default=None)


def get_reservation() -> Reservation:
    """Return the current call's reservation, or an unlimited one outside a call."""
    return _current_reservation.get() or Reservation(MemoryBudget())
