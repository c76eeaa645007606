"""Forced alignment of phonemes to CTC output.

State 2n + 1 is phoneme n, and the even states are the blanks around the phonemes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from atcsense.core.types import Floats, Ints, LogProbabilities
from atcsense.recognition.jit import jit_compile, jit_inline


def compute_trellis(frames: LogProbabilities, phoneme_ids: bytes) -> Floats:
    """Return the Viterbi scores: element [t, s] is the best score of state s after the first t frames."""
    return _compute_trellis(np.ascontiguousarray(frames), _build_state_labels(phoneme_ids))


def score_pronunciations(frames: LogProbabilities, pronunciations: Sequence[bytes]) -> Floats:
    """Return the best path's score for each of `pronunciations`, or minus infinity if it needs more frames."""
    lengths = np.array([len(phoneme_ids) for phoneme_ids in pronunciations], np.int32)
    all_phoneme_ids = np.frombuffer(b"".join(pronunciations), np.uint8)
    return _score_pronunciations(np.ascontiguousarray(frames), all_phoneme_ids, lengths)


def align_phonemes(frames: LogProbabilities, phoneme_ids: bytes) -> Ints | None:
    """Return the best path's state in each frame, or None if no path exists."""
    trellis = compute_trellis(frames, phoneme_ids)
    if trellis[-1, -2:].max() > -np.inf:
        return _trace_best_path(trellis, _build_state_labels(phoneme_ids))
    return None


@jit_inline
def find_best_predecessor(scores: Floats, labels: NDArray[np.uint8], state: int) -> int:
    """Return the best-scoring state that can precede `state`.

    CTC allows the same state, the previous state, and a skip over the blank between two different phonemes.
    """
    predecessor = state - 1 if state and scores[state - 1] > scores[state] else state
    if state > 1 and labels[state] != labels[state - 2] and scores[state - 2] > scores[predecessor]:
        return state - 2
    return predecessor


def _build_state_labels(phoneme_ids: bytes) -> NDArray[np.uint8]:
    labels = np.zeros(2 * len(phoneme_ids) + 1, np.uint8)
    labels[1::2] = np.frombuffer(phoneme_ids, np.uint8)
    return labels


@jit_compile
def _compute_trellis(frames: LogProbabilities, labels: NDArray[np.uint8]) -> Floats:
    trellis = np.full((len(frames) + 1, len(labels)), -np.inf, np.float32)
    trellis[0, 0] = 0
    for frame_index in range(len(frames)):
        previous_scores = trellis[frame_index]
        for state in range(len(labels)):
            predecessor = find_best_predecessor(previous_scores, labels, state)
            trellis[frame_index + 1, state] = previous_scores[predecessor] + frames[frame_index, labels[state]]
    return trellis


@jit_compile
def _score_pronunciations(frames: LogProbabilities, all_phoneme_ids: NDArray[np.uint8], lengths: Ints) -> Floats:
    scores = np.empty(len(lengths), np.float32)
    offset = 0
    for pronunciation_index, length in enumerate(lengths):
        labels = np.zeros(2 * length + 1, np.uint8)
        for phoneme_index in range(length):
            labels[2 * phoneme_index + 1] = all_phoneme_ids[offset + phoneme_index]
        final_scores = _compute_trellis(frames, labels)[-1]
        # A path ends in the final blank or in the last phoneme.
        scores[pronunciation_index] = max(final_scores[-1], final_scores[max(len(final_scores) - 2, 0)])
        offset += length
    return scores


@jit_compile
def _trace_best_path(trellis: Floats, labels: NDArray[np.uint8]) -> Ints:
    path = np.empty(len(trellis) - 1, np.int32)
    state = find_best_predecessor(trellis[-1], labels, len(labels) - 1)
    for frame_index in range(len(path) - 1, -1, -1):
        path[frame_index] = state
        state = find_best_predecessor(trellis[frame_index], labels, state)
    return path
