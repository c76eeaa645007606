"""The cascade's acoustic model, whose input is MFCCs."""

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

from atcsense.audio.mfcc import DIMENSION_COUNT
from atcsense_train.graphs import LayerGraphBuilder

_CHANNEL_COUNT = 12
_KERNEL_SHAPE = (9, 3)  # as in the paper: 9 frames and not the usual 11, because controllers speak fast
_PADDING = (4, 1)
_POOL_SHAPE = (2, 2)


class ConvBlstm(nn.Module):
    """A 2D convolution, average pooling, BLSTM layers and a CTC layer."""

    def __init__(self, width: int, layer_count: int, phoneme_count: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, _CHANNEL_COUNT, _KERNEL_SHAPE, padding=_PADDING)
        self.project = nn.Linear(_CHANNEL_COUNT * DIMENSION_COUNT // _POOL_SHAPE[1], width)
        self.normalise = nn.LayerNorm(width)
        self.blstm = nn.LSTM(width, width, layer_count, bidirectional=True)
        self.ctc = nn.Linear(3 * width, phoneme_count)

    def forward(self, features: Tensor) -> Tensor:
        """Return phoneme log-probabilities, at half the frame rate, for `features` of shape (batch, frames, MFCCs)."""
        feature_maps = functional.avg_pool2d(self.conv(features[:, None]).relu(), _POOL_SHAPE, ceil_mode=True)
        frames = self.normalise(self.project(feature_maps.permute(2, 0, 1, 3).flatten(2)))
        states, _ = self.blstm(frames)
        # Without the skip connection from `frames`, CTC is very slow to learn the alignment.
        logits = self.ctc(torch.cat([frames, states], dim=2))
        return torch.log_softmax(logits.float(), dim=-1).transpose(0, 1)

    def export_graph(self) -> onnx.ModelProto:
        """Return the network as an ONNX model, with the same input and output names as the shipped acoustic model."""
        graph = LayerGraphBuilder("acoustic")
        frames = self._add_front_layers(graph)
        states = graph.add_lstm(frames, self.blstm)
        logits = graph.add_linear(graph.add_node("Concat", frames, states, axis=2), self.ctc)
        graph.add_named_node("LogSoftmax", [graph.add_node("Transpose", logits, perm=[1, 0, 2])], ["log_probabilities"])
        return graph.build_model(
            [helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, "frames", DIMENSION_COUNT])],
            [helper.make_tensor_value_info("log_probabilities", TensorProto.FLOAT, [1, "steps", len(self.ctc.bias)])],
        )

    def _add_front_layers(self, graph: LayerGraphBuilder) -> str:
        """Add the layers below the BLSTM to `graph`, and return the name of their output."""
        assert self.conv.bias is not None
        feature_maps = graph.add_node("Unsqueeze", "features", graph.add_integers(1))
        kernel = graph.add_weight(self.conv.weight)
        bias = graph.add_weight(self.conv.bias)
        feature_maps = graph.add_node("Conv", feature_maps, kernel, bias, pads=[*_PADDING, *_PADDING])
        feature_maps = graph.add_node("Relu", feature_maps)
        # One frame of padding rounds an odd length up, and is excluded from the average.
        feature_maps = graph.add_node(
            "AveragePool", feature_maps, kernel_shape=_POOL_SHAPE, strides=_POOL_SHAPE, pads=[0, 0, 1, 0]
        )
        frames = graph.add_node("Transpose", feature_maps, perm=[2, 0, 1, 3])
        frames = graph.add_node("Reshape", frames, graph.add_integers(0, 1, -1))
        scale = graph.add_weight(self.normalise.weight)
        shift = graph.add_weight(self.normalise.bias)
        return graph.add_node("LayerNormalization", graph.add_linear(frames, self.project), scale, shift)
