"""Definitions that gRPC clients and servers share: methods, limits, headers, and the status code of each error."""

import re
from string import punctuation
from urllib.parse import quote
from uuid import uuid4

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode

from atcsense.errors import (
    AccessError,
    AtcsenseError,
    CursorError,
    DeadlineError,
    InputError,
    ModelError,
    NotFoundError,
    OverloadedError,
    UnavailableError,
)
from atcsense.v1 import gateway_pb2, stages_pb2

MAX_MESSAGE_BYTES = 64 * 2**20
BUNDLE_HEADER = "atcsense-bundle"

SERVICES = {
    name.removesuffix("Service").lower(): service
    for file in (gateway_pb2.DESCRIPTOR, stages_pb2.DESCRIPTOR)
    for name, service in file.services_by_name.items()
}
"""The service descriptors by short name, such as "gateway"."""
METHODS_BY_REQUEST = {method.input_type.name: method for service in SERVICES.values() for method in service.methods}
"""The method descriptors by the name of their request type."""

_RANDOM_ID_LENGTH = 20
# The first match is used, so each class precedes its base classes.
_STATUS_BY_ERROR_TYPE: dict[type[AtcsenseError], StatusCode] = {
    InputError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    CursorError: StatusCode.OUT_OF_RANGE,
    AccessError: StatusCode.UNAUTHENTICATED,
    ModelError: StatusCode.FAILED_PRECONDITION,
    OverloadedError: StatusCode.RESOURCE_EXHAUSTED,
    DeadlineError: StatusCode.DEADLINE_EXCEEDED,
    UnavailableError: StatusCode.UNAVAILABLE,
    AtcsenseError: StatusCode.INTERNAL,
}
_ERROR_TYPE_BY_STATUS = {status: error_type for error_type, status in _STATUS_BY_ERROR_TYPE.items()} | {
    StatusCode.CANCELLED: UnavailableError,  # a server that shuts down cancels its open calls
    StatusCode.UNIMPLEMENTED: UnavailableError,  # the address belongs to another service
    StatusCode.PERMISSION_DENIED: AccessError,
}


def get_status_code(error: AtcsenseError) -> StatusCode:
    """Return the status code that a server sends for `error`."""
    return next(status for error_type, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type))


def build_error(status: StatusCode, message: str) -> AtcsenseError:
    """Return the error that a client raises for `status`."""
    return _ERROR_TYPE_BY_STATUS.get(status, AtcsenseError)(message)


def encode_header_value(text: str) -> str:
    """Return `text` percent-encoded. A header allows only printable ASCII, and a bundle may have any name."""
    return quote(text, safe=f" {punctuation}")


def get_method_path(method: MethodDescriptor) -> str:
    """Return the HTTP/2 path of `method`."""
    return f"/{method.containing_service.full_name}/{method.name}"


def get_handler_name(method: MethodDescriptor) -> str:
    """Return the name of the servicer method that handles `method`, which is the RPC name in snake case."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", method.name).lower()


def choose_event_id(requested_id: str, has_time: bool) -> str:
    """Return the id for an Understand request, or "" if the pipeline can derive one from the text and its time.

    A request with no id and no time gets a random id, since two transmissions may have the same text.
    """
    if requested_id or has_time:
        return requested_id
    return uuid4().hex[:_RANDOM_ID_LENGTH]
