"""The output, error messages and exit statuses of the `atcsense` command."""

import json
import shutil
import socket
import subprocess
import sys

import pytest

from atcsense.bundle.locate import open_bundle

CLIP_PATH = "tests/data/instruction.flac"
DEMO_ARGUMENTS = ["examples/demo.flac", "--flights", "examples/flights.txt"]


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def get_error_line(result):
    """Return the last line of standard error, after checking that the command failed without a traceback."""
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()[-1]


@pytest.fixture
def closed_port():
    """A port that is bound but not listening, so that connections to it are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.fixture
def offline_environment(tmp_path, closed_port):
    """Environment variables that give an unreachable model hub and empty caches."""
    return {
        "HF_ENDPOINT": f"http://127.0.0.1:{closed_port}",
        "HF_HUB_CACHE": str(tmp_path),
        "ATCSENSE_CACHE": str(tmp_path),
    }


@pytest.fixture(autouse=True)
def _build_bundle(engine):
    engine.prepare()


def test_demo_shows_both_languages_a_correction_and_an_alert(run_command):
    output = run_command("transcribe", *DEMO_ARGUMENTS).stdout
    assert "CCA9225 (heard CCA925)  DESCEND 120 FL" in output
    assert "CES5234   CLIMB 9800 M" in output
    assert "ALERT BAW41 was given HEADING 270 LEFT, but read back HEADING 250 LEFT" in output


def test_json_events_can_be_followed(run_command):
    events_json = run_command("transcribe", *DEMO_ARGUMENTS, "--json").stdout
    updates = parse_json_lines(run_command("follow", "-", "--json", input=events_json))
    assert [update["alert"]["kind"] for update in updates if "alert" in update] == ["ALERT_KIND_WRONG_VALUE"]


def test_json_uses_proto_field_names_and_utc_in_any_timezone(run_command, tmp_path, pytestconfig):
    path = shutil.copy(pytestconfig.rootpath / CLIP_PATH, tmp_path / "twr_20270102_235950_118700000.flac")
    (event,) = parse_json_lines(
        run_command("transcribe", path, "--json", "--threads", 2, "--site", "examples/site.toml", TZ="Asia/Shanghai")
    )
    assert event["start_time"].startswith("2027-01-02T23:59:50")
    assert event["source"] == str(path)
    assert event["channel"] == "tower"
    assert event["frequency_hz"] == 118_700_000
    assert event["role"] == "ROLE_CONTROLLER"
    assert event["callsign"]["in_pool"] is True
    assert event["bundle"] == open_bundle().label


def test_invalid_files_are_reported_and_valid_files_are_transcribed(run_command, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("not audio\n" * 100)
    invalid_paths = [tmp_path / name for name in ("empty.wav", "notes.mp3", "absent.wav")] + [tmp_path]
    result = run_command("transcribe", *invalid_paths, CLIP_PATH, "--json")
    assert result.returncode == 1
    assert len(parse_json_lines(result)) == 1
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == [str(path) for path in invalid_paths]


def test_each_manifest_row_is_one_event_with_separate_context(run_command, tmp_path, pytestconfig):
    shutil.copy(pytestconfig.rootpath / CLIP_PATH, tmp_path / "a.flac")
    rows = [
        {"id": "full", "audio": "a.flac", "callsigns": ["BAW41"], "text": "a label, ignored", "role": "PILOT"},
        {"id": "missing", "audio": "b.flac"},
        {"id": 3, "audio": "a.flac", "start": 0, "end": 0.02},
        {"id": "no-context", "audio": "a.flac", "callsigns": None},
    ]
    manifest_path = tmp_path / "m.jsonl"
    manifest_path.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), "utf-8")
    result = run_command("transcribe", "--manifest", manifest_path, "--json")
    pool_memberships = [(event["id"], event.get("callsign", {}).get("in_pool")) for event in parse_json_lines(result)]
    assert pool_memberships == [("full", True), ("3", None), ("no-context", False)]
    assert "row 'missing'" in get_error_line(result)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('{"id": "a", "text": "x"}\n{"id": "a", "text": "y"}', ":2: the id 'a' is used twice"),
        ("id,text", ":1: Invalid JSON"),
        ('{"id": "a"}', "no `text`"),
    ],
)
def test_invalid_manifest_is_rejected_before_any_row_runs(run_command, tmp_path, content, expected_message):
    manifest_path = tmp_path / "m.jsonl"
    manifest_path.write_text(content)
    result = run_command("understand", "--manifest", manifest_path, "--json")
    assert expected_message in get_error_line(result)
    assert not result.stdout


def test_missing_model_error_names_the_build_command(run_command, tmp_path):
    assert "atcsense models build" in get_error_line(run_command("transcribe", CLIP_PATH, "--model", tmp_path / "none"))


def test_unreachable_hub_gives_one_error_line_and_text_input_needs_no_hub(run_command, offline_environment):
    result = run_command("transcribe", CLIP_PATH, **offline_environment)
    assert "cannot download openai/whisper-small" in get_error_line(result)
    assert len(result.stderr.splitlines()) == 1
    assert "SQUAWK 4521" in run_command("understand", "BAW41, squawk 4521", **offline_environment).stdout


def test_built_bundle_runs_offline_and_a_damaged_file_is_reported(run_command, tmp_path, offline_environment):
    bundle_directory = tmp_path / "bundle"
    assert run_command("models", "build", bundle_directory, ATCSENSE_MODEL=str(bundle_directory)).returncode == 0
    assert (
        "DESCEND 120 FL"
        in run_command("transcribe", CLIP_PATH, "--model", bundle_directory, **offline_environment).stdout
    )
    (bundle_directory / "word_lm.npz").write_bytes(b"")
    assert "word_lm.npz is missing or damaged" in get_error_line(
        run_command("transcribe", CLIP_PATH, "--model", bundle_directory)
    )


@pytest.mark.parametrize(
    ("original_text", "replacement_text", "expected_message"),
    [
        ('"format_version": 1', '"format_version": 2', "upgrade"),
        ('"tagger.onnx"', '"../tagger.onnx"', "slots.ciu.file"),
    ],
)
def test_bundle_manifest_with_a_newer_format_or_path_traversal_is_rejected(
    run_command, tmp_path, original_text, replacement_text, expected_message
):
    manifest_text = (open_bundle().directory / "manifest.json").read_text()
    (tmp_path / "manifest.json").write_text(manifest_text.replace(original_text, replacement_text))
    assert expected_message in get_error_line(run_command("understand", "roger", "--model", tmp_path))


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_message"),
    [
        ("follow absent.jsonl", 1, "absent.jsonl: No such file"),
        ("flights examples", 1, "examples: is a directory"),
        ("understand roger --model README.md", 1, "README.md is a file"),
        ("understand roger --time 0227-01-02", 2, "the year 227"),
        ("understand --manifest rows.jsonl --time 2027-01-02", 2, "set `time` in each row"),
        (f"transcribe {CLIP_PATH} --raw pcm:8000", 2, "'pcm' is not one of"),
    ],
)
def test_input_error_exits_with_1_and_usage_error_with_2(run_command, arguments, expected_status, expected_message):
    result = run_command(*arguments.split())
    assert result.returncode == expected_status
    assert result.stdout == ""
    assert expected_message in result.stderr.splitlines()[-1]


def test_flights_lists_the_pool_and_fails_when_a_feed_is_unreachable(run_command, closed_port):
    result = run_command("flights", "examples/flights.txt", f"sbs://127.0.0.1:{closed_port}", "--seconds", 0)
    assert "BAW41" in result.stdout
    assert f"lacks the flights of sbs://127.0.0.1:{closed_port}" in result.stderr
    assert result.returncode == 1


def test_output_write_failure_gives_one_error_line(tmp_path):
    program = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); import atcsense.__main__"
    with (tmp_path / "out").open("w") as output_file:
        result = subprocess.run(
            [sys.executable, "-B", "-c", program, "--version"], stdout=output_file, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1
    assert result.stderr == "atcsense: cannot write the output: File too large\n"


def test_ctrl_c_during_imports_prints_no_traceback():
    program = """
import sys

def interrupt_numpy_import(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        raise KeyboardInterrupt

sys.addaudithook(interrupt_numpy_import)
import atcsense.__main__
"""
    result = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True)
    assert result.returncode == 130
    assert result.stderr == ""
