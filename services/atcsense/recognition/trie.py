"""A prefix tree of lexicon entries, keyed by phonemes and stored in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from atcsense.bundle.manifest import SearchSettings
from atcsense.core.types import Floats, Ints
from atcsense.recognition.jit import jit_compile
from atcsense.recognition.lexicon import LexiconEntry
from atcsense.recognition.ngram import Ngram

NO_INDEX = -1
ROOT = 0

# The columns of Trie.nodes. A node's children, and the entries that end at it, are linked lists.
PHONEME = 0
FIRST_CHILD = 1
NEXT_SIBLING = 2
FIRST_ENTRY = 3
MIN_TOKEN = 4  # of the entries below the node
MAX_TOKEN = 5
_NODE_CLASS = 6
_NODE_COLUMN_COUNT = 7

# The columns of Trie.subtree_scores, which are maxima over the entries below a node.
BEST_UNIGRAM_SCORE = 0
BEST_ENTRY_SCORE = 1
_SCORE_COLUMN_COUNT = 2

# The columns of Trie.entries.
NEXT_ENTRY = 0
TOKEN = 1
_ENTRY_CLASS = 2  # the token of a class phrase, or NO_INDEX for a word


class Trie(NamedTuple):
    """The tree's arrays.

    Each class has separate branches, and the language model's words are numbered in the order of their pronunciations.
    The tokens below a node are therefore a narrow range, whose best score the search can look up before a word ends.
    """

    nodes: Ints
    subtree_scores: Floats
    entries: Ints
    entry_scores: Floats


def build_trie(entries: Sequence[LexiconEntry], ngram: Ngram, settings: SearchSettings) -> Trie:
    """Return a trie in which each entry has the same index as in `entries`."""
    pronunciations = [entry.phoneme_ids for entry in entries]
    all_phoneme_ids = np.frombuffer(b"".join(pronunciations), np.uint8)
    lengths = np.fromiter(map(len, pronunciations), np.int32, len(pronunciations))
    entry_rows = [(NO_INDEX, entry.token, entry.token if entry.score else NO_INDEX) for entry in entries]
    entry_table = np.array(entry_rows, np.int32)
    entry_scores = np.array([entry.compute_weighted_score(settings) for entry in entries], np.float32)
    nodes, subtree_scores = _insert_entries(all_phoneme_ids, lengths, entry_table, entry_scores, ngram.arc_score)
    return Trie(nodes, subtree_scores, entry_table, entry_scores)


def merge_tries(base: Trie, extension: Trie) -> Trie:
    """Return a trie with the entries of both. The entries of `extension` are numbered after those of `base`."""
    merged = Trie._make(np.concatenate(pair) for pair in zip(base, extension, strict=True))
    extension_nodes = merged.nodes[len(base.nodes) :]
    extension_entries = merged.entries[len(base.entries) :]
    _shift_indices(extension_nodes[:, FIRST_CHILD : NEXT_SIBLING + 1], len(base.nodes))
    _shift_indices(extension_nodes[:, FIRST_ENTRY], len(base.entries))
    _shift_indices(extension_entries[:, NEXT_ENTRY], len(base.entries))

    # Prepend the children of the extension's root to the children of the base's root.
    last_child = extension_nodes[ROOT, FIRST_CHILD]
    while merged.nodes[last_child, NEXT_SIBLING] != NO_INDEX:
        last_child = merged.nodes[last_child, NEXT_SIBLING]
    merged.nodes[last_child, NEXT_SIBLING] = base.nodes[ROOT, FIRST_CHILD]
    merged.nodes[ROOT, FIRST_CHILD] = extension_nodes[ROOT, FIRST_CHILD]
    return merged


def _shift_indices(indices: Ints, offset: int) -> None:
    indices[indices != NO_INDEX] += offset


@jit_compile
def _insert_entries(
    all_phoneme_ids: NDArray[np.uint8], lengths: Ints, entries: Ints, entry_scores: Floats, unigram_scores: Floats
) -> tuple[Ints, Floats]:
    """Return Trie.nodes and Trie.subtree_scores, and fill the NEXT_ENTRY column of `entries`."""
    node_capacity = len(all_phoneme_ids) + 1
    nodes = np.full((node_capacity, _NODE_COLUMN_COUNT), NO_INDEX, np.int32)
    subtree_scores = np.full((node_capacity, _SCORE_COLUMN_COUNT), -np.inf, np.float32)
    node_count = 1
    offset = 0
    for entry in range(len(lengths)):
        token = entries[entry, TOKEN]
        entry_class = entries[entry, _ENTRY_CLASS]
        unigram_score = unigram_scores[token]
        node = ROOT
        for phoneme in all_phoneme_ids[offset : offset + lengths[entry]]:
            min_token = nodes[node, MIN_TOKEN]
            nodes[node, MIN_TOKEN] = token if min_token == NO_INDEX else min(min_token, token)
            nodes[node, MAX_TOKEN] = max(nodes[node, MAX_TOKEN], token)
            subtree_scores[node, BEST_UNIGRAM_SCORE] = max(subtree_scores[node, BEST_UNIGRAM_SCORE], unigram_score)
            subtree_scores[node, BEST_ENTRY_SCORE] = max(subtree_scores[node, BEST_ENTRY_SCORE], entry_scores[entry])
            child = nodes[node, FIRST_CHILD]
            while child != NO_INDEX and (nodes[child, PHONEME] != phoneme or nodes[child, _NODE_CLASS] != entry_class):
                child = nodes[child, NEXT_SIBLING]
            if child == NO_INDEX:
                child = node_count
                node_count += 1
                nodes[child, PHONEME] = phoneme
                nodes[child, _NODE_CLASS] = entry_class
                nodes[child, NEXT_SIBLING] = nodes[node, FIRST_CHILD]
                nodes[node, FIRST_CHILD] = child
            node = child
        entries[entry, NEXT_ENTRY] = nodes[node, FIRST_ENTRY]
        nodes[node, FIRST_ENTRY] = entry
        offset += lengths[entry]
    return nodes[:node_count].copy(), subtree_scores[:node_count].copy()
