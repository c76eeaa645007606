"""A gRPC client connection, with load balancing, retries, deadlines, credentials and error translation."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from typing import Any, cast

import grpc
from google.protobuf.message import Message

from atcsense.core.network import parse_address
from atcsense.core.types import Seconds
from atcsense.errors import AtcsenseError, DeadlineError, InputError
from atcsense.serving.deadline import call_on_cancel, get_remaining_timeout, has_caller
from atcsense.serving.telemetry.traces import get_trace_headers
from atcsense.transport.rpc.contract import (
    BUNDLE_HEADER,
    MAX_MESSAGE_BYTES,
    METHODS_BY_REQUEST,
    build_error,
    encode_header_value,
    get_method_path,
)
from atcsense.transport.rpc.security import Credentials

CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.lb_policy_name": "round_robin",
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.per_rpc_retry_buffer_size": 4 * 2**20,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    "grpc.keepalive_time_ms": 20_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.service_config_disable_resolution": 1,  # its DNS query would only delay the connection
    "grpc.enable_channelz": 0,
    "grpc.enable_http_proxy": 0,
}

_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_SERVICE_CONFIG = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRY_POLICY}]})
_REQUEST_ERROR_CODES = {grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND, grpc.StatusCode.OUT_OF_RANGE}


def build_target(addresses: str) -> str:
    """Return the gRPC target for one HOST:PORT, or for a comma-separated list of IP:PORT.

    A host name may resolve to many replicas. Raises InputError if `addresses` has neither form.
    """
    address_list = [address.strip() for address in addresses.split(",")]
    try:
        hosts = [parse_address(address)[0] for address in address_list]
    except ValueError as error:
        raise InputError(f"{addresses!r}: {error}") from None
    if len(address_list) == 1:
        return f"dns:///{address_list[0]}"
    try:
        (ip_version,) = {ip_address(host).version for host in hosts}
    except ValueError:
        raise InputError(
            f"{addresses!r}: list replicas all by IPv4 or all by IPv6, or specify one name for all"
        ) from None
    return f"ipv{ip_version}:{','.join(address_list)}"


class Connection:
    """A channel to the replicas of one service. The type of each request selects the RPC method.

    `name` identifies the service in error messages. A replica that runs a bundle other than `bundle_id` rejects calls.
    """

    def __init__(
        self,
        name: str,
        addresses: str,
        credentials: Credentials,
        bundle_id: str | None = None,
        enable_retries: bool = True,
    ) -> None:
        self._description = f"{name} at {addresses}"
        retry_option = ("grpc.service_config", _SERVICE_CONFIG) if enable_retries else ("grpc.enable_retries", 0)
        options = [*CHANNEL_OPTIONS.items(), retry_option]
        channel_credentials = credentials.create_channel_credentials()
        if channel_credentials:
            self.channel = grpc.secure_channel(build_target(addresses), channel_credentials, options)
        else:
            self.channel = grpc.insecure_channel(build_target(addresses), options)
        self._headers: list[tuple[str, str]] = []
        authorization = credentials.get_authorization_header()
        if authorization:
            self._headers.append(("authorization", authorization))
        if bundle_id:
            self._headers.append((BUNDLE_HEADER, encode_header_value(bundle_id)))

    def close(self) -> None:
        """Close the channel, which cancels its open calls."""
        self.channel.close()

    def call[Response: Message](self, request: Message, response_type: type[Response], timeout: Seconds) -> Response:
        """Make a unary call and return its response. Raises the AtcsenseError that corresponds to a failure's status.

        Inside an RPC handler, the call inherits the deadline and the cancellation of the handler's own call.
        """
        content = request.SerializeToString()
        if len(content) > MAX_MESSAGE_BYTES:
            raise InputError(f"the request is over the limit of {MAX_MESSAGE_BYTES // 2**20} MB; send it as a stream")
        path = _get_path_for_request(type(request))
        method: Any = self.channel.unary_unary(path, response_deserializer=response_type.FromString)
        with self.translate_errors():
            if not has_caller():  # a blocking call needs no polling thread
                return cast(Response, method(content, get_remaining_timeout(timeout), self._build_metadata()))
            future = method.future(content, get_remaining_timeout(timeout), self._build_metadata())
            with call_on_cancel(future.cancel):
                # Raising the future would make a reference cycle that keeps the request until a garbage collection.
                rpc_error = future.exception()
                if rpc_error:
                    raise self._convert_error(rpc_error)
                return cast(Response, future.result())

    def open_stream(
        self, request_type: type[Message], requests: Message | Iterator[Message], response_type: type[Message]
    ) -> Any:
        """Start a server-streaming call, and return gRPC's call object. Iterate it inside `translate_errors`."""
        create_method: Any = self.channel.unary_stream if isinstance(requests, Message) else self.channel.stream_stream
        path = _get_path_for_request(request_type)
        method = create_method(path, request_type.SerializeToString, response_type.FromString)
        return method(requests, metadata=self._build_metadata())

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the gRPC errors of the block to AtcsenseError."""
        try:
            yield
        except grpc.FutureCancelledError:
            raise DeadlineError(f"{self._description}: the call was cancelled") from None
        except grpc.RpcError as error:
            raise self._convert_error(error) from None

    def _convert_error(self, error: grpc.RpcError) -> AtcsenseError:
        prefix = "" if error.code() in _REQUEST_ERROR_CODES else f"{self._description}: "
        return build_error(error.code(), f"{prefix}{error.details()}")

    def _build_metadata(self) -> tuple[tuple[str, str], ...]:
        return (*self._headers, *get_trace_headers().items())


def _get_path_for_request(request_type: type[Message]) -> str:
    return get_method_path(METHODS_BY_REQUEST[request_type.DESCRIPTOR.name])
