"""Builds a bundle that runs offline, by combining a bundle's tuned layers with their trunk from the model hub."""

import logging
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError

from atcsense.bundle.acoustic_graph import build_acoustic_graph
from atcsense.bundle.manifest import AcousticGraph, Bundle, TunedLayers
from atcsense.bundle.tuned_layers import EncoderWeights, load_tuned_layers
from atcsense.errors import ModelError

_logger = logging.getLogger(__name__)

_ACOUSTIC_GRAPH_FILE_NAME = "acoustic.onnx"


def build_bundle(source: Bundle, output_directory: Path, use_float: bool = False) -> Bundle:
    """Write the built form of `source` atomically to `output_directory`, and return it.

    Raises ModelError if `output_directory` is not empty or not writable, if the trunk cannot be downloaded, or if
    `use_float` is set and `source` is already built.
    """
    if use_float and not isinstance(source.manifest.slots.am, TunedLayers):
        raise ModelError(f"{source.directory} is already built; build a float graph from its source bundle")
    try:
        if output_directory.exists() and any(output_directory.iterdir()):
            raise ModelError(f"{output_directory} is not empty; choose a new directory for the bundle")
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=output_directory.parent) as temporary_directory:
            staging_directory = Path(temporary_directory) / "bundle"
            staging_directory.mkdir()
            _write_bundle(source, staging_directory, use_float)
            staging_directory.replace(output_directory)
    except OSError as error:
        raise ModelError(f"cannot write the model to {output_directory}: {error.strerror}") from error
    return Bundle.open(output_directory)


def build_bundle_once(source: Bundle, output_directory: Path) -> Bundle:
    """Return the bundle in `output_directory`, and build it first if it is absent. Raises ModelError on failure.

    A file lock makes this safe for several processes that start at the same time.
    """
    cache_directory = output_directory.parent
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_directory / "build.lock"):
            if output_directory.exists():
                return Bundle.open(output_directory)
            return build_bundle(source, output_directory)
    except OSError as error:
        hint = "set ATCSENSE_CACHE to a writable directory"
        raise ModelError(f"cannot cache the model in {cache_directory}: {error.strerror}; {hint}") from error


def _write_bundle(source: Bundle, directory: Path, use_float: bool) -> None:
    acoustic_slot = source.manifest.slots.am
    file_names = set(source.manifest.sha256)
    if not isinstance(acoustic_slot, TunedLayers):
        _copy_files(source, file_names, directory)
        Bundle.write_manifest(directory, source.manifest)
        return

    _write_acoustic_graph(source, acoustic_slot, directory / _ACOUSTIC_GRAPH_FILE_NAME, use_float)
    _copy_files(source, file_names - {acoustic_slot.file}, directory)
    slots = source.manifest.slots.model_copy(update={"am": AcousticGraph(file=_ACOUSTIC_GRAPH_FILE_NAME)})
    provenance = source.manifest.provenance | {"built_from": source.label}
    manifest = source.manifest.model_copy(update={"slots": slots, "provenance": provenance})
    # The content digest covers the files' hashes, which only the first write computes.
    provenance = provenance | {"built_digest": Bundle.write_manifest(directory, manifest).content_digest}
    Bundle.write_manifest(directory, manifest.model_copy(update={"provenance": provenance}))


def _write_acoustic_graph(source: Bundle, tuned_layers: TunedLayers, output_path: Path, use_float: bool) -> None:
    trunk = tuned_layers.trunk
    _logger.info("Building the model from %s. This happens once, and may download 1 GB.", trunk.repository)
    layers_path = source.get_verified_path(tuned_layers.file)
    try:
        graph = build_acoustic_graph(EncoderWeights(trunk, load_tuned_layers(layers_path)), use_float)
    except (SafetensorError, LookupError, ValueError) as error:
        raise ModelError(f"{layers_path} does not contain layers for {trunk.repository} ({error})") from error
    output_path.write_bytes(graph.SerializeToString())


def _copy_files(source: Bundle, file_names: set[str], directory: Path) -> None:
    for file_name in file_names:
        shutil.copyfile(source.get_verified_path(file_name), directory / file_name)
