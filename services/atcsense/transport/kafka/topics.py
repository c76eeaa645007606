"""The names and configuration of the Kafka topics, and their creation."""

from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.errors import NoError, TopicAlreadyExistsError, for_code

from atcsense.core.settings import DEFAULT_PARTITION_COUNT
from atcsense.errors import InputError
from atcsense.transport.kafka.cluster import MAX_RECORD_BYTES, Cluster

TRANSMISSIONS = "transmissions"
EVENTS = "events"
DEAD_LETTERS = "dead-letters"
FLIGHTS = "flights"
PLANS = "plans"
CLEARANCES = "clearances"
ALERTS = "alerts"
OPERATIONS = "operations"
AUDIO = "archive-audio"
TOPIC_BY_UPDATE_FIELD = {"clearance": CLEARANCES, "alert": ALERTS, "operation": OPERATIONS}

_DEFAULT_REPLICATION_FACTOR = 3
_MS_PER_DAY = 86_400_000
_SEGMENT_DURATION_MS = 6 * 3_600_000  # Kafka deletes or compacts only closed segments
_CREATION_TIMEOUT_MS = 60_000


class TopicConfig(NamedTuple):
    """The settings that differ between topics."""

    retention_days: float
    is_compacted: bool = False


TOPIC_CONFIGS = {
    TRANSMISSIONS: TopicConfig(retention_days=1),
    EVENTS: TopicConfig(retention_days=7),
    DEAD_LETTERS: TopicConfig(retention_days=14),
    FLIGHTS: TopicConfig(retention_days=1),
    PLANS: TopicConfig(retention_days=30, is_compacted=True),
    CLEARANCES: TopicConfig(retention_days=1),
    ALERTS: TopicConfig(retention_days=30),
    OPERATIONS: TopicConfig(retention_days=365),
    AUDIO: TopicConfig(retention_days=7),
}


def create_topics(
    cluster: Cluster, partition_count: int = DEFAULT_PARTITION_COUNT, replication_factor: int | None = None
) -> list[str]:
    """Create the missing topics, and return a status line for each topic. Existing topics are not changed.

    `partition_count` applies to the transmissions topic, and the other topics have one partition. Raises InputError if
    `replication_factor` exceeds the number of brokers.
    """
    with cluster.open_admin() as admin:
        broker_count = len(admin.describe_cluster()["brokers"])
        replication_factor = replication_factor or min(_DEFAULT_REPLICATION_FACTOR, broker_count)
        if replication_factor > broker_count:
            raise InputError(
                f"a replication of {replication_factor} needs as many brokers, and Kafka has {broker_count}"
            )
        existing_topics = set(admin.list_topics())
        options_by_new_topic = {}
        status_lines = []
        for name, config in TOPIC_CONFIGS.items():
            topic = cluster.qualify_name(name)
            if topic in existing_topics:
                status_lines.append(f"{topic}: exists")
                continue
            topic_partition_count = partition_count if name == TRANSMISSIONS else 1
            options_by_new_topic[topic] = _build_topic_options(config, topic_partition_count, replication_factor)
            status_lines.append(
                f"{topic}: created, partitions {topic_partition_count}, replication {replication_factor},"
                f" days {config.retention_days:g}"
            )
        if options_by_new_topic:
            _create_and_wait(admin, options_by_new_topic)
    return status_lines


def _build_topic_options(config: TopicConfig, partition_count: int, replication_factor: int) -> dict[str, Any]:
    return {
        "num_partitions": partition_count,
        "replication_factor": replication_factor,
        "configs": {
            "retention.ms": str(round(config.retention_days * _MS_PER_DAY)),
            "cleanup.policy": "compact,delete" if config.is_compacted else "delete",
            "segment.ms": str(_SEGMENT_DURATION_MS),
            "min.insync.replicas": str(max(1, replication_factor - 1)),
            "max.message.bytes": str(MAX_RECORD_BYTES),
        },
    }


def _create_and_wait(admin: KafkaAdminClient, options_by_topic: dict[str, dict[str, Any]]) -> None:
    for result in admin.create_topics(options_by_topic, raise_errors=False)["topics"]:
        if result["error_code"] not in {NoError.errno, TopicAlreadyExistsError.errno}:
            error_type = for_code(result["error_code"])
            raise error_type(f"{result['name']}: {result['error_message']}")
    admin.wait_for_topics(list(options_by_topic), _CREATION_TIMEOUT_MS)
