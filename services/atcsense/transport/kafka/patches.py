"""Workarounds for kafka-python 3.0, applied to the clients that `create_client` returns and to no others.

Nothing here modifies the library's modules, classes or loggers. Source lines are those of version 3.0.13.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import google_crc32c
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError, RequestTimedOutError, SaslAuthenticationFailedError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

JOIN_TIMEOUT_SECONDS = 20
"""After this long with no assignment, a group member must replace its consumer. A rebalance may itself take 10 s.

coordinator/base.py:490 discards a join that completed between two polls, and starts another.
"""
REVOKED_PARTITION_ERRORS = KeyError, ValueError
"""What a consumer's methods raise for a partition that its I/O thread has just revoked, in place of a KafkaError.

See consumer/group.py:920, 951 and 1020, and consumer/subscription_state.py:515-519.
"""

_log = logging.getLogger(__name__)
_MIN_POLL_WAIT_SECONDS = 0.1
_WARNING_INTERVAL_SECONDS = 30
_CLOSE_TIMEOUT_SECONDS = 1


def create_client(client_class: Any, **config: Any) -> Any:
    """Return a connected producer, consumer or admin client. Raises the underlying error if it cannot connect."""
    managers: list[_ConnectionManager] = []
    # A constructor whose bootstrap fails leaves its I/O thread and sockets open (consumer/group.py:426-432,
    # admin/client.py:243-246), and an outage constructs one client for each retry.
    with ExitStack() as on_failure:

        def open_network(**network_config: Any) -> KafkaNetClient:
            selector = NetworkSelector(**network_config)
            managers.append(_ConnectionManager(selector, **network_config))
            network = KafkaNetClient(selector, managers[0])
            on_failure.callback(network.close)
            return network

        try:
            client = client_class(**config, kafka_client=open_network)
        except KafkaTimeoutError as error:
            # net/manager.py:168 raises a timeout, and only logs the cause, such as a wrong password.
            if managers and managers[0].bootstrap_error:
                raise managers[0].bootstrap_error from error
            raise
        on_failure.pop_all()
    if isinstance(client, KafkaConsumer):
        _prevent_busy_polling(client)
        _use_native_crc_in_consumer(client)
        managers[0].logs_failures = True
    elif isinstance(client, KafkaProducer):
        _use_native_crc_in_producer(client)
    return client


def subscribe_to_topic(consumer: KafkaConsumer, topic: str, listener: ConsumerRebalanceListener) -> None:
    """Subscribe to `topic`, and load its metadata before the first poll joins the group.

    Metadata that arrives after the first join starts a second rebalance (coordinator/consumer.py:201-203 and 606).
    """
    consumer.subscribe([topic], listener=listener)
    consumer.partitions_for_topic(topic)


class _ConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    """Records and logs the causes of connection failures. A consumer's `poll` hides them, and returns no records."""

    bootstrap_error: Exception | None = None
    logs_failures = False
    _next_warning_at = 0.0

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        is_new = node_id not in self._conns
        connection = super().get_connection(node_id, *arguments, **options)
        if is_new:
            connection.close_future.add_errback(self._record_failure, node_id)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive_data_before_error, transport)
        return transport

    def _record_failure(self, node_id: Any, error: Exception) -> None:
        # The deadline interrupts the last bootstrap attempt, and a disconnection follows an authentication failure.
        # Neither error may replace the more specific cause.
        is_timeout = isinstance(error, KafkaTimeoutError | RequestTimedOutError)
        if not is_timeout and not isinstance(self.bootstrap_error, SaslAuthenticationFailedError):
            self.bootstrap_error = error
        if self.logs_failures and not self.closed and time.monotonic() >= self._next_warning_at:
            self._next_warning_at = time.monotonic() + _WARNING_INTERVAL_SECONDS
            _log.warning("the connection to Kafka broker %s failed: %s; reconnecting", node_id, error)


def _receive_data_before_error(transport: Any) -> tuple[bytes, Exception | None]:
    """net/transport.py:94 drops a response that is read together with the end of the stream, such as a SASL error."""
    data, error = type(transport)._sock_recv(transport)
    if data:
        return data, None  # the next read reports the end of the stream again
    return data, error


