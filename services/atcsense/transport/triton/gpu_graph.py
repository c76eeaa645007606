"""Converts an int8 acoustic graph to one whose operators all have CUDA kernels."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from atcsense.bundle.manifest import INT8_OPERATOR


def dequantise_graph(graph: onnx.GraphProto) -> bool:
    """Replace each int8 matrix product of `graph` with a float32 one, in place. Return whether there was any.

    The weights come from the graph itself, so a built bundle needs no download. They must be symmetric, with no zero
    point, as `build_acoustic_graph` writes them.
    """
    if all(node.op_type != INT8_OPERATOR for node in graph.node):
        return False
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type != INT8_OPERATOR:
            nodes.append(node)
            continue
        activations, weight_name, scales_name = node.input[:3]
        bias_names = node.input[4:]
        weight = numpy_helper.to_array(initializers[weight_name]).astype(np.float32)
        scales = numpy_helper.to_array(initializers[scales_name])
        initializers[weight_name].CopyFrom(numpy_helper.from_array(weight * scales, weight_name))
        graph.initializer.remove(initializers[scales_name])
        product_name = f"{node.name}_product" if bias_names else node.output[0]
        nodes.append(helper.make_node("MatMul", [activations, weight_name], [product_name], name=product_name))
        if bias_names:
            nodes.append(helper.make_node("Add", [product_name, *bias_names], node.output, name=node.name))
    graph.ClearField("node")
    graph.node.extend(nodes)
    return True
