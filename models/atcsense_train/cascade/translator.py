"""The cascade's pronunciation model: an encoder-decoder that translates phonemes into words.

Words and phonemes are in the same order, so the decoder's attention is monotonic: at each step it points to the last
phoneme of the next word, and predicts the word from the encoder's state there. The phoneme sequence ends with a
blank, which is translated to END.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.nn import functional

from atcsense.recognition.ngram import END_TOKEN, START_TOKEN
from atcsense_train.cascade.language_model import IGNORE_INDEX, pad_sequences
from atcsense_train.graphs import LayerGraphBuilder

_BEAM_COUNT = 8
_MAX_STRIDE = 24  # the number of phonemes in the longest word
_MASKED_SCORE = -1e4
_BLANK_ID = 0

# The names of the tensors that the loop body shares with the enclosing graph or the Loop operator.
_ENCODER_STATES = "encoded"
_PHONEME_POSITIONS = "places"
_ITERATION_NUMBER = "number"
_CONDITION_INPUT = "going"
_CONDITION_OUTPUT = "go_on"
_CONTEXT = "pointed"


class TranslationExample(NamedTuple):
    """A phoneme sequence and its translation, as IDs."""

    phonemes: list[int]
    words: list[int]
    word_ends: list[int]
    """The index of each word's last phoneme."""


