"""A recurrent language model of phonemes or words, which scores all hypotheses of a transmission in one batch."""

import json
from collections.abc import Sequence
from typing import Self

import numpy as np

from atcsense.bundle.manifest import Bundle, RecurrentFiles
from atcsense.bundle.runner import Runner
from atcsense.recognition.ngram import END_TOKEN, START_TOKEN

UNKNOWN_TOKEN = 2
RESERVED_TOKENS = ("<s>", "</s>", "<unknown>")
"""The first tokens of every vocabulary."""


class RecurrentLm:
    """Rescores hypotheses. `weight` multiplies the model's log-probability, and `bonus` is added for each token."""

    def __init__(self, runner: Runner, vocabulary: Sequence[str], weight: float, bonus: float) -> None:
        self._runner = runner
        self._weight = weight
        self._bonus = bonus
        self._token_index = {token: index for index, token in enumerate(vocabulary)}

    @classmethod
    def load(cls, bundle: Bundle, files: RecurrentFiles, runner: Runner) -> Self:
        """Return the model that `files` describes. Raises ModelError if its vocabulary is missing or damaged."""
        vocabulary = json.loads(bundle.get_verified_path(files.vocabulary).read_bytes())
        return cls(runner, vocabulary, files.weight, files.bonus)

    def compute_score_bonuses(self, sentences: Sequence[Sequence[str]]) -> list[float]:
        """Return the amount to add to each sentence's score. A single sentence needs no ranking, and gets 0."""
        if len(sentences) == 1:
            return [0.0]
        padded_length = max(map(len, sentences)) + 2  # for START_TOKEN and END_TOKEN
        batch = np.full((padded_length, len(sentences)), END_TOKEN, np.int64)
        for column, sentence in enumerate(sentences):
            token_ids = [self._token_index.get(token, UNKNOWN_TOKEN) for token in sentence]
            batch[: len(sentence) + 1, column] = [START_TOKEN, *token_ids]
        (scores,) = self._runner.run({"tokens": batch})
        return [
            self._weight * float(scores[: len(sentence) + 1, column].sum()) + self._bonus * len(sentence)
            for column, sentence in enumerate(sentences)
        ]
