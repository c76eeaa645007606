"""Spans, and the headers that propagate a trace between processes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Headers = Mapping[str, str]

_tracer = trace.get_tracer("atcsense")
_propagator = TraceContextTextMapPropagator()


@contextmanager
def start_span(name: str, parent: Headers | None = None, **attributes: str) -> Iterator[None]:
    """Run the block in a child span of `parent`, or of the current span if `parent` is None.

    Only the type of an exception is recorded, because its message could quote a transcript.
    """
    with _tracer.start_as_current_span(
        name,
        None if parent is None else _propagator.extract(parent),
        attributes={f"atcsense.{key}": value for key, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception as error:
            span.set_status(trace.StatusCode.ERROR, type(error).__name__)
            raise


def get_trace_headers() -> dict[str, str]:
    """Return the W3C trace context headers of the current span."""
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers
