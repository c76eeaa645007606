"""Trains the overlap detector on simulated mixes: `python -m atcsense_train.overlap MANIFEST...`."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor, nn

from atcsense.audio.overlap import GRAPH_PATH
from atcsense_train.corpus.mixes import MixSimulator
from atcsense_train.training_loop import minimise_losses

_CONVOLUTION_CHANNELS = 16
_LAG_STRIDE = 2
_HIDDEN_UNITS = 64
_DILATIONS = 1, 3, 9
_BATCH_SIZE = 16
_PEAK_LEARNING_RATE = 0.005


class _OverlapNetwork(nn.Module):
    """Convolves over time and lag to follow pitch tracks, then over time alone. Outputs each frame's log odds."""

    def __init__(self, statistic_count: int, channel_count: int, lag_count: int) -> None:
        super().__init__()
        self.statistics_norm = nn.BatchNorm1d(statistic_count)
        self.lag_layers = nn.Sequential(
            _build_lag_layer(channel_count, time_dilation=1), _build_lag_layer(_CONVOLUTION_CHANNELS, time_dilation=2)
        )
        feature_count = statistic_count + _CONVOLUTION_CHANNELS * lag_count // _LAG_STRIDE ** len(self.lag_layers)
        self.projection = _build_time_layer(feature_count, kernel_size=1, dilation=1)
        self.time_layers = nn.ModuleList(
            _build_time_layer(_HIDDEN_UNITS, kernel_size=3, dilation=dilation) for dilation in _DILATIONS
        )
        self.output = nn.Conv1d(_HIDDEN_UNITS, 1, 1)

    def forward(self, statistics: Tensor, correlograms: Tensor) -> Tensor:
        tracks = self.lag_layers(correlograms.contiguous(memory_format=torch.channels_last))
        features = [self.statistics_norm(statistics.transpose(1, 2)), tracks.transpose(2, 3).flatten(1, 2)]
        hidden = self.projection(torch.cat(features, dim=1))
        for layer in self.time_layers:
            hidden = hidden + layer(hidden)
        log_odds: Tensor = self.output(hidden)[:, 0]
        return log_odds


def train_overlap_detector(
    manifests: list[Path], example_count: int = 9000, step_count: int = 1500, output: Path = GRAPH_PATH
) -> None:
    """Write an ONNX graph that tells the frames of one voice from the frames of two voices at similar levels."""
    simulator = MixSimulator(manifests, np.random.default_rng(0))
    examples = [simulator.draw_example() for _ in range(example_count)]
    columns = [torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True)]
    _export_network(_train_network(columns, step_count), columns, output)


def _train_network(columns: Sequence[Tensor], step_count: int) -> _OverlapNetwork:
    """Return a trained network. `columns` has one tensor for each field of `MixExample`."""
    torch.manual_seed(0)
    statistic_count = columns[0].shape[-1]
    _, channel_count, _, lag_count = columns[1].shape
    network = _OverlapNetwork(statistic_count, channel_count, lag_count)

    def compute_losses() -> Iterator[Tensor]:
        for _ in range(step_count):
            indices = torch.randint(len(columns[0]), (_BATCH_SIZE,))
            statistics, correlograms, labels, weights = (column[indices].float() for column in columns)
            log_odds = network(statistics, correlograms)
            yield nn.functional.binary_cross_entropy_with_logits(log_odds, labels, weights) / weights.mean()

    minimise_losses(network, compute_losses(), step_count, _PEAK_LEARNING_RATE)
    return network


def _export_network(network: _OverlapNetwork, columns: Sequence[Tensor], output: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (columns[0][:1].float(), columns[1][:1].float()),
            output,
            input_names=["statistics", "correlograms"],
            output_names=["log_odds"],
            dynamic_axes={"statistics": {1: "frames"}, "correlograms": {2: "frames"}, "log_odds": {1: "frames"}},
            opset_version=17,
            dynamo=False,
        )


def _build_lag_layer(input_channels: int, time_dilation: int) -> nn.Module:
    convolution = nn.Conv2d(
        input_channels,
        _CONVOLUTION_CHANNELS,
        kernel_size=(3, 5),
        stride=(1, _LAG_STRIDE),
        padding=(time_dilation, 2),
        dilation=(time_dilation, 1),
        bias=False,
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(_CONVOLUTION_CHANNELS), nn.ReLU(inplace=True))


def _build_time_layer(input_channels: int, kernel_size: int, dilation: int) -> nn.Module:
    padding = dilation * (kernel_size // 2)
    convolution = nn.Conv1d(input_channels, _HIDDEN_UNITS, kernel_size, padding=padding, dilation=dilation)
    return nn.Sequential(convolution, nn.BatchNorm1d(_HIDDEN_UNITS), nn.ReLU())


if __name__ == "__main__":
    typer.run(train_overlap_detector)
