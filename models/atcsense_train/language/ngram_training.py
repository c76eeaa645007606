"""Estimates an interpolated Kneser-Ney model, smoothed more than usual because its text comes from a grammar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from atcsense.recognition.ngram import END_TOKEN, START_TOKEN, Ngram

Longs = NDArray[np.int64]
Doubles = NDArray[np.float64]

_DISCOUNT = 0.75


@dataclass
class Order:
    """The distinct n-grams of one length, sorted by history and then by token."""

    history: Longs
    """Index of the n-gram without its last token, in the order below."""
    suffix: Longs
    """Index of the n-gram without its first token, in the order below."""
    token: Longs
    count: Longs


def estimate(
    sentences: Sequence[Sequence[int]], background: Doubles, least_counts: Sequence[int], surprise: float
) -> Ngram:
    """`background` is a distribution over all tokens, and `least_counts` prunes the bigrams, trigrams and so on.

    A grammar never surprises itself, so every history also sets aside the share `surprise` for the order below.
    """
    orders = _count(sentences, len(background), len(least_counts) + 1)
    unigrams = np.bincount(orders[1].token, minlength=len(background)) ** 0.5 * orders[0].count ** 0.5
    probabilities = [(1 - surprise) * unigrams / unigrams.sum() + surprise * background]
    kept, backoffs = [np.ones(len(background), bool)], list[Doubles]()
    for order, least in zip(orders[1:], least_counts, strict=True):
        histories = len(kept[-1])
        kept.append((order.count >= least) & kept[-1][order.history] & kept[-1][order.suffix])
        totals = np.bincount(order.history, order.count, histories)
        own = kept[-1] * (1 - surprise) * (order.count - _DISCOUNT) / totals[order.history]
        backoffs.append(1 - np.bincount(order.history, own, histories).astype(np.float64))
        probabilities.append(own + backoffs[-1][order.history] * probabilities[-1][order.suffix])
    return automaton(orders, kept, probabilities, backoffs)


def _count(sentences: Sequence[Sequence[int]], vocabulary: int, length: int) -> list[Order]:
    tokens = np.fromiter((token for sentence in sentences for token in (START_TOKEN, *sentence, END_TOKEN)), np.int64)
    nothing = np.zeros(vocabulary, np.int64)
    orders = [Order(nothing, nothing, np.arange(vocabulary), np.bincount(tokens, minlength=vocabulary))]
    ending_here = tokens  # the index of the n-gram that ends at each position, or -1
    for _ in range(1, length):
        at = 1 + np.flatnonzero((ending_here[:-1] >= 0) & (tokens[1:] != START_TOKEN))
        keys, first, index, count = np.unique(ending_here[at - 1] * vocabulary + tokens[at], True, True, True)
        orders.append(Order(keys // vocabulary, ending_here[at[first]], keys % vocabulary, count))
        ending_here = np.full(len(tokens), -1)
        ending_here[at] = index
    return orders


def automaton(
    orders: list[Order], kept: list[NDArray[np.bool_]], probabilities: list[Doubles], backoffs: list[Doubles]
) -> Ngram:
    arc_counts, backoff_states, backoff_weights = [np.array([len(kept[0])])], [np.zeros(1, np.int64)], [np.ones(1)]
    arc_states = []
    state_after = np.zeros(1, np.int64)  # for each n-gram of the order below, the longest history that has arcs
    for level, order in enumerate(orders):
        state_after = state_after[order.suffix]
        if level + 1 < len(orders):
            arcs = np.bincount(orders[level + 1].history[kept[level + 1]], minlength=len(order.token))
            backoff_states.append(state_after[arcs > 0])
            backoff_weights.append(backoffs[level][arcs > 0])
            state_after[arcs > 0] = sum(map(len, arc_counts)) + np.arange(np.count_nonzero(arcs))
            arc_counts.append(arcs[arcs > 0])
        arc_states.append(state_after[kept[level]])
    return Ngram(
        first_arc=np.concatenate([[0], np.cumsum(np.concatenate(arc_counts))]).astype(np.int32),
        backoff_state=np.concatenate(backoff_states).astype(np.int32),
        backoff_score=np.log(np.concatenate(backoff_weights)).astype(np.float32),
        arc_token=np.concatenate([order.token[keep] for order, keep in zip(orders, kept, strict=True)]).astype(
            np.int32
        ),
        arc_score=np.log(np.concatenate([p[keep] for p, keep in zip(probabilities, kept, strict=True)])).astype(
            np.float32
        ),
        arc_state=np.concatenate(arc_states).astype(np.int32),
    )
