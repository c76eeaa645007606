"""TLS and token authentication for gRPC clients and servers."""

import ssl
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import grpc
from pydantic import SecretStr

from atcsense.core.network import is_loopback
from atcsense.core.settings import Settings, has_bearer_token, normalise_token
from atcsense.errors import InputError
from atcsense.serving.telemetry import metrics

_HEALTH_METHOD_PREFIX = "/grpc.health.v1.Health/"


@dataclass(frozen=True)
class Credentials:
    """A client's bearer token and PEM files.

    TLS is used if `tls` is true or any PEM file is given. Without `ca`, public certificate authorities are trusted.
    """

    token: str | None = field(default=None, repr=False)
    ca: Path | str | None = None
    cert: Path | str | None = None
    key: Path | str | None = None
    tls: bool = False

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the credentials that `settings` configures."""
        token = settings.token.get_secret_value() if settings.token else None
        return cls(token, settings.tls_ca, settings.tls_cert, settings.tls_key, settings.tls)

    def get_authorization_header(self) -> str | None:
        """Return the value of the `authorization` header, or None if there is no token.

        Raises InputError for an invalid token. gRPC would reject it too, but its error would print the token.
        """
        if not self.token:
            return None
        try:
            return f"Bearer {normalise_token(self.token)}"
        except ValueError as error:
            raise InputError(f"the token {error}") from None

    def create_channel_credentials(self) -> grpc.ChannelCredentials | None:
        """Return the TLS credentials for a channel, or None without TLS. Raises InputError for invalid PEM files."""
        if bool(self.cert) != bool(self.key):  # gRPC would abort the process
            raise InputError("set both cert and key, or neither; one PEM file may be both")
        if not (self.tls or self.ca or self.cert):
            return None
        create_tls_context(self.ca, self.cert, self.key)
        return grpc.ssl_channel_credentials(_read_pem(self.ca), _read_pem(self.key), _read_pem(self.cert))


def create_tls_context(ca: Path | str | None, cert: Path | str | None, key: Path | str | None) -> ssl.SSLContext:
    """Return a client TLS context. Raises InputError for an invalid PEM file.

    This also validates gRPC's PEM files at startup, since gRPC itself would only fail each handshake.
    """
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InputError(f"{ca}: not a readable PEM file of certificates") from error
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise InputError(f"{cert} and {key}: not a PEM certificate and its matching key, with no passphrase") from error
    return context


def check_exposure(settings: Settings) -> None:
    """Raise InputError if the server would accept unauthenticated calls from other hosts."""
    if not (is_loopback(settings.listen) or settings.token or settings.tls_client_ca):
        raise InputError(
            f"{settings.listen} would accept unauthenticated calls; set ATCSENSE_TOKEN, or --tls-client-ca (mutual TLS)"
        )


def create_server_credentials(settings: Settings) -> grpc.ServerCredentials | None:
    """Return the TLS credentials for a server, or None without TLS. Raises InputError for invalid PEM files."""
    if not (settings.tls_cert and settings.tls_key):
        return None
    create_tls_context(settings.tls_client_ca, settings.tls_cert, settings.tls_key)
    key_and_certificate = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
    return grpc.ssl_server_credentials(
        [key_and_certificate],
        root_certificates=_read_pem(settings.tls_client_ca),
        require_client_auth=bool(settings.tls_client_ca),
    )


class TokenInterceptor(grpc.ServerInterceptor):
    """Rejects calls that lack the bearer `token`. Health checks are exempt, so that probes need no credentials."""

    def __init__(self, token: SecretStr) -> None:
        self._token = token

    def intercept_service(self, continuation: Callable[[Any], Any], handler_call_details: Any) -> Any:
        """Return the method's handler, or a handler that fails with UNAUTHENTICATED."""
        authorization = dict(handler_call_details.invocation_metadata).get("authorization")
        is_health_check = handler_call_details.method.startswith(_HEALTH_METHOD_PREFIX)
        if is_health_check or has_bearer_token(authorization, self._token):
            return continuation(handler_call_details)
        # A streaming handler starts before any message is read, so even a unary call is rejected immediately.
        return grpc.stream_stream_rpc_method_handler(_reject_call)


def _reject_call(_: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    metrics.calls.add(1, {"method": "", "status": "UNAUTHENTICATED"})
    context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong; send `authorization: Bearer TOKEN`")


def _read_pem(path: Path | str | None) -> bytes | None:
    return Path(path).read_bytes() if path else None
