"""Scores a bundle's operation classifier on labelled calls, processed as the service would process them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from atcsense.bundle.manifest import Bundle
from atcsense.cli.terminal import track_progress
from atcsense.errors import InputError
from atcsense.follow.operations.classifier import OperationClassifier
from atcsense.phraseology.text import verbalise_text
from atcsense_train.operations.clips import CachingTranscriber, read_audio
from atcsense_train.operations.examples import Example
from atcsense_train.operations.report import compute_metrics

_MIN_PROBABILITY = 1e-9


def score_bundle_classifier(
    examples: Sequence[Example], bundle: Bundle, cache_directory: Path, thread_count: int
) -> dict[str, float]:
    """Return the call count and the metrics on the test split, or on all `examples` if none is in that split.

    As in training, the classifier chooses among the labels that the scored calls have.
    Raises InputError unless those include LANDING and TAKEOFF.
    """
    examples = [example for example in examples if example.split == "test"] or examples
    labels = sorted({example.label for example in examples})
    if not {"LANDING", "TAKEOFF"} <= set(labels):
        raise InputError("the test split needs calls labelled both LANDING and TAKEOFF")
    predictions = list(_classify_examples(examples, bundle, cache_directory, thread_count))
    scores = np.array([[by_label[label] for label in labels] for _, by_label in predictions]).clip(_MIN_PROBABILITY)
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    targets = np.array([labels.index(example.label) for example, _ in predictions])
    return {"calls": len(predictions)} | compute_metrics(probabilities, targets, labels)


def _classify_examples(
    examples: Sequence[Example], bundle: Bundle, cache_directory: Path, thread_count: int
) -> Iterator[tuple[Example, dict[str, float]]]:
    """Yield each example with the probability of each label."""
    classifier = OperationClassifier.load(bundle)
    if examples[0].row.audio is None:
        for example in examples:
            yield example, classifier.compute_probabilities(verbalise_text(example.row.text or ""), None)
        return
    transcriber = CachingTranscriber(bundle, cache_directory, thread_count)
    for example, samples in track_progress(read_audio(examples), "Classifying the calls", len(examples)):
        yield example, classifier.compute_probabilities(transcriber.transcribe(samples), samples)
