"""Compares the joint tagger with separate intent and slot taggers and with a CNN/CRF, on the same generated text."""

from collections.abc import Callable
from functools import partial
from random import Random

import torch

from atcsense.cli.terminal import track_progress
from atcsense_train.understanding.cnn_crf import CnnCrf
from atcsense_train.understanding.examples import build_labels, draw_example
from atcsense_train.understanding.network import JointTagger
from atcsense_train.understanding.training import TaggerModel, build_batches, compute_chunk_f1, train_tagger

_TEST_FRACTION = 0.05
_EXTRA_TEST_SENTENCE_COUNT = 10  # so that a very small run also has a test set


def compare_taggers(sentence_count: int, seed: int) -> dict[str, dict[str, float]]:
    """Train each tagger on `sentence_count` sentences, and return its F1 on unseen ones, by model name and task."""
    rng = Random(f"{seed}/comparison")
    training_examples = [draw_example(rng) for _ in range(sentence_count)]
    labels = build_labels(training_examples)
    training_sentences = {tuple(example.words) for example in training_examples}
    candidate_count = round(_TEST_FRACTION * sentence_count) + _EXTRA_TEST_SENTENCE_COUNT
    candidates = [draw_example(rng) for _ in range(candidate_count)]
    test_examples = [example for example in candidates if tuple(example.words) not in training_sentences]
    training_batches = build_batches(training_examples, labels, rng)
    test_batches = build_batches(test_examples, labels, rng)

    model_factories: list[tuple[str, Callable[[], TaggerModel]]] = [
        ("joint BLSTM", partial(JointTagger, labels)),
        ("separate BLSTMs", partial(JointTagger, labels, ("intents",))),
        ("separate BLSTMs", partial(JointTagger, labels, ("slots",))),
        ("CNN and CRF", partial(CnnCrf, labels)),
    ]
    scores: dict[str, dict[str, float]] = {}
    for name, create_model in model_factories:
        torch.manual_seed(seed)
        model = create_model()
        train_tagger(model, track_progress(training_batches, f"Comparing: {name}"), len(training_batches))
        scores.setdefault(name, {}).update(compute_chunk_f1(model, test_batches, labels))
    return scores
