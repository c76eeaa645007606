"""An in-memory queue that delivers items in order, and buffers them during an outage."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import NamedTuple

from atcsense.core.retry import TRANSIENT_ERRORS, retry_unexpected_errors
from atcsense.core.types import Seconds
from atcsense.errors import AtcsenseError, InputError, OverloadedError
from atcsense.serving.deadline import raise_if_deadline_exceeded
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import Headers, get_trace_headers

MAX_PENDING_ITEMS = 20_000
MAX_PENDING_BYTES = 128 * 2**20

type DeliveryFuture = Future[None]
"""Completes when its item is delivered, or with an AtcsenseError when the destination rejects the item."""

_log = logging.getLogger(__name__)
_MAX_BATCH_SIZE = 200
_DELIVERY_WAIT_SECONDS = 1.0


class _Entry[Item](NamedTuple):
    item: Item
    trace_headers: Headers
    future: DeliveryFuture
    enqueue_time: float
    size_bytes: int


class DeliveryQueue[Item]:
    """Passes batches of items to `deliver` in a background thread. `name` is a plural noun, for errors and metrics.

    `deliver` must return only when its whole batch is stored or dead-lettered, and must tolerate repeated items.
    """

    def __init__(self, name: str, deliver: Callable[[Sequence[tuple[Item, Headers]]], None]) -> None:
        self._name = name
        self._deliver = deliver
        self._pending: deque[_Entry[Item]] = deque()
        self._pending_bytes = 0
        self._condition = threading.Condition()
        self._stopped = threading.Event()
        threading.Thread(target=self._run_delivery_loop, name=name, daemon=True).start()
        metrics.queue_depth.add_source(lambda: {name: len(self._pending)})

    def enqueue(self, item: Item, size_bytes: int = 0) -> DeliveryFuture:
        """Append `item`, and return its future. `size_bytes` is the size of an attachment, such as audio.

        Raise OverloadedError if `MAX_PENDING_ITEMS` items or `MAX_PENDING_BYTES` of attachments are queued.
        """
        with self._condition:
            if len(self._pending) >= MAX_PENDING_ITEMS or self._pending_bytes >= MAX_PENDING_BYTES:
                raise OverloadedError(
                    f"{len(self._pending)} {self._name} wait for Kafka or the follow service, which is down"
                )
            future: DeliveryFuture = Future()
            self._pending.append(_Entry(item, get_trace_headers(), future, time.monotonic(), size_bytes))
            self._pending_bytes += size_bytes
            self._condition.notify_all()
            return future

    def has_delivered(self, *futures: DeliveryFuture) -> bool:
        """Return whether the items of all `futures` are delivered. Raise AtcsenseError if one was rejected.

        Block at most until the oldest item is `_DELIVERY_WAIT_SECONDS` old, so that an outage causes no delay.
        """
        with self._condition:
            if self._pending:
                timeout = self._pending[0].enqueue_time + _DELIVERY_WAIT_SECONDS - time.monotonic()
                self._condition.wait_for(lambda: all(future.done() for future in futures), timeout)
            completed = [future for future in futures if future.done()]
        for future in completed:
            future.result()
        return len(completed) == len(futures)

    def close(self, timeout: Seconds = 4) -> None:
        """Wait up to `timeout` for an empty queue, then stop retrying. Undelivered items' futures stay pending."""
        with self._condition:
            if not self._condition.wait_for(lambda: not self._pending, timeout):
                _log.error("%d unacknowledged %s could not be delivered before exit", len(self._pending), self._name)
            self._stopped.set()
            self._condition.notify_all()

    def _run_delivery_loop(self) -> None:
        try:
            while batch := self._wait_for_batch():
                self._deliver_batch(batch)
        except TRANSIENT_ERRORS:  # raised only after `close`
            return

    def _wait_for_batch(self) -> list[_Entry[Item]]:
        with self._condition:
            self._condition.wait_for(lambda: self._pending or self._stopped.is_set())
            return list(islice(self._pending, _MAX_BATCH_SIZE))

    def _deliver_batch(self, batch: Sequence[_Entry[Item]]) -> None:
        """Bisect a rejected batch, so that only an item that is rejected alone fails."""
        try:
            retry_unexpected_errors(partial(self._call_destination, batch), self._stopped)
        except TRANSIENT_ERRORS:
            raise
        except Exception as error:
            if len(batch) > 1:
                middle = len(batch) // 2
                self._deliver_batch(batch[:middle])
                self._deliver_batch(batch[middle:])
                return
            is_expected = isinstance(error, AtcsenseError)
            cause = str(error) if is_expected else type(error).__name__
            message = f"one of the {self._name} was rejected and is not stored: {cause}"
            _log.error("%s", message, exc_info=not is_expected)
            self._complete_batch(batch, AtcsenseError(message))
        else:
            self._complete_batch(batch, None)

    def _call_destination(self, batch: Sequence[_Entry[Item]]) -> None:
        try:
            self._deliver([(entry.item, entry.trace_headers) for entry in batch])
        except OverloadedError as error:
            if len(batch) > 1:  # the batch may exceed the destination's size limit, so it is bisected, not retried
                raise InputError(str(error)) from error
            raise

    def _complete_batch(self, batch: Sequence[_Entry[Item]], error: AtcsenseError | None) -> None:
        with self._condition:
            for entry in batch:
                self._pending.popleft()
                self._pending_bytes -= entry.size_bytes
                if error:
                    entry.future.set_exception(error)
                else:
                    entry.future.set_result(None)
            self._condition.notify_all()


class WriteThroughQueue[Item](DeliveryQueue[Item]):
    """A DeliveryQueue to the server's own archive. A caller waits for its items, and gets an error during an outage.

    That error is always OverloadedError, which tells `ingest` that its transmission has not crashed the server.
    """

    _outage_message = ""

    def enqueue(self, item: Item, size_bytes: int = 0) -> DeliveryFuture:
        """As in `DeliveryQueue`. Also raise OverloadedError while the destination is failing."""
        self._raise_if_failing()
        return super().enqueue(item, size_bytes)

    def has_delivered(self, *futures: DeliveryFuture) -> bool:
        """Block until the items of all `futures` are delivered, and return True.

        Raise OverloadedError if the destination is failing, and AtcsenseError if an item was rejected.
        """
        with self._condition:
            for future in futures:
                while not future.done():
                    self._raise_if_failing()
                    raise_if_deadline_exceeded()
                    self._condition.wait(_DELIVERY_WAIT_SECONDS)
                future.result()
        return True

    def _raise_if_failing(self) -> None:
        if self._outage_message:
            raise OverloadedError(self._outage_message)

    def _call_destination(self, batch: Sequence[_Entry[Item]]) -> None:
        outage_message = ""
        try:
            self._deliver([(entry.item, entry.trace_headers) for entry in batch])
        except TRANSIENT_ERRORS as error:
            outage_message = str(error)
            raise
        finally:
            with self._condition:
                self._outage_message = outage_message
                self._condition.notify_all()
