"""The standard gRPC health service, on a dedicated thread pool."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, override

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health

_THREAD_COUNT = 8


class IsolatedHealthServicer(health.HealthServicer):  # type: ignore[misc]
    """Health checks need no credentials, so they get a dedicated thread pool and cannot starve other calls.

    gRPC reads the thread pool from an attribute of each method's function. The overrides keep those attributes off
    the base class, which other servers in the process may use.
    """

    def __init__(self) -> None:
        executor = ThreadPoolExecutor(_THREAD_COUNT, "health")
        super().__init__(experimental_thread_pool=executor)
        self.Check.__func__.experimental_thread_pool = executor  # type: ignore[attr-defined]

    @override
    def Check(self, request: Message, context: grpc.ServicerContext) -> Any:
        """Return the serving status of `request.service`."""
        return super().Check(request, context)

    @override
    def Watch(self, request: Message, context: grpc.ServicerContext, send_response_callback: Any = None) -> Any:
        """Stream the serving status of `request.service`, and each change to it."""
        return super().Watch(request, context, send_response_callback)
