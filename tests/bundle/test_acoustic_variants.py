"""Float and int8 acoustic graphs: the graph that is exported for a GPU, and the variant that events report."""

import json
import shutil

import onnx
import pytest

from atcsense import Client, Engine
from atcsense.bundle.build import build_bundle
from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.bundle.manifest import Bundle
from atcsense.transport.triton.names import get_model_name
from atcsense.transport.triton.repository import write_repository
from support.servers.processes import reserve_port, start_atcsense
from support.servers.stack import run_atcsense
from support.servers.triton_server import Triton
from support.traffic import INSTRUCTION_CODES, INSTRUCTION_PATH, get_codes

SHIPPED_BUNDLE = open_bundle()


@pytest.fixture(scope="module")
def float_bundle(tmp_path_factory):
    bundle = build_bundle(SHIPPED_BUNDLE, tmp_path_factory.mktemp("float") / "bundle", use_float=True)
    yield bundle
    shutil.rmtree(bundle.directory)


def test_float_and_int8_events_have_different_labels(engine, float_bundle):
    with Engine(model=float_bundle.directory) as float_engine:
        assert [event.bundle for event in float_engine.transcribe(INSTRUCTION_PATH)] == [
            f"{SHIPPED_BUNDLE.label}+float"
        ]
    assert [event.bundle for event in engine.transcribe(INSTRUCTION_PATH)] == [SHIPPED_BUNDLE.label]


def test_modifying_a_built_bundle_changes_its_label(float_bundle, tmp_path):
    manifest = float_bundle.manifest.model_dump(mode="json")
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert Bundle.open(tmp_path).label == SHIPPED_BUNDLE.label
    manifest["search"]["beam"] += 1
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert Bundle.open(tmp_path).label != SHIPPED_BUNDLE.label


def test_gpu_graph_is_float_and_events_report_the_variant_that_triton_ran(tmp_path):
    bundle = ensure_built(SHIPPED_BUNDLE)
    model_name = get_model_name(bundle, "acoustic")
    run_atcsense("models", "triton", tmp_path / "gpu", "--gpu", "--model", bundle.directory)
    (graph_path,) = (tmp_path / "gpu" / model_name).glob("*/model.onnx")
    graph = onnx.load(graph_path).graph
    assert not [node.op_type for node in graph.node if "Quantize" in node.op_type or "Integer" in node.op_type]
    assert {tensor.data_type for tensor in graph.initializer} == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}
    del graph

    # This Triton has only the Python backend, so the GPU graph replaces the int8 graph in a repository for it.
    write_repository(bundle, tmp_path / "cpu", native=False, gpu=False, instance_count=1)
    model_directory = tmp_path / "cpu" / model_name
    version = graph_path.parent.name
    (model_directory / "1").rename(model_directory / version)
    graph_path.replace(model_directory / version / "model.onnx")
    config_path = model_directory / "config.pbtxt"
    config_path.write_text(config_path.read_text().replace("versions: 1", f"versions: {version}"))
    gateway_address = f"127.0.0.1:{reserve_port()}"
    stage_address = f"127.0.0.1:{reserve_port()}"
    with (
        Triton(tmp_path / "cpu", tmp_path / "triton.log") as triton,
        start_atcsense(tmp_path, "serve", "recognition", listen=stage_address, triton=triton.address) as stage,
        start_atcsense(tmp_path, "serve", listen=gateway_address, recognition=stage_address) as gateway,
    ):
        for process in (triton, stage, gateway):
            process.wait_until_ready()
        with Client(gateway_address) as client:
            (event,) = client.transcribe(INSTRUCTION_PATH)
    shutil.rmtree(model_directory)
    assert get_codes(event) == INSTRUCTION_CODES
    assert event.bundle == f"{SHIPPED_BUNDLE.label}+dequantised"


def test_a_repository_serves_the_variant_that_was_written_last(float_bundle, tmp_path):
    config_path = tmp_path / get_model_name(SHIPPED_BUNDLE, "acoustic") / "config.pbtxt"
    for bundle, expected_version in ((float_bundle, 2), (ensure_built(SHIPPED_BUNDLE), 1)):
        write_repository(bundle, tmp_path, native=True, gpu=False, instance_count=1)
        assert f"versions: {expected_version}\n" in config_path.read_text()
    shutil.rmtree(config_path.parent)
