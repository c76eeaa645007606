"""A model for Triton's Python backend, which runs the ONNX graph in the same directory.

This file is copied into each model as model.py and runs in Triton's interpreter, so it must not import atcsense.
"""

import json
import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    """Triton looks up this class, `initialize` and `execute` by name."""

    def initialize(self, arguments: dict[str, str]) -> None:
        """Load the graph. Triton calls this once for each model instance."""
        config = json.loads(arguments["model_config"])
        self._is_batched = config["max_batch_size"] > 0
        self._output_names = [output["name"] for output in config["output"]]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each core runs a separate instance
        options.enable_mem_pattern = False
        graph_path = Path(__file__).with_name("model.onnx")
        self._session = onnxruntime.InferenceSession(str(graph_path), options, providers=["CPUExecutionProvider"])

    def execute(self, requests: list[Any]) -> list[Any]:
        """Return one response for each of `requests`.

        A batch saves only inter-process overhead. Each request runs separately, since padding or shared quantisation
        scales would change its result.
        """
        return [self._run_request(request) for request in requests]

    def _run_request(self, request: Any) -> Any:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        try:
            if self._is_batched:
                inputs = {name: array[0] for name, array in inputs.items()}
            outputs = self._session.run(self._output_names, inputs)
        except Exception as error:  # one invalid request must not fail the other requests of its batch
            return triton.InferenceResponse(error=triton.TritonError(str(error)))
        if self._is_batched:
            outputs = [array[None] for array in outputs]
        tensors = [triton.Tensor(name, array) for name, array in zip(self._output_names, outputs, strict=True)]
        return triton.InferenceResponse(tensors)
