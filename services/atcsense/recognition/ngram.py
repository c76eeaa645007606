"""A back-off n-gram model, stored as an automaton in flat arrays so that compiled code can traverse it."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from atcsense.core.types import Floats, Ints
from atcsense.errors import ModelError
from atcsense.recognition.jit import jit_inline

# The tokens that start and end a sentence.
START_TOKEN = 0
END_TOKEN = 1


class Ngram(NamedTuple):
    """The automaton's arrays. The field names are the keys of an n-gram file.

    State 0 is the empty history, with an arc for every token. The arcs of state s run from `first_arc[s]` to
    `first_arc[s + 1]`, sorted by token.
    """

    first_arc: Ints
    backoff_state: Ints
    backoff_score: Floats
    arc_token: Ints
    arc_score: Floats
    arc_state: Ints


def save_ngram(model: Ngram, path: Path) -> None:
    """Write `model` to `path` as a compressed NumPy archive, with its scores in half precision."""
    arrays = {
        name: array.astype(np.float16) if array.dtype == np.float32 else array
        for name, array in model._asdict().items()
    }
    np.savez_compressed(path, **arrays)


def load_ngram(path: Path, token_count: int) -> Ngram:
    """Return the model at `path`. Raises ModelError if it is unreadable, or invalid for `token_count` tokens."""
    try:
        with np.load(path) as arrays:
            model = Ngram(*(arrays[name].astype(np.float32 if "score" in name else np.int32) for name in Ngram._fields))
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise ModelError(f"{path}: not an n-gram model ({error})") from error
    # Compiled code has no bounds checks, so a corrupt model must be rejected here.
    if not _is_valid(model, token_count):
        raise ModelError(f"{path}: not an n-gram model for a lexicon of {token_count} tokens")
    return model


def _is_valid(model: Ngram, token_count: int) -> bool:
    state_count = model.backoff_state.size
    arc_count = model.arc_token.size
    return bool(
        model.first_arc.shape == (state_count + 1,)
        and model.backoff_state.shape == model.backoff_score.shape == (state_count,)
        and model.arc_token.shape == model.arc_score.shape == model.arc_state.shape == (arc_count,)
        and token_count > END_TOKEN
        and model.first_arc[:2].tolist() == [0, token_count]
        and model.first_arc[-1] == arc_count
        and (model.first_arc[1:] >= model.first_arc[:-1]).all()
        and (model.backoff_state >= 0).all()
        and (model.backoff_state[1:] < np.arange(1, state_count)).all()
        and ((model.arc_state >= 0) & (model.arc_state < state_count)).all()
        and np.isfinite(model.arc_score).all()
        and np.isfinite(model.backoff_score).all()
    )


def build_uniform_ngram(token_count: int, score: float) -> Ngram:
    """Return a model that gives every token the same `score` after any history."""
    return Ngram(
        first_arc=np.array([0, token_count], np.int32),
        backoff_state=np.zeros(1, np.int32),
        backoff_score=np.zeros(1, np.float32),
        arc_token=np.arange(token_count, dtype=np.int32),
        arc_score=np.full(token_count, score, np.float32),
        arc_state=np.zeros(token_count, np.int32),
    )


@jit_inline
def score_token(model: Ngram, state: int, token: int) -> tuple[float, int]:
    """Return the log-probability of `token` in `state`, and the next state."""
    backoff_score = 0.0
    while state:
        arc = _bisect_arcs(model, state, token)
        if arc < model.first_arc[state + 1] and model.arc_token[arc] == token:
            return backoff_score + model.arc_score[arc], model.arc_state[arc]
        backoff_score += model.backoff_score[state]
        state = model.backoff_state[state]
    return backoff_score + model.arc_score[token], model.arc_state[token]


@jit_inline
def score_token_range(model: Ngram, state: int, min_token: int, max_token: int, best_unigram_score: float) -> float:
    """Return the best log-probability in `state` of the tokens from `min_token` to `max_token` inclusive.

    `best_unigram_score` is the precomputed result for state 0.
    """
    best_score = -np.inf
    backoff_score = 0.0
    while state and backoff_score > best_score:
        arc = _bisect_arcs(model, state, min_token)
        while arc < model.first_arc[state + 1] and model.arc_token[arc] <= max_token:
            best_score = max(best_score, backoff_score + model.arc_score[arc])
            arc += 1
        backoff_score += model.backoff_score[state]
        state = model.backoff_state[state]
    return max(best_score, backoff_score + best_unigram_score)


@jit_inline
def _bisect_arcs(model: Ngram, state: int, token: int) -> int:
    """Return the index of the first arc of `state` whose token is at least `token`, or else the end of its arcs."""
    low = int(model.first_arc[state])
    high = int(model.first_arc[state + 1])
    while low < high:
        middle = (low + high) >> 1
        if model.arc_token[middle] < token:
            low = middle + 1
        else:
            high = middle
    return low
