"""The workarounds for kafka-python apply to atcsense's clients only."""

import subprocess
import sys

from kafka import KafkaProducer
from kafka.record import default_records

from atcsense.transport.kafka.publisher import Record

LIBRARY_COMPARISON_PROGRAM = """
import importlib, logging, pkgutil, sys
import kafka, kafka.admin, kafka.net.compat

def take_snapshot():
    state = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "kafka":
            logger = logging.getLogger(name)
            state[name] = logger.level, list(logger.filters), list(logger.handlers), logger.propagate
            for attribute, value in vars(module).items():
                if callable(value):
                    state[name, attribute] = id(value)
                if isinstance(value, type) and value.__module__ == name:
                    members = vars(value).items()
                    state |= {(name, attribute, key): id(member) for key, member in members if callable(member)}
    return state

before = take_snapshot()
import atcsense.transport.kafka
for module in pkgutil.iter_modules(atcsense.transport.kafka.__path__, "atcsense.transport.kafka."):
    importlib.import_module(module.name)
from atcsense.core.settings import Settings
from atcsense.transport.kafka.cluster import Cluster
cluster = Cluster(Settings(kafka=sys.argv[1]))
cluster._config["bootstrap_timeout_ms"] = 90_000
cluster.create_producer().close()
with cluster.open_consumer("unchanged"), cluster.open_admin():
    after = take_snapshot()
print([key for key in before if before[key] != after[key]])
"""


def test_importing_and_using_atcsense_changes_no_function_class_or_logger_of_kafka_python(broker):
    command = [sys.executable, "-c", LIBRARY_COMPARISON_PROGRAM, broker.address]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr


def test_only_atcsense_clients_use_the_native_checksum(broker, kafka, monkeypatch):
    checksum_sizes = []
    compute_checksum = default_records.calc_crc32c
    assert compute_checksum.__module__ == "kafka.record.util"

    def record_checksum(data):
        checksum_sizes.append(len(data))
        return compute_checksum(data)

    monkeypatch.setattr(default_records, "calc_crc32c", record_checksum)
    kafka.publisher.publish_records([Record("alerts", b"atcsense", b"value", {})])
    assert checksum_sizes == []
    with KafkaProducer(bootstrap_servers=broker.address) as producer:
        producer.send(kafka.cluster.qualify_name("alerts"), b"value", b"application").get()
    assert len(checksum_sizes) == 1
    assert [record.key for record in kafka.read_records("alerts")] == [b"atcsense", b"application"]
    assert len(checksum_sizes) == 1
