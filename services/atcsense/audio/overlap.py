"""Detects two simultaneous voices.

A convolutional network, which `atcsense_train.overlap` trains, scores each frame from its pitch features.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from atcsense.audio.pitch_features import WINDOW_SAMPLES, extract_pitch_features
from atcsense.core.types import Samples
from atcsense.v1.recognition_pb2 import Word

GRAPH_PATH = Path(__file__).with_name("overlap.onnx")

# A second voice lowers the confidence of the words that it covers, so a clear transcript needs a higher score.
# The threshold is interpolated between these two points.
_THRESHOLD_CONFIDENCES = 0.6, 0.85
_THRESHOLD_SCORES = 6.5, 30.0
_PHRASE_WORD_COUNT = 3
_SCORE_WINDOW_FRAMES = 100  # 2 s
_NEUTRAL_PROBABILITY = 0.25  # below 0.5, because one voice dominates many frames of a mix


def has_overlap(samples: Samples, confidence: float) -> bool:
    """Return whether two voices speak at once in `samples`. `confidence` is that of its least confident phrase."""
    if len(samples) < WINDOW_SAMPLES:
        return False
    return score_overlap(samples) > float(np.interp(confidence, _THRESHOLD_CONFIDENCES, _THRESHOLD_SCORES))


def compute_min_phrase_confidence(words: Sequence[Word]) -> float:
    """Return the lowest mean confidence of three consecutive `words`, or of all if fewer. `words` must not be empty."""
    phrases = sliding_window_view([word.confidence for word in words], min(_PHRASE_WORD_COUNT, len(words)))
    return float(phrases.mean(axis=1).min())


def score_overlap(samples: Samples) -> float:
    """Return the greatest sum, over 2 s, of each active frame's probability of overlap minus 0.25."""
    features = extract_pitch_features(samples)
    inputs = {"statistics": features.statistics[None], "correlograms": features.correlograms[None]}
    log_odds = _load_network().run(None, inputs)[0][0]
    probabilities = (1 + np.tanh(log_odds / 2)) / 2  # the logistic function, without overflow
    evidence = np.where(features.is_active, probabilities - _NEUTRAL_PROBABILITY, 0)
    return float(np.convolve(evidence, np.ones(_SCORE_WINDOW_FRAMES)).max())


@cache
def _load_network() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # an arena would retain the memory of the longest transmission
    return onnxruntime.InferenceSession(str(GRAPH_PATH), options, providers=["CPUExecutionProvider"])
