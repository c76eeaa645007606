"""The HTTP server for health probes and Prometheus metrics."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from atcsense.core.network import is_loopback, parse_address
from atcsense.core.settings import Settings, has_bearer_token
from atcsense.errors import InputError

_log = logging.getLogger(__name__)
_SHUTDOWN_POLL_INTERVAL_SECONDS = 3600


class AdminServer(ThreadingHTTPServer):
    """Serves /healthz, /readyz and /metrics in a daemon thread.

    Probes need no authentication. Unless `address` is loopback, /metrics needs the token or a client certificate, as
    gRPC does. The constructor raises InputError if it cannot bind `address` or load the certificates.
    """

    def __init__(
        self,
        address: str,
        settings: Settings,
        is_ready: Callable[[], bool],
        is_healthy: Callable[[], bool] = lambda: True,
    ) -> None:
        self.settings = settings
        self.is_ready = is_ready
        self.is_healthy = is_healthy
        self.is_private = is_loopback(address)
        """Whether only this host can connect."""
        host, port = parse_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _AdminHandler)
            if settings.tls_cert:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(settings.tls_cert, settings.tls_key)
                if settings.tls_client_ca:
                    context.verify_mode = ssl.CERT_OPTIONAL
                    context.load_verify_locations(settings.tls_client_ca)
                self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        except OSError as error:
            raise InputError(f"cannot serve HTTP on {address}: {error.strerror}") from error
        threading.Thread(
            target=self.serve_forever, args=[_SHUTDOWN_POLL_INTERVAL_SECONDS], name="admin", daemon=True
        ).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Log the exception at debug level, instead of printing it."""
        _log.debug("an HTTP request failed", exc_info=True)


class _AdminHandler(BaseHTTPRequestHandler):
    server: AdminServer
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                self._send_reply(HTTPStatus.OK if self.server.is_healthy() else HTTPStatus.SERVICE_UNAVAILABLE)
            case "/readyz":
                self._send_reply(HTTPStatus.OK if self.server.is_ready() else HTTPStatus.SERVICE_UNAVAILABLE)
            case "/metrics" if self._is_authorised():
                self._send_reply(HTTPStatus.OK, generate_latest())
            case "/metrics":
                self._send_reply(HTTPStatus.UNAUTHORIZED)
            case _:
                self._send_reply(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because probes would fill the log."""

    def _is_authorised(self) -> bool:
        token = self.server.settings.token
        has_certificate = isinstance(self.connection, ssl.SSLSocket) and bool(self.connection.getpeercert())
        if self.server.is_private or has_certificate:
            return True
        return bool(token and has_bearer_token(self.headers["Authorization"], token))

    def _send_reply(self, status: HTTPStatus, body: bytes | None = None) -> None:
        body = body or f"{status.phrase}\n".encode()
        self.send_response(status)
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
