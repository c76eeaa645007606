"""Exports the joint tagger to ONNX. The feedback between its heads becomes a Scan over the words."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from atcsense_train.graphs import LayerGraphBuilder
from atcsense_train.understanding.network import JointTagger, TaskHead

# The names of the Scan's state, which is each head's tag, at the input and the output of its body.
_PREVIOUS_TAGS = "earlier"
_PREDICTED_TAGS = "chosen"


def export_tagger(model: JointTagger) -> onnx.ModelProto:
    """Return `model` as an ONNX model.

    Its input is `words`, of shape (length, 2). Its outputs are the probabilities of `intents` and `slots` for each
    word, and of the two `roles`.
    """
    graph = LayerGraphBuilder("tagger")
    tables = [model.embedding.word_table, model.embedding.name_type_table]
    columns = [
        graph.add_node("Gather", "words", graph.add_constant(np.array([index])), axis=1) for index in range(len(tables))
    ]
    embeddings = [
        graph.add_node("Gather", graph.add_weight(table.weight), column)
        for table, column in zip(tables, columns, strict=True)
    ]
    states = graph.add_lstm(graph.add_node("Add", *embeddings), model.blstm)

    pooled_state = graph.add_node("ReduceMax", states, axes=[0, 1], keepdims=0)
    graph.add_named_node("Softmax", [graph.add_linear(pooled_state, model.role_classifier)], ["roles"])

    states = graph.add_node("Squeeze", states, graph.add_constant(np.array([1])))
    heads = [head for head in model.heads if isinstance(head, TaskHead)]
    initial_tags = graph.add_constant(np.array(model.tag_offsets))
    hidden_states = [graph.add_linear(states, head.hidden) for head in heads]
    body = _build_scan_body(heads, model.tag_offsets)
    graph.add_named_node(
        "Scan", [initial_tags, *hidden_states], ["last", *model.tasks], body=body, num_scan_inputs=len(heads)
    )

    output_shapes: dict[str, list[str | int]] = {
        task: ["length", head.output.out_features] for task, head in zip(model.tasks, heads, strict=True)
    }
    output_shapes["roles"] = [model.role_classifier.out_features]
    return graph.build_model(
        [helper.make_tensor_value_info("words", TensorProto.INT64, ["length", 2])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in output_shapes.items()],
    )


def _build_scan_body(heads: list[TaskHead], tag_offsets: list[int]) -> onnx.GraphProto:
    graph = LayerGraphBuilder("step")
    head_tags = []
    for index, head in enumerate(heads):
        feedback = graph.add_node("Gather", graph.add_weight(head.feedback.weight), _PREVIOUS_TAGS)
        feedback = graph.add_node("ReduceSum", feedback, graph.add_constant(np.array([0])), keepdims=0)
        hidden = graph.add_node("Relu", graph.add_node("Add", f"hidden_{index}", feedback))
        logits = graph.add_linear(hidden, head.output)
        graph.add_named_node("Softmax", [logits], [f"probabilities_{index}"])
        head_tags.append(graph.add_node("ArgMax", logits))
    tags = graph.add_node("Concat", *head_tags, axis=0)
    graph.add_named_node("Add", [tags, graph.add_constant(np.array(tag_offsets))], [_PREDICTED_TAGS])
    inputs = _describe_scan_tensors(_PREVIOUS_TAGS, "hidden", len(heads))
    outputs = _describe_scan_tensors(_PREDICTED_TAGS, "probabilities", len(heads))
    return graph.build_model(inputs, outputs).graph


def _describe_scan_tensors(state_name: str, head_tensor_prefix: str, head_count: int) -> list[onnx.ValueInfoProto]:
    head_tensors = [
        helper.make_tensor_value_info(f"{head_tensor_prefix}_{index}", TensorProto.FLOAT, None)
        for index in range(head_count)
    ]
    return [helper.make_tensor_value_info(state_name, TensorProto.INT64, [head_count]), *head_tensors]
