"""The OAuth2 client credentials grant (RFC 6749, section 4.4), which OpenSky's accounts use."""

import os
import time
from collections.abc import Generator
from urllib.parse import SplitResult

import httpx2
from pydantic import BaseModel, Field, ValidationError

from atcsense.core.network import is_loopback_host, parse_url, redact_url
from atcsense.core.site import Feed
from atcsense.errors import InputError
from atcsense.flights.formats.reports import FormatError

_OPENSKY_HOSTS = {"opensky-network.org", "www.opensky-network.org"}
_OPENSKY_TOKEN_URL = "https://auth.opensky-network.org/auth/realms/opensky-network/protocol/openid-connect/token"
_CLIENT_ID_VARIABLE = "OPENSKY_CLIENT_ID"
_CLIENT_SECRET_VARIABLE = "OPENSKY_CLIENT_SECRET"
_RENEWAL_MARGIN_SECONDS = 30


class _TokenResponse(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")  # an invalid header value would be quoted in the HTTP error
    expires_in: float = 1800


class TokenRequestError(httpx2.HTTPStatusError):
    """The token endpoint responded with a status other than 2xx."""


class ClientCredentialsAuth(httpx2.Auth):
    """Adds a bearer token to each request, and renews it before it expires or after an HTTP 401.

    A request raises TokenRequestError or FormatError if `token_url` returns no token. Neither quotes a response body.
    """

    def __init__(self, token_url: str, client_id: str, client_secret: str) -> None:
        self.token_url = token_url
        self._form = {"grant_type": "client_credentials", "client_id": client_id, "client_secret": client_secret}
        self._access_token = ""
        self._renewal_time = 0.0

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response]:
        """Yield `request` with a token, and once more with a new token if the server rejects the cached one."""
        if time.monotonic() < self._renewal_time:
            request.headers["Authorization"] = f"Bearer {self._access_token}"
            response = yield request
            if response.status_code != httpx2.codes.UNAUTHORIZED:
                return
        self._renew_token(request.extensions["timeout"]["read"])
        request.headers["Authorization"] = f"Bearer {self._access_token}"
        yield request

    def _renew_token(self, timeout: float) -> None:
        self._renewal_time = 0
        # Not through the feed's client, which would resend the secret to the target of a redirect.
        response = httpx2.post(self.token_url, data=self._form, timeout=timeout, follow_redirects=False)
        if not response.is_success:
            message = (
                f"HTTP {response.status_code} from the token endpoint; "
                f"check `token_url`, {_CLIENT_ID_VARIABLE} and {_CLIENT_SECRET_VARIABLE}"
            )
            raise TokenRequestError(message, request=response.request, response=response)
        try:
            token = _TokenResponse.model_validate_json(response.content)
        except ValidationError:
            raise FormatError("the token endpoint's response has no valid `access_token`") from None
        self._access_token = token.access_token
        self._renewal_time = time.monotonic() + token.expires_in - _RENEWAL_MARGIN_SECONDS


def create_auth(feed: Feed) -> ClientCredentialsAuth | None:
    """Return the authentication for a feed that has a `token_url` or is on OpenSky's host; None for anonymous access.

    Raises InputError if a credential is missing from the environment, or would cross the network unencrypted.
    """
    if not feed.is_url:
        return None
    source = parse_url(feed.source)
    client_id = os.environ.get(_CLIENT_ID_VARIABLE, "").strip()
    client_secret = os.environ.get(_CLIENT_SECRET_VARIABLE, "").strip()
    if not feed.token_url and not (source.hostname in _OPENSKY_HOSTS and (client_id or client_secret)):
        return None
    if not (client_id and client_secret):
        raise InputError(f"{redact_url(source)}: set both {_CLIENT_ID_VARIABLE} and {_CLIENT_SECRET_VARIABLE}")
    token_url = feed.token_url or _OPENSKY_TOKEN_URL
    _require_encryption(source)
    _require_encryption(parse_url(token_url))
    return ClientCredentialsAuth(token_url, client_id, client_secret)


def _require_encryption(url: SplitResult) -> None:
    if url.scheme != "https" and not (url.scheme == "http" and is_loopback_host(url.hostname or "")):
        raise InputError(f"{redact_url(url)}: OAuth2 needs an https:// URL, or http:// on a loopback address")
