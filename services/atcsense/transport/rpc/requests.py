"""Receives, decompresses and parses a call's messages within its memory reservation."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import grpc
from google.protobuf.message import DecodeError, Message

from atcsense.errors import AtcsenseError, OverloadedError
from atcsense.serving.memory import Reservation
from atcsense.transport.rpc.message_cost import estimate_costs
from atcsense.transport.rpc.read_guard import ReadGuard

# gzip and zlib. As protobuf these would be an invalid wire type and an integer in field 15, which no request has.
_COMPRESSED_PREFIXES = b"\x1f", b"\x78"
_AUTODETECT_HEADER_WBITS = 32 + zlib.MAX_WBITS
_INFLATE_STEP_BYTES = 2**20
_INPUT_SLICE_BYTES = 2**16
_MAX_SMALL_MESSAGE_BYTES = 2**16
_OVERLOAD_MESSAGE = "too many large messages are arriving at once; try again later, or raise max_request_megabytes"


class RequestReader:
    """An iterator of `request_type`. Raises OverloadedError for a message that does not fit `reservation`.

    The first message stays reserved until the call ends, and each later one until the next is requested.
    """

    def __init__(
        self,
        raw_messages: Iterator[bytes],
        request_type: type[Message],
        context: grpc.ServicerContext,
        reservation: Reservation,
        guard: ReadGuard,
        max_message_bytes: int,
        is_stream: bool,
    ) -> None:
        self._raw_messages = raw_messages
        self._request_type = request_type
        self._context = context
        self._reservation = reservation
        self._guard = guard
        self._max_message_bytes = max_message_bytes
        self._is_stream = is_stream
        self._message_count = 0
        self._message_cost = 0
        self._was_cancelled = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        if self._message_count > 1:
            self._reservation.release(self._message_cost)
        self._message_cost = 0
        try:
            request = self._parse_message(self._receive_message())
        except DecodeError, zlib.error:
            raise AtcsenseError(f"the message is not a valid {self._request_type.DESCRIPTOR.name}") from None
        self._message_count += 1
        return request

    def _receive_message(self) -> bytes:
        is_open_stream = self._is_stream and self._message_count > 0
        try:
            with self._guard.track_read(self._cancel_call, is_open_stream):
                return next(self._raw_messages)
        except grpc.RpcError, StopIteration:
            if self._was_cancelled:
                raise OverloadedError(_OVERLOAD_MESSAGE) from None
            raise

    def _cancel_call(self) -> None:
        """`abort` works only in the handler's thread, and `cancel` takes no status, so this cancels the C-core call."""
        self._was_cancelled = True
        context: Any = self._context
        context._rpc_event.call.cancel(grpc.StatusCode.RESOURCE_EXHAUSTED.value[0], _OVERLOAD_MESSAGE)

    def _parse_message(self, raw_message: bytes) -> Message:
        content = decompress_message(raw_message, self._max_message_bytes, self._reserve_bytes)
        reserved_bytes = self._message_cost  # the estimate includes the decompressed bytes
        for cost in estimate_costs(content, self._request_type.DESCRIPTOR):
            self._reserve_bytes(max(0, cost - reserved_bytes))
            reserved_bytes = max(0, reserved_bytes - cost)
        return self._request_type.FromString(bytes(content))

    def _reserve_bytes(self, byte_count: int) -> None:
        self._reservation.acquire(byte_count)
        self._message_cost += byte_count


def decompress_message(content: bytes, max_bytes: int, acquire: Callable[[int], None]) -> bytes | bytearray:
    """Return `content`, decompressed if it is compressed. `acquire` is called with the size of each new buffer.

    Raises OverloadedError past `max_bytes`, and zlib.error or DecodeError for invalid data.
    """
    if not content.startswith(_COMPRESSED_PREFIXES):
        return content
    acquire(len(content))
    decompressor = zlib.decompressobj(_AUTODETECT_HEADER_WBITS)
    output = bytearray()
    for start in range(0, len(content), _INPUT_SLICE_BYTES):  # in slices, since `unconsumed_tail` is a copy
        remaining = content[start : start + _INPUT_SLICE_BYTES]
        while block := decompressor.decompress(remaining, _INFLATE_STEP_BYTES):
            if len(output) + len(block) > max_bytes:
                raise OverloadedError(f"the decompressed message is over the limit of {max_bytes} bytes")
            acquire(len(block))
            output += block
            remaining = decompressor.unconsumed_tail
    if not decompressor.eof:
        raise DecodeError("the compressed message is truncated")
    return output


class SmallMessageDecompressor(grpc.ServerInterceptor):
    """Decompresses the requests of health and reflection, whose handlers do not use `RequestReader`."""

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        """Return the method's handler, with decompression added to its deserializer if it has one."""
        handler = continuation(handler_call_details)
        if handler is None or handler.request_deserializer is None:
            return handler

        def deserialize(content: bytes) -> Any:
            if len(content) > _MAX_SMALL_MESSAGE_BYTES:
                raise OverloadedError(f"the message is over the limit of {_MAX_SMALL_MESSAGE_BYTES} bytes")
            decompressed = decompress_message(content, _MAX_SMALL_MESSAGE_BYTES, lambda _: None)
            return handler.request_deserializer(bytes(decompressed))

        return handler._replace(request_deserializer=deserialize)
