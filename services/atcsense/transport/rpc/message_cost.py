"""Estimates the memory needed to handle a message, from its wire format and before it is parsed.

The encoded length is not a bound: an empty `Flight` is 2 bytes on the wire, and over a kilobyte once parsed and copied.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

# A field's tag is its number followed by these bits of wire type.
_WIRE_TYPE_BITS = 3
_WIRE_TYPE_MASK = 0b111
_WIRE_TYPE_VARINT = 0
_WIRE_TYPE_FIXED_64 = 1
_WIRE_TYPE_LENGTH_DELIMITED = 2
_WIRE_TYPE_FIXED_32 = 5
_FIXED_BYTES_BY_WIRE_TYPE = {_WIRE_TYPE_FIXED_64: 8, _WIRE_TYPE_FIXED_32: 4}
_MAX_VARINT_BITS = 70
_YIELD_THRESHOLD_BYTES = 2**20

_REPEATED_MESSAGE_BYTES = 1536
_REPEATED_VALUE_BYTES = 96
_SINGLE_FIELD_BYTES = 32
_PACKED_EXPANSION_FACTOR = 32  # a 1-byte varint becomes an 8-byte array element in each copy
_TEXT_COPY_COUNT = 2  # in addition to `byte_copy_count`, since contexts and flights are copied more often than audio


class CostModel(NamedTuple):
    """The peak memory of a method's handler, as a function of its request."""

    byte_copy_count: int = 3
    element_copy_count: int = 1
    fixed_bytes: int = 2**16


_COST_MODELS = {
    "RecogniseRequest": CostModel(fixed_bytes=4 * 2**20),  # the decoder, and one transmission with its features
    "HearRequest": CostModel(byte_copy_count=16),  # float samples, features, and the requests to the stages
    "ExtractRequest": CostModel(byte_copy_count=12),  # overlapping frames and their spectra
    "DecodeRequest": CostModel(byte_copy_count=4),
    "InterpretRequest": CostModel(element_copy_count=8),  # the tagger's activations for each word
    "ListenRequest": CostModel(byte_copy_count=4, fixed_bytes=0),
}


def estimate_costs(content: bytes | bytearray, descriptor: Any) -> Iterator[int]:
    """Yield byte counts whose sum is the estimate for `content`, so that the caller can stop early.

    Raises DecodeError if `content` is not in the proto3 wire format.
    """
    model = _COST_MODELS.get(descriptor.name, CostModel())
    cost = model.fixed_bytes + model.byte_copy_count * len(content)
    position = 0
    message_stack = [(_get_fields(descriptor), len(content))]  # each enclosing message's fields and end position
    while position < len(content):
        if cost >= _YIELD_THRESHOLD_BYTES:
            yield cost
            cost = 0
        while position >= message_stack[-1][1]:
            message_stack.pop()
        tag, position = _read_varint(content, position)
        wire_type = tag & _WIRE_TYPE_MASK
        length, position = _read_length(content, position, wire_type)
        field = message_stack[-1][0].get(tag >> _WIRE_TYPE_BITS)
        cost += model.element_copy_count * _get_field_cost(field, length)
        if field and field.message_type and wire_type == _WIRE_TYPE_LENGTH_DELIMITED:
            message_stack.append((_get_fields(field.message_type), position + length))
        else:
            position += length
    yield cost


@cache
def _get_fields(descriptor: Any) -> dict[int, Any]:
    return dict(descriptor.fields_by_number)


def _get_field_cost(field: Any, length: int) -> int:
    if field is None:
        return _SINGLE_FIELD_BYTES
    if field.type == FieldDescriptor.TYPE_MESSAGE:
        return _REPEATED_MESSAGE_BYTES if field.is_repeated else _REPEATED_VALUE_BYTES
    overhead = _REPEATED_VALUE_BYTES if field.is_repeated else _SINGLE_FIELD_BYTES
    if field.type == FieldDescriptor.TYPE_STRING:
        return overhead + _TEXT_COPY_COUNT * length
    if field.is_repeated:
        return overhead + _PACKED_EXPANSION_FACTOR * length
    return overhead


def _read_length(content: bytes | bytearray, position: int, wire_type: int) -> tuple[int, int]:
    """Return the length and the position of the field's payload. A varint is skipped, and has length 0."""
    if wire_type == _WIRE_TYPE_LENGTH_DELIMITED:
        return _read_varint(content, position)
    if wire_type == _WIRE_TYPE_VARINT:
        return 0, _read_varint(content, position)[1]
    if wire_type not in _FIXED_BYTES_BY_WIRE_TYPE:
        raise DecodeError(f"wire type {wire_type} is not in proto3")
    return _FIXED_BYTES_BY_WIRE_TYPE[wire_type], position


def _read_varint(content: bytes | bytearray, position: int) -> tuple[int, int]:
    """Return the value of the varint at `position`, and the position after it."""
    value = 0
    shift = 0
    while position < len(content) and shift < _MAX_VARINT_BITS:
        byte = content[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise DecodeError("a varint is truncated or too long")
