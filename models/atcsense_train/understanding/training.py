"""Trains and evaluates the taggers on generated text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from atcsense.understanding.tagger import Labels, group_chunks
from atcsense_train.training_loop import minimise_losses
from atcsense_train.understanding.cnn_crf import CnnCrf
from atcsense_train.understanding.examples import Example
from atcsense_train.understanding.network import TASKS, JointTagger

TaggerModel = JointTagger | CnnCrf

_WORDS_PER_BATCH = 700
_MAX_SENTENCES_PER_BATCH = 96
_PEAK_LEARNING_RATE = 5e-3


class TextBatch(NamedTuple):
    """Encoded examples of equal length."""

    words: Tensor
    tags: dict[str, Tensor]
    roles: Tensor


def build_batches(examples: Sequence[Example], labels: Labels, rng: Random) -> list[TextBatch]:
    """Return `examples` in shuffled batches. The sentences of a batch have equal length, so there is no padding."""
    examples_by_length: dict[int, list[Example]] = defaultdict(list)
    for example in examples:
        examples_by_length[len(example.words)].append(example)
    tag_ids = {task: {tag: index for index, tag in enumerate(getattr(labels, task))} for task in TASKS}
    batches = []
    for length, group in examples_by_length.items():
        batch_size = min(_MAX_SENTENCES_PER_BATCH, max(1, _WORDS_PER_BATCH // length))
        batches += [_encode_batch(batch, labels, tag_ids) for batch in batched(group, batch_size, strict=False)]
    rng.shuffle(batches)
    return batches


def train_tagger(model: TaggerModel, batches: Iterable[TextBatch], step_count: int) -> None:
    """Train `model` for one epoch. The grammar can generate any number of sentences, so none is reused."""
    losses = (model.compute_loss(*batch) * _compute_batch_weight(batch) for batch in batches)
    minimise_losses(model, losses, step_count, _PEAK_LEARNING_RATE)


@torch.no_grad()
def compute_chunk_f1(model: TaggerModel, batches: Sequence[TextBatch], labels: Labels) -> dict[str, float]:
    """Return the F1 score in percent, by task. A chunk is correct only if its label and both of its bounds are."""
    match_counts: dict[str, int] = defaultdict(int)
    chunk_counts: dict[str, int] = defaultdict(int)
    for batch in batches:
        for task, predictions in model.predict_tags(batch.words).items():
            tag_names = getattr(labels, task)
            for predicted_ids, expected_ids in zip(predictions.tolist(), batch.tags[task].tolist(), strict=True):
                predicted_chunks = _decode_chunks(predicted_ids, tag_names)
                expected_chunks = _decode_chunks(expected_ids, tag_names)
                match_counts[task] += len(predicted_chunks & expected_chunks)
                chunk_counts[task] += len(predicted_chunks) + len(expected_chunks)
    return {task: round(100 * 2 * match_counts[task] / chunk_count, 1) for task, chunk_count in chunk_counts.items()}


def _encode_batch(examples: Sequence[Example], labels: Labels, tag_ids: dict[str, dict[str, int]]) -> TextBatch:
    words = torch.from_numpy(np.stack([labels.encode_words(example.words) for example in examples]))
    tags = {
        task: torch.tensor([[tag_ids[task].get(tag, 0) for tag in getattr(example, task)] for example in examples])
        for task in TASKS
    }
    return TextBatch(words, tags, torch.tensor([example.role for example in examples]))


def _compute_batch_weight(batch: TextBatch) -> float:
    """Return a loss weight below 1 for small batches, which occur because the longest sentences are rare."""
    word_count = batch.words[..., 0].numel()
    return min(1, 2 * word_count / _WORDS_PER_BATCH + 0.2)


def _decode_chunks(tag_ids: Sequence[int], tag_names: Sequence[str]) -> set[object]:
    confidences = [1] * len(tag_ids)
    return set(group_chunks([tag_names[tag_id] for tag_id in tag_ids], confidences))
