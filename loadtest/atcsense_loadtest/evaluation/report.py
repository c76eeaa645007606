"""Checks an evaluation's scores against its objectives, and formats them as JSON fields or as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from atcsense.cli.terminal import make_printable
from atcsense_loadtest.evaluation.scoring import METRIC_TITLES, Ratio, Scores

Report = dict[str, Any]
"""The object that `--json` prints."""


@dataclass(frozen=True)
class Objective:
    """An upper or lower limit on one metric."""

    metric_name: str
    limit: float


def build_report(row_count: int, scores: Scores, real_time_factor: float | None) -> Report:
    """Return the fields that every report has: each metric as a percentage and as counts."""
    report: Report = {"rows": row_count}
    report |= {name: round(ratio.percent, 1) for name, ratio in scores.metrics.items()}
    if real_time_factor is not None:
        report["rtf"] = real_time_factor
    report["counts"] = _serialise_ratios(scores.metrics)
    report["by_intent"] = _serialise_ratios(dict(sorted(scores.by_intent.items())))
    return report


def list_missed_objectives(
    scores: Scores, real_time_factor: float | None, upper_limits: Sequence[Objective], lower_limits: Sequence[Objective]
) -> list[str]:
    """Return a message for each objective that its unrounded metric violates, or whose metric was not measured."""
    values = {name: ratio.percent for name, ratio in scores.metrics.items()}
    if real_time_factor is not None:
        values["rtf"] = real_time_factor
    messages = []
    for objectives, is_upper_limit in ((upper_limits, True), (lower_limits, False)):
        for objective in objectives:
            name = objective.metric_name
            if name not in values:
                messages.append(f"{name} has an objective, but nothing in the manifest measures it")
            elif is_upper_limit and values[name] > objective.limit:
                messages.append(f"{name} is {values[name]:.4g}, over the objective of {objective.limit:g}")
            elif not is_upper_limit and values[name] < objective.limit:
                messages.append(f"{name} is {values[name]:.4g}, under the objective of {objective.limit:g}")
    return messages


def format_report(report: Report, scores: Scores) -> str:
    """Return `report` as text for a terminal."""
    sections = []
    if report.get("errors"):
        sections.append("\n".join(map(_format_error, report["errors"])))
    sections.append(_format_table(f"{report['rows']} rows", scores.metrics.items()))
    if scores.by_intent:
        sections.append(_format_table("Right by intent", sorted(scores.by_intent.items())))
    if "rtf" in report:
        sections.append(f"Real-time factor {report['rtf']}")
    if "threshold" in report:
        sections.append(_format_threshold(report["threshold"]))
    return "\n\n".join(sections)


def _serialise_ratios(ratios: Mapping[str, Ratio]) -> dict[str, dict[str, int]]:
    return {name: {"count": ratio.count, "of": ratio.total} for name, ratio in ratios.items()}


def _format_error(error: Mapping[str, str]) -> str:
    lines = [f"{error['id']}: {error['kind']}", f"  expected {error['expected']}", f"  actual   {error['given']}"]
    return "\n".join(map(make_printable, lines))


def _format_table(title: str, ratios: Iterable[tuple[str, Ratio]]) -> str:
    lines = [title]
    for name, ratio in ratios:
        lines.append(f"  {METRIC_TITLES.get(name, name):<42}{ratio.percent:6.1f}%  {ratio.count} of {ratio.total}")
    return "\n".join(lines)


def _format_threshold(threshold: Mapping[str, float] | None) -> str:
    if threshold is None:
        return "No threshold gives so few wrong critical codes."
    return (
        f"--min-confidence {threshold['min_confidence']} finds {threshold['critical_found']}% of critical codes, "
        f"{threshold['critical_wrong']}% wrong"
    )
