"""The gRPC server of any one service. It adds admission limits, status codes, deadlines and tracing to each call."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
import psutil
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from atcsense.core.network import is_loopback
from atcsense.core.settings import Settings
from atcsense.errors import AccessError, AtcsenseError, InputError, OverloadedError, UnavailableError
from atcsense.serving.deadline import bind_caller
from atcsense.serving.memory import MemoryBudget, Reservation
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.traces import Headers, start_span
from atcsense.transport.rpc.contract import (
    BUNDLE_HEADER,
    MAX_MESSAGE_BYTES,
    SERVICES,
    encode_header_value,
    get_handler_name,
    get_status_code,
)
from atcsense.transport.rpc.health import IsolatedHealthServicer
from atcsense.transport.rpc.read_guard import ReadGuard, get_container_limit
from atcsense.transport.rpc.requests import RequestReader, SmallMessageDecompressor
from atcsense.transport.rpc.security import TokenInterceptor, create_server_credentials

_log = logging.getLogger(__name__)
_SPARE_THREAD_COUNT = 32  # rejecting a call that is over the limit also takes a thread
_MAX_STATUS_DETAILS_LENGTH = 1000  # clients reject a status of over 8 kB
_DRAIN_POLL_INTERVAL_SECONDS = 0.05
_RESPONSE_FLUSH_TIMEOUT_SECONDS = 1
_BUDGET_MEGABYTES = 384
# These have half of the gateway's memory in the chart, and their largest request is 300 s of samples, 9.6 MB.
_SMALL_SERVICES = {"features", "understanding"}
_SMALL_SERVICE_MAX_MESSAGE_BYTES = 16 * 2**20
# The data that gRPC buffers for a stream that is not being read. It enlarges the window while a read is pending.
_FLOW_CONTROL_WINDOW_BYTES = 2**17
_STREAM_RESERVATION_BYTES = 2 * _FLOW_CONTROL_WINDOW_BYTES
_SERVER_OPTIONS = {
    "grpc.per_message_decompression": 0,  # `RequestReader` decompresses, within the memory budget
    "grpc.so_reuseport": 0,  # a second server on the same port is a misconfiguration, and must fail to start
    "grpc.enable_channelz": 0,
    # The window is fixed, since probing for its best size costs a ping for every few chunks.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": _FLOW_CONTROL_WINDOW_BYTES,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 5000,
    "grpc.http2.max_pings_without_data": 0,
    # Clients reconnect at this age, and so discover new replicas. Their open streams continue.
    "grpc.max_connection_age_ms": 30_000,
}


class _CallLimiter:
    """A context manager that counts active calls, and raises OverloadedError for a call over `limit`."""

    def __init__(self, limit: int, description: str, setting_name: str) -> None:
        self.active_count = 0
        self._limit = limit
        self._lock = threading.Lock()
        self._error_message = (
            f"the server is at its limit of {limit} {description}; try again later, or raise {setting_name}"
        )

    def __enter__(self) -> None:
        with self._lock:
            if self.active_count >= self._limit:
                raise OverloadedError(self._error_message)
            self.active_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self.active_count -= 1


class Server:
    """Serves `servicer` as the service `SERVICES[service_name]`, with health checks and reflection.

    `servicer` has one method for each RPC, named in snake case. A unary method takes the request. A streaming method
    also takes the call's context. If `bundle_id` is given, callers that run another bundle are rejected.
    """

    def __init__(self, service_name: str, servicer: object, settings: Settings, bundle_id: str | None = None) -> None:
        self._servicer = servicer
        self._settings = settings
        self._bundle_header = encode_header_value(bundle_id) if bundle_id else None
        self._stream_limiter = _CallLimiter(settings.max_streams, "open streams", "max_streams")
        self._call_limiter = _CallLimiter(settings.max_calls, "calls at once", "max_calls")
        is_small = service_name in _SMALL_SERVICES
        self._max_message_bytes = _SMALL_SERVICE_MAX_MESSAGE_BYTES if is_small else MAX_MESSAGE_BYTES
        default_megabytes = _BUDGET_MEGABYTES // 2 if is_small else _BUDGET_MEGABYTES
        budget_bytes = (settings.max_request_megabytes or default_megabytes) * 2**20
        self._budget = MemoryBudget(budget_bytes)
        self._guard = ReadGuard(budget_bytes, get_container_limit())
        self._stopped = threading.Event()
        metrics.queue_depth.add_source(self._get_queue_depths)

        token_interceptors = [TokenInterceptor(settings.token)] if settings.token else []
        self._server = grpc.server(
            ThreadPoolExecutor(settings.max_streams + settings.max_calls + _SPARE_THREAD_COUNT, "rpc"),
            interceptors=[*token_interceptors, SmallMessageDecompressor()],
            options=[*_SERVER_OPTIONS.items(), ("grpc.max_receive_message_length", self._max_message_bytes)],
        )
        service = SERVICES[service_name]
        handlers = {method.name: self._build_handler(method) for method in service.methods}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])
        self._health = IsolatedHealthServicer()
        self._health.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(
            [service.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server
        )

    def start(self) -> str:
        """Start serving, and return the bound HOST:PORT. Raises InputError if the address cannot be bound."""
        address = self._settings.listen
        credentials = create_server_credentials(self._settings)
        try:
            if credentials:
                port = self._server.add_secure_port(address, credentials)
            else:
                port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise InputError(f"cannot listen on {address}: it is in use, or is not a local address") from error
        if not credentials and not is_loopback(address):
            _log.warning("serving without TLS, so audio and the token cross the network unencrypted")
        process = psutil.Process()
        run_guard = partial(self._guard.run, lambda: process.memory_info().rss, self._stopped)
        threading.Thread(target=run_guard, name="read guard", daemon=True).start()
        self._server.start()
        host = address.rpartition(":")[0]
        return f"{host}:{port}"

    def drain(self) -> None:
        """Reject new calls, wait up to `drain_seconds` for the open ones to finish, and stop."""
        self._health.enter_graceful_shutdown()
        server_stopped = self._server.stop(self._settings.drain_seconds)
        deadline = time.monotonic() + self._settings.drain_seconds
        while (self._stream_limiter.active_count or self._call_limiter.active_count) and time.monotonic() < deadline:
            time.sleep(_DRAIN_POLL_INTERVAL_SECONDS)
        # The last responses may still be in transit. The wait is short, since health watch streams never end.
        server_stopped.wait(_RESPONSE_FLUSH_TIMEOUT_SECONDS)
        self._server.stop(0).wait()
        self._stopped.set()

    def _get_queue_depths(self) -> dict[str, int]:
        return {
            "streams": self._stream_limiter.active_count,
            "calls": self._call_limiter.active_count,
            "request_bytes": self._budget.used_bytes,
        }

    def _build_handler(self, method: MethodDescriptor) -> grpc.RpcMethodHandler[Any, Any]:
        """Every method is registered as client-streaming, so that a call is admitted before its message is read."""
        servicer_method: Callable[..., Any] = getattr(self._servicer, get_handler_name(method))
        request_type = GetMessageClass(method.input_type)

        def create_reader(
            raw_messages: Iterator[bytes], context: grpc.ServicerContext, reservation: Reservation
        ) -> RequestReader:
            return RequestReader(
                raw_messages,
                request_type,
                context,
                reservation,
                self._guard,
                self._max_message_bytes,
                method.client_streaming,
            )

        def handle_unary_call(raw_messages: Iterator[bytes], context: grpc.ServicerContext) -> Any:
            start_time = time.perf_counter()
            headers = get_call_headers(context)
            with (
                _report_status(method.name, context),
                self._call_limiter,
                Reservation(self._budget) as reservation,
                bind_caller(context),
                start_span(method.name, headers),
            ):
                self._check_bundle(headers)
                response = servicer_method(_read_first_request(create_reader(raw_messages, context, reservation)))
            metrics.call_duration.record(time.perf_counter() - start_time, {"method": method.name})
            return response

        def handle_stream(raw_messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Message]:
            with _report_status(method.name, context), self._stream_limiter, Reservation(self._budget) as reservation:
                reservation.acquire(_STREAM_RESERVATION_BYTES)
                reader = create_reader(raw_messages, context, reservation)
                yield from servicer_method(reader if method.client_streaming else _read_first_request(reader), context)

        serialize = GetMessageClass(method.output_type).SerializeToString
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(handle_stream, response_serializer=serialize)
        return grpc.stream_unary_rpc_method_handler(handle_unary_call, response_serializer=serialize)

    def _check_bundle(self, headers: Headers) -> None:
        """Raise UnavailableError, which is retried, since another replica may run the caller's bundle in an upgrade."""
        caller_bundle = headers.get(BUNDLE_HEADER, self._bundle_header)
        if self._bundle_header and caller_bundle != self._bundle_header:
            raise UnavailableError(
                f"the service runs the bundle {self._bundle_header}, but its caller runs {caller_bundle}"
            )


