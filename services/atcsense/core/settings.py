"""The settings of the long-running commands. Flags override ATCSENSE_* variables, which override a TOML file."""

import hmac
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    model_validator,
)

from atcsense.core.network import parse_address
from atcsense.core.site import is_url
from atcsense.core.text_files import parse_toml, read_text
from atcsense.errors import InputError, format_validation_error

ENVIRONMENT_PREFIX = "ATCSENSE_"
DEFAULT_MIN_CONFIDENCE = 0.65
DEFAULT_PARTITION_COUNT = 24

_PATH_SETTINGS = {
    "site",
    "flights",
    "model",
    "spool",
    "archive_location",
    "tls_cert",
    "tls_key",
    "tls_ca",
    "tls_client_ca",
    "triton_ca",
    "triton_cert",
    "triton_key",
    "kafka_ca",
    "kafka_cert",
    "kafka_key",
}
_PAIRED_SETTINGS = (
    ("tls_cert", "tls_key"),
    ("triton_cert", "triton_key"),
    ("kafka_cert", "kafka_key"),
    ("kafka_username", "kafka_password"),
)


def _validate_address(text: str) -> str:
    parse_address(text)
    return text


def _validate_address_list(text: str) -> str:
    for address in text.split(","):
        parse_address(address.strip())
    return text.replace(" ", "")


def normalise_token(text: str) -> str:
    """Return `text` without surrounding whitespace. Raises ValueError if it is empty or not printable ASCII."""
    token = text.strip()  # a secret that was created with `echo` ends in a newline
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("must be printable ASCII, and not empty")
    return token


Address = Annotated[str, AfterValidator(_validate_address)]
Addresses = Annotated[str, AfterValidator(_validate_address_list)]
Token = Annotated[SecretStr, AfterValidator(lambda token: SecretStr(normalise_token(token.get_secret_value())))]
Sources = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_ToLowerCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_ToUpperCase = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


def _define_field(default: Any, description: str, **constraints: Any) -> Any:
    return Field(default, description=description, **constraints)


