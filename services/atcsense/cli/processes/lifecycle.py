"""Startup, thread supervision and graceful shutdown, shared by all long-running commands."""

import gc
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Self

from atcsense.cli.processes.allocator import configure_allocator
from atcsense.core.settings import Settings, find_unknown_variables
from atcsense.core.types import Seconds
from atcsense.errors import AtcsenseError
from atcsense.serving.telemetry.admin import AdminServer
from atcsense.serving.telemetry.export import start_exporters
from atcsense.serving.telemetry.logs import start_logging
from atcsense.transport.rpc.security import Credentials

_log = logging.getLogger(__name__)
_JOIN_TIMEOUT_SECONDS = 5
_EVENT_POLL_INTERVAL_SECONDS = 0.1
_SIGNAL_POLL_INTERVAL_SECONDS = 0.5


class Lifecycle:
    """Starts logging, telemetry and the admin server, and on exit runs the exit callbacks in reverse order.

    It supervises every thread of the process, including those that other code starts. An uncaught exception in one
    fails the health checks and ends the process, so that the process is restarted and never runs without that thread.
    Leaving the `with` block then raises AtcsenseError.
    """

    def __init__(self, service_name: str, settings: Settings) -> None:
        self.settings = settings
        self.credentials = Credentials.from_settings(settings)
        self.draining = threading.Event()
        """Set when shutdown begins."""
        self._is_ready = False
        self._exit_stack = ExitStack()
        self._failure_message = ""
        configure_allocator()
        start_logging(service_name, settings.log_level)
        _log.info("starting")
        threading.excepthook = self._handle_thread_exception
        for variable in find_unknown_variables():
            _log.warning("%s is not a setting, and is ignored", variable)
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(signal_number, lambda *_: self.draining.set())
        channel_credentials = self.credentials.create_channel_credentials()
        self._exit_stack.enter_context(start_exporters(service_name, settings, channel_credentials))
        if settings.admin:
            AdminServer(
                settings.admin,
                settings,
                is_ready=lambda: self._is_ready and not self.draining.is_set(),
                is_healthy=lambda: not self._failure_message,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.draining.set()
        self._exit_stack.close()
        if self._failure_message:
            raise AtcsenseError(self._failure_message)

    def add_exit_callback(self, callback: Callable[[], object]) -> None:
        """Register `callback` to run at shutdown, before the callbacks that were registered earlier."""
        self._exit_stack.callback(callback)

    def start_thread(self, name: str, target: Callable[[], None]) -> threading.Thread:
        """Return a started daemon thread that runs `target`."""
        thread = threading.Thread(target=target, name=name, daemon=True)
        thread.start()
        return thread

    def start_background_task(
        self, name: str, task: Callable[[threading.Event], None], join_timeout: Seconds = _JOIN_TIMEOUT_SECONDS
    ) -> None:
        """Run `task` in a thread. At shutdown, set the event that was passed to `task`, and join the thread."""
        stopped = threading.Event()
        thread = self.start_thread(name, partial(task, stopped))
        self.add_exit_callback(partial(thread.join, join_timeout))
        self.add_exit_callback(stopped.set)

    def wait_for_event(self, event: threading.Event) -> bool:
        """Block until `event` is set, and return True. Return False if shutdown begins first."""
        while not self.draining.is_set() and not event.wait(_EVENT_POLL_INTERVAL_SECONDS):
            pass
        return not self.draining.is_set()

    def serve_until_shutdown(self, **log_fields: str) -> None:
        """Mark the process as ready, log that with `log_fields`, and block until shutdown begins."""
        gc.collect()
        gc.freeze()  # otherwise each full collection traverses the lexicon and the tables, and stalls every stream
        self._is_ready = True
        _log.info("ready", extra=log_fields)
        # Polls, because a signal that is delivered to another thread does not interrupt this wait.
        while not self.draining.wait(_SIGNAL_POLL_INTERVAL_SECONDS):
            pass
        _log.info("draining")

    def _handle_thread_exception(self, failure: threading.ExceptHookArgs) -> None:
        if self.draining.is_set():  # closing a component may raise errors in the threads that use it
            return
        thread_name = failure.thread.name if failure.thread else "a thread"
        is_expected = isinstance(failure.exc_value, AtcsenseError)
        error_message = str(failure.exc_value) if is_expected else ""
        self._failure_message = error_message or f"{thread_name} has failed"
        _log.critical("%s has failed", thread_name, exc_info=None if is_expected else failure.exc_value)
        self.draining.set()
