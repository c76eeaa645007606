"""Writes a Triton model repository from a bundle."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import onnx
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as config_pb2
from tritonclient.utils import np_to_triton_dtype

from atcsense.bundle.manifest import Bundle
from atcsense.errors import InputError
from atcsense.transport.triton.gpu_graph import dequantise_graph
from atcsense.transport.triton.names import DEQUANTISED_VARIANT, VERSION_BY_VARIANT, get_model_name

_MAX_BATCH_SIZE = 16
_DYNAMIC_DIMENSION = -1


def write_repository(
    bundle: Bundle, output_directory: Path, *, native: bool, gpu: bool, instance_count: int
) -> list[str]:
    """Write each network of the built `bundle` as a model in `output_directory`, and return the models' names.

    `native` selects the onnxruntime backend instead of the Python backend. `gpu` and `instance_count` apply only to the
    acoustic network. Raises InputError if `output_directory` is not writable.
    """
    model_names = []
    try:
        for network in bundle.manifest.slots.network_files:
            is_acoustic = network == "acoustic"
            model_directory = output_directory / get_model_name(bundle, network)
            use_gpu = gpu and is_acoustic
            graph, version = _write_model_version(bundle, network, model_directory, native=native, use_gpu=use_gpu)
            # An acoustic request is so slow that batching saves no overhead, and would only delay the other requests.
            config = _build_config(model_directory.name, graph, native=native, is_batched=not (native or is_acoustic))
            config.version_policy.specific.versions.append(int(version))  # the directory may contain other variants
            config.instance_group.add(
                kind="KIND_GPU" if use_gpu else "KIND_CPU", count=instance_count if is_acoustic else 1
            )
            (model_directory / "config.pbtxt").write_text(text_format.MessageToString(config), "utf-8")
            model_names.append(model_directory.name)
    except OSError as error:
        raise InputError(f"{output_directory}: {error.strerror}; check the path and its permissions") from error
    return model_names


def _write_model_version(
    bundle: Bundle, network: str, model_directory: Path, *, native: bool, use_gpu: bool
) -> tuple[onnx.GraphProto, str]:
    """Write the version directory of `network`, and return its graph and version."""
    graph_path = bundle.get_verified_path(bundle.manifest.slots.network_files[network])
    model = onnx.load(graph_path, load_external_data=False)
    variant = bundle.read_variant(network)
    if use_gpu and dequantise_graph(model.graph):
        variant = DEQUANTISED_VARIANT
    version = VERSION_BY_VARIANT[variant]
    version_directory = model_directory / version
    version_directory.mkdir(parents=True, exist_ok=True)
    onnx.save(model, version_directory / "model.onnx")
    if not native:
        wrapper_source = (files("atcsense.transport.triton") / "wrapper.py").read_bytes()
        (version_directory / "model.py").write_bytes(wrapper_source)
    return model.graph, version


def _build_config(model_name: str, graph: onnx.GraphProto, *, native: bool, is_batched: bool) -> Any:
    config = config_pb2.ModelConfig(name=model_name, backend="onnxruntime" if native else "python")
    for tensor in graph.input:
        config.input.add(allow_ragged_batch=is_batched, **_describe_tensor(tensor))
    for tensor in graph.output:
        config.output.add(**_describe_tensor(tensor))
    if is_batched:
        config.max_batch_size = _MAX_BATCH_SIZE
        config.dynamic_batching.SetInParent()  # with no queue delay, only requests that are already queued are batched
    if native:
        config.parameters["intra_op_thread_count"].string_value = "1"
    return config


def _describe_tensor(tensor: onnx.ValueInfoProto) -> dict[str, Any]:
    tensor_type = tensor.type.tensor_type
    triton_dtype = np_to_triton_dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))
    return {
        "name": tensor.name,
        "data_type": f"TYPE_{triton_dtype}",
        "dims": [dimension.dim_value or _DYNAMIC_DIMENSION for dimension in tensor_type.shape.dim],
    }
