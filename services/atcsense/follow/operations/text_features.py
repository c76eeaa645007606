"""The features of the textual pipeline: TF-IDF and BERT embeddings."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from math import log
from pathlib import Path
from typing import Self

import numpy as np

from atcsense.bundle.runner import OnnxRunner
from atcsense.core.types import Floats, Ints
from atcsense.follow.operations.features import Clip
from atcsense.phraseology.alphabet import parse_letter
from atcsense.phraseology.numbers import NUMBER_WORDS, POINT_WORDS
from atcsense.phraseology.text import FILLERS

STOP_WORDS = frozenset(
    "a the our my this that it we we're we'll i i'm is are be will gonna going about to for of on onto in into at from "
    "with and then now just over up down out here there make making get getting go coming headed heading do doing have "
    "got like little bit right okay so back along ahead after turn turning".split()
)
"""Words that occur in any call. No term consists only of these: "about to" would be learned as a spurious feature."""

_NUMBER_TOKEN = "#"
_LETTER_TOKEN = "@"
_START_TOKEN = "<"
_END_TOKEN = ">"
_MAX_NGRAM_LENGTH = 3
_MAX_PAIR_DISTANCE = 4
_SUFFIX_PATTERN = re.compile(r"(?<=...)(ing|ed|ure|es|e|s)$")
_MAX_TERMS = 40_000
_MAX_BERT_TOKENS = 128
_MIN_NORM = 1e-9


def tokenise_words(words: Iterable[str]) -> list[str]:
    """Return the tokens of `words`, between a start token and an end token.

    A run of digits or of letters becomes one placeholder, since the operation does not depend on runway or callsign.
    """
    tokens = (_get_token(word) for word in words if word not in FILLERS)
    return [_START_TOKEN, *(token for token, _ in groupby(tokens)), _END_TOKEN]


def _get_token(word: str) -> str:
    if word in NUMBER_WORDS or word in POINT_WORDS:
        return _NUMBER_TOKEN
    if word != "a" and parse_letter(word):
        return _LETTER_TOKEN
    return word


def extract_terms(words: Iterable[str]) -> list[str]:
    """Return the n-grams of `words`, and their stems and keyword pairs, which generalise to unseen wordings.

    A stem matches "exiting" with "exited". A pair matches regardless of what is spoken or misrecognised in between.
    """
    tokens = tokenise_words(words)
    ngrams = (
        tokens[start : start + length]
        for length in range(1, _MAX_NGRAM_LENGTH + 1)
        for start in range(len(tokens) - length + 1)
    )
    keywords = [token for token in tokens if token not in STOP_WORDS]
    stems = [f"~{_SUFFIX_PATTERN.sub('', word)}" for word in keywords if word.isalpha() and word.isascii()]
    pairs = [
        f"{first}^{second}"
        for next_index, first in enumerate(keywords, 1)
        for second in keywords[next_index : next_index + _MAX_PAIR_DISTANCE]
    ]
    return [" ".join(ngram) for ngram in ngrams if not STOP_WORDS.issuperset(ngram)] + stems + pairs


class TfIdf:
    """Each term's count multiplied by log(N / df), scaled to unit length."""

    def __init__(self, idf: Mapping[str, float]) -> None:
        self._term_indices = {term: index for index, term in enumerate(idf)}
        self._idf = np.array(list(idf.values()), np.float32)

    def __len__(self) -> int:
        return len(self._idf)

    @classmethod
    def fit(cls, texts: Sequence[Sequence[str]]) -> Self:
        """Return the features of the most frequent terms in `texts`."""
        document_counts = Counter(term for words in texts for term in dict.fromkeys(extract_terms(words)))
        return cls({term: round(log(len(texts) / count), 2) for term, count in document_counts.most_common(_MAX_TERMS)})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the features that `save` wrote to `path`."""
        return cls(json.loads(path.read_bytes()))

    def save(self, path: Path) -> None:
        """Write each term's inverse document frequency to `path` as JSON."""
        idf = {term: round(float(weight), 2) for term, weight in zip(self._term_indices, self._idf, strict=True)}
        path.write_text(json.dumps(idf, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")

    def compute_sparse_vector(self, clip: Clip) -> tuple[Ints, Floats]:
        """Return the indices and the values of the vector's non-zero elements."""
        counts = Counter(self._term_indices[term] for term in extract_terms(clip.words) if term in self._term_indices)
        indices = np.array(sorted(counts), np.int32)
        values = self._idf[indices] * np.array([counts[index] for index in indices.tolist()], np.float32)
        norm = max(float(np.sqrt((values**2).sum())), _MIN_NORM)
        return indices, values / np.float32(norm)

    def compute_vector(self, clip: Clip) -> Floats:
        """Return the weight of each term of the vocabulary in `clip`."""
        vector = np.zeros(len(self), np.float32)
        indices, values = self.compute_sparse_vector(clip)
        vector[indices] = values
        return vector

    def compute_sequence(self, clip: Clip) -> Floats:
        """Return a row for each token, with its index in the vocabulary and its weight. Both are 0 if it is unknown."""
        indices = np.array([self._term_indices.get(token, -1) for token in tokenise_words(clip.words)])
        weights = self.compute_vector(clip)[indices] * (indices >= 0)
        return np.stack([indices.clip(0), weights], axis=1).astype(np.float32)


class Bert:
    """Token embeddings from a BERT encoder in ONNX format."""

    def __init__(self, encoder_path: Path, tokenizer_path: Path) -> None:
        from tokenizers import Tokenizer  # imported lazily, because the default bundle does not need it

        self.encoder_path = encoder_path
        self.tokenizer_path = tokenizer_path
        self._encoder = OnnxRunner(encoder_path)
        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_BERT_TOKENS)

    def compute_vector(self, clip: Clip) -> Floats:
        """Return the mean of the token embeddings, scaled to unit length."""
        mean: Floats = self.compute_sequence(clip).mean(axis=0)
        return mean / np.float32(np.linalg.norm(mean))

    def compute_sequence(self, clip: Clip) -> Floats:
        """Return the embedding of each token."""
        token_ids = np.array([self._tokenizer.encode(" ".join(clip.words)).ids])
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        return np.asarray(self._encoder.run(inputs)[0][0], np.float32)
