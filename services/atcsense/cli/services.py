"""The `serve`, `worker`, `ingest` and `topics` commands. They import gRPC and Kafka lazily, to keep startup fast."""

from typing import Annotated, Literal

import typer

from atcsense.cli.with_settings import (
    ARCHIVE_SETTINGS,
    KAFKA_SETTINGS,
    PIPELINE_SETTINGS,
    PROCESS_SETTINGS,
    with_settings,
)
from atcsense.core.settings import DEFAULT_PARTITION_COUNT, Settings

ServiceName = Literal["gateway", "features", "recognition", "understanding", "correction", "follow", "archive"]


@with_settings(
    "listen",
    *PIPELINE_SETTINGS,
    "follow",
    *ARCHIVE_SETTINGS,
    "max_streams",
    "max_calls",
    "max_request_megabytes",
    *PROCESS_SETTINGS,
    *KAFKA_SETTINGS,
)
def serve_api(
    service_name: Annotated[
        ServiceName | None, typer.Argument(help="Serve only this service.  [default: all in one process]")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Serve the gRPC API. Each option has an environment variable, such as ATCSENSE_TOKEN; use those for secrets."""
    from atcsense.cli.processes.serve import run_server

    run_server(service_name, settings)


@with_settings(*KAFKA_SETTINGS, *PIPELINE_SETTINGS, *PROCESS_SETTINGS)
def start_worker(*, settings: Settings) -> None:
    """Consume transmissions from Kafka, and publish their events. Stages with no address run in this process."""
    from atcsense.cli.processes.worker import run_worker

    run_worker(settings)


@with_settings("server", *KAFKA_SETTINGS, "spool", "spool_megabytes", "replicated", *PROCESS_SETTINGS)
def start_ingest(*, settings: Settings) -> None:
    """Forward the site's radios and feeds to the gateway if --server is set, and otherwise to Kafka."""
    from atcsense.cli.processes.ingest import run_ingest

    run_ingest(settings)


@with_settings(*KAFKA_SETTINGS)
def create_missing_topics(
    partition_count: Annotated[
        int,
        typer.Option(
            "--partitions",
            min=1,
            max=1000,
            help="Partitions of the transmissions topic: the maximum number of workers.",
        ),
    ] = DEFAULT_PARTITION_COUNT,
    replication_factor: Annotated[
        int | None,
        typer.Option("--replication", min=1, help="The replication factor.  [default: 3, or all brokers if fewer]"),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Create the missing Kafka topics."""
    from atcsense.transport.kafka.cluster import Cluster
    from atcsense.transport.kafka.topics import create_topics

    print("\n".join(create_topics(Cluster(settings), partition_count, replication_factor)))
