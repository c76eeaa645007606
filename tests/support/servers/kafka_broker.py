"""A single-node Apache Kafka broker in KRaft mode, and access to its topics."""

import shutil
import subprocess

from kafka.admin import ConfigResource

from atcsense.core.settings import Settings
from atcsense.transport.kafka.cluster import Cluster, get_partitions
from atcsense.transport.kafka.publisher import Publisher
from support.servers.processes import (
    Process,
    get_install_directory,
    is_accepting_connections,
    reserve_port,
    skip_missing_dependency,
    wait_until,
)

USER = "atcsense"
PASSWORD = "kafka-secret"
_TIMEOUT_MS = 90_000


class Broker(Process):
    """A broker with a plaintext listener at `address`.

    `certificate` is a PEM file with a key and its chain. It adds a TLS and SASL listener at `secure_address`.
    """

    def __init__(self, directory, certificate=None, host="127.0.0.1"):
        java_command = [
            shutil.which("java") or skip_missing_dependency("java"),
            "-Xmx400m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            f"{get_install_directory('kafka')}/*",
        ]
        plaintext_port = reserve_port()
        secure_port = reserve_port()
        controller_port = reserve_port()
        self.address = f"{host}:{plaintext_port}"
        self.secure_address = f"localhost:{secure_port}"
        listeners = f"PLAINTEXT://{self.address}"
        if certificate:
            listeners += f",SASL_SSL://{self.secure_address}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller_port}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller_port}",
            "log.dirs": directory / "kafka",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": _TIMEOUT_MS,  # a longer stall takes every partition offline
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 2**22,
        }
        if certificate:
            jaas_config = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            settings |= {
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": certificate,
                "sasl.enabled.mechanisms": "PLAIN",
                "listener.name.sasl_ssl.plain.sasl.jaas.config": jaas_config,
            }
        config_path = directory / "kafka.properties"
        config_path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        format_arguments = [
            "kafka.tools.StorageTool",
            "format",
            "--standalone",
            "-t",
            "YXRjc2Vuc2UtdGVzdC0wMQ",
            "-c",
            config_path,
        ]
        subprocess.run([*java_command, *format_arguments], check=True, capture_output=True)

        def is_ready():
            return (
                is_accepting_connections(plaintext_port, host)
                and (not certificate or is_accepting_connections(secure_port, "localhost"))
                and self._is_registered()
            )

        super().__init__([*java_command, "kafka.Kafka", config_path], directory / "kafka.log", is_ready)
        # Applies to restarts: after a kill, the broker waits this long for its previous session to expire.
        self.command += ["--override", "broker.session.timeout.ms=3000"]

    def _is_registered(self):
        """Query the cluster here: the broker's first response is too slow for a client with a short timeout."""
        with LongTimeoutCluster(Settings(kafka=self.address)).open_admin() as admin:
            return bool(admin.describe_cluster()["brokers"])


class LongTimeoutCluster(Cluster):
    """A Cluster with long timeouts. The services use short timeouts and retry, but a test makes one attempt."""

    def _connect(self, client_class, **options):
        self._config["bootstrap_timeout_ms"] = _TIMEOUT_MS
        if "max_block_ms" in options:
            options["max_block_ms"] = _TIMEOUT_MS
        return super()._connect(client_class, **options)


class Topics:
    """Reads and writes the topics under `prefix`. `settings` configures a process to use them."""

    def __init__(self, address, prefix="atcsense"):
        self.settings = {"kafka": address, "kafka_prefix": prefix}
        self.cluster = LongTimeoutCluster(Settings(**self.settings))
        self.publisher = Publisher(self.cluster)

    def read_records(self, topic):
        """Return all records that `topic` contains now."""
        with self.cluster.open_consumer() as consumer:
            partitions = get_partitions(consumer, self.cluster.qualify_name(topic))
            consumer.assign(partitions)
            end_offsets = consumer.end_offsets(partitions)
            records = []
            while any(consumer.position(partition) < offset for partition, offset in end_offsets.items()):
                records += [record for batch in consumer.poll(200).values() for record in batch]
        return records

    def read_messages(self, topic, message_type):
        """Return the value of each record in `topic`, parsed as `message_type`."""
        return [message_type.FromString(record.value) for record in self.read_records(topic)]

    def set_max_message_bytes(self, topic, byte_count):
        """Set the record size limit of `topic`, and wait until the broker reports the new value."""
        name = self.cluster.qualify_name(topic)
        with self.cluster.open_admin() as admin:
            admin.alter_configs([ConfigResource("TOPIC", name, {"max.message.bytes": str(byte_count)})])
            wait_until(lambda: f"'{byte_count}'" in str(admin.describe_configs([ConfigResource("TOPIC", name)])))

    def get_consumer_lag(self, topic="transmissions", group="worker"):
        """Return the number of records in `topic` that `group` has not committed."""
        with self.cluster.open_consumer(group) as consumer:
            end_offsets = consumer.end_offsets(get_partitions(consumer, self.cluster.qualify_name(topic)))
            return sum(end - (consumer.committed(partition) or 0) for partition, end in end_offsets.items() if end)
