"""The `atcsense benchmark` commands. Each prints one JSON object, and imports its libraries only when it runs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.cli import options
from atcsense.cli.terminal import require_extra
from atcsense.errors import InputError
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import ManifestRow, read_manifest

commands = typer.Typer(no_args_is_help=True, help="Measure accuracy, speed and memory. Run these on an idle machine.")
_RowStride = Annotated[int, typer.Option("--every", min=1, help="Use every Nth row.")]


@commands.command("recognition")
def benchmark_recognition(
    manifest: Path,
    includes_baseline: Annotated[
        bool, typer.Option("--peer/--no-peer", help="Also run faster-whisper small (the `benchmark` extra).")
    ] = False,
    row_stride: _RowStride = 1,
    model: options.Model = None,
) -> None:
    """Measure the error rate and CPU time of the whole pipeline on one core."""
    from atcsense_loadtest.recognition import measure_recognition

    rows = _read_transcribed_rows(manifest, row_stride)
    with Engine(model=model) as engine:
        engine.prepare()
        result = measure_recognition("atcsense", rows, lambda row, _: engine.transcribe_row(row).text)
    metrics = {"rows": len(rows), "atcsense": asdict(result)}
    if includes_baseline:
        with require_extra("benchmark"):
            from atcsense_loadtest.baseline import BASELINE_NAME, WhisperBaseline

            baseline = WhisperBaseline()
        baseline_result = measure_recognition(BASELINE_NAME, rows, lambda _, samples: baseline.transcribe(samples))
        metrics[BASELINE_NAME] = asdict(baseline_result)
        metrics["times_faster"] = round(baseline_result.cpu_seconds_per_second / result.cpu_seconds_per_second, 1)
    print(json.dumps(metrics))


@commands.command("ablation")
def benchmark_ablation(
    manifest: Path,
    cascade: Annotated[Path, typer.Option(help="A bundle from `atcsense train --recipe cascade`.")],
    row_stride: _RowStride = 1,
    model: options.Model = None,
) -> None:
    """Measure the error rate and real-time factor with and without the cascade's two language models."""
    from atcsense_loadtest.ablation import measure_ablation

    rows = _read_transcribed_rows(manifest, row_stride)
    print(json.dumps(measure_ablation(rows, ensure_built(open_bundle(model)), open_bundle(cascade))))


@commands.command("phonemes")
def benchmark_phonemes(manifest: Path, row_stride: _RowStride = 1, model: options.Model = None) -> None:
    """Measure the acoustic model's error rate on toneless phonemes, with no lexicon or LM (the `train` extra)."""
    with require_extra("train"):
        from atcsense_loadtest.phonemes import measure_phoneme_error_percent

    rows = _read_transcribed_rows(manifest, row_stride)
    error_percent = measure_phoneme_error_percent(rows, ensure_built(open_bundle(model)))
    print(json.dumps({"rows": len(rows), "error_percent": error_percent}))


@commands.command("alerts")
def benchmark_alerts(manifest: Path, model: options.Model = None) -> None:
    """Count the detected and the false readback alerts in a manifest's whole recordings."""
    from atcsense_loadtest.alerts import measure_alerts

    with Engine(model=model) as engine:
        print(json.dumps(measure_alerts(engine, manifest)))


@commands.command("gaps")
def benchmark_gaps(
    manifest: Path,
    recording_count: Annotated[
        int, typer.Option("--recordings", min=1, help="The number of rows to use, the shortest first.")
    ] = 20,
    model: options.Model = None,
) -> None:
    """Count wrong trusted instructions as a 300 ms gap slides, in 50 ms steps, over rows whose `codes` have values."""
    from atcsense_loadtest.gaps import measure_gaps

    with Engine(model=model) as engine:
        print(json.dumps(measure_gaps(engine, manifest, recording_count)))


@commands.command("overlaps")
def benchmark_overlaps(manifest: Path, model: options.Model = None) -> None:
    """Count the rows, and the mixes of two rows within 3 dB, that are marked as overlapped."""
    from atcsense_loadtest.overlaps import measure_overlaps

    with Engine(model=model) as engine:
        print(json.dumps(measure_overlaps(engine, manifest)))


@commands.command("understanding")
def benchmark_understanding(model: options.Model = None) -> None:
    """Measure the time to understand and correct one transmission, with 200 flights in the sector."""
    from atcsense_loadtest.understanding import measure_understanding

    print(json.dumps(measure_understanding(model)))


@commands.command("footprint")
def benchmark_footprint(
    recording: Path,
    hours: Annotated[float, typer.Option(min=0.01, max=70, help="The duration of the long file.")] = 10,
    busy_fraction: Annotated[
        float, typer.Option("--busy", min=0.001, max=1, help="The fraction of the long file that the recording fills.")
    ] = 0.2,
    model: options.Model = None,
) -> None:
    """Measure the warm start time, and the peak memory on a long file and on one a tenth as long."""
    from atcsense_loadtest.footprint import measure_footprint

    print(json.dumps(measure_footprint(recording, hours, busy_fraction, model)))


@commands.command("serving")
def benchmark_serving(manifest: Path, model: options.Model = None) -> None:
    """Measure the CPU time of a manifest's whole recordings embedded, on one server and on separate services."""
    from atcsense_loadtest.serving import measure_serving

    recordings = list(dict.fromkeys(row.audio for row in read_manifest(manifest, "audio") if row.audio))
    if not recordings:
        raise InputError(f"{manifest}: has no rows")
    print(json.dumps(measure_serving(recordings, model)))


@commands.command("archive")
def benchmark_archive(
    manifest: Path,
    event_count: Annotated[int, typer.Option("--events", min=1000, help="The size of the archive.")] = 1_000_000,
    postgres_url: Annotated[
        str | None, typer.Option("--postgres", help="Measure this PostgreSQL database too, in temporary schemas.")
    ] = None,
    row_stride: _RowStride = 1,
    model: options.Model = None,
) -> None:
    """Measure the archive's searches on generated events, and its space and CPU time on a manifest's clips."""
    from atcsense_loadtest.archive.run import measure_archive
    from atcsense_loadtest.archive.storage import recognise_clips

    with Engine(model=model) as engine:
        clips = recognise_clips(engine, read_manifest(manifest, "audio")[::row_stride])
    print(json.dumps(measure_archive(clips, event_count, postgres_url)))


def _read_transcribed_rows(manifest: Path, row_stride: int) -> list[ManifestRow]:
    rows = read_manifest(manifest, "audio", "text")[::row_stride]
    if not rows:
        raise InputError(f"{manifest}: has no rows")
    return rows
