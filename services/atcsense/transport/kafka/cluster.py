"""Creates the clients of the site's Kafka cluster, and translates their errors."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import AuthorizationError, KafkaError, SaslAuthenticationFailedError

from atcsense.core.retry import TRANSIENT_ERRORS, Backoff, run_until_stopped
from atcsense.core.settings import Settings
from atcsense.errors import AccessError, InputError, UnavailableError
from atcsense.transport.kafka.patches import create_client
from atcsense.transport.rpc.security import create_tls_context

MAX_RECORD_BYTES = 6 * 2**20
TIMEOUT_MS = 10_000

_log = logging.getLogger(__name__)
_CLOSE_TIMEOUT_MS = 2000


class Cluster:
    """A factory of Kafka clients. Raises InputError if `settings` has no Kafka address or has invalid PEM files."""

    def __init__(self, settings: Settings) -> None:
        if not settings.kafka:
            raise InputError("Kafka is required; set --kafka HOST:PORT")
        self.address = settings.kafka
        self._prefix = settings.kafka_prefix
        use_tls = settings.kafka_tls
        if use_tls is None:
            use_tls = bool(settings.kafka_username or settings.kafka_ca or settings.kafka_cert)
        security_protocol = "SSL" if use_tls else "PLAINTEXT"
        if settings.kafka_username:
            security_protocol = f"SASL_{security_protocol}"
        self._config: dict[str, Any] = {
            "bootstrap_servers": settings.kafka.split(","),
            "client_id": "atcsense",
            "security_protocol": security_protocol,
            "bootstrap_timeout_ms": TIMEOUT_MS // 2,
            "reconnect_backoff_max_ms": 1000,
        }
        if use_tls:
            self._config["ssl_context"] = create_tls_context(settings.kafka_ca, settings.kafka_cert, settings.kafka_key)
        if settings.kafka_password:
            self._config |= {
                "sasl_mechanism": settings.kafka_sasl,
                "sasl_plain_username": settings.kafka_username,
                "sasl_plain_password": settings.kafka_password.get_secret_value(),
            }

    def qualify_name(self, name: str) -> str:
        """Return the topic or consumer group `name` with the configured prefix."""
        return f"{self._prefix}.{name}"

    def create_producer(self) -> KafkaProducer:
        """Return an idempotent producer that waits for all in-sync replicas. Raises KafkaError if it cannot connect."""
        return self._connect(
            KafkaProducer,
            acks="all",
            enable_idempotence=True,
            allow_auto_create_topics=False,  # the broker's default topic settings do not suit our topics
            max_request_size=MAX_RECORD_BYTES,
            max_block_ms=TIMEOUT_MS // 2,
            request_timeout_ms=TIMEOUT_MS,
            delivery_timeout_ms=TIMEOUT_MS + 1000,
            metrics_enabled=False,
        )

    @contextmanager
    def open_consumer(self, group: str | None = None) -> Iterator[KafkaConsumer]:
        """Yield a consumer that commits only on request. Errors are converted as in `translate_errors`."""
        with self.translate_errors():
            consumer = self._connect(
                KafkaConsumer,
                group_id=self.qualify_name(group) if group else None,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                isolation_level="read_committed",
                allow_auto_create_topics=False,
                session_timeout_ms=TIMEOUT_MS,  # the time until a killed worker's partitions are reassigned
                heartbeat_interval_ms=1000,
                request_timeout_ms=3 * TIMEOUT_MS // 2,  # the time to detect an unresponsive broker
                fetch_max_bytes=2 * MAX_RECORD_BYTES,
                metrics_enabled=False,
            )
            try:
                yield consumer
            finally:
                consumer.close(autocommit=False, timeout_ms=_CLOSE_TIMEOUT_MS)

    @contextmanager
    def open_admin(self) -> Iterator[KafkaAdminClient]:
        """Yield an admin client. Errors are converted as in `translate_errors`."""
        with self.translate_errors():
            admin = self._connect(KafkaAdminClient)
            try:
                yield admin
            finally:
                admin.close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the block's Kafka errors to AccessError if access is denied, and otherwise to UnavailableError."""
        try:
            yield
        except (KafkaError, OSError) as error:
            # A listener that requires TLS or SASL closes a plaintext connection without a reason.
            hint = "; check the settings for TLS and authentication" if "disconnected" in str(error) else ""
            is_denied = isinstance(error, AuthorizationError | SaslAuthenticationFailedError)
            error_type = AccessError if is_denied else UnavailableError
            raise error_type(f"Kafka at {self.address}: {error}{hint}") from error

    def _connect(self, client_class: Callable[..., Any], **options: Any) -> Any:
        return create_client(client_class, **self._config, **options)


def get_partitions(consumer: KafkaConsumer, topic: str) -> list[TopicPartition]:
    """Return the partitions of `topic` in order. Raises UnavailableError if the topic is missing or not visible."""
    partition_ids = consumer.partitions_for_topic(topic)
    if not partition_ids:
        raise UnavailableError(f"Kafka has no topic {topic} that this user may see; `atcsense topics` creates ours")
    return [TopicPartition(topic, partition_id) for partition_id in sorted(partition_ids)]


def run_consumer_loop(run_session: Callable[[], None], stopped: threading.Event) -> None:
    """Call `run_session` again after each transient error, until `stopped` is set.

    Each session opens a new consumer, which resumes from the committed offsets.
    """

    def log_error(error: BaseException, _attempt_number: int) -> None:
        if not stopped.is_set():
            _log.warning("%s; retrying", error)

    backoff = Backoff(initial_seconds=0.25, max_seconds=5)
    run_until_stopped(run_session, stopped, error_types=TRANSIENT_ERRORS, backoff=backoff, on_retry=log_error)
