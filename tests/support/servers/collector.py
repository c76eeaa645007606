"""An OTLP receiver that records the export requests that it receives."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc


class OtlpCollector:
    """Listens at `url`, and appends each export request to `traces` or `metrics`."""

    def __init__(self):
        self.traces = []
        self.metrics = []
        self._server = grpc.server(ThreadPoolExecutor(2))
        trace_servicer = _create_recording_servicer(self.traces, trace_service_pb2.ExportTraceServiceResponse())
        metrics_servicer = _create_recording_servicer(self.metrics, metrics_service_pb2.ExportMetricsServiceResponse())
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(trace_servicer, self._server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(metrics_servicer, self._server)
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0)

    def get_spans(self):
        """Return a (service name, span) pair for each received span."""
        return [
            (_get_service_name(group.resource), span)
            for request in list(self.traces)
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]


def _get_service_name(resource):
    return next(attribute.value.string_value for attribute in resource.attributes if attribute.key == "service.name")


def _create_recording_servicer(requests, response):
    def record_request(request, _context):
        requests.append(request)
        return response

    return SimpleNamespace(Export=record_request)
