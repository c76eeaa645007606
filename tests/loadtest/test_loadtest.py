import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from math import inf
from statistics import fmean
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Credentials
from atcsense_loadtest.load.player import Player, TransmissionRecord
from atcsense_loadtest.load.report import get_capacity, render_html_report
from atcsense_loadtest.load.results import Objectives, summarise_run
from atcsense_loadtest.load.runs import search_capacity
from atcsense_loadtest.load.traffic import Call, Schedule, build_schedule, load_clips
from atcsense_loadtest.load.usage import Usage, UsageMeter

OBJECTIVES = Objectives(max_p95_ms=1000, max_rtf=0.147)


@pytest.fixture(scope="module")
def clips():
    return load_clips(None)


def test_load_test_starts_a_local_server_and_writes_a_report(run_command, tmp_path):
    report_path = tmp_path / "report.html"
    options = "--frequencies 3 --seconds 2 --flags --json --max-p95-ms 1e6 --max-rtf 1e3".split()
    result = run_command("loadtest", *options, "--report", report_path)
    assert result.returncode == 0
    metrics = json.loads(result.stdout)
    assert (metrics["frequencies"], metrics["sent"], metrics["lost"]) == (3, 3, 0)
    assert metrics["error_percent"] < 20
    assert min(metrics["rtf"], metrics["latency_p95_ms"], metrics["server_memory_peak_mb"]) > 0
    assert "3 frequencies held" in report_path.read_text()


def test_missed_objective_fails_the_run(server, run_command):
    result = run_command("loadtest", "--server", server.address, *"--frequencies 1 --seconds 1 --max-p95-ms 1".split())
    assert result.returncode == 1
    assert "p95 latency" in result.stderr


@pytest.mark.parametrize("busy_fraction", [0.1, 0.3, 0.6])
def test_speech_fills_the_requested_fraction_of_a_schedule(clips, busy_fraction):
    duration_seconds = 600
    schedules = [
        build_schedule(clips, duration_seconds, busy_fraction, sends_squelch=False, seed=seed) for seed in range(30)
    ]
    speech_seconds = fmean(sum(call.clip.duration_seconds for call in schedule.calls) for schedule in schedules)
    assert speech_seconds / duration_seconds == pytest.approx(busy_fraction, rel=0.08)


def test_delayed_player_sends_every_chunk_without_sleeping(clips):
    schedule = build_schedule(clips, duration_seconds=60, busy_fraction=0.3, sends_squelch=False, seed=0)
    player = Player("player", schedule, monotonic_start_time=time.monotonic() - 1000, stopped=threading.Event())
    assert len(list(player.stream_chunks())) == schedule.chunk_count
    assert player.max_backpressure_seconds > 999
    assert not player.wake_up_delays


def test_metrics_are_relative_to_the_schedule_and_count_every_lost_call(clips):
    clip = clips[0]
    calls = [Call(clip, first_chunk_index) for first_chunk_index in (10, 200, 400)]
    schedule = Schedule(calls, chunk_count=600, sends_squelch=False, noise_offset=0)
    player = Player("player", schedule, monotonic_start_time=0, stopped=threading.Event(), error="<script>")
    player.transmissions["two responses"] = TransmissionRecord(
        start_time=0.7,
        close_time=calls[0].end + 0.5,
        response_time=calls[0].end + 1.5,
        text=clip.text,
        response_count=2,
    )
    player.transmissions["no response"] = TransmissionRecord(start_time=19.7, close_time=calls[1].end + 0.5)

    result = summarise_run([player], 60, Usage(None, 0, 0, []), OBJECTIVES)

    assert (result.sent, result.lost, result.repeated) == (3, 2, 1)
    assert result.latency_p95_ms == 1500
    assert result.rtf == round(1 / clip.duration_seconds, 4)
    assert result.error_percent == 66.7
    assert len(result.missed) == 4
    assert "<script>" not in render_html_report([result], "<script>", OBJECTIVES)


@pytest.fixture
def restarting_server_url():
    """A server whose CPU counter at /metrics is reset after two requests. Its other pages are empty."""
    cpu_seconds = iter([900, 900, 1])

    class MetricsHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            if self.path == "/metrics":
                page = f"process_cpu_seconds_total {next(cpu_seconds, 1)}\nprocess_resident_memory_bytes {2**20}\n"
                self.wfile.write(page.encode())

    with HTTPServer(("127.0.0.1", 0), MetricsHandler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def measure_two_samples(url):
    wait_results = iter([False, True])
    stopped = SimpleNamespace(wait=lambda _timeout: next(wait_results))
    return UsageMeter([url], Credentials()).measure_until(inf, stopped)


def test_server_usage_is_measured_across_a_restart(restarting_server_url):
    usage = measure_two_samples(f"{restarting_server_url}/metrics")
    assert usage.server_cpu_cores > 0
    assert set(usage.server_memory_mb) == {1}


def test_server_usage_is_absent_without_process_metrics(restarting_server_url):
    usage = measure_two_samples(f"{restarting_server_url}/ready")
    assert usage.server_cpu_cores is None
    assert usage.server_memory_mb == []


@given(capacity=st.integers(0, 3000), initial_count=st.integers(1, 200))
def test_capacity_search_converges_in_few_runs(capacity, initial_count):
    def simulate_run(frequency_count):
        return SimpleNamespace(frequencies=frequency_count, missed=frequency_count > capacity)

    results = list(search_capacity(simulate_run, initial_count))
    assert 0.92 * min(capacity, 2000) <= get_capacity(results) <= capacity
    assert len(results) < 20
