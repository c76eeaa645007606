"""Formats load test results as text, and as a self-contained HTML page."""

from collections.abc import Sequence
from importlib.resources import files
from math import ceil, log10

from jinja2 import Environment, StrictUndefined

from atcsense_loadtest.load.results import Objectives, RunResult

_CHART_WIDTH = 640
_CHART_HEIGHT = 300
_MIN_CHART_LATENCY_MS = 10
_X_AXIS_MARGIN_FACTOR = 1.05
_Y_AXIS_MARGIN_FACTOR = 1.2


def format_result(result: RunResult) -> str:
    """Return `result` as several lines of text."""
    lines = [
        f"{result.frequencies} frequencies for {result.seconds:g} s, {result.busy:.0%} busy",
        f"  calls      {result.sent} sent, {result.lost} lost, {result.repeated} repeated,"
        f" {result.no_words} with no words",
        f"  latency    p50 {_format_value(result.latency_p50_ms)}, p95 {_format_value(result.latency_p95_ms)},"
        f" p99 {_format_value(result.latency_p99_ms)} (ms from the end of speech)",
        f"  rtf        {_format_value(result.rtf)}",
        f"  errors     {_format_value(result.error_percent, '% of words')}",
        f"  cores      server {_format_value(result.server_cpu_cores)}, generator {result.generator_cpu_cores},"
        f" this machine {result.machine_cpu_cores}",
        f"  memory     {_format_value(result.server_memory_peak_mb, ' MB at the peak')}",
        *(f"  refused    {count} streams: {error}" for error, count in result.errors.items()),
        *(f"  MISSED     {objective}" for objective in result.missed),
    ]
    if result.generator_fell_behind:
        lines.append(f"  The generator fell {result.generator_late_p99_ms} ms behind; run it on a separate machine.")
    return "\n".join(lines)


def get_capacity(results: Sequence[RunResult]) -> int:
    """Return the highest frequency count that met every objective, or 0 if none did."""
    return max((result.frequencies for result in results if not result.missed), default=0)


def render_html_report(results: Sequence[RunResult], target_name: str, objectives: Objectives) -> str:
    """Return a page with a table of `results` and a logarithmic chart of latency against load."""
    runs = sorted(results, key=lambda result: result.frequencies)
    max_latency_ms = max(objectives.max_p95_ms, _MIN_CHART_LATENCY_MS, *(run.latency_p99_ms or 0 for run in runs))
    decade_count = ceil(log10(_Y_AXIS_MARGIN_FACTOR * max_latency_ms / _MIN_CHART_LATENCY_MS))

    def scale_x(frequency_count: int) -> float:
        return round(_CHART_WIDTH * frequency_count / (_X_AXIS_MARGIN_FACTOR * runs[-1].frequencies), 1)

    def scale_y(latency_ms: float) -> float:
        decades = log10(max(latency_ms, _MIN_CHART_LATENCY_MS) / _MIN_CHART_LATENCY_MS)
        return round(_CHART_HEIGHT * (1 - decades / decade_count), 1)

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=lambda value: "–" if value is None else value
    )
    template = environment.from_string((files(__package__) / "report.html.jinja").read_text("utf-8"))
    return template.render(
        runs=runs,
        target_name=target_name,
        objectives=objectives,
        capacity=get_capacity(runs),
        width=_CHART_WIDTH,
        height=_CHART_HEIGHT,
        ticks=[_MIN_CHART_LATENCY_MS * 10**decade for decade in range(decade_count + 1)],
        scale_x=scale_x,
        scale_y=scale_y,
    )


def _format_value(value: object, unit: str = "") -> str:
    return "not measured" if value is None else f"{value}{unit}"
