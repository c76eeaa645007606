"""The teacher for knowledge distillation."""

import numpy as np

from atcsense.bundle.acoustic_graph import build_acoustic_graph
from atcsense.bundle.manifest import Trunk
from atcsense.bundle.runner import OnnxRunner
from atcsense.bundle.tuned_layers import EncoderWeights, Tensors
from atcsense.core.types import Floats, LogProbabilities


class Teacher:
    """A trained, unpruned network, whose output the pruned network learns to reproduce."""

    def __init__(self, trunk: Trunk, tuned_arrays: Tensors) -> None:
        graph = build_acoustic_graph(EncoderWeights(trunk, tuned_arrays))
        self._runner = OnnxRunner(graph.SerializeToString())

    def __call__(self, features: Floats) -> LogProbabilities:
        """Return the phoneme log-probabilities for one clip's `features`."""
        return np.asarray(self._runner.run({"features": features[None]})[0][0])
