"""The two decoders from CTC output to words: a lexicon search, and neural translation of phonemes."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from atcsense.bundle.manifest import SearchSettings
from atcsense.bundle.runner import Runner
from atcsense.core.types import LogProbabilities
from atcsense.recognition.hypotheses import MAX_HYPOTHESIS_COUNT, MAX_SCORE_GAP, Hypothesis, rescore_hypotheses
from atcsense.recognition.lattice import find_best_paths
from atcsense.recognition.lexicon import Lexicon, LexiconEntry
from atcsense.recognition.ngram import END_TOKEN, Ngram, build_uniform_ngram
from atcsense.recognition.recurrent import RecurrentLm
from atcsense.recognition.search import run_beam_search
from atcsense.recognition.trie import Trie, build_trie, merge_tries


class LexiconDecoder:
    """Decodes with a beam search over lexicon entries and an n-gram model."""

    def __init__(
        self,
        entries: Sequence[LexiconEntry],
        phonemes: Sequence[str],
        ngram: Ngram,
        settings: SearchSettings,
        phoneme_lm: RecurrentLm | None,
    ) -> None:
        self._entries = entries
        self._phonemes = phonemes
        self._ngram = ngram
        self._settings = settings
        self._phoneme_lm = phoneme_lm
        self._trie = build_trie(entries, ngram, settings)

    def with_lexicon_entries(self, entries: Sequence[LexiconEntry]) -> Self:
        """Return a copy of this decoder whose lexicon also contains `entries`."""
        decoder = copy(self)
        decoder._entries = [*self._entries, *entries]
        decoder._trie = self._build_extended_trie(entries)
        return decoder

    def decode_hypotheses(self, frames: LogProbabilities, context_entries: Sequence[LexiconEntry]) -> list[Hypothesis]:
        """Return at least one hypothesis, best first, from the lexicon extended with `context_entries`."""
        trie = self._build_extended_trie(context_entries)
        lattice = run_beam_search(frames, trie, self._ngram, self._settings)
        base_entries = self._entries
        base_count = len(base_entries)
        hypotheses = []
        for path, score in find_best_paths(lattice, MAX_HYPOTHESIS_COUNT, MAX_SCORE_GAP).items():
            entries = [
                base_entries[index] if index < base_count else context_entries[index - base_count] for index in path
            ]
            hypotheses.append(Hypothesis(entries, score))
        if self._phoneme_lm is None:
            return hypotheses
        phoneme_sequences = [self._get_phonemes(hypothesis) for hypothesis in hypotheses]
        return rescore_hypotheses(hypotheses, self._phoneme_lm.compute_score_bonuses(phoneme_sequences))

    def _build_extended_trie(self, entries: Sequence[LexiconEntry]) -> Trie:
        if not entries:
            return self._trie
        return merge_tries(self._trie, build_trie(entries, self._ngram, self._settings))

    def _get_phonemes(self, hypothesis: Hypothesis) -> list[str]:
        return [self._phonemes[phoneme_id] for entry in hypothesis.entries for phoneme_id in entry.phoneme_ids]


class TranslatingDecoder:
    """Decodes the best phoneme sequence, then translates it to the lexicon's tokens with an encoder-decoder network."""

    def __init__(
        self, translator: Runner, lexicon: Lexicon, settings: SearchSettings, phoneme_lm: RecurrentLm | None
    ) -> None:
        self._translator = translator
        self._lexicon = lexicon
        # The lexicon search finds the most probable phoneme sequences if each phoneme is a word and the LM is uniform.
        phoneme_entries = [
            LexiconEntry(phoneme, bytes([phoneme_id]), END_TOKEN, 0.0, ())
            for phoneme_id, phoneme in enumerate(lexicon.phonemes[1:], start=1)  # phoneme 0 is the blank
        ]
        uniform_ngram = build_uniform_ngram(END_TOKEN + 1, 0.0)
        phoneme_settings = settings.model_copy(update={"word_bonus": 0.0})
        self._phoneme_decoder = LexiconDecoder(
            phoneme_entries, lexicon.phonemes, uniform_ngram, phoneme_settings, phoneme_lm
        )

    def with_lexicon_entries(self, entries: Sequence[LexiconEntry]) -> Self:
        """Return this decoder unchanged, since the network outputs only the words that it was trained on."""
        return self

    def decode_hypotheses(self, frames: LogProbabilities, context_entries: Sequence[LexiconEntry]) -> list[Hypothesis]:
        """Return at least one hypothesis, best first. `context_entries` is ignored."""
        best_phonemes = self._phoneme_decoder.decode_hypotheses(frames, ())[0]
        phoneme_ids = [entry.phoneme_ids[0] for entry in best_phonemes.entries]
        tokens, parent_beams, scores = self._translator.run({"phonemes": np.array([*phoneme_ids, 0], np.int64)})
        return [
            Hypothesis(self._trace_entries(tokens, parent_beams, beam_index), score)
            for beam_index, score in enumerate(scores.tolist())
            if score >= scores[0] - MAX_SCORE_GAP
        ]

    def _trace_entries(
        self, tokens: NDArray[np.int64], parent_beams: NDArray[np.int64], beam_index: int
    ) -> list[LexiconEntry]:
        """Return the words of the beam that ends at `beam_index`. Both arrays have the shape (steps, beams)."""
        entries = []
        for step in reversed(range(len(tokens))):
            token = self._lexicon.tokens[tokens[step, beam_index]]
            if token in self._lexicon.pronunciations:
                entries.append(self._lexicon.build_entry(token, token, 0.0))
            beam_index = parent_beams[step, beam_index]
        return entries[::-1]