class Translator(nn.Module):
    """A BLSTM encoder and an LSTM decoder with hard monotonic attention."""

    def __init__(self, phoneme_count: int, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.phoneme_embedding = nn.Embedding(phoneme_count, width // 4)
        self.word_embedding = nn.Embedding(vocabulary_size, width // 4)
        self.encoder = nn.LSTM(width // 4, width // 2, bidirectional=True)
        self.decoder = nn.LSTM(width // 4 + width, width)
        self.query = nn.Linear(width, width)
        self.stride_biases = nn.Parameter(torch.zeros(_MAX_STRIDE + 2))
        self.hidden = nn.Linear(2 * width, width // 2)
        self.output = nn.Linear(width // 2, vocabulary_size)

    def compute_loss(self, examples: Sequence[TranslationExample]) -> Tensor:
        """Return the sum of the cross-entropies of the words and of the attention positions, with teacher forcing."""
        phonemes = pad_sequences([[*example.phonemes, _BLANK_ID] for example in examples], _BLANK_ID)
        words = pad_sequences([[*example.words, END_TOKEN] for example in examples], IGNORE_INDEX)
        word_ends = pad_sequences([[*example.word_ends, len(example.phonemes)] for example in examples], 0)
        encoder_states, _ = self.encoder(self.phoneme_embedding(phonemes))
        contexts = encoder_states[word_ends, torch.arange(len(examples))]

        previous_words = functional.pad(words[:-1].clamp(min=END_TOKEN), (0, 0, 1, 0), value=START_TOKEN)
        previous_embeddings = self.word_embedding(previous_words)
        previous_contexts = functional.pad(contexts[:-1], (0, 0, 0, 0, 1, 0))
        decoder_states, _ = self.decoder(torch.cat([previous_embeddings, previous_contexts], dim=2))

        previous_ends = functional.pad(word_ends[:-1], (0, 0, 1, 0), value=-1)
        strides = torch.arange(len(encoder_states)) - previous_ends[..., None]
        attention_logits = torch.einsum("wbd,pbd->wbp", self.query(decoder_states), encoder_states)
        attention_logits = attention_logits + self._compute_stride_scores()[strides.clamp(0, _MAX_STRIDE + 1)]
        is_word = words != IGNORE_INDEX
        word_logits = self.output(self.hidden(torch.cat([decoder_states[is_word], contexts[is_word]], dim=1)).tanh())
        word_loss = functional.cross_entropy(word_logits, words[is_word])
        return word_loss + functional.cross_entropy(attention_logits[is_word], word_ends[is_word])

    def export_graph(self) -> onnx.ModelProto:
        """Return an ONNX model that runs a beam search over `phonemes`.

        Its outputs are each beam's `tokens` and `parents` at each step, and the final `scores` in descending order. The
        search is one loop in the graph, so a transmission needs only one request to a model server.
        """
        graph = LayerGraphBuilder("translator")
        phonemes = graph.add_node("Unsqueeze", "phonemes", graph.add_integers(1))
        embeddings = graph.add_node("Gather", graph.add_weight(self.phoneme_embedding.weight), phonemes)
        encoder_states = graph.add_lstm(embeddings, self.encoder)
        graph.add_named_node("Squeeze", [encoder_states, graph.add_integers(1)], [_ENCODER_STATES])
        graph.add_named_node("Size", ["phonemes"], ["length"])
        graph.add_named_node(
            "Range", [graph.add_constant(np.array(0)), "length", graph.add_constant(np.array(1))], [_PHONEME_POSITIONS]
        )

        zero_states = np.zeros((_BEAM_COUNT, self.decoder.hidden_size), np.float32)
        initial_values = {
            "word": np.full(_BEAM_COUNT, START_TOKEN),
            "pointer": np.full(_BEAM_COUNT, -1),
            # The beams are initially identical, so only the first is active.
            "score": np.where(np.arange(_BEAM_COUNT) == 0, 0, _MASKED_SCORE).astype(np.float32),
            _CONTEXT: zero_states,
            "state": zero_states,
            "cell": zero_states,
        }
        variable_types = {
            name: int(helper.np_dtype_to_tensor_dtype(value.dtype)) for name, value in initial_values.items()
        }
        loop_inputs = ["length", graph.add_constant(np.array(True)), *map(graph.add_constant, initial_values.values())]
        final_values = ["scores" if name == "score" else f"last_{name}" for name in initial_values]
        graph.add_named_node(
            "Loop", loop_inputs, [*final_values, "tokens", "parents"], body=self._build_loop_body(variable_types)
        )
        return graph.build_model(
            [helper.make_tensor_value_info("phonemes", TensorProto.INT64, ["count"])],
            [
                helper.make_tensor_value_info("tokens", TensorProto.INT64, ["steps", _BEAM_COUNT]),
                helper.make_tensor_value_info("parents", TensorProto.INT64, ["steps", _BEAM_COUNT]),
                helper.make_tensor_value_info("scores", TensorProto.FLOAT, [_BEAM_COUNT]),
            ],
        )

    def _compute_stride_scores(self) -> Tensor:
        """Return the attention bias for each stride. The first and last mask all strides that are out of range."""
        return self.stride_biases.index_fill(0, torch.tensor([0, _MAX_STRIDE + 1]), _MASKED_SCORE)

    def _build_loop_body(self, variable_types: dict[str, int]) -> onnx.GraphProto:
        """Return one step of the beam search. `variable_types` holds the element type of each loop-carried variable."""
        graph = LayerGraphBuilder("step")
        axis_0 = graph.add_integers(0)
        axis_1 = graph.add_integers(1)
        state, cell = self._add_decoder_step(graph, axis_0)

        attention = self._add_attention(graph, state, axis_1)
        pointer = graph.add_node("ArgMax", attention, axis=1, keepdims=0)
        context = graph.add_node("Gather", _ENCODER_STATES, pointer)
        hidden = graph.add_node("Tanh", graph.add_linear(graph.add_node("Concat", state, context, axis=1), self.hidden))
        word_scores = graph.add_node("LogSoftmax", graph.add_linear(hidden, self.output))
        word_scores = graph.add_node("Add", word_scores, graph.add_node("ReduceMax", attention, axes=[1]))

        self._add_beam_selection(graph, word_scores, axis_1)
        for name, values in (("pointer", pointer), (_CONTEXT, context), ("state", state), ("cell", cell)):
            graph.add_named_node("Gather", [values, "parent"], [f"next_{name}"])
        # The loop continues while any beam's word differs from END.
        distances_from_end = graph.add_node("Abs", graph.add_node("Sub", "next_word", graph.add_integers(END_TOKEN)))
        max_distance = graph.add_node("ReduceMax", distances_from_end, keepdims=0)
        graph.add_named_node("Cast", [max_distance], [_CONDITION_OUTPUT], to=TensorProto.BOOL)

        input_types = {_ITERATION_NUMBER: TensorProto.INT64, _CONDITION_INPUT: TensorProto.BOOL, **variable_types}
        output_types = {
            _CONDITION_OUTPUT: TensorProto.BOOL,
            **{f"next_{name}": element_type for name, element_type in variable_types.items()},
            "token": TensorProto.INT64,
            "parent": TensorProto.INT64,
        }
        return graph.build_model(_describe_tensors(input_types), _describe_tensors(output_types)).graph

    def _add_decoder_step(self, graph: LayerGraphBuilder, axis_0: str) -> tuple[str, str]:
        """Add one step of the decoder, and return the names of its new hidden state and cell state."""
        embeddings = graph.add_node("Gather", graph.add_weight(self.word_embedding.weight), "word")
        inputs = graph.add_node("Unsqueeze", graph.add_node("Concat", embeddings, _CONTEXT, axis=1), axis_0)
        state = graph.add_node("Unsqueeze", "state", axis_0)
        cell = graph.add_node("Unsqueeze", "cell", axis_0)
        lstm_inputs = [inputs, *graph.add_lstm_weights(self.decoder, 0), "", state, cell]
        graph.add_named_node(
            "LSTM", lstm_inputs, ["all", "new_state", "new_cell"], hidden_size=self.decoder.hidden_size
        )
        return graph.add_node("Squeeze", "new_state", axis_0), graph.add_node("Squeeze", "new_cell", axis_0)

    def _add_attention(self, graph: LayerGraphBuilder, state: str, axis_1: str) -> str:
        """Add each beam's log-probabilities of the next word's end position, and return their name."""
        strides = graph.add_node("Sub", _PHONEME_POSITIONS, graph.add_node("Unsqueeze", "pointer", axis_1))
        strides = graph.add_node(
            "Clip", strides, graph.add_constant(np.array(0)), graph.add_constant(np.array(_MAX_STRIDE + 1))
        )
        content_scores = graph.add_node("Gemm", graph.add_linear(state, self.query), _ENCODER_STATES, transB=1)
        stride_scores = graph.add_node("Gather", graph.add_weight(self._compute_stride_scores()), strides)
        return graph.add_node("LogSoftmax", graph.add_node("Add", content_scores, stride_scores))

    def _add_beam_selection(self, graph: LayerGraphBuilder, word_scores: str, axis_1: str) -> None:
        """Add the selection of the best extensions, with outputs `next_score`, `next_word`, `token` and `parent`."""
        vocabulary_size = self.output.out_features
        # A finished beam is extended only with END, at no cost.
        end_scores = graph.add_constant(
            np.where(np.arange(vocabulary_size) == END_TOKEN, 0, _MASKED_SCORE).astype(np.float32)
        )
        is_finished = graph.add_node(
            "Unsqueeze", graph.add_node("Equal", "word", graph.add_integers(END_TOKEN)), axis_1
        )
        word_scores = graph.add_node("Where", is_finished, end_scores, word_scores)
        total_scores = graph.add_node("Add", word_scores, graph.add_node("Unsqueeze", "score", axis_1))
        total_scores = graph.add_node("Reshape", total_scores, graph.add_integers(-1))
        graph.add_named_node("TopK", [total_scores, graph.add_integers(_BEAM_COUNT)], ["next_score", "best"])
        graph.add_named_node("Div", ["best", graph.add_integers(vocabulary_size)], ["parent"])
        graph.add_named_node("Mod", ["best", graph.add_integers(vocabulary_size)], ["next_word"])
        graph.add_named_node("Identity", ["next_word"], ["token"])


def _describe_tensors(element_types: dict[str, int]) -> list[onnx.ValueInfoProto]:
    scalar_names = {_ITERATION_NUMBER, _CONDITION_INPUT, _CONDITION_OUTPUT}
    return [
        helper.make_tensor_value_info(name, element_type, [] if name in scalar_names else None)
        for name, element_type in element_types.items()
    ]
