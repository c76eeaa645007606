"""Exports torch layers to ONNX graphs."""

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from atcsense.bundle.graph_builder import GraphBuilder

_ONNX_GATE_ORDER = [0, 3, 1, 2]  # torch stacks input, forget, cell, output; ONNX stacks input, output, forget, cell


class LayerGraphBuilder(GraphBuilder):
    """A graph builder whose methods add torch layers and return the names of their outputs."""

    def add_weight(self, tensor: Tensor) -> str:
        """Add `tensor`, stored as float16 to halve the file size. ONNX Runtime folds the cast at load time."""
        return self.add_node(
            "Cast", self.add_constant(tensor.detach().numpy().astype(np.float16)), to=TensorProto.FLOAT
        )

    def add_linear(self, input_name: str, layer: nn.Linear) -> str:
        """Add `layer`, applied to the last axis of `input_name`."""
        product = self.add_node("MatMul", input_name, self.add_weight(layer.weight.T))
        return self.add_node("Add", product, self.add_weight(layer.bias))

    def add_lstm_weights(self, lstm: nn.LSTM, layer_index: int) -> list[str]:
        """Add one layer's input weights, recurrent weights and biases, in the layout of ONNX's LSTM operator."""
        direction_suffixes = ["", "_reverse"] if lstm.bidirectional else [""]

        def stack_directions(name: str) -> Tensor:
            tensors = [getattr(lstm, f"{name}_l{layer_index}{suffix}") for suffix in direction_suffixes]
            return torch.stack([tensor.unflatten(0, (4, -1))[_ONNX_GATE_ORDER].flatten(0, 1) for tensor in tensors])

        biases = torch.cat([stack_directions("bias_ih"), stack_directions("bias_hh")], 1)
        tensors = [stack_directions("weight_ih"), stack_directions("weight_hh"), biases]
        return [self.add_weight(tensor) for tensor in tensors]

    def add_lstm(self, input_name: str, lstm: nn.LSTM) -> str:
        """Add `lstm`, whose input and output have shape (time, batch, width). If bidirectional, the batch must be 1."""
        direction = "bidirectional" if lstm.bidirectional else "forward"
        output_width = 2 * lstm.hidden_size if lstm.bidirectional else lstm.hidden_size
        states = input_name
        for layer_index in range(lstm.num_layers):
            weights = self.add_lstm_weights(lstm, layer_index)
            states = self.add_node("LSTM", states, *weights, direction=direction, hidden_size=lstm.hidden_size)
            states = self.add_node("Reshape", states, self.add_integers(0, -1, output_width))
        return states
