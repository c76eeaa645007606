"""Connects to the target that the settings name, or starts a local server."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from atcsense.core.settings import Settings
from atcsense.transport.kafka.cluster import Cluster
from atcsense.transport.rpc.client import Client
from atcsense.transport.rpc.security import Credentials
from atcsense_loadtest.load.runs import MAX_FREQUENCY_COUNT
from atcsense_loadtest.load.targets import KafkaTarget, ServerTarget, Target
from atcsense_loadtest.load.usage import UsageMeter
from atcsense_loadtest.local_server import run_local_server


@contextmanager
def open_target(
    settings: Settings, metrics_urls: Sequence[str], is_followed: bool
) -> Iterator[tuple[str, Target, UsageMeter]]:
    """Yield the target's display name, the target, and a meter of its CPU and memory.

    Raises AtcsenseError if the target or one of `metrics_urls` is unreachable, or the local server does not start.
    """
    credentials = Credentials.from_settings(settings)
    target: Target
    with ExitStack() as exit_stack:
        if settings.server:
            target_name = f"the server at {settings.server}"
            target = ServerTarget(exit_stack.enter_context(Client(settings.server, credentials, followed=is_followed)))
        elif settings.kafka:
            target_name = f"Kafka at {settings.kafka}"
            stopped = threading.Event()
            exit_stack.callback(stopped.set)
            target = KafkaTarget(Cluster(settings), is_followed, stopped)
        else:
            target_name = "a local server"
            admin_address = _find_free_address()
            metrics_urls = [f"http://{admin_address}/metrics"]
            credentials = Credentials()
            model_settings = settings.model_dump(include={"model", "threads", "triton"})
            server = exit_stack.enter_context(
                run_local_server(admin=admin_address, max_streams=MAX_FREQUENCY_COUNT, **model_settings)
            )
            target = ServerTarget(exit_stack.enter_context(Client(server.address)))
        yield target_name, target, UsageMeter(metrics_urls, credentials)


def _find_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"