def _prevent_busy_polling(consumer: KafkaConsumer) -> None:
    """consumer/group.py:863 caps the wait for a fetch at the time to the next heartbeat.

    That time is 0 while a heartbeat is unanswered, so `poll` spins until the request times out. Each iteration also
    adds a callback to the pending fetch (consumer/fetcher.py:258), which leaks memory. Heartbeats are sent by
    the I/O thread, so a longer wait does not delay them.
    """
    get_poll_delay = consumer._coordinator.time_to_next_poll
    consumer._coordinator.time_to_next_poll = lambda: max(_MIN_POLL_WAIT_SECONDS, get_poll_delay())


# record/util.py:120 computes CRC-32C in pure Python, which would cost as much CPU as recognition. The native package
# that it can use is LGPL. The library has no option for another, so our clients run copies of the functions involved.


def _copy_function(function: Any, **replaced_globals: Any) -> FunctionType:
    """Return a copy of `function` in which the given global names have other values."""
    return FunctionType(function.__code__, function.__globals__ | replaced_globals, argdefs=function.__defaults__)


def _compute_crc32c(data: memoryview) -> int:
    return int(google_crc32c.value(bytes(data)))


class _NativeCrcBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ()
    validate_crc = _copy_function(DefaultRecordBatch.validate_crc, calc_crc32c=_compute_crc32c)


class _NativeCrcRecords(MemoryRecords):  # type: ignore[misc]
    __slots__ = ()
    next_batch = _copy_function(MemoryRecords.next_batch, DefaultRecordBatch=_NativeCrcBatch)


class _NativeCrcBatchBuilder(DefaultRecordBatchBuilder):  # type: ignore[misc]
    __slots__ = ()
    write_header = _copy_function(DefaultRecordBatchBuilder.write_header, calc_crc32c=_compute_crc32c)


def _use_native_crc_in_consumer(consumer: KafkaConsumer) -> None:
    fetcher = consumer._fetcher
    parse_fetched_data = _copy_function(type(fetcher)._parse_fetched_data, MemoryRecords=_NativeCrcRecords)
    fetcher._parse_fetched_data = MethodType(parse_fetched_data, fetcher)


def _use_native_crc_in_producer(producer: KafkaProducer) -> None:
    """Every new batch is registered as incomplete before its header is written."""
    incomplete_batches = producer._accumulator._incomplete
    register_batch = incomplete_batches.add

    def register_with_native_crc(batch: Any) -> None:
        if isinstance(batch.records._builder, DefaultRecordBatchBuilder):
            batch.records._builder.__class__ = _NativeCrcBatchBuilder
        register_batch(batch)

    incomplete_batches.add = register_with_native_crc


class ReplaceableProducer:
    """Connects on first use, and again after `discard`.

    A producer must be discarded after any failure. producer/sender.py:559 makes a rejected record fatal to an
    idempotent producer, and line 167 then fails every later record with that record's error.
    """

    def __init__(self, create_producer: Callable[[], KafkaProducer]) -> None:
        self._create_producer = create_producer
        self._lock = threading.Lock()
        self._producer: KafkaProducer | None = None

    def get_producer(self) -> KafkaProducer:
        """Return the current producer. Raises KafkaError if a new one cannot connect."""
        with self._lock:
            if self._producer is None:
                self._producer = self._create_producer()
            return self._producer

    def discard(self, producer: KafkaProducer) -> None:
        """Close `producer` in the background, since closing blocks until its pending records time out."""
        with self._lock:
            if producer is not self._producer:
                return
            self._producer = None
        threading.Thread(target=_close_producer, args=[producer, None], name="close producer", daemon=True).start()

    def close(self) -> None:
        """Close the current producer, after a short wait for its pending records."""
        if self._producer:
            _close_producer(self._producer, _CLOSE_TIMEOUT_SECONDS)


def _close_producer(producer: KafkaProducer, timeout: float | None) -> None:
    with suppress(KafkaError):
        producer.close(timeout=timeout)