class Settings(BaseModel):
    """All settings. Each description appears in `--help` and in docs/settings.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    site: Path | None = _define_field(None, "The site file, with channels, sectors and feeds.")
    flights: Sources = _define_field([], "A flight list, a recorded feed or a feed's URL. May be repeated.")
    dial_feeds: bool | None = _define_field(
        None,
        "Connect to the site's live feeds. Default: on, unless Kafka or a radio is configured (ingest then connects).",
    )
    model: Path | None = _define_field(None, "The directory of a model bundle to use instead of the default one.")
    min_confidence: float = _define_field(
        DEFAULT_MIN_CONFIDENCE, "Instructions with a lower confidence are reported as uncertain.", ge=0, le=1
    )
    threads: int | None = _define_field(
        None, "The number of transmissions recognised concurrently. Default: one for each core.", ge=1, le=256
    )

    listen: Address = _define_field(
        "127.0.0.1:50051", "The address to serve gRPC on. A non-loopback address requires a token or mutual TLS."
    )
    max_streams: int = _define_field(
        512, "The maximum number of open streams and subscriptions. More are rejected.", ge=1, le=10_000
    )
    max_calls: int = _define_field(
        128, "The maximum number of other calls, running or queued. More are rejected.", ge=1, le=10_000
    )
    max_request_megabytes: int | None = _define_field(
        None,
        "The memory limit for open calls. More are rejected. Default: 384; 192 for features and understanding.",
        ge=1,
    )
    drain_seconds: float = _define_field(25, "The time allowed for work in progress after SIGTERM.", ge=0, le=3600)

    server: Addresses | None = _define_field(None, "The address of the gateway.")
    features: Addresses | None = _define_field(None, "The address of the features service.")
    recognition: Addresses | None = _define_field(None, "The address of the recognition service.")
    understanding: Addresses | None = _define_field(None, "The address of the understanding service.")
    correction: Addresses | None = _define_field(None, "The address of the correction service.")
    follow: Addresses | None = _define_field(None, "The address of the follow service.")
    archive: Addresses | None = _define_field(
        None, "The address of the archive service. A gateway with Kafka then also publishes its calls' audio."
    )
    triton: Addresses | None = _define_field(None, "The gRPC address of a Triton server to run the networks on.")
    triton_ca: FilePath | None = _define_field(None, "The CA certificate that verifies Triton. Default: `tls_ca`.")
    triton_cert: FilePath | None = _define_field(None, "A PEM client certificate for Triton, sent instead of `token`.")
    triton_key: FilePath | None = _define_field(None, "The private key of `triton_cert`.")

    token: Token | None = _define_field(
        None, "The bearer token that is required of callers and sent to other services."
    )
    tls: bool = _define_field(False, "Call other services over TLS. Setting a certificate or a CA also enables this.")
    tls_cert: FilePath | None = _define_field(None, "The PEM certificate of this process, as a server and as a client.")
    tls_key: FilePath | None = _define_field(None, "The private key of `tls_cert`.")
    tls_ca: FilePath | None = _define_field(None, "The CA certificate that verifies servers, instead of public CAs.")
    tls_client_ca: FilePath | None = _define_field(None, "Enables mutual TLS: callers need a certificate from this CA.")

    kafka: Addresses | None = _define_field(None, "The addresses of Kafka's bootstrap brokers.")
    kafka_prefix: str = _define_field(
        "atcsense", "The prefix of topic and consumer group names.", pattern=r"^[A-Za-z0-9._-]{1,200}$"
    )
    kafka_tls: bool | None = _define_field(
        None, "Connect to Kafka over TLS. Default: on if a Kafka username, CA or certificate is set."
    )
    kafka_ca: FilePath | None = _define_field(None, "The CA certificate that verifies the brokers.")
    kafka_cert: FilePath | None = _define_field(None, "A PEM client certificate for the brokers.")
    kafka_key: FilePath | None = _define_field(None, "The private key of `kafka_cert`.")
    kafka_username: str | None = _define_field(None, "The SASL username.")
    kafka_password: SecretStr | None = _define_field(None, "The SASL password.")
    kafka_sasl: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], _ToUpperCase] = _define_field(
        "PLAIN", "The SASL mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."
    )

    spool: Path | None = _define_field(
        None, "The directory that stores undelivered messages. Default: the user's state directory."
    )
    spool_megabytes: int = _define_field(1024, "The maximum size of the spool.", ge=1)
    replicated: bool = _define_field(
        False, "Another ingest receives the same radios, so each transmission must be deduplicated. Set it on both."
    )

    archive_location: SecretStr | None = _define_field(
        None,
        "The archive's directory or postgresql:// URL. Default: one for each port, in the user's state directory.",
        min_length=1,
    )
    archive_days: float = _define_field(30, "The archive's retention period. 0 disables the archive.", ge=0, le=36_500)
    archive_megabytes: int | None = _define_field(
        None,
        "The archive's size limit. The oldest audio is deleted first. Default: half of its disk; none on PostgreSQL.",
        ge=1,
    )
    archive_audio: bool = _define_field(True, "Store the audio of events in the archive. Default: on.")

    admin: Address | None = _define_field(None, "The address to serve /metrics, /healthz and /readyz on, over HTTP.")
    otlp: str | None = _define_field(
        None, "The URL of an OTLP gRPC collector, for traces and metrics.", pattern=r"^https?://.+"
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ToLowerCase] = _define_field(
        "info", "The minimum level to log: debug, info, warning or error."
    )

    @model_validator(mode="after")
    def _validate_dependent_settings(self) -> Self:
        for first_name, second_name in _PAIRED_SETTINGS:
            if (getattr(self, first_name) is None) != (getattr(self, second_name) is None):
                raise ValueError(f"set both {first_name} and {second_name}, or neither")
        if self.tls_client_ca and not self.tls_cert:
            raise ValueError("tls_client_ca needs tls_cert and tls_key")
        return self

    @classmethod
    def load(cls, config: Path | None = None, flags: Mapping[str, object] = {}) -> Self:
        """Return the settings from `flags`, the environment and the file `config`, in that order of precedence.

        An empty variable counts as unset. Raises InputError, naming the setting but not its value, if one is invalid.
        """
        variables = {name: os.environ.get(ENVIRONMENT_PREFIX + name.upper()) for name in cls.model_fields}
        environment_values = {name: value for name, value in variables.items() if value}
        file_values = _read_config_file(config) if config else {}
        try:
            return cls.model_validate(file_values | environment_values | dict(flags))
        except ValidationError as error:
            raise InputError(f"invalid setting: {format_validation_error(error)}") from None


def has_bearer_token(authorization: str | None, token: SecretStr) -> bool:
    """Return whether the Authorization header `authorization` carries `token`, comparing in constant time."""
    scheme, _, credentials = (authorization or "").partition(" ")
    if scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(credentials.strip().encode(), token.get_secret_value().encode())


def find_unknown_variables() -> list[str]:
    """Return the sorted names of the ATCSENSE_* environment variables that match no setting."""
    known_names = {ENVIRONMENT_PREFIX + name.upper() for name in (*Settings.model_fields, "config", "cache")}
    return sorted(name for name in os.environ if name.startswith(ENVIRONMENT_PREFIX) and name not in known_names)


def _read_config_file(path: Path) -> dict[str, Any]:
    """Return the values in `path` by setting name, with relative paths resolved against the directory of `path`."""
    table = parse_toml(read_text(path), path)
    values = {key.lower().replace("-", "_"): value for key, value in table.items()}
    return {name: _resolve_paths(value, path) if name in _PATH_SETTINGS else value for name, value in values.items()}


def _resolve_paths(value: object, config_path: Path) -> object:
    """Resolve a path, or each path in a list. URLs and other types are left for validation."""
    if isinstance(value, list):
        return [_resolve_paths(item, config_path) for item in value]
    if not isinstance(value, str) or is_url(value):
        return value
    try:
        return str(config_path.parent / Path(value).expanduser())
    except RuntimeError:
        home_prefix = Path(value).parts[0]
        raise InputError(f"{config_path}: no home directory is known for {home_prefix}; specify a full path") from None
