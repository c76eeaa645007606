"""Invalid and malicious bundles are rejected."""

import json
import pickle
import shutil
from functools import reduce
from operator import getitem

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Engine
from atcsense.bundle.build import build_bundle
from atcsense.bundle.locate import open_bundle
from atcsense.bundle.manifest import Bundle
from atcsense.errors import ModelError
from atcsense.recognition.lexicon import Lexicon
from atcsense.recognition.ngram import build_uniform_ngram, load_ngram, save_ngram

SHIPPED_BUNDLE = open_bundle()
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["../x", "/x", "ngram"]),
    lambda children: st.lists(children, max_size=2) | st.dictionaries(st.text(max_size=4), children, max_size=2),
    max_leaves=3,
)


def iter_key_paths(value, parent_path=()):
    """Yield the tuple of keys that leads to each nested value of `value`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield (*parent_path, key)
            yield from iter_key_paths(child, (*parent_path, key))


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(SHIPPED_BUNDLE.directory, tmp_path / "bundle")


def replace_with_link(path, target_path):
    path.rename(target_path)
    path.symlink_to(target_path)


def update_hashes(bundle_directory):
    return Bundle.write_manifest(bundle_directory, SHIPPED_BUNDLE.manifest)


@given(st.sampled_from(list(iter_key_paths(SHIPPED_BUNDLE.manifest.model_dump(mode="json")))), JSON_VALUES)
def test_modified_manifest_is_rejected_or_lists_only_files_in_its_directory(tmp_path_factory, key_path, value):
    manifest = SHIPPED_BUNDLE.manifest.model_dump(mode="json")
    bundle_directory = tmp_path_factory.getbasetemp()
    reduce(getitem, key_path[:-1], manifest)[key_path[-1]] = value
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest))
    try:
        parsed_manifest = Bundle.open(bundle_directory).manifest
    except ModelError as error:
        assert "manifest.json: " in str(error)
    else:
        file_names = (*parsed_manifest.slots.file_names, *parsed_manifest.sha256)
        assert {(bundle_directory / name).resolve().parent for name in file_names} == {bundle_directory}


@pytest.mark.parametrize(
    "content", [b"", b"\xff", b"[" * 100_000, b" " * 2**21], ids=["empty", "binary", "deeply nested", "oversized"]
)
def test_unparsable_manifest_is_rejected(tmp_path, content):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(ModelError, match=r"manifest\.json: "):
        Bundle.open(tmp_path)


def test_link_to_a_file_outside_the_bundle_is_rejected(bundle_directory, tmp_path):
    (bundle_directory / "..data").mkdir()  # as Kubernetes mounts a volume
    replace_with_link(bundle_directory / "lexicon.json", bundle_directory / "..data" / "lexicon.json")
    replace_with_link(bundle_directory / "word_lm.npz", tmp_path / "outside")
    assert Bundle.open(bundle_directory).get_verified_path("lexicon.json").is_file()
    with pytest.raises(ModelError, match="outside"):
        Bundle.open(bundle_directory).get_verified_path("word_lm.npz")


def test_graph_with_external_data_outside_the_bundle_is_rejected(bundle_directory, tmp_path):
    model = onnx.load(bundle_directory / "tagger.onnx")
    tensor = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    (tmp_path / "outside").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "../outside")
    tensor.ClearField("raw_data")
    (bundle_directory / "tagger.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match=r"tagger\.onnx"):
        Engine(model=update_hashes(bundle_directory).directory)


@pytest.mark.parametrize("repository", ["../../outside", "/outside", "https://example.invalid/a/b"])
def test_trunk_repository_that_is_a_path_or_url_is_rejected(bundle_directory, repository):
    path = bundle_directory / "manifest.json"
    path.write_text(path.read_text().replace("openai/whisper-small", repository))
    with pytest.raises(ModelError, match="repository"):
        Bundle.open(bundle_directory)


def test_pickle_in_a_bundle_is_never_executed(bundle_directory, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    np.savez(bundle_directory / "word_lm.npz", first_arc=np.array([Payload()]))
    for name in ("acoustic.safetensors", "lexicon.json", "tagger_labels.json"):
        (bundle_directory / name).write_bytes(pickle.dumps(Payload()))
    bundle = update_hashes(bundle_directory)
    for load in (
        lambda: load_ngram(bundle.get_verified_path("word_lm.npz"), 5),
        lambda: Lexicon.load(bundle.get_verified_path("lexicon.json")),
        lambda: build_bundle(bundle, tmp_path / "built"),
        lambda: Engine(model=bundle_directory),
    ):
        with pytest.raises(ModelError):
            load()
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    "invalid_fields",
    [{"arc_state": [0, 0, 1]}, {"arc_state": [0, -1, 0]}, {"first_arc": [0, 4]}, {"arc_score": [0, np.nan, 0]}],
)
def test_word_lm_with_invalid_indices_or_scores_is_rejected(tmp_path, invalid_fields):
    save_ngram(build_uniform_ngram(3, -1), tmp_path / "lm.npz")
    assert load_ngram(tmp_path / "lm.npz", 3).arc_score.tolist() == [-1] * 3
    invalid_arrays = {name: np.array(values) for name, values in invalid_fields.items()}
    save_ngram(build_uniform_ngram(3, -1)._replace(**invalid_arrays), tmp_path / "lm.npz")
    with pytest.raises(ModelError, match="not an n-gram model"):
        load_ngram(tmp_path / "lm.npz", 3)


@pytest.mark.parametrize(
    "invalid_fields", [{"pronunciations": {"one": "W XX N"}}, {"tokens": ["<s>", "</s>"]}, {"phonemes": []}]
)
def test_lexicon_with_inconsistent_fields_is_rejected(bundle_directory, invalid_fields):
    path = bundle_directory / "lexicon.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | invalid_fields))
    with pytest.raises(ModelError, match="not a lexicon"):
        Lexicon.load(path)
