"""Propagates a call's deadline and cancellation to the code that runs on its behalf."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from math import inf
from typing import Protocol
from weakref import WeakKeyDictionary

from atcsense.core.types import Seconds
from atcsense.errors import DeadlineError


class Caller(Protocol):
    """The subset of `grpc.ServicerContext` that describes the lifetime of a call."""

    def is_active(self) -> bool:
        """Return whether the call is still in progress."""

    def time_remaining(self) -> Seconds | None:
        """Return the time until the call's deadline, or None if it has no deadline."""

    def add_callback(self, callback: Callable[[], None]) -> bool:
        """Register `callback` to run when the call ends for any reason. Return False if it has already ended."""


_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
# gRPC cannot remove a callback, so each caller gets a single gRPC callback, which runs the caller's current set.
_callbacks: WeakKeyDictionary[Caller, set[Callable[[], object]]] = WeakKeyDictionary()
_callbacks_lock = threading.Lock()


@contextmanager
def bind_caller(caller: Caller) -> Iterator[None]:
    """Make `caller` the current caller for the duration of the block."""
    token = _caller.set(caller)
    try:
        yield
    finally:
        _caller.reset(token)


def has_caller() -> bool:
    """Return whether this thread runs on behalf of a call that can be cancelled."""
    return _caller.get() is not None


@contextmanager
def call_on_cancel(callback: Callable[[], object]) -> Iterator[None]:
    """Run `callback`, possibly twice and on any thread, if the current call ends before the block does."""
    caller = _caller.get()
    if caller is None:
        yield
        return
    with _callbacks_lock:
        if caller not in _callbacks:
            _callbacks[caller] = set()
            caller.add_callback(partial(_run_callbacks, _callbacks[caller]))
        callbacks = _callbacks[caller]
        callbacks.add(callback)
    try:
        if not caller.is_active():
            callback()
        yield
    finally:
        callbacks.discard(callback)


def _run_callbacks(callbacks: set[Callable[[], object]]) -> None:
    for callback in callbacks.copy():
        callback()


def get_remaining_timeout(max_timeout: Seconds) -> Seconds:
    """Return the timeout for a downstream call: `max_timeout`, or the time to the caller's deadline if that is less.

    Raise DeadlineError if the current call was cancelled or its deadline has passed.
    """
    caller = _caller.get()
    if caller is None:
        return max_timeout
    remaining_seconds = caller.time_remaining()
    if not caller.is_active() or remaining_seconds == 0:
        raise DeadlineError("the call was cancelled, or its deadline passed")
    return max_timeout if remaining_seconds is None else min(max_timeout, remaining_seconds)


def raise_if_deadline_exceeded() -> None:
    """Raise DeadlineError if the current call was cancelled or its deadline has passed."""
    get_remaining_timeout(inf)
