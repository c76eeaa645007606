"""The `atcsense evaluate` command."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from atcsense.cli import options
from atcsense.cli.terminal import print_error
from atcsense.core.settings import DEFAULT_MIN_CONFIDENCE
from atcsense.errors import InputError
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import read_rows
from atcsense_loadtest.evaluation.labels import LabelledRow
from atcsense_loadtest.evaluation.predictions import predict_recordings, predict_rows
from atcsense_loadtest.evaluation.report import Objective, build_report, format_report, list_missed_objectives
from atcsense_loadtest.evaluation.scoring import METRIC_TITLES, compute_scores, find_threshold

commands = typer.Typer(context_settings={"allow_interspersed_args": True}, subcommand_metavar="")


def _parse_objective(text: str) -> Objective:
    match = re.fullmatch(r"\s*(\w+)\s*=\s*([0-9]*\.?[0-9]+)%?\s*", text)
    if not match or match[1].lower() not in {*METRIC_TITLES, "rtf"}:
        raise typer.BadParameter(f"{text!r} is not METRIC=NUMBER; the metrics are {', '.join(METRIC_TITLES)} and rtf")
    return Objective(match[1].lower(), float(match[2]))


def _create_objective_option(help_text: str) -> Any:
    return typer.Option(parser=_parse_objective, metavar="METRIC=NUMBER", help=f"{help_text} May be repeated.")


_UpperLimits = Annotated[list[Objective] | None, _create_objective_option("An objective, such as wer=25.")]
_LowerLimits = Annotated[list[Objective] | None, _create_objective_option("An objective, such as critical_found=80.")]


@commands.callback(invoke_without_command=True)
def evaluate(
    manifest: Annotated[Path, typer.Argument(help="Rows with any of the labels text, role, callsign and codes.")],
    whole_recordings: Annotated[
        bool, typer.Option("--whole", help="Run each recording whole, through the segmenter.")
    ] = False,
    at_most: _UpperLimits = None,
    at_least: _LowerLimits = None,
    max_wrong_percent: Annotated[
        float | None,
        typer.Option(
            "--wrong-rate", min=0, max=100, help="Find the threshold for this percentage of wrong critical codes."
        ),
    ] = None,
    list_errors: Annotated[bool, typer.Option("--errors", help="List every error.")] = False,
    as_json: options.AsJson = False,
    flights: options.Flights = None,
    site: options.SiteFile = None,
    channel: options.ChannelName = "",
    model: options.Model = None,
    min_confidence: options.MinConfidence = DEFAULT_MIN_CONFIDENCE,
    threads: options.Threads = 1,
) -> None:
    """Measure accuracy on labelled transmissions. The exit status is 1 if an objective is missed."""
    rows = _read_labelled_rows(manifest, requires_audio=whole_recordings)
    predict = predict_recordings if whole_recordings else predict_rows
    with Engine(
        flights=flights or (), site=site, model=model, threads=threads, min_confidence=min_confidence
    ) as engine:
        if any(row.audio for row in rows):
            engine.prepare()
        run = predict(engine, rows, channel)
    scores = compute_scores(run)
    if not scores.metrics:
        raise InputError(f"{manifest}: has no labels to score; rows need `audio` with `text`, or `callsign` or `codes`")

    report = build_report(len(rows), scores, run.real_time_factor)
    if max_wrong_percent is not None:
        threshold = find_threshold(run.by_row, max_wrong_percent)
        report["threshold"] = asdict(threshold) if threshold else None
    if list_errors:
        report["errors"] = scores.errors
    report["missed"] = list_missed_objectives(scores, run.real_time_factor, at_most or [], at_least or [])

    print(json.dumps(report, ensure_ascii=False) if as_json else format_report(report, scores))
    for message in report["missed"]:
        print_error(message)
    raise typer.Exit(1 if report["missed"] else 0)


def _read_labelled_rows(manifest: Path, requires_audio: bool) -> list[LabelledRow]:
    rows = read_rows(manifest, LabelledRow, ["audio"] if requires_audio else [])
    if not rows:
        raise InputError(f"{manifest}: has no rows")
    for row in rows:
        if row.audio is None and row.text is None:
            raise InputError(f"{manifest}: the row {row.id!r} has neither `audio` nor `text`")
    return rows
