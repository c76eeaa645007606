"""Starts the trace and metric exporters that the settings enable."""

from contextlib import ExitStack
from importlib.metadata import version

import grpc
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from atcsense.core.settings import Settings

_EXPORT_TIMEOUT_SECONDS = 3  # short, so that an unavailable collector does not delay shutdown


def start_exporters(service: str, settings: Settings, credentials: grpc.ChannelCredentials | None) -> ExitStack:
    """Install the global providers. Return a stack whose `close` flushes and stops the exporters."""
    exit_stack = ExitStack()
    resource = Resource.create({"service.name": f"atcsense-{service}", "service.version": version("atcsense")})
    readers: list[MetricReader] = [PrometheusMetricReader()] if settings.admin else []
    if settings.otlp:
        span_exporter = OTLPSpanExporter(settings.otlp, credentials=credentials, timeout=_EXPORT_TIMEOUT_SECONDS)
        tracer_provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        tracer_provider.add_span_processor(BatchSpanProcessor(span_exporter))
        trace.set_tracer_provider(tracer_provider)
        exit_stack.callback(tracer_provider.shutdown)
        metric_exporter = OTLPMetricExporter(settings.otlp, credentials=credentials, timeout=_EXPORT_TIMEOUT_SECONDS)
        readers.append(PeriodicExportingMetricReader(metric_exporter))
    if readers:
        meter_provider = MeterProvider(readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)
        metrics.set_meter_provider(meter_provider)
        exit_stack.callback(meter_provider.shutdown)
    return exit_stack
