"""Scores candidate callsigns acoustically, by substituting each for the best span of the recognised words.

The score covers the whole hypothesis and includes the language model (LM). It therefore compares a flight of the
context with the recognised alternative, which is either another callsign or no callsign.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atcsense.bundle.manifest import SearchSettings
from atcsense.core.types import Floats, Ints, LogProbabilities
from atcsense.recognition.alignment import compute_trellis, find_best_predecessor
from atcsense.recognition.jit import jit_compile
from atcsense.recognition.lexicon import LexiconEntry
from atcsense.recognition.ngram import END_TOKEN, START_TOKEN, Ngram, score_token

_PRUNING_MARGIN = 30.0  # a callsign's path is pruned when it scores this far below the recognised words


class Substitutions(NamedTuple):
    """For each spoken form, its best hypothesis: `recognised[:start_index]`, the form, `recognised[end_index:]`."""

    score_differences: Floats
    """The score of that hypothesis minus the score of the recognised words."""
    start_indices: NDArray[np.intp]
    end_indices: NDArray[np.intp]


def score_substitutions(
    frames: LogProbabilities,
    recognised: Sequence[LexiconEntry],
    forms: Sequence[LexiconEntry],
    ngram: Ngram,
    settings: SearchSettings,
) -> Substitutions:
    """Return the best substitution of each of `forms` into `recognised`. All `forms` must have the same token."""
    lm_weight = settings.lm_weight
    tokens = np.array([entry.token for entry in recognised], np.int32)
    sentence_lm_score, prefix_lm_scores, suffix_lm_scores = _compute_lm_scores(ngram, tokens, forms[0].token)
    cumulative_entry_scores = np.cumsum([0, *(entry.compute_weighted_score(settings) for entry in recognised)])

    # Element [t, n] of these matrices scores the words before, or from, index n in the frames before, or from, index t.
    pronunciations = [entry.phoneme_ids for entry in recognised]
    prefix_scores_without_lm = _score_prefixes(frames, pronunciations) + cumulative_entry_scores
    prefix_scores = prefix_scores_without_lm + lm_weight * prefix_lm_scores
    suffix_scores = (
        _score_suffixes(frames, pronunciations)
        + lm_weight * suffix_lm_scores
        + cumulative_entry_scores[-1]
        - cumulative_entry_scores
    )

    all_phoneme_ids = np.frombuffer(b"".join(form.phoneme_ids for form in forms), np.uint8)
    lengths = np.array([len(form.phoneme_ids) for form in forms], np.int32)
    scores, start_frames, end_frames = _find_best_spans(
        frames, all_phoneme_ids, lengths, prefix_scores.max(axis=1), suffix_scores.max(axis=1)
    )
    scores += [form.compute_weighted_score(settings) for form in forms]
    recognised_score = np.float32(prefix_scores_without_lm[-1, -1] + lm_weight * sentence_lm_score)
    return Substitutions(
        score_differences=scores - recognised_score,
        start_indices=prefix_scores.argmax(axis=1)[start_frames],
        end_indices=suffix_scores.argmax(axis=1)[end_frames],
    )


def _score_prefixes(frames: LogProbabilities, pronunciations: Sequence[bytes]) -> Floats:
    """Return a matrix whose element [t, n] is the best acoustic score of `pronunciations[:n]` in `frames[:t]`."""
    trellis = compute_trellis(frames, b"".join(pronunciations))
    blank_states = 2 * np.array(list(accumulate(map(len, pronunciations), initial=0)))
    last_phoneme_states = np.maximum(blank_states - 1, 0)
    return np.asarray(np.maximum(trellis[:, blank_states], trellis[:, last_phoneme_states]))


def _score_suffixes(frames: LogProbabilities, pronunciations: Sequence[bytes]) -> Floats:
    """Return a matrix whose element [t, n] is the best acoustic score of `pronunciations[n:]` in `frames[t:]`."""
    reversed_pronunciations = [phoneme_ids[::-1] for phoneme_ids in reversed(pronunciations)]
    return _score_prefixes(frames[::-1], reversed_pronunciations)[::-1, ::-1]


@jit_compile
def _compute_lm_scores(ngram: Ngram, tokens: Ints, callsign_token: int) -> tuple[float, Floats, Floats]:
    """Return the LM score of `tokens`, and two scores for each index n.

    The first is for `tokens[:n]` followed by a callsign. The second is for `tokens[n:]` after a callsign.
    """
    prefix_scores = np.zeros(len(tokens) + 1, np.float32)
    suffix_scores = np.zeros(len(tokens) + 1, np.float32)
    total_score = 0.0
    state = score_token(ngram, 0, START_TOKEN)[1]
    for split_index in range(len(tokens) + 1):
        prefix_scores[split_index] = total_score + score_token(ngram, state, callsign_token)[0]
        suffix_state = score_token(ngram, 0, callsign_token)[1]
        for index in range(split_index, len(tokens) + 1):
            token = tokens[index] if index < len(tokens) else END_TOKEN
            score, suffix_state = score_token(ngram, suffix_state, token)
            suffix_scores[split_index] += score
        if split_index < len(tokens):
            score, state = score_token(ngram, state, tokens[split_index])
            total_score += score
    return total_score + score_token(ngram, state, END_TOKEN)[0], prefix_scores, suffix_scores


@jit_compile
def _find_best_spans(
    frames: LogProbabilities,
    all_phoneme_ids: NDArray[np.uint8],
    lengths: Ints,
    prefix_scores: NDArray[np.float64],
    suffix_scores: NDArray[np.float64],
) -> tuple[Floats, Ints, Ints]:
    """Return each form's best score, start frame and end frame, by a Viterbi search that may start at any frame.

    `prefix_scores` and `suffix_scores` hold the best score of the words before and after each frame boundary.
    """
    best_scores = np.full(len(lengths), -np.inf, np.float32)
    start_frames = np.zeros(len(lengths), np.int32)
    end_frames = np.zeros(len(lengths), np.int32)
    labels = np.zeros(2 * lengths.max(), np.uint8)
    state_scores = np.empty(len(labels), np.float32)
    state_start_frames = np.zeros(len(labels), np.int32)
    offset = 0
    for form_index in range(len(lengths)):
        final_state = 2 * lengths[form_index] - 1
        labels[1 : final_state + 1 : 2] = all_phoneme_ids[offset : offset + lengths[form_index]]
        offset += lengths[form_index]
        state_scores[:] = -np.inf
        max_active_state = 0
        for frame_index in range(len(frames)):
            state_scores[0] = prefix_scores[frame_index]
            state_start_frames[0] = frame_index
            max_reachable_state = min(max_active_state + 2, final_state)
            max_active_state = 0
            # In descending order, each state reads its predecessors before they are updated in place.
            for state in range(max_reachable_state, 0, -1):
                predecessor = find_best_predecessor(state_scores, labels, state)
                state_scores[state] = state_scores[predecessor] + frames[frame_index, labels[state]]
                state_start_frames[state] = state_start_frames[predecessor]
                if max_active_state:
                    continue
                if state_scores[state] > prefix_scores[frame_index + 1] - _PRUNING_MARGIN:
                    max_active_state = state
                else:
                    state_scores[state] = -np.inf
            total_score = state_scores[final_state] + suffix_scores[frame_index + 1]
            if total_score > best_scores[form_index]:
                best_scores[form_index] = total_score
                start_frames[form_index] = state_start_frames[final_state]
                end_frames[form_index] = frame_index + 1
    return best_scores, start_frames, end_frames
