"""The `atcsense loadtest` command."""

import json
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from atcsense.cli.terminal import make_printable, print_error
from atcsense.cli.with_settings import CLIENT_SETTINGS, KAFKA_SETTINGS, with_settings
from atcsense.core.settings import Settings
from atcsense.errors import InputError

commands = typer.Typer()


@commands.callback(invoke_without_command=True, subcommand_metavar="")
@with_settings("server", *CLIENT_SETTINGS, *KAFKA_SETTINGS, "model", "threads", "triton")
def run_load_test(
    frequency_count: Annotated[
        int, typer.Option("--frequencies", min=1, max=2000, help="With --find-capacity, the initial number.")
    ] = 8,
    duration_seconds: Annotated[
        float, typer.Option("--seconds", min=1, max=86_400, help="The duration of the traffic at each load.")
    ] = 60,
    busy_fraction: Annotated[
        float, typer.Option("--busy", min=0, max=0.7, help="The fraction of time that is speech.")
    ] = 0.3,
    manifest: Annotated[Path | None, typer.Option(help="The calls to play.  [default: synthesised ones]")] = None,
    sends_squelch: Annotated[bool, typer.Option("--flags", "--ptt", help="Send squelch flags with the audio.")] = False,
    max_p95_ms: Annotated[float, typer.Option(min=1, help="The objective for latency.")] = 1000,
    max_rtf: Annotated[float, typer.Option(min=0, help="The objective for the real-time factor.")] = 0.147,
    find_capacity: Annotated[
        bool, typer.Option("--find-capacity", help="Raise the load until an objective is missed.")
    ] = False,
    report_path: Annotated[Path | None, typer.Option("--report", help="Also write an HTML page here.")] = None,
    metrics_urls: Annotated[
        list[str] | None,
        typer.Option("--metrics", metavar="URL", help="A service's /metrics, for CPU and memory. May be repeated."),
    ] = None,
    is_followed: Annotated[
        bool,
        typer.Option("--follow", help="Let the traffic set clearances and reach subscribers. Not on a live system."),
    ] = False,
    timeout_seconds: Annotated[
        float, typer.Option("--patience", min=0, help="Seconds after the traffic until a call counts as lost.")
    ] = 120,
    seed: Annotated[int, typer.Option(help="The same seed gives the same traffic.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")] = False,
    *,
    settings: Settings,
) -> None:
    """Play traffic in real time to --server, to --kafka, or else to a local server. A missed objective exits 1."""
    from atcsense_loadtest.load.report import format_result, get_capacity, render_html_report
    from atcsense_loadtest.load.results import Objectives
    from atcsense_loadtest.load.runs import LoadTest, search_capacity
    from atcsense_loadtest.load.target_factory import open_target
    from atcsense_loadtest.load.traffic import load_clips

    if report_path and (report_path.is_dir() or not report_path.parent.is_dir()):
        raise InputError(f"{report_path}: --report needs a file name in an existing directory")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM also stops the local server
    clips = load_clips(manifest)
    objectives = Objectives(max_p95_ms, max_rtf)
    results = []
    with open_target(settings, metrics_urls or (), is_followed) as (target_name, target, meter):
        load_test = LoadTest(
            target, clips, meter, objectives, duration_seconds, busy_fraction, sends_squelch, timeout_seconds, seed
        )
        runs = search_capacity(load_test.run, frequency_count) if find_capacity else [load_test.run(frequency_count)]
        for result in runs:
            results.append(result)
            lines = format_result(result).split("\n")
            typer.echo("\n".join(map(make_printable, lines)), err=as_json)

    capacity = get_capacity(results)
    if as_json:
        best_result = next((result for result in results if result.frequencies == capacity), results[-1])
        output = asdict(best_result)
        if find_capacity:
            output |= {"capacity": capacity, "runs": list(map(asdict, results))}
        print(json.dumps(output))
    elif find_capacity:
        print(f"Capacity: {capacity} frequencies")
    if report_path:
        try:
            report_path.write_text(render_html_report(results, target_name, objectives), "utf-8")
        except OSError as error:
            raise InputError(f"{report_path}: {error.strerror}") from error
    if not capacity:
        print_error(results[-1].missed[0])
        raise typer.Exit(1)
