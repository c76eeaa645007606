"""The cascade's recurrent language model."""

from collections.abc import Sequence

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

from atcsense.recognition.ngram import END_TOKEN, START_TOKEN
from atcsense_train.graphs import LayerGraphBuilder

IGNORE_INDEX = -100
"""The target value that torch's cross-entropy ignores."""


def pad_sequences(sequences: Sequence[Sequence[int]], padding_value: int) -> Tensor:
    """Return `sequences` padded to equal length, with shape (time, batch)."""
    max_length = max(map(len, sequences))
    return torch.tensor([[*sequence, *[padding_value] * (max_length - len(sequence))] for sequence in sequences]).T


class LanguageModel(nn.Module):
    """An LSTM language model of phonemes or of words."""

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width // 2)
        self.lstm = nn.LSTM(width // 2, width)
        self.bottleneck = nn.Linear(width, width // 2)
        self.output = nn.Linear(width // 2, vocabulary_size)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the logits of the next token at each position of `tokens`, which has shape (time, batch)."""
        states, _ = self.lstm(self.embedding(tokens))
        logits: Tensor = self.output(self.bottleneck(states))
        return logits

    def compute_loss(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """Return the mean cross-entropy per token of `sentences`."""
        logits = self(pad_sequences([[START_TOKEN, *sentence] for sentence in sentences], END_TOKEN))
        targets = pad_sequences([[*sentence, END_TOKEN] for sentence in sentences], IGNORE_INDEX)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def export_graph(self) -> onnx.ModelProto:
        """Return an ONNX model that maps `tokens` to `scores`, the log-probability of each token after the first."""
        graph = LayerGraphBuilder("lm")
        inputs = graph.add_node("Slice", "tokens", graph.add_integers(0), graph.add_integers(-1))
        targets = graph.add_node("Slice", "tokens", graph.add_integers(1), graph.add_integers(2**31))
        embeddings = graph.add_node("Gather", graph.add_weight(self.embedding.weight), inputs)
        states = graph.add_lstm(embeddings, self.lstm)
        logits = graph.add_linear(graph.add_linear(states, self.bottleneck), self.output)
        scores = graph.add_node("LogSoftmax", logits)
        target_indices = graph.add_node("Unsqueeze", targets, graph.add_integers(2))
        target_scores = graph.add_node("GatherElements", scores, target_indices, axis=2)
        graph.add_named_node("Squeeze", [target_scores, graph.add_integers(2)], ["scores"])
        return graph.build_model(
            [helper.make_tensor_value_info("tokens", TensorProto.INT64, ["length", "sentences"])],
            [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["steps", "sentences"])],
        )
