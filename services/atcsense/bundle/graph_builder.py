"""Builds an ONNX graph node by node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONTRIB_DOMAIN = "com.microsoft"
"""The domain of ONNX Runtime's fused operators."""


class GraphBuilder:
    """Appends nodes directly to one model, since each copy of an acoustic graph takes 100 MB."""

    def __init__(self, name: str) -> None:
        operator_sets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB_DOMAIN, 1)]
        self._model = onnx.ModelProto(ir_version=8, opset_import=operator_sets)
        self._graph = self._model.graph
        self._graph.name = name

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output, and return the generated name of that output."""
        name = f"{self._graph.name}_{operator}_{len(self._graph.node)}"
        self.add_named_node(operator, inputs, [name], **attributes)
        return name

    def add_named_node(self, operator: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> None:
        """Add a node whose outputs have the names in `outputs`."""
        self._graph.node.append(helper.make_node(operator, inputs, outputs, name=outputs[0], **attributes))

    def add_constant(self, array: NDArray[Any]) -> str:
        """Add `array` as an initialiser, and return its name."""
        name = f"{self._graph.name}_constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array, order="C"), name))
        return name

    def add_integers(self, *values: int) -> str:
        """Add `values` as an int64 vector, and return its name."""
        return self.add_constant(np.array(values, np.int64))

    def build_model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        """Declare the graph's `inputs` and `outputs`, and return the model."""
        self._graph.input.extend(inputs)
        self._graph.output.extend(outputs)
        return self._model
