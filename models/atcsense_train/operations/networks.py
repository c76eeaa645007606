"""Trains the neural classifiers: an LSTM on words, and a CNN on spectrograms."""

import io
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from atcsense.bundle.operation_slot import SPECTRAL_FEATURES, FeatureName
from atcsense.follow.operations.features import Clip, Features
from atcsense.follow.operations.text_features import TfIdf
from atcsense_train.operations.examples import Split
from atcsense_train.operations.fitted import FittedModel, Probabilities, Targets, compute_selection_score

_LEARNING_RATE = 1e-3
_BATCH_SIZE = 32
_MAX_EPOCH_COUNT = 30
_MAX_EPOCHS_WITHOUT_IMPROVEMENT = 4
_MIN_STEP_COUNT = 150
_HIDDEN_SIZE = 64
_DROPOUT_PROBABILITY = 0.3
_CNN_CHANNEL_COUNTS = (1, 8, 16, 32)


class Lstm(nn.Module):
    """A bidirectional LSTM on BERT vectors or, with `vocabulary_size`, on embeddings scaled by TF-IDF weights."""

    def __init__(self, input_size: int, vocabulary_size: int | None, label_count: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, _HIDDEN_SIZE) if vocabulary_size else None
        lstm_input_size = _HIDDEN_SIZE if vocabulary_size else input_size
        self.lstm = nn.LSTM(lstm_input_size, _HIDDEN_SIZE, batch_first=True, bidirectional=True)
        self.output = nn.Sequential(nn.Dropout(_DROPOUT_PROBABILITY), nn.Linear(2 * _HIDDEN_SIZE, label_count))

    def forward(self, words: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return log probabilities of shape (batch, label) for `words` of shape (batch, word, feature)."""
        if self.embedding:
            # A word's features are its vocabulary index and its TF-IDF weight.
            weights = words[..., 1:]
            words = self.embedding(words[..., 0].long()) * (1 + weights) * (weights > 0)
        if lengths is None:
            _, (final_states, _) = self.lstm(words)
        else:
            packed_words = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
            _, (final_states, _) = self.lstm(packed_words)
        return torch.log_softmax(self.output(torch.cat([final_states[0], final_states[1]], dim=1)), dim=1)


class Cnn(nn.Module):
    """Three convolutional blocks and two linear layers, on fixed-size spectrograms."""

    def __init__(self, band_count: int, frame_count: int, label_count: int) -> None:
        super().__init__()
        block_layers: list[nn.Module] = []
        for input_channels, output_channels in pairwise(_CNN_CHANNEL_COUNTS):
            block_layers += [
                nn.Conv2d(input_channels, output_channels, kernel_size=3, padding=1),
                nn.MaxPool2d(2),
                nn.BatchNorm2d(output_channels),
                nn.ReLU(),
            ]
            band_count //= 2
            frame_count //= 2
        self.layers = nn.Sequential(
            *block_layers,
            nn.Flatten(),
            nn.Linear(_CNN_CHANNEL_COUNTS[-1] * band_count * frame_count, _HIDDEN_SIZE),
            nn.ReLU(),
            nn.Dropout(_DROPOUT_PROBABILITY),
            nn.Linear(_HIDDEN_SIZE, label_count),
        )

    def forward(self, spectrograms: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return log probabilities of shape (batch, label). `lengths` is unused, and matches `Lstm.forward`."""
        images = spectrograms[:, None].contiguous(memory_format=torch.channels_last)
        return torch.log_softmax(self.layers(images), dim=1)


class _ProbabilityWrapper(nn.Module):
    """Converts a network's log probabilities to the probabilities that the runtime expects."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> Tensor:
        return torch.exp(self.network(features))


def train_network(
    feature_name: FeatureName,
    features: Features,
    clips: Mapping[Split, Sequence[Clip]],
    targets: Mapping[Split, Targets],
    seed: int,
) -> FittedModel:
    """Train with Adam and cross-entropy, and return the network of the best epoch on the validation split."""
    torch.manual_seed(seed)
    inputs = {
        split: [torch.from_numpy(features.compute_sequence(clip)) for clip in split_clips]
        for split, split_clips in clips.items()
    }
    example_input = inputs["train"][0]
    network = _create_network(feature_name, features, example_input, label_count=int(targets["train"].max()) + 1)
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    best_network = network
    best_epoch = 0
    best_score = (-1.0, 0.0)
    step_count = 0
    for epoch in range(1, _MAX_EPOCH_COUNT + 1):
        step_count += _train_epoch(network, optimiser, inputs["train"], torch.from_numpy(targets["train"]))
        score = compute_selection_score(_predict_probabilities(network, inputs["validation"]), targets["validation"])
        if score > best_score:
            best_network = deepcopy(network)
            best_epoch = epoch
            best_score = score
        if epoch >= best_epoch + _MAX_EPOCHS_WITHOUT_IMPROVEMENT and step_count >= _MIN_STEP_COUNT:
            break
    return FittedModel(
        feature_name=feature_name,
        form="sequence",
        hyperparameters=f"epochs={best_epoch}",
        validation_probabilities=_predict_probabilities(best_network, inputs["validation"]),
        test_probabilities=_predict_probabilities(best_network, inputs["test"]),
        export_onnx=lambda: _export_onnx(best_network, example_input),
    )


def _create_network(
    feature_name: FeatureName, features: Features, example_input: Tensor, label_count: int
) -> nn.Module:
    if feature_name in SPECTRAL_FEATURES:
        band_count, frame_count = example_input.shape
        return Cnn(band_count, frame_count, label_count)
    vocabulary_size = len(features) if isinstance(features, TfIdf) else None
    return Lstm(example_input.shape[1], vocabulary_size, label_count)


def _train_epoch(network: nn.Module, optimiser: torch.optim.Optimizer, inputs: list[Tensor], targets: Tensor) -> int:
    """Train on `inputs` in shuffled batches, and return the number of optimiser steps."""
    network.train()
    batches = torch.split(torch.randperm(len(inputs)), _BATCH_SIZE)
    for batch_indices in batches:
        log_probabilities = _run_batch(network, [inputs[index] for index in batch_indices])
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.nll_loss(log_probabilities, targets[batch_indices]))
        optimiser.step()
    return len(batches)


def _run_batch(network: nn.Module, batch: list[Tensor]) -> Tensor:
    lengths = torch.tensor([len(sequence) for sequence in batch])
    log_probabilities: Tensor = network(pad_sequence(batch, batch_first=True), lengths)
    return log_probabilities


def _predict_probabilities(network: nn.Module, inputs: list[Tensor]) -> Probabilities:
    network.eval()
    batches = [inputs[start : start + _BATCH_SIZE] for start in range(0, len(inputs), _BATCH_SIZE)]
    with torch.no_grad():
        log_probabilities = torch.cat([_run_batch(network, batch) for batch in batches])
    return np.asarray(log_probabilities.double().exp())


def _export_onnx(network: nn.Module, example_input: Tensor) -> bytes:
    buffer = io.BytesIO()
    # The exporter warns about batch sizes other than 1, but the runtime classifies one call at a time.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _ProbabilityWrapper(network).eval(),
            (example_input[None],),
            buffer,  # type: ignore[arg-type]
            input_names=["features"],
            dynamic_axes={"features": {1: "length"}} if isinstance(network, Lstm) else None,
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()
