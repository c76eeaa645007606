"""Runs the process of `atcsense worker`."""

from functools import partial

from atcsense.cli.processes.components import ProcessComponents, probe_recognition, probe_understanding
from atcsense.cli.processes.lifecycle import Lifecycle
from atcsense.core.settings import Settings
from atcsense.serving.isolation import Isolator
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.group import GroupMember
from atcsense.transport.kafka.worker import CONSUMER_GROUP, PartitionWorker


def run_worker(settings: Settings) -> None:
    """Consume transmissions from Kafka and publish their events, until shutdown."""
    with Lifecycle("worker", settings) as lifecycle:
        components = ProcessComponents(lifecycle)
        cluster = components.cluster
        publisher = components.publisher
        isolator = Isolator(partial(_probe_stages, components))
        create_partition_worker = partial(PartitionWorker, components.pipeline, publisher, isolator)
        topic = cluster.qualify_name(topics.TRANSMISSIONS)
        member = GroupMember(cluster, topic, CONSUMER_GROUP, create_partition_worker)
        if components.wait_for_restored_state():
            lifecycle.start_background_task("worker", member.run, settings.drain_seconds)
            if lifecycle.wait_for_event(member.has_joined):
                lifecycle.serve_until_shutdown()


def _probe_stages(components: ProcessComponents) -> None:
    """Send valid input through each stage that a transmission requires. Raises the error of the stage that fails."""
    probe_recognition(components.features, components.recognition)
    probe_understanding(components.understanding)
