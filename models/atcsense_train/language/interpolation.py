"""Interpolates n-gram models, so that a site's phrases become probable while all others remain possible."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atcsense.recognition.jit import jit_compile
from atcsense.recognition.ngram import Ngram, score_token
from atcsense_train.language.ngram_training import Float64Array, Int64Array, NgramTable, build_automaton

_MAX_ORDER = 4
_MIN_REMAINING_MASS = 1e-4
_MISSING_TOKEN = -1


class MixtureComponent(NamedTuple):
    """One model of a mixture."""

    model: Ngram
    mixture_token_ids: Int64Array
    """The ID in the mixture's vocabulary of each of the model's tokens."""
    weight: float


def interpolate_models(components: Sequence[MixtureComponent], vocabulary_size: int) -> Ngram:
    """Return one back-off model that approximates the weighted mixture of `components`.

    Every n-gram of any component has exactly its interpolated probability. Back-off distributes the remaining mass.
    """
    ngrams_by_component = [
        [component.mixture_token_ids[ngrams] for ngrams in _list_ngrams(component.model)] for component in components
    ]
    # An n-gram's key is the integer whose digits, in base `vocabulary_size`, are its token IDs.
    digit_values = vocabulary_size ** np.arange(_MAX_ORDER - 1, -1, -1)
    unused_counts = np.zeros(vocabulary_size, np.int64)
    tables: list[NgramTable] = []
    probabilities: list[Float64Array] = []
    backoff_weights: list[Float64Array] = []
    lower_order_keys = np.zeros(1, np.int64)
    for order in range(1, _MAX_ORDER + 1):
        component_keys = [ngrams[order - 1] @ digit_values[-order:] for ngrams in ngrams_by_component]
        keys = np.unique(np.concatenate(component_keys))
        ngrams = keys[:, None] // digit_values[-order:] % vocabulary_size
        interpolated = _compute_mixture_probabilities(components, ngrams, vocabulary_size)
        history_indices = np.searchsorted(lower_order_keys, keys // vocabulary_size)
        suffix_indices = np.searchsorted(lower_order_keys, keys % digit_values[-order])
        if order > 1:
            history_count = len(lower_order_keys)
            remaining_mass = _compute_remaining_mass(history_indices, interpolated, history_count)
            lower_order_mass = _compute_remaining_mass(
                history_indices, probabilities[-1][suffix_indices], history_count
            )
            backoff_weights.append(remaining_mass / lower_order_mass)
        tables.append(NgramTable(history_indices, suffix_indices, ngrams[:, -1], unused_counts))
        probabilities.append(interpolated)
        lower_order_keys = keys
    retained_masks = [np.ones(len(table.last_tokens), bool) for table in tables]
    return build_automaton(tables, retained_masks, probabilities, backoff_weights)


def _compute_mixture_probabilities(
    components: Sequence[MixtureComponent], ngrams: Int64Array, vocabulary_size: int
) -> Float64Array:
    probabilities = np.zeros(len(ngrams))
    for model, mixture_token_ids, weight in components:
        model_token_ids = np.full(vocabulary_size, _MISSING_TOKEN)
        model_token_ids[mixture_token_ids] = np.arange(len(mixture_token_ids))
        probabilities += weight * _compute_probabilities(model, model_token_ids[ngrams])
    return probabilities


def _compute_remaining_mass(
    history_indices: Int64Array, probabilities: Float64Array, history_count: int
) -> Float64Array:
    """Return, for each history, the probability mass that its n-grams do not use."""
    return np.asarray(np.maximum(1 - np.bincount(history_indices, probabilities, history_count), _MIN_REMAINING_MASS))


def _list_ngrams(model: Ngram) -> list[Int64Array]:
    """Return, for each order, an array with one row of token IDs for each n-gram of `model`."""
    source_states = np.repeat(np.arange(len(model.backoff_state)), np.diff(model.first_arc))
    # States are numbered by increasing history length, so the first arc into a state is the one that extends a history.
    non_root_arcs = np.flatnonzero(model.arc_state > 0)
    _, first_occurrences = np.unique(model.arc_state[non_root_arcs], return_index=True)
    extending_arcs = non_root_arcs[first_occurrences]

    ngrams_by_order = []
    first_state = 0
    last_state = 0
    histories = np.zeros((1, 0), np.int64)
    for _ in range(_MAX_ORDER):
        arcs = slice(model.first_arc[first_state], model.first_arc[last_state + 1])
        ngrams = np.column_stack([histories[source_states[arcs] - first_state], model.arc_token[arcs]])
        ngrams_by_order.append(ngrams)
        order_extending_arcs = extending_arcs[(extending_arcs >= arcs.start) & (extending_arcs < arcs.stop)]
        histories = ngrams[order_extending_arcs - arcs.start]
        first_state = last_state + 1
        last_state += len(order_extending_arcs)
    return ngrams_by_order


@jit_compile
def _compute_probabilities(model: Ngram, ngrams: Int64Array) -> Float64Array:
    """Return the probability of each n-gram's last token. A missing token has probability 0 and resets the history."""
    probabilities = np.zeros(len(ngrams))
    for index, ngram in enumerate(ngrams):
        state = 0
        for token in ngram:
            score, state = (-np.inf, 0) if token == _MISSING_TOKEN else score_token(model, state, token)
            probabilities[index] = np.exp(score)
    return probabilities
