"""Error classification against a real Triton, whose model returns the ONNX Runtime backend's error message."""

import threading

import numpy as np
import pytest
from tritonclient.grpc import InferenceServerClient

from atcsense.errors import AtcsenseError, DeadlineError, UnavailableError
from atcsense.serving.deadline import bind_caller
from atcsense.transport.triton.runner import TritonRunner
from support.servers.triton_server import Triton

MODEL_CONFIG = """
backend: "python"
input { name: "features" data_type: TYPE_FP32 dims: [-1, -1, 80] }
output { name: "features" data_type: TYPE_FP32 dims: [-1, -1, 80] }
instance_group { kind: KIND_CPU }
"""
MODEL_SOURCE = """
from pathlib import Path
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        (tensor,) = requests[0].inputs()
        if tensor.as_numpy().size > 10_000 or Path(__file__).with_name("broken").exists():
            return [triton.InferenceResponse(error=triton.TritonError("onnx runtime error 6: Failed to allocate"))]
        return [triton.InferenceResponse([tensor])]
"""


class CancellingCaller:
    """A caller that cancels its call 0.1 s after the runner starts to wait."""

    def __init__(self):
        self.is_cancelled = False

    def is_active(self):
        return not self.is_cancelled

    def time_remaining(self):
        return None

    def add_callback(self, callback):
        def cancel_call():
            self.is_cancelled = True
            callback()

        threading.Timer(0.1, cancel_call).start()
        return True


def test_input_specific_failure_is_distinguished_from_a_triton_outage(tmp_path):
    version_directory = tmp_path / "models/acoustic/1"
    version_directory.mkdir(parents=True)
    (version_directory / "model.py").write_text(MODEL_SOURCE)
    (version_directory.parent / "config.pbtxt").write_text(MODEL_CONFIG)
    small_inputs = {"features": np.ones((1, 10, 80), np.float32)}
    oversized_inputs = {"features": np.ones((1, 1000, 80), np.float32)}
    with Triton(tmp_path / "models", tmp_path / "triton.log").wait_until_ready() as triton:
        runner = TritonRunner(InferenceServerClient(triton.address), "acoustic", triton.address, {})
        with pytest.raises(AtcsenseError, match="the model runs other input") as raised:
            runner.run(oversized_inputs)
        assert not isinstance(raised.value, UnavailableError)
        (version_directory / "broken").touch()
        with pytest.raises(UnavailableError, match="Failed to allocate"):
            runner.run(small_inputs)
        (version_directory / "broken").unlink()
        assert runner.run(small_inputs)[0].shape == (1, 10, 80)
        with triton.paused(), bind_caller(CancellingCaller()), pytest.raises(DeadlineError, match="cancelled"):
            runner.run(small_inputs)
