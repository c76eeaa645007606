"""No process makes a request that it was not configured to make, or stores a device id."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from atcsense.bundle.locate import get_cache_directory
from support.namespaces import get_unshare_command
from support.servers.processes import ROOT, skip_missing_dependency
from support.traffic import INSTRUCTION_PATH

# Removes what the package's .pth file sets at start-up, so that only the import under test can disable telemetry.
CLEAR_VARIABLE_SOURCE = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY', None)\n"
KEEP_RUNNING_SOURCE = "\nprint('ready', flush=True); input()"
RUN_COMMAND_SOURCE = "import contextlib, atcsense.cli.main as cli\nwith contextlib.suppress(SystemExit): cli.main()"
PROGRAM_NAMES = "transcribe", "serve", "train", "loadtest", "host"


@pytest.fixture(scope="module")
def reports(tmp_path_factory, engine):
    """Run each program under network_monitor.py, and return its report by name."""
    unshare_command = get_unshare_command("net")
    if not shutil.which("ip"):
        skip_missing_dependency("`ip`")
    engine.prepare()  # builds the model, which is the one documented download
    directory = tmp_path_factory.mktemp("telemetry")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site", [name for name in wheel.namelist() if name.endswith(".pth")])

    def build_arguments(source, *arguments):
        return ["-c", CLEAR_VARIABLE_SOURCE + source + KEEP_RUNNING_SOURCE, *map(str, arguments)]

    load_pth_source = f"import site; site.addsitedir({str(directory / 'site')!r})"
    archive_option = "--archive-location", directory / "archive"  # the home directory must stay empty
    programs = {
        "transcribe": build_arguments(RUN_COMMAND_SOURCE, "transcribe", INSTRUCTION_PATH),
        "serve": build_arguments(RUN_COMMAND_SOURCE, "serve", "--admin", "127.0.0.1:9464", *archive_option),
        "train": build_arguments("import atcsense_train, onnxruntime"),
        "loadtest": build_arguments("import atcsense_loadtest, onnxruntime"),
        "host": build_arguments(
            f"{load_pth_source}; import onnxruntime, atcsense; atcsense.Engine().understand('wilco')"
        ),
    }
    # Nothing else is inherited: ONNX Runtime may behave differently where it detects CI.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "NUMBA_CACHE_DIR") if name in os.environ}
    result = subprocess.run(
        [
            *unshare_command,
            sys.executable,
            "-P",
            ROOT / "tests" / "support" / "servers" / "network_monitor.py",
            directory,
        ],
        input=json.dumps(programs),
        env=environment | {"ATCSENSE_CACHE": str(get_cache_directory())},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_monitor_detects_telemetry_and_transcribe_produces_output(reports):
    assert reports["control"]["requests"][0].startswith("CONNECT ")
    assert "deviceid" in reports["control"]["files"]
    assert "DESCEND 120 FL" in reports["transcribe"]["output"]


@pytest.mark.parametrize("name", PROGRAM_NAMES)
def test_program_sends_no_request_and_stores_no_device_id(reports, name):
    assert reports[name]["requests"] == []
    assert reports[name]["files"] == []
