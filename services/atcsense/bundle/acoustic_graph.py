"""Builds the ONNX graph of a Whisper encoder with a CTC layer, without torch."""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from atcsense.audio.features import MEL_BAND_COUNT
from atcsense.bundle.graph_builder import CONTRIB_DOMAIN, GraphBuilder
from atcsense.bundle.manifest import INT8_OPERATOR
from atcsense.core.types import Floats

ATTENTION_HEAD_SIZE = 64
# On x86 without VNNI, ONNX Runtime sums pairs of products in 16 bits, which larger weights would saturate.
_MAX_QUANTISED_WEIGHT = 64
_MIN_ACTIVATION_PEAK = np.array(0.2, np.float32)  # exceeds the magnitude of GELU's minimum, -0.17


def quantise_weight(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return `weight` in symmetric int8, and the scale of each row.

    Quantising the dequantised result reproduces the result exactly.
    """
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _MAX_QUANTISED_WEIGHT
    return np.round(weight / scales[:, None]).astype(np.int8), scales.astype(np.float32)


def build_acoustic_graph(weights: Mapping[str, Floats], use_float: bool = False) -> onnx.ModelProto:
    """Return a graph from `features` (1, frames, mel bands) to `log_probabilities` (1, frames / 2, phonemes).

    The int8 graph uses ONNX Runtime's fused CPU operators. With `use_float`, the graph uses only standard operators,
    which run on any device.
    """
    graph = _FloatGraphBuilder(weights) if use_float else _Int8GraphBuilder(weights)
    frames = graph.add_gelu(graph.add_float_linear(graph.add_sliding_windows("features", stride=1), "conv1"))
    frames = graph.add_gelu(graph.add_linear(graph.add_sliding_windows(frames, stride=2), "conv2"))
    frames = graph.add_position_embeddings(frames)
    layer_count = sum(name.endswith("fc1.weight") for name in weights)
    for layer_index in range(layer_count):
        frames = graph.add_encoder_layer(frames, f"layers.{layer_index}")
    logits = graph.add_float_linear(graph.add_layer_norm(frames, "layer_norm"), "ctc")
    graph.add_named_node("LogSoftmax", [logits], ["log_probabilities"])

    phoneme_count = len(weights["ctc.bias"])
    inputs = [helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, "frames", MEL_BAND_COUNT])]
    outputs = [helper.make_tensor_value_info("log_probabilities", TensorProto.FLOAT, [1, "steps", phoneme_count])]
    return graph.build_model(inputs, outputs)


class _FloatGraphBuilder(GraphBuilder):
    """Each `add_` method takes the names of its input tensors, and returns the name of its output tensor."""

    def __init__(self, weights: Mapping[str, Floats]) -> None:
        super().__init__("acoustic")
        self._weights = weights

    def add_position_embeddings(self, frames: str) -> str:
        frame_count = self.add_node("Shape", frames, start=1, end=2)
        embedding_table = self.add_constant(self._weights["embed_positions.weight"])
        embeddings = self.add_node("Slice", embedding_table, self.add_integers(0), frame_count)
        return self.add_node("Add", frames, embeddings)

    def add_encoder_layer(self, frames: str, name: str) -> str:
        normalised = self.add_layer_norm(frames, f"{name}.self_attn_layer_norm")
        query = self.add_linear(normalised, f"{name}.self_attn.q_proj")
        key = self.add_linear(normalised, f"{name}.self_attn.k_proj")
        value = self.add_linear(normalised, f"{name}.self_attn.v_proj")
        head_count = len(self._weights[f"{name}.self_attn.q_proj.bias"]) // ATTENTION_HEAD_SIZE
        attention_output = self.add_attention(query, key, value, head_count)
        frames = self.add_node("Add", frames, self.add_linear(attention_output, f"{name}.self_attn.out_proj"))
        hidden = self.add_linear(self.add_layer_norm(frames, f"{name}.final_layer_norm"), f"{name}.fc1")
        return self.add_node("Add", frames, self.add_linear(self.add_gelu(hidden), f"{name}.fc2"))

    def add_sliding_windows(self, frames: str, stride: int) -> str:
        """Concatenate each frame with its two neighbours, which turns a convolution into a matrix product."""
        padded = self.add_node("Pad", frames, self.add_integers(0, 1, 0, 0, 1, 0))
        time_axis = 1
        shifted_frames = [
            self.add_node("Slice", padded, *map(self.add_integers, (start, end, time_axis, stride)))
            for start, end in ((0, -2), (1, -1), (2, np.iinfo(np.int32).max))
        ]
        return self.add_node("Concat", *shifted_frames, axis=2)

    def add_layer_norm(self, frames: str, name: str) -> str:
        weight = self.add_constant(self._weights[f"{name}.weight"])
        bias = self.add_constant(self._weights[f"{name}.bias"])
        return self.add_node("LayerNormalization", frames, weight, bias)

    def add_float_linear(self, frames: str, name: str) -> str:
        """Add a linear layer that stays in float even in the int8 graph."""
        matrix, bias = self._get_matrix_and_bias(name)
        product = self.add_node("MatMul", frames, self.add_constant(matrix.T))
        return self.add_node("Add", product, self.add_constant(bias))

    def add_linear(self, frames: str, name: str) -> str:
        return self.add_float_linear(frames, name)

    def add_gelu(self, frames: str) -> str:
        root_two = self._add_scalar(2**0.5)
        one = self._add_scalar(1)
        half = self._add_scalar(0.5)
        error_function = self.add_node("Erf", self.add_node("Div", frames, root_two))
        gate = self.add_node("Add", error_function, one)
        return self.add_node("Mul", self.add_node("Mul", frames, gate), half)

    def add_attention(self, query: str, key: str, value: str, head_count: int) -> str:
        scaled_query = self.add_node("Mul", query, self._add_scalar(ATTENTION_HEAD_SIZE**-0.5))
        query_heads = self._split_heads(scaled_query, head_count, axis_order=(1, 0, 2))
        key_heads = self._split_heads(key, head_count, axis_order=(1, 2, 0))
        attention_weights = self.add_node("Softmax", self.add_node("MatMul", query_heads, key_heads))
        value_heads = self._split_heads(value, head_count, axis_order=(1, 0, 2))
        output_heads = self.add_node("MatMul", attention_weights, value_heads)
        output = self.add_node("Transpose", output_heads, perm=[1, 0, 2])
        return self.add_node("Reshape", output, self.add_integers(1, -1, head_count * ATTENTION_HEAD_SIZE))

    def _split_heads(self, frames: str, head_count: int, axis_order: tuple[int, int, int]) -> str:
        """Reshape `frames` to (frames, heads, head size), then permute those axes by `axis_order`."""
        heads = self.add_node("Reshape", frames, self.add_integers(-1, head_count, ATTENTION_HEAD_SIZE))
        return self.add_node("Transpose", heads, perm=axis_order)

    def _add_scalar(self, value: float) -> str:
        return self.add_constant(np.array(value, np.float32))

    def _get_matrix_and_bias(self, name: str) -> tuple[Floats, Floats]:
        weight = self._weights[f"{name}.weight"]
        # This flattens a convolution kernel in the order of `add_sliding_windows`, and leaves a matrix unchanged.
        matrix = np.moveaxis(weight, 1, -1).reshape(len(weight), -1)
        return matrix, self._weights.get(f"{name}.bias", np.zeros(len(weight), np.float32))


class _Int8GraphBuilder(_FloatGraphBuilder):
    """Replaces linear layers, GELU and attention with ONNX Runtime's fused operators."""

    def add_linear(self, frames: str, name: str) -> str:
        matrix, bias = self._get_matrix_and_bias(name)
        quantised_matrix, row_scales = quantise_weight(matrix)
        weight = self.add_constant(quantised_matrix.T)
        scales = self.add_constant(row_scales)
        if not name.endswith("fc2"):
            no_zero_point = ""
            inputs = (frames, weight, scales, no_zero_point, self.add_constant(bias))
            return self.add_node(INT8_OPERATOR, *inputs, domain=CONTRIB_DOMAIN)
        # The operator has one activation scale for a whole clip, and a few frames have very large activations in this
        # layer. Each frame is therefore divided by its peak before the product, and multiplied by it afterwards.
        peaks = self.add_node("ReduceMax", frames, axes=[2])
        peaks = self.add_node("Max", peaks, self.add_constant(_MIN_ACTIVATION_PEAK))
        normalised = self.add_node("Div", frames, peaks)
        product = self.add_node(INT8_OPERATOR, normalised, weight, scales, domain=CONTRIB_DOMAIN)
        return self.add_node("Add", self.add_node("Mul", product, peaks), self.add_constant(bias))

    def add_gelu(self, frames: str) -> str:
        return self.add_node("Gelu", frames, domain=CONTRIB_DOMAIN)

    def add_attention(self, query: str, key: str, value: str, head_count: int) -> str:
        return self.add_node("MultiHeadAttention", query, key, value, num_heads=head_count, domain=CONTRIB_DOMAIN)
