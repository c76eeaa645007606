"""A Viterbi beam search over CTC output, constrained by a trie of words and an n-gram language model (LM).

For each frame, the search extends the active hypotheses into proposals, prunes the proposals, and makes the survivors
the active hypotheses. Proposals with the same trie node, phoneme and LM state have the same continuations, so they are
recombined: the best one continues, and the best one with different words enters the lattice as its alternative.

Active hypothesis 0 is the best one at a word boundary. The hypotheses from index 1 are sorted best first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atcsense.bundle.manifest import SearchSettings
from atcsense.core.types import Floats, Ints, LogProbabilities
from atcsense.recognition.jit import jit_compile, jit_inline
from atcsense.recognition.lattice import STEP_COLUMN_COUNT, Lattice, add_fork, add_word, hash_history
from atcsense.recognition.ngram import END_TOKEN, START_TOKEN, Ngram, score_token, score_token_range
from atcsense.recognition.trie import (
    BEST_ENTRY_SCORE,
    BEST_UNIGRAM_SCORE,
    FIRST_CHILD,
    FIRST_ENTRY,
    MAX_TOKEN,
    MIN_TOKEN,
    NEXT_ENTRY,
    NEXT_SIBLING,
    NO_INDEX,
    PHONEME,
    ROOT,
    TOKEN,
    Trie,
)

# The columns of `states`, in _ActiveHypotheses and _Proposals.
_NODE = 0
_LAST_PHONEME = 1
_LM_STATE = 2
_HISTORY = 3  # a step of the lattice
_NEW_ENTRY = 4  # the entry that ends in this frame, or NO_INDEX
_ALTERNATIVE_HISTORY = 5
_ALTERNATIVE_NEW_ENTRY = 6
_STATE_COLUMN_COUNT = 7

# The columns of `scores`. Only _Proposals has the last.
_TOTAL = 0
_LOOKAHEAD = 1  # the part of the total that estimates the LM score of an unfinished word
_ALTERNATIVE_TOTAL = 2

_BLANK = 0
_PROPOSALS_PER_HYPOTHESIS = 6  # the capacity for proposals, as a multiple of `max_hypotheses`
_MAX_STEPS_PER_HYPOTHESIS = 3  # in one frame: its word, its alternative's word, and a fork
_PHONEME_BEAM_FRACTION = 0.45  # a phoneme is tried if it is within this fraction of the beam of the frame's best
_ALTERNATIVE_BEAM_FRACTION = 0.5  # an alternative is recorded if it is within this fraction of the beam
_ADAPTIVE_BEAM_MARGIN = 1.0
_WORD_ABORT_PENALTY = 10.0
_SORT_BUCKET_COUNT = 128
_LOOKAHEAD_CACHE_SIZE = 1 << 13


class _SearchGraph(NamedTuple):
    trie: Trie
    ngram: Ngram
    lm_weight: float
    # A direct-mapped cache of look-ahead scores. The same few recur in successive frames, and each is slow to compute.
    lookahead_keys: NDArray[np.int64]
    lookahead_scores: Floats


class _State(NamedTuple):
    """The first five columns of a row of `states`."""

    node: np.int32
    last_phoneme: np.int32
    lm_state: np.int32
    history: np.int32
    new_entry: np.int32


class _ActiveHypotheses(NamedTuple):
    states: Ints
    scores: Floats


class _Proposals(NamedTuple):
    states: Ints
    scores: Floats
    hash_table: Ints
    """Maps a node, phoneme and LM state to a row, with linear probing. Its size is a power of two."""
    lattice_steps: Ints
    """Used to test whether two histories contain the same words."""


def run_beam_search(frames: LogProbabilities, trie: Trie, ngram: Ngram, settings: SearchSettings) -> Lattice:
    """Return the lattice of the entries of `trie` that best match `frames`. It has at least one path."""
    return _run_beam_search(frames, trie, ngram, settings.lm_weight, settings.beam, settings.max_hypotheses)


@jit_compile
def _run_beam_search(
    frames: LogProbabilities, trie: Trie, ngram: Ngram, lm_weight: float, beam: float, max_hypotheses: int
) -> Lattice:
    # The per-frame functions cannot allocate, so all of their buffers are allocated here.
    active_capacity = max_hypotheses + 1
    step_capacity = (_MAX_STEPS_PER_HYPOTHESIS * len(frames) + 1) * active_capacity + 1
    steps = np.empty((step_capacity, STEP_COLUMN_COUNT), np.int32)
    score_gaps = np.empty(step_capacity, np.float32)
    active = _ActiveHypotheses(
        np.zeros((active_capacity, _STATE_COLUMN_COUNT), np.int32),
        np.zeros((active_capacity, _LOOKAHEAD + 1), np.float32),
    )
    proposal_capacity = _PROPOSALS_PER_HYPOTHESIS * max_hypotheses
    hash_table = np.empty(1 << int(np.ceil(np.log2(2 * proposal_capacity))), np.int32)
    proposals = _Proposals(
        np.zeros((proposal_capacity, _STATE_COLUMN_COUNT), np.int32),
        np.zeros((proposal_capacity, _ALTERNATIVE_TOTAL + 1), np.float32),
        hash_table,
        steps,
    )
    lookahead_keys = np.full(_LOOKAHEAD_CACHE_SIZE, NO_INDEX, np.int64)
    graph = _SearchGraph(trie, ngram, lm_weight, lookahead_keys, np.empty(_LOOKAHEAD_CACHE_SIZE, np.float32))
    child_buffers = np.empty((2, len(trie.nodes)), np.int32)
    survivor_rows = np.empty(active_capacity, np.int32)
    bucket_offsets = np.empty(_SORT_BUCKET_COUNT + 1, np.int32)

    steps[0] = NO_INDEX
    score_gaps[0] = 0
    step_count = 1
    active.states[0, _LM_STATE] = score_token(ngram, 0, START_TOKEN)[1]
    active_count = 1
    adaptive_beam = beam
    max_score_gap = _ALTERNATIVE_BEAM_FRACTION * beam

    for frame in frames:
        hash_table[:] = NO_INDEX
        min_phoneme_score = frame.max() - _PHONEME_BEAM_FRACTION * beam
        proposal_count = _extend_hypotheses(
            graph, active, active_count, frame, min_phoneme_score, adaptive_beam, proposals, child_buffers
        )
        active_count = _select_survivors(proposals, proposal_count, beam, survivor_rows, bucket_offsets)
        step_count = _activate_proposals(
            proposals, survivor_rows[:active_count], max_score_gap, active, score_gaps, step_count
        )
        if active_count <= max_hypotheses:
            adaptive_beam = beam
        else:  # narrow the beam, so as not to propose hypotheses that `max_hypotheses` would prune
            adaptive_beam = active.scores[1, _TOTAL] - active.scores[max_hypotheses, _TOTAL] + _ADAPTIVE_BEAM_MARGIN

    final_rows = np.flatnonzero(active.states[:active_count, _NODE] == ROOT)
    final_scores = active.scores[final_rows, _TOTAL]
    for index, row in enumerate(final_rows):
        final_scores[index] += lm_weight * score_token(ngram, active.states[row, _LM_STATE], END_TOKEN)[0]
    return Lattice(steps[:step_count], score_gaps[:step_count], active.states[final_rows, _HISTORY], final_scores)


@jit_inline
def _extend_hypotheses(
    graph: _SearchGraph,
    active: _ActiveHypotheses,
    active_count: int,
    frame: Floats,
    min_phoneme_score: float,
    beam: float,
    proposals: _Proposals,
    child_buffers: Ints,
) -> int:
    """Propose every extension of the active hypotheses by `frame`, and return the proposal count.

    An extension is pruned unless its score exceeds `threshold`, which rises to stay within `beam` of the best score.
    """
    proposal_count, threshold = _propose_blanks_and_repeats(active, active_count, frame, beam, proposals)
    proposal_count = _propose_word_abort(active, active_count, frame, proposals, proposal_count)

    nodes = graph.trie.nodes
    # Many hypotheses are at the root, so its children are listed once, in buffer 0.
    root_child_count = _list_probable_children(nodes, ROOT, frame, min_phoneme_score, child_buffers[0])
    for row in range(active_count):
        state = _get_active_state(active, row)
        total = active.scores[row, _TOTAL]
        lookahead = active.scores[row, _LOOKAHEAD]
        if state.node == ROOT:
            buffer_index = 0
            child_count = root_child_count
        else:
            buffer_index = 1
            min_score = max(min_phoneme_score, threshold - total)
            child_count = _list_probable_children(nodes, state.node, frame, min_score, child_buffers[1])
        for child in child_buffers[buffer_index, :child_count]:
            phoneme = nodes[child, PHONEME]
            base_score = total + frame[phoneme] - lookahead
            if phoneme == state.last_phoneme or base_score + lookahead <= threshold:
                continue
            child_state = _State(child, phoneme, state.lm_state, state.history, state.new_entry)
            proposal_count, threshold = _propose_word_continuation(
                graph, child_state, base_score, threshold, beam, proposals, proposal_count
            )
            proposal_count = _propose_word_ends(graph, child_state, base_score, threshold, proposals, proposal_count)
    return proposal_count


@jit_inline
def _get_active_state(active: _ActiveHypotheses, row: int) -> _State:
    states = active.states
    return _State(
        states[row, _NODE],
        states[row, _LAST_PHONEME],
        states[row, _LM_STATE],
        states[row, _HISTORY],
        np.int32(NO_INDEX),
    )


@jit_inline
def _propose_blanks_and_repeats(
    active: _ActiveHypotheses, active_count: int, frame: Floats, beam: float, proposals: _Proposals
) -> tuple[int, float]:
    """Propose the extensions that stay at the same trie node. Return the proposal count and the pruning threshold."""
    proposal_count = 0
    threshold = -np.inf
    for row in range(active_count):
        state = _get_active_state(active, row)
        previous_total = active.scores[row, _TOTAL]
        lookahead = active.scores[row, _LOOKAHEAD]
        for phoneme in (np.int32(_BLANK), state.last_phoneme):
            total = previous_total + frame[phoneme]
            # The best hypothesis at a word boundary is never pruned, so that at least one path reaches the end.
            if total > threshold or row == 0:
                next_state = _State(state.node, phoneme, state.lm_state, state.history, state.new_entry)
                proposal_count = _add_proposal(proposals, proposal_count, next_state, total, lookahead)
                threshold = max(threshold, total - beam)
            if state.last_phoneme == _BLANK:
                break
    return proposal_count, threshold


@jit_inline
def _propose_word_abort(
    active: _ActiveHypotheses, active_count: int, frame: Floats, proposals: _Proposals, proposal_count: int
) -> int:
    """Propose that the best hypothesis discards its unfinished word. Return the proposal count.

    Otherwise a word whose end is never spoken would keep the best score, and all later words would be pruned.
    """
    if active_count <= 1 or active.states[1, _NODE] == ROOT:
        return proposal_count
    state = _get_active_state(active, 1)
    next_state = _State(np.int32(ROOT), np.int32(_BLANK), state.lm_state, state.history, state.new_entry)
    total = active.scores[1, _TOTAL] + frame[_BLANK] - _WORD_ABORT_PENALTY
    return _add_proposal(proposals, proposal_count, next_state, total, 0.0)


@jit_inline
def _propose_word_continuation(
    graph: _SearchGraph,
    state: _State,
    base_score: float,
    threshold: float,
    beam: float,
    proposals: _Proposals,
    proposal_count: int,
) -> tuple[int, float]:
    """Propose `state` if a word continues below its node. Return the proposal count and the pruning threshold."""
    if graph.trie.nodes[state.node, FIRST_CHILD] == NO_INDEX:
        return proposal_count, threshold
    best_entry_score = graph.trie.subtree_scores[state.node, BEST_ENTRY_SCORE]
    if base_score + best_entry_score > threshold:
        lookahead = graph.lm_weight * _get_lm_lookahead(graph, state.lm_state, state.node) + best_entry_score
        total = base_score + lookahead
        if total > threshold:
            proposal_count = _add_proposal(proposals, proposal_count, state, total, lookahead)
            threshold = max(threshold, total - beam)
    return proposal_count, threshold


@jit_inline
def _propose_word_ends(
    graph: _SearchGraph, state: _State, base_score: float, threshold: float, proposals: _Proposals, proposal_count: int
) -> int:
    """Propose each entry that ends at the node of `state`. Return the proposal count."""
    trie = graph.trie
    entry = trie.nodes[state.node, FIRST_ENTRY]
    while entry != NO_INDEX:
        entry_score = trie.entry_scores[entry]
        if base_score + entry_score > threshold:
            lm_score, lm_state = score_token(graph.ngram, int(state.lm_state), trie.entries[entry, TOKEN])
            total = base_score + graph.lm_weight * lm_score + entry_score
            if total > threshold:
                next_state = _State(np.int32(ROOT), state.last_phoneme, np.int32(lm_state), state.history, entry)
                proposal_count = _add_proposal(proposals, proposal_count, next_state, total, 0.0)
        entry = trie.entries[entry, NEXT_ENTRY]
    return proposal_count


@jit_inline
def _get_lm_lookahead(graph: _SearchGraph, lm_state: np.int32, node: np.int32) -> float:
    """Return the best LM score in `lm_state` of any word below `node`."""
    key = (int(lm_state) << 32) + node
    slot = (int(lm_state) * 104729 + int(node) * 7919) & (_LOOKAHEAD_CACHE_SIZE - 1)
    if graph.lookahead_keys[slot] != key:
        min_token = graph.trie.nodes[node, MIN_TOKEN]
        max_token = graph.trie.nodes[node, MAX_TOKEN]
        best_unigram_score = graph.trie.subtree_scores[node, BEST_UNIGRAM_SCORE]
        score = score_token_range(graph.ngram, int(lm_state), min_token, max_token, best_unigram_score)
        graph.lookahead_keys[slot] = key
        graph.lookahead_scores[slot] = score
    return float(graph.lookahead_scores[slot])


@jit_inline
def _list_probable_children(nodes: Ints, node: int | np.int32, frame: Floats, min_score: float, output: Ints) -> int:
    """Write the children of `node` whose phonemes score above `min_score` to `output`, and return their count."""
    child_count = 0
    child = nodes[node, FIRST_CHILD]
    while child != NO_INDEX:
        if frame[nodes[child, PHONEME]] > min_score:
            output[child_count] = child
            child_count += 1
        child = nodes[child, NEXT_SIBLING]
    return child_count


@jit_inline
def _add_proposal(proposals: _Proposals, proposal_count: int, state: _State, total: float, lookahead: float) -> int:
    """Add a proposal, or recombine it with an equivalent one, and return the new count. A full table drops it."""
    states = proposals.states
    scores = proposals.scores
    slot = _find_hash_slot(proposals, state)
    row = proposals.hash_table[slot]
    if row == NO_INDEX:
        if proposal_count == len(states):
            return proposal_count
        row = np.int32(proposal_count)
        proposals.hash_table[slot] = row
        scores[row, _TOTAL] = -np.inf
        scores[row, _ALTERNATIVE_TOTAL] = -np.inf
        proposal_count += 1
    elif total > scores[row, _ALTERNATIVE_TOTAL]:
        _update_alternative(proposals, row, state, total)
    if total > scores[row, _TOTAL]:
        scores[row, _TOTAL] = total
        scores[row, _LOOKAHEAD] = lookahead
        states[row, _NODE] = state.node
        states[row, _LAST_PHONEME] = state.last_phoneme
        states[row, _LM_STATE] = state.lm_state
        states[row, _HISTORY] = state.history
        states[row, _NEW_ENTRY] = state.new_entry
    return proposal_count


@jit_inline
def _find_hash_slot(proposals: _Proposals, state: _State) -> int:
    """Return the slot of the proposal with the node, phoneme and LM state of `state`, or else an empty slot."""
    states = proposals.states
    hash_table = proposals.hash_table
    slot_mask = len(hash_table) - 1
    state_hash = (int(state.node) * 7919 + int(state.lm_state) * 104729 + int(state.last_phoneme) * 31) * 40503 >> 7
    slot = state_hash & slot_mask
    row = hash_table[slot]
    while row != NO_INDEX:
        if (
            states[row, _NODE] == state.node
            and states[row, _LAST_PHONEME] == state.last_phoneme
            and states[row, _LM_STATE] == state.lm_state
        ):
            break
        slot = (slot + 1) & slot_mask
        row = hash_table[slot]
    return slot


@jit_inline
def _update_alternative(proposals: _Proposals, row: int, state: _State, total: float) -> None:
    """Make the worse of `state` and the proposal in `row` the alternative, if their words differ."""
    states = proposals.states
    scores = proposals.scores
    existing_history = states[row, _HISTORY]
    existing_entry = states[row, _NEW_ENTRY]
    new_hash = hash_history(proposals.lattice_steps, int(state.history), int(state.new_entry))
    if new_hash == hash_history(proposals.lattice_steps, existing_history, existing_entry):
        return
    is_new_better = total > scores[row, _TOTAL]
    states[row, _ALTERNATIVE_HISTORY] = existing_history if is_new_better else state.history
    states[row, _ALTERNATIVE_NEW_ENTRY] = existing_entry if is_new_better else state.new_entry
    scores[row, _ALTERNATIVE_TOTAL] = min(total, scores[row, _TOTAL])


@jit_inline
def _select_survivors(
    proposals: _Proposals, proposal_count: int, beam: float, survivor_rows: Ints, bucket_offsets: Ints
) -> int:
    """Write the rows of the proposals that survive pruning to `survivor_rows`, and return their count.

    The first is the best proposal at a word boundary. The others follow best first, by a counting sort. The next frame
    extends them in that order, so if its proposal table fills up, it drops the extensions of the worst hypotheses.
    """
    best_total = -np.inf
    best_word_boundary_total = -np.inf
    for row in range(proposal_count):
        total = proposals.scores[row, _TOTAL]
        best_total = max(best_total, total)
        if proposals.states[row, _NODE] == ROOT and total > best_word_boundary_total:
            survivor_rows[0] = row
            best_word_boundary_total = total

    bucket_offsets[0] = 1
    bucket_offsets[1:] = 0
    for row in range(proposal_count):
        beam_fraction = (best_total - proposals.scores[row, _TOTAL]) / beam
        if beam_fraction < 1:
            bucket_offsets[int(beam_fraction * _SORT_BUCKET_COUNT) + 1] += 1
    for bucket in range(_SORT_BUCKET_COUNT):
        bucket_offsets[bucket + 1] += bucket_offsets[bucket]

    for row in range(proposal_count):
        beam_fraction = (best_total - proposals.scores[row, _TOTAL]) / beam
        if beam_fraction < 1:
            bucket = int(beam_fraction * _SORT_BUCKET_COUNT)
            rank = bucket_offsets[bucket]
            if rank < len(survivor_rows):
                survivor_rows[rank] = row
            bucket_offsets[bucket] += 1
    return min(int(bucket_offsets[_SORT_BUCKET_COUNT]), len(survivor_rows))


@jit_inline
def _activate_proposals(
    proposals: _Proposals,
    rows: Ints,
    max_score_gap: float,
    active: _ActiveHypotheses,
    score_gaps: Floats,
    step_count: int,
) -> int:
    """Copy `rows` to `active`, and add their new words and alternatives to the lattice. Return its new step count."""
    states = proposals.states
    scores = proposals.scores
    steps = proposals.lattice_steps
    for index, row in enumerate(rows):
        history, step_count = add_word(steps, step_count, states[row, _HISTORY], states[row, _NEW_ENTRY])
        score_gap = scores[row, _TOTAL] - scores[row, _ALTERNATIVE_TOTAL]
        if score_gap < max_score_gap:
            alternative, step_count = add_word(
                steps, step_count, states[row, _ALTERNATIVE_HISTORY], states[row, _ALTERNATIVE_NEW_ENTRY]
            )
            score_gaps[step_count] = score_gap
            history, step_count = add_fork(steps, step_count, history, alternative)
        active.states[index, _NODE] = states[row, _NODE]
        active.states[index, _LAST_PHONEME] = states[row, _LAST_PHONEME]
        active.states[index, _LM_STATE] = states[row, _LM_STATE]
        active.states[index, _HISTORY] = history
        active.scores[index, _TOTAL] = scores[row, _TOTAL]
        active.scores[index, _LOOKAHEAD] = scores[row, _LOOKAHEAD]
    return step_count
