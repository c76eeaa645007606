"""The shipped form of an acoustic model: only the tensors that differ from a trunk on the model hub."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save

from atcsense.bundle.acoustic_graph import quantise_weight
from atcsense.bundle.hub import download_file
from atcsense.bundle.manifest import Trunk
from atcsense.core.types import Floats

KEPT_ROWS_SUFFIX = ".kept"
"""The suffix of a tensor that lists the rows of a trunk layer that remain after pruning."""
_SCALES_SUFFIX = ".scales"
_ENCODER_PREFIX = "model.encoder."
_OFFLINE_HINT = (
    "check the network, or run `atcsense models build DIR` on a connected machine, copy DIR here and pass `--model DIR`"
)

Tensors = Mapping[str, NDArray[Any]]


def save_tuned_layers(weights: Tensors, path: Path) -> None:
    """Write `weights` to a safetensors file, with the encoder layers' matrices in the int8 form that the graph uses."""
    tensors: dict[str, NDArray[Any]] = {}
    for name, weight in weights.items():
        if weight.ndim == 2 and name.startswith("layers."):
            tensors[name], tensors[name + _SCALES_SUFFIX] = quantise_weight(weight)
        else:
            tensors[name] = weight
    tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}  # safetensors ignores strides
    path.write_bytes(save(tensors))  # `save_file` would create a file that only its owner can read


def load_tuned_layers(path: Path) -> dict[str, NDArray[Any]]:
    """Return the dequantised tensors in the file at `path`. Raises SafetensorError if the file is invalid."""
    tensors = load_file(path)
    weights = {}
    for name, tensor in tensors.items():
        if name.endswith(_SCALES_SUFFIX):
            continue
        scales = tensors.get(name + _SCALES_SUFFIX)
        weights[name] = tensor if scales is None else tensor * scales[:, None]
    return weights


class EncoderWeights(Mapping[str, Floats]):
    """The weights of the trunk's encoder, overridden by `tuned_layers`.

    Trunk tensors are read on demand, to limit memory use. Raises ModelError if the trunk cannot be downloaded.
    """

    def __init__(self, trunk: Trunk, tuned_layers: Tensors) -> None:
        self._trunk_path = str(download_file(trunk.repository, "model.safetensors", trunk.revision, _OFFLINE_HINT))
        self._tuned_layers = tuned_layers
        with safe_open(self._trunk_path, "numpy") as checkpoint:
            trunk_names = checkpoint.keys()
        self._names = {name.removeprefix(_ENCODER_PREFIX) for name in trunk_names if name.startswith(_ENCODER_PREFIX)}
        self._names |= {name for name in tuned_layers if not name.endswith(KEPT_ROWS_SUFFIX)}

    def __getitem__(self, name: str) -> Floats:
        if name in self._tuned_layers:
            return self._tuned_layers[name]
        if name not in self._names:
            raise KeyError(name)
        with safe_open(self._trunk_path, "numpy") as checkpoint:
            tensor = np.asarray(checkpoint.get_tensor(_ENCODER_PREFIX + name), np.float32)
        layer_name = name.rpartition(".")[0]
        kept_rows = self._tuned_layers.get(layer_name + KEPT_ROWS_SUFFIX, slice(None))
        return tensor[kept_rows]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._names))

    def __len__(self) -> int:
        return len(self._names)
