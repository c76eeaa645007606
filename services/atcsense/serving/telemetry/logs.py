"""Writes logs to standard error as JSON Lines."""

import json
import logging
import traceback
from datetime import UTC, datetime

from opentelemetry import trace

_STANDARD_ATTRIBUTES = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """Formats log records as JSON objects that name `service`."""

    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        """Return one line of JSON, which includes the `extra` fields of `record` and the current trace id."""
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        fields |= {name: value for name, value in record.__dict__.items() if name not in _STANDARD_ATTRIBUTES}
        span_context = trace.get_current_span().get_span_context()
        if span_context.is_valid:
            fields["trace_id"] = trace.format_trace_id(span_context.trace_id)
        if record.exc_info and record.exc_info[0]:
            # The exception's message is omitted, because it could quote a transcript.
            fields["error"] = record.exc_info[0].__name__
            fields["stack"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(fields, ensure_ascii=False, default=str)


def start_logging(service: str, level: str) -> None:
    """Replace the root logger's handlers with a JSON handler. `level` applies only to atcsense's loggers."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(service))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("atcsense").setLevel(level.upper())
    # kafka-python logs every reconnection attempt, and record contents at lower levels. It raises the real failures.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