def get_call_headers(context: grpc.ServicerContext) -> Headers:
    """Return the call's request headers, without the binary ones."""
    return {name: value for name, value in context.invocation_metadata() if isinstance(value, str)}


def _read_first_request(reader: RequestReader) -> Message:
    request = next(reader, None)
    if request is None:
        raise InputError("the call has no request message")
    return request


@contextmanager
def _report_status(method_name: str, context: grpc.ServicerContext) -> Iterator[None]:
    """Count the call by its status, and abort it with the status code of any exception that the block raises."""
    status = grpc.StatusCode.OK
    details = ""
    try:
        yield
    except AccessError as error:  # another service rejected this server's credentials, which the caller cannot fix
        status = grpc.StatusCode.UNAVAILABLE
        details = str(error)
    except AtcsenseError as error:
        status = get_status_code(error)
        details = str(error)
    except grpc.RpcError:  # reading a request raises this after the caller has disconnected
        status = grpc.StatusCode.CANCELLED
    except Exception as error:
        _log.exception("a call failed", extra={"method": method_name})
        status = grpc.StatusCode.INTERNAL
        details = f"internal error in the server ({type(error).__name__}); see its log"
    finally:
        metrics.calls.add(1, {"method": method_name, "status": status.name})
    if status != grpc.StatusCode.OK:
        context.abort(status, details[:_MAX_STATUS_DETAILS_LENGTH])
