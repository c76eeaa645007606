"""The interface for running a bundle's ONNX graphs, and its in-process implementation."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import onnxruntime
from numpy.typing import NDArray

from atcsense.errors import ModelError

_LOG_SEVERITY_ERROR = 3

# For a host program that initialised ONNX Runtime with telemetry enabled, before ORT_DISABLE_TELEMETRY was set.
onnxruntime.disable_telemetry_events()


class Runner(Protocol):
    """Runs one graph, in this process or on a server."""

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Return the outputs for `inputs`, in the order that the graph declares them."""

    def run_with_variant(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], str]:
        """Return the outputs, and the variant of the graph that computed them, which is empty for the default."""


RunnerFactory = Callable[[str], Runner]
"""Returns the runner for a network name, which is a key of `Slots.network_files`."""


class OnnxRunner:
    """Runs `graph` with ONNX Runtime in this process. Raises ModelError if `graph` cannot be loaded."""

    def __init__(self, graph: Path | bytes, thread_count: int = 1, variant: str = "") -> None:
        self._variant = variant
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = _LOG_SEVERITY_ERROR
        # Input lengths differ between clips, so a memory pattern cannot be reused.
        options.enable_mem_pattern = False
        # Spinning threads would occupy a core between transmissions.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        source = graph if isinstance(graph, bytes) else str(graph)
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base class
            graph_name = "a graph" if isinstance(graph, bytes) else str(graph)
            raise ModelError(f"{graph_name}: ONNX Runtime cannot load it ({error})") from error

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Return the outputs for `inputs`, in the order that the graph declares them."""
        outputs: list[NDArray[Any]] = self._session.run(None, inputs)
        return outputs

    def run_with_variant(self, inputs: Mapping[str, NDArray[Any]]) -> tuple[list[NDArray[Any]], str]:
        """Return the outputs for `inputs`, and the variant that was passed to the constructor."""
        return self.run(inputs), self._variant
