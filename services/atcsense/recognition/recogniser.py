"""The recognition stage: converts features and a context to words and scores for the context's flights."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, log
from typing import Self

import numpy as np

from atcsense.bundle.manifest import Bundle, NgramFile, SearchSettings
from atcsense.bundle.runner import Runner, RunnerFactory
from atcsense.core.types import Floats, LogProbabilities
from atcsense.errors import ModelError
from atcsense.recognition.candidates import score_substitutions
from atcsense.recognition.context import ContextEntryBuilder, WordList
from atcsense.recognition.decoders import LexiconDecoder, TranslatingDecoder
from atcsense.recognition.expected_phrases import build_expected_phrases
from atcsense.recognition.front_end import FRONT_ENDS
from atcsense.recognition.hypotheses import Hypothesis, NBestList, WordDecoder, rescore_hypotheses
from atcsense.recognition.lexicon import Lexicon, LexiconEntry
from atcsense.recognition.ngram import Ngram, build_uniform_ngram, load_ngram
from atcsense.recognition.recurrent import RecurrentLm
from atcsense.recognition.words import WordConfidenceScorer
from atcsense.v1.flight_pb2 import Context, Flight
from atcsense.v1.recognition_pb2 import CandidateScore, Recognition

_BLANK = 0  # the CTC blank's column
_MAX_FEATURE_FRAMES = 3000  # Whisper has position embeddings for 30 s
_MIN_EXPECTED_PHONEME_COUNT = 1.5  # the shortest words have two phonemes
_CONFIDENT_BLANK_SCORE = np.log(0.99)
_MAX_CANDIDATE_COUNT = 5
_MIN_CANDIDATE_LOG_ODDS = -8.0
# A site has one word list, and adding a long list to the decoder takes longer than decoding a transmission.
_WORD_LIST_CACHE_SIZE = 8
# Added to the context's flight count in the prior, because even a small context often omits the speaker's flight.
_UNLISTED_FLIGHT_COUNT = 60
# The search selects the best of millions of callsigns, which biases scores in favour of the recognised one.
_LISTED_FLIGHT_BONUS = 3.0
# Compares a callsign with the words that it would replace, in a bundle that has no n-gram model.
_TYPICAL_WORD_SCORE = -2.3


class Recogniser:
    """Runs the acoustic model, decodes its output, and scores the words and the context's flights."""

    def __init__(
        self,
        acoustic_model: Runner,
        decoder: WordDecoder,
        word_lm: RecurrentLm | None,
        lexicon: Lexicon,
        ngram: Ngram,
        settings: SearchSettings,
        step_milliseconds: int,
    ) -> None:
        self._acoustic_model = acoustic_model
        self._decoder = decoder
        self._word_lm = word_lm
        self._lexicon = lexicon
        self._ngram = ngram
        self._settings = settings
        self._step_milliseconds = step_milliseconds
        self._entry_builder = ContextEntryBuilder(lexicon)
        self._get_site_decoder = lru_cache(_WORD_LIST_CACHE_SIZE)(self._build_site_decoder)

    @classmethod
    def load(cls, bundle: Bundle, create_runner: RunnerFactory) -> Self:
        """Return the recogniser of the built `bundle`. Raises ModelError if a file is missing or invalid."""
        slots = bundle.manifest.slots
        settings = bundle.manifest.search
        lexicon = Lexicon.load(bundle.get_verified_path(slots.pm.lexicon))
        phoneme_lm = RecurrentLm.load(bundle, slots.plm, create_runner("plm")) if slots.plm else None
        word_lm = RecurrentLm.load(bundle, slots.recurrent_wlm, create_runner("wlm")) if slots.recurrent_wlm else None
        decoder: WordDecoder
        if isinstance(slots.wlm, NgramFile):
            ngram = load_ngram(bundle.get_verified_path(slots.wlm.file), len(lexicon.tokens))
            decoder = LexiconDecoder(list(lexicon.iter_entries()), lexicon.phonemes, ngram, settings, phoneme_lm)
        else:
            ngram = build_uniform_ngram(len(lexicon.tokens), _TYPICAL_WORD_SCORE)
            decoder = TranslatingDecoder(create_runner("pm"), lexicon, settings, phoneme_lm)
        step_milliseconds = FRONT_ENDS[bundle.manifest.front_end].step_milliseconds
        return cls(create_runner("acoustic"), decoder, word_lm, lexicon, ngram, settings, step_milliseconds)

    def warm_up(self) -> None:
        """Decode synthetic frames, so that numba compiles the search or loads it from its cache."""
        frames = np.full((12, len(self._lexicon.phonemes)), -20, np.float32)
        phoneme_ids = list(self._lexicon.get_phoneme_ids("four") + self._lexicon.get_phoneme_ids("one"))[: len(frames)]
        frames[range(len(phoneme_ids)), phoneme_ids] = 0
        frames[len(phoneme_ids) :, _BLANK] = 0
        self.decode(frames, Context(flights=[Flight(callsign="ABCDE")]))

    def recognise(self, features: Floats, context: Context) -> Recognition:
        """Return the words in `features`, and scores for the best-matching flights of `context`."""
        frames, variant = self._run_acoustic_model(features)
        recognition = self.decode(frames, context)
        recognition.acoustic_variant = variant
        return recognition

    def compute_log_probabilities(self, features: Floats) -> LogProbabilities:
        """Return the acoustic model's output for `features`."""
        return self._run_acoustic_model(features)[0]

    def decode(self, frames: LogProbabilities, context: Context) -> Recognition:
        """Return the words and flight scores for the acoustic model's output `frames`.

        Raises ModelError if `frames` does not have one column for each phoneme of the lexicon.
        """
        if frames.shape[1] != len(self._lexicon.phonemes):  # compiled code would read out of bounds
            raise ModelError("the bundle's acoustic model and its lexicon have different phonemes")
        # This check ignores the context, so that a context cannot cause words to be recognised in noise.
        expected_phoneme_count = (1 - np.exp(frames[:, _BLANK])).sum()
        if expected_phoneme_count < _MIN_EXPECTED_PHONEME_COUNT:
            return Recognition()

        # The search needs only the first frame of each run of confident blanks.
        is_blank = frames[:, _BLANK] > _CONFIDENT_BLANK_SCORE
        is_repeated_blank = is_blank & np.append(False, is_blank[:-1])
        frames = frames.copy()
        frames[:, _BLANK] -= self._settings.blank_penalty
        search_frames = frames[~is_repeated_blank]

        n_best = NBestList(self._decode_hypotheses(search_frames, context))
        entries = n_best.select_minimum_risk().entries
        scorer = WordConfidenceScorer(frames, self._step_milliseconds, n_best, self._lexicon)
        words = scorer.score_words(entries)
        candidates = self._score_flights(search_frames, entries, context, scorer) if words else []
        return Recognition(words=words, candidates=candidates)

    def _run_acoustic_model(self, features: Floats) -> tuple[LogProbabilities, str]:
        """Return the output and the graph's variant. Windows that ran on different Triton replicas may have several."""
        windows = np.array_split(features, ceil(len(features) / _MAX_FEATURE_FRAMES))
        results = [self._acoustic_model.run_with_variant({"features": window[None]}) for window in windows]
        variants = sorted({variant for _, variant in results if variant})
        return np.concatenate([outputs[0][0] for outputs, _ in results]), "+".join(variants)

    def _decode_hypotheses(self, frames: LogProbabilities, context: Context) -> list[Hypothesis]:
        """Decode with the names of `context` but without its callsigns, which must not bias the transcript."""
        decoder = self._get_site_decoder(tuple((word.text, word.pronunciation) for word in context.words))
        hypotheses = decoder.decode_hypotheses(frames, self._entry_builder.build_name_entries(context))
        if self._word_lm:
            sentences = [hypothesis.text.split() for hypothesis in hypotheses]
            hypotheses = rescore_hypotheses(hypotheses, self._word_lm.compute_score_bonuses(sentences))
        if expected_phrases := build_expected_phrases(context):
            bonuses = [expected_phrases.compute_score_bonus(hypothesis.text) for hypothesis in hypotheses]
            hypotheses = rescore_hypotheses(hypotheses, bonuses)
        return hypotheses

    def _build_site_decoder(self, words: WordList) -> WordDecoder:
        return self._decoder.with_lexicon_entries(self._entry_builder.build_site_word_entries(words))

    def _score_flights(
        self, frames: LogProbabilities, entries: Sequence[LexiconEntry], context: Context, scorer: WordConfidenceScorer
    ) -> list[CandidateScore]:
        """Return scores for the best-matching flights of `context`, best first. Only the first has `words`."""
        is_mandarin_speech = not all(entry.phrase.isascii() for entry in entries)
        flight_indices, forms = self._entry_builder.build_callsign_entries(context, is_mandarin_speech)
        if not forms:
            return []
        substitutions = score_substitutions(frames, entries, forms, self._ngram, self._settings)
        prior_log_odds = _LISTED_FLIGHT_BONUS - log(len(context.flights) + _UNLISTED_FLIGHT_COUNT)
        log_odds = substitutions.score_differences / self._settings.lm_weight + prior_log_odds
        plausible_count = np.count_nonzero(log_odds > _MIN_CANDIDATE_LOG_ODDS)
        candidates: dict[int, CandidateScore] = {}
        for form_index in np.argsort(-log_odds, kind="stable")[:plausible_count].tolist():
            flight_index = flight_indices[form_index]
            if flight_index in candidates or len(candidates) >= _MAX_CANDIDATE_COUNT:
                continue
            words = []
            if not candidates:
                prefix = entries[: substitutions.start_indices[form_index]]
                suffix = entries[substitutions.end_indices[form_index] :]
                words = scorer.score_words([*prefix, forms[form_index], *suffix])
            candidates[flight_index] = CandidateScore(
                flight_index=flight_index, log_odds=log_odds[form_index], words=words
            )
        return list(candidates.values())
