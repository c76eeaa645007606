"""Adds a site's words to the lexicon, and interpolates the word LM with a model of the site's transcripts."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from atcsense.phraseology.text import is_mandarin, split_characters
from atcsense.recognition.lexicon import CALLSIGN, MANDARIN_CALLSIGN, Lexicon, strip_tag
from atcsense.recognition.ngram import Ngram
from atcsense.understanding.understander import UnderstandingStage
from atcsense.v1.recognition_pb2 import Word
from atcsense_train.corpus.pronunciation import format_pronunciation, split_lexicon_words
from atcsense_train.language.interpolation import MixtureComponent, interpolate_models
from atcsense_train.language.ngram_training import estimate_ngram_model

_SITE_MODEL_WEIGHT = 0.5
_MIN_NGRAM_COUNTS = (1, 1, 1)
_RESERVED_BACKOFF_MASS = 0.1
_NEW_WORD_PROBABILITY = 1e-5


def adapt_language_model(
    lexicon: Lexicon, word_lm: Ngram, transcripts: Sequence[str], understanding_stage: UnderstandingStage
) -> tuple[Lexicon, Ngram]:
    """Return `lexicon` extended with the new words in `transcripts`, and `word_lm` adapted to them."""
    sentences = [split_lexicon_words(transcript, lexicon.token_index) for transcript in transcripts]
    adapted_lexicon = _extend_lexicon(lexicon, {word for sentence in sentences for word in sentence})
    token_ids = adapted_lexicon.token_index
    vocabulary_size = len(token_ids)

    new_id_by_old_id = np.array([token_ids[token] for token in lexicon.tokens])
    background = np.full(vocabulary_size, _NEW_WORD_PROBABILITY)
    background[new_id_by_old_id] = np.exp(word_lm.arc_score[: len(new_id_by_old_id)])  # the unigram arcs

    encoded_sentences = []
    for index, words in enumerate(sentences):
        # Callsigns change from day to day, so every second sentence teaches the LM where any callsign can occur.
        tokens = _replace_callsign_with_class(words, understanding_stage) if index % 2 else words
        encoded_sentences.append([token_ids[token] for token in tokens if token in token_ids])
    site_lm = estimate_ngram_model(
        encoded_sentences, background / background.sum(), _MIN_NGRAM_COUNTS, _RESERVED_BACKOFF_MASS
    )
    components = [
        MixtureComponent(word_lm, new_id_by_old_id, 1 - _SITE_MODEL_WEIGHT),
        MixtureComponent(site_lm, np.arange(vocabulary_size), _SITE_MODEL_WEIGHT),
    ]
    return adapted_lexicon, interpolate_models(components, vocabulary_size)


def _extend_lexicon(lexicon: Lexicon, words: set[str]) -> Lexicon:
    """Return `lexicon` with a token for each of `words` that is new and has a pronunciation."""
    new_pronunciations = {}
    for word in sorted(words - lexicon.token_index.keys()):
        pronunciation = format_pronunciation(word)
        if pronunciation:
            new_pronunciations[word] = pronunciation
    extended = replace(lexicon, pronunciations=new_pronunciations | lexicon.pronunciations)

    def get_sort_key(token: str) -> tuple[bytes, str]:
        # The search's LM look-ahead requires consecutive IDs for words that share a phoneme prefix.
        phoneme_ids = b"" if token.startswith("<") else extended.get_phoneme_ids(strip_tag(token))
        return phoneme_ids, token

    sentence_markers = lexicon.tokens[:2]
    other_tokens = sorted([*lexicon.tokens[2:], *new_pronunciations], key=get_sort_key)
    return replace(extended, tokens=[*sentence_markers, *other_tokens])


def _replace_callsign_with_class(words: list[str], understanding_stage: UnderstandingStage) -> list[str]:
    """Return `words` with the callsign, if there is one, replaced by its class token."""
    callsign = understanding_stage.understand([Word(text=text) for text in split_characters(words)]).callsign.heard
    unspaced_callsign = callsign.replace(" ", "")
    if not unspaced_callsign:
        return words
    class_token = MANDARIN_CALLSIGN if is_mandarin(callsign) else CALLSIGN
    for start in range(len(words)):
        for end in range(start + 1, len(words) + 1):
            if "".join(words[start:end]) == unspaced_callsign:
                return [*words[:start], class_token, *words[end:]]
    return words
