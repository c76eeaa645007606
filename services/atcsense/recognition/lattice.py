"""The word lattice that the beam search records, and extraction of its best paths.

The lattice is a table of steps, each with a back pointer. A word step appends one lexicon entry to its predecessor.
A fork step appends none, and points to an alternative history that can replace its predecessor. A history is the index
of its last step.
"""

from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from atcsense.core.types import Floats, Ints
from atcsense.recognition.jit import jit_compile, jit_inline
from atcsense.recognition.trie import NO_INDEX

# The columns of Lattice.steps.
_ENTRY = 0  # NO_INDEX in a fork step
_PREDECESSOR = 1
_ALTERNATIVE = 2  # set only in a fork step
_HISTORY_HASH = 3  # of the entries on the best path up to this step
STEP_COLUMN_COUNT = 4


class Lattice(NamedTuple):
    """The histories that survived a beam search. Step 0 is the start."""

    steps: Ints
    score_gaps: Floats
    """For each fork step, the predecessor's score minus the alternative's."""
    final_steps: Ints
    final_scores: Floats


class _Suffix(NamedTuple):
    """A node of a linked list of the entries from some step to the end of a path."""

    entry: np.int64
    next_index: int
    entries_hash: int


def find_best_paths(lattice: Lattice, max_path_count: int, max_score_gap: float) -> dict[tuple[int, ...], float]:
    """Return the entry indices and score of each path within `max_score_gap` of the best path, best first."""
    entries, offsets, scores = _find_best_paths(lattice, max_path_count, max_score_gap)
    entry_indices = entries.tolist()
    score_by_path: dict[tuple[int, ...], float] = {}
    for (start, end), score in zip(pairwise(offsets.tolist()), scores.tolist(), strict=True):
        score_by_path.setdefault(tuple(entry_indices[start:end]), score)
    return score_by_path


@jit_compile
def _find_best_paths(lattice: Lattice, max_path_count: int, max_score_gap: float) -> tuple[NDArray[Any], ...]:
    """Return the paths' concatenated entries, the offsets that delimit them, and their scores.

    This is a best-first search backwards from the final steps. A cost is a negated score. Each fork adds its
    alternative to the queue, with the suffix that has been traced so far.
    """
    steps = lattice.steps
    max_cost = max_score_gap - lattice.final_scores.max()
    queue = [
        (-np.float64(lattice.final_scores[index]), np.int64(final_step), 0)
        for index, final_step in enumerate(lattice.final_steps)
    ]
    heapify(queue)
    suffixes = [_Suffix(np.int64(NO_INDEX), 0, 0)]  # index 0 is the empty suffix
    # Numba infers a container's type from its first element, so each starts with one, or as an empty slice of one.
    visited = {(int(steps[0, _HISTORY_HASH]), 0)}
    entries = [np.int64(0)][:0]
    offsets = [0]
    scores = [0.0][:0]
    while queue and queue[0][0] <= max_cost and len(scores) < max_path_count:
        cost, step, suffix_index = heappop(queue)
        while step:
            entry = steps[step, _ENTRY]
            suffix_hash = suffixes[suffix_index].entries_hash
            path_key = (int(steps[step, _HISTORY_HASH]), suffix_hash)
            if entry == NO_INDEX:
                alternative_cost = cost + lattice.score_gaps[step]
                if alternative_cost <= max_cost:
                    heappush(queue, (alternative_cost, np.int64(steps[step, _ALTERNATIVE]), suffix_index))
            elif path_key in visited:
                break
            else:
                visited.add(path_key)
                suffixes.append(_Suffix(np.int64(entry), suffix_index, _extend_hash(suffix_hash, entry)))
                suffix_index = len(suffixes) - 1
            step = np.int64(steps[step, _PREDECESSOR])
        if not step:
            while suffix_index:
                entries.append(suffixes[suffix_index].entry)
                suffix_index = suffixes[suffix_index].next_index
            offsets.append(len(entries))
            scores.append(-cost)
    return np.array(entries), np.array(offsets), np.array(scores)


@jit_inline
def _extend_hash(previous_hash: int, entry: int) -> int:
    return (previous_hash * 1_000_003 + entry + 1) & 0x7FFF_FFFF


@jit_inline
def hash_history(steps: Ints, history: int, entry: int) -> int:
    """Return a hash of the entries on the best path to `history`, followed by `entry` unless that is NO_INDEX."""
    history_hash = int(steps[history, _HISTORY_HASH])
    return history_hash if entry == NO_INDEX else _extend_hash(history_hash, entry)


@jit_inline
def add_word(steps: Ints, step_count: int, history: int, entry: int) -> tuple[int, int]:
    """Append `entry` to `history` unless it is NO_INDEX. Return the new history and the new step count."""
    if entry == NO_INDEX:
        return int(history), step_count
    steps[step_count, _ENTRY] = entry
    steps[step_count, _PREDECESSOR] = history
    steps[step_count, _HISTORY_HASH] = hash_history(steps, history, entry)
    return step_count, step_count + 1


@jit_inline
def add_fork(steps: Ints, step_count: int, history: int, alternative: int) -> tuple[int, int]:
    """Record that `alternative` can replace `history`. Return the new history and the new step count."""
    steps[step_count, _ENTRY] = NO_INDEX
    steps[step_count, _PREDECESSOR] = history
    steps[step_count, _ALTERNATIVE] = alternative
    steps[step_count, _HISTORY_HASH] = steps[history, _HISTORY_HASH]
    return step_count, step_count + 1
