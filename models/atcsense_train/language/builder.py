"""Builds the lexicon and the word LM from generated phraseology and general text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import log
from random import Random
from string import ascii_lowercase

import numpy as np

from atcsense.phraseology.alphabet import LETTER_WORDS
from atcsense.phraseology.numbers import DIGIT_WORDS, MANDARIN_DIGITS, POINT_WORDS
from atcsense.phraseology.pronunciation import pronounce_name
from atcsense.recognition import lexicon as classes
from atcsense.recognition.lexicon import TAG_SEPARATOR, Lexicon, strip_tag
from atcsense.recognition.ngram import Ngram
from atcsense_train.corpus.phonemes import PHONEMES, encode_phonemes, strip_stress
from atcsense_train.corpus.pronunciation import format_pronunciation, get_pronunciations
from atcsense_train.corpus.sentences import draw_filler, load_general_words
from atcsense_train.grammar.generator import generate_any_dialect, generate_utterance, load_grammar
from atcsense_train.grammar.notation import Utterance
from atcsense_train.grammar.random_values import generate_fix_name, load_name_classes
from atcsense_train.language.ngram_training import Float64Array, estimate_ngram_model
from atcsense_train.operations.announcements import draw_call

_GENERAL_VOCABULARY_SIZE = 5000
_MIN_NGRAM_COUNTS = (1, 2, 3)
_RESERVED_BACKOFF_MASS = 0.1
_FIX_NAME_SAMPLE_COUNT = 50_000

_EXTRA_MANDARIN_PROBABILITY = 0.1
_SELF_ANNOUNCEMENT_PROBABILITY = 0.15
_CALLSIGN_CLASS_PROBABILITY = 0.5
_FILLER_PROBABILITY = 0.04
_TRUNCATION_PROBABILITY = 0.06

# These slots are longer than the LM's history, so each of their digits and letters is tagged with its position.
_POSITION_TAGGED_SLOTS = frozenset({"flight_number", "registration", "frequency", "squawk", "pressure"})
# Mandarin digits are single syllables and easily confused, so every value is tagged in Mandarin.
_MANDARIN_POSITION_TAGGED_SLOTS = _POSITION_TAGGED_SLOTS | frozenset(
    {"heading", "level", "runway", "speed", "stand", "wind_direction"}
)
_CHARACTER_WORDS = frozenset({*DIGIT_WORDS, "niner", *MANDARIN_DIGITS, *LETTER_WORDS.values(), *POINT_WORDS})
_MAX_TAGGED_POSITION = 7
_WAKE_CATEGORY_WORDS = frozenset({"heavy", "super", "重型"})
_NAME_CLASS_BY_RULE = {"airline": classes.AIRLINE, "zh_airline": classes.MANDARIN_AIRLINE, "place": classes.PLACE}
_CALLSIGN_CLASS_BY_RULE = {"callsign": classes.CALLSIGN, "zh_callsign": classes.MANDARIN_CALLSIGN}


def build_lexicon_and_lm(
    sentence_indices: Iterable[int], transcripts: Iterable[str], seed: int
) -> tuple[Lexicon, Ngram]:
    """Return the lexicon and the word LM, estimated from generated transmissions and from `transcripts`.

    One transmission is generated for each of `sentence_indices`, which the caller may wrap in a progress bar.
    """
    sentences = [_generate_sentence(index, seed) for index in sentence_indices]
    sentences += [transcript.lower().split() for transcript in transcripts]
    general_words = load_general_words()[:_GENERAL_VOCABULARY_SIZE]
    vocabulary = {token for sentence in sentences for token in sentence}
    vocabulary.update(load_grammar().words, ascii_lowercase, general_words)
    tokens = ["<s>", "</s>", *sorted(vocabulary, key=_get_phonetic_sort_key)]
    token_ids = {token: index for index, token in enumerate(tokens)}

    lexicon = _build_lexicon(tokens, Random(f"{seed}/language"))
    encoded_sentences = [[token_ids[token] for token in sentence] for sentence in sentences]
    background = _compute_background_distribution(token_ids, general_words)
    return lexicon, estimate_ngram_model(encoded_sentences, background, _MIN_NGRAM_COUNTS, _RESERVED_BACKOFF_MASS)


def _compute_background_distribution(token_ids: dict[str, int], general_words: list[str]) -> Float64Array:
    weights = np.full(len(token_ids), 1 / _GENERAL_VOCABULARY_SIZE)
    weights[[TAG_SEPARATOR in token for token in token_ids]] /= 100
    weights[[token_ids[word] for word in general_words]] = 1 / (30 + np.arange(len(general_words)))  # Zipf's law
    return np.asarray(weights / weights.sum())


def _get_phonetic_sort_key(token: str) -> tuple[list[int], str]:
    # The search's LM look-ahead requires consecutive IDs for words that share a phoneme prefix.
    phoneme_ids = [] if token.startswith("<") else encode_phonemes(get_pronunciations(strip_tag(token))[0])
    return phoneme_ids, token


def _generate_sentence(index: int, seed: int) -> list[str]:
    """Return the LM tokens of one transmission."""
    # Each sentence has its own seed, so that a change to one language's grammar does not change the other's text.
    rng = Random(f"{seed}/language/{index}")
    utterance = _draw_utterance(rng)
    tokens_by_word = _tag_positions(utterance)
    _substitute_classes(tokens_by_word, utterance, rng)
    if "mandarin" not in utterance.tags:
        _insert_fillers(tokens_by_word, utterance.pauses, rng)
    tokens = [token for word_tokens in tokens_by_word for token in word_tokens]
    # Real transmissions are truncated by mistimed push-to-talk, and run into one another.
    if rng.random() < _TRUNCATION_PROBABILITY:
        removed_count = rng.randint(1, 3)
        return tokens[removed_count:] if rng.random() < 0.5 else tokens[:-removed_count]
    return tokens


def _draw_utterance(rng: Random) -> Utterance:
    if rng.random() < _EXTRA_MANDARIN_PROBABILITY:
        return generate_utterance("mandarin", rng)
    if rng.random() < _SELF_ANNOUNCEMENT_PROBABILITY:
        label = rng.choices(["LANDING", "TAKEOFF", "NONE"], [5, 3, 2])[0]
        return draw_call(label, "training", rng)
    return generate_any_dialect(rng)


def _tag_positions(utterance: Utterance) -> list[list[str]]:
    """Return a list of tokens for each word, in which the characters of long values are tagged with their position."""
    tokens_by_word = [[word] for word in utterance.words]
    tagged_slots = _MANDARIN_POSITION_TAGGED_SLOTS if "mandarin" in utterance.tags else _POSITION_TAGGED_SLOTS
    for span_type, slot, start, end in utterance.spans:
        if span_type != "slot" or slot not in tagged_slots:
            continue
        for offset, word in enumerate(utterance.words[start:end]):
            if word in _CHARACTER_WORDS:
                position = min(offset + 1, _MAX_TAGGED_POSITION)
                tokens_by_word[start + offset] = [f"{word}{TAG_SEPARATOR}{slot}{position}"]
    return tokens_by_word


def _substitute_classes(tokens_by_word: list[list[str]], utterance: Utterance, rng: Random) -> None:
    """Replace names with class tokens, in place.

    Half of the callsigns and fixes become the class that the recognition context fills at run time.
    """
    # Inner spans come first, so an outer span overwrites them.
    for span_type, rule, start, end in utterance.spans:
        if span_type != "rule":
            continue
        if rule in _NAME_CLASS_BY_RULE:
            replacement = [_NAME_CLASS_BY_RULE[rule]]
        elif rule == "fix_name":
            replacement = rng.choice([[classes.FIX], [classes.FIX_HEAD, classes.FIX_TAIL]])
        elif rule in _CALLSIGN_CLASS_BY_RULE and rng.random() < _CALLSIGN_CLASS_PROBABILITY:
            replacement = [_CALLSIGN_CLASS_BY_RULE[rule]]
            start, end = _trim_callsign_bounds(utterance, start, end)
        else:
            continue
        tokens_by_word[start:end] = [replacement, *([] for _ in range(end - start - 1))]


def _trim_callsign_bounds(utterance: Utterance, start: int, end: int) -> tuple[int, int]:
    """Return a callsign's bounds without a leading aircraft type or a trailing wake category."""
    if utterance.words[end - 1] in _WAKE_CATEGORY_WORDS:
        end -= 1
    type_ends = (span.end for span in utterance.spans if span.label == "aircraft_type" and span.start == start)
    return max(type_ends, default=start), end


def _insert_fillers(tokens_by_word: list[list[str]], pauses: Iterable[int], rng: Random) -> None:
    for pause in pauses:
        if pause > 0 and rng.random() < _FILLER_PROBABILITY and tokens_by_word[pause - 1]:
            tokens_by_word[pause - 1].append(draw_filler(rng))


def _build_lexicon(tokens: list[str], rng: Random) -> Lexicon:
    weights_by_class: dict[str, Mapping[str, float]] = {
        class_token: load_name_classes()[rule].weights for rule, class_token in _NAME_CLASS_BY_RULE.items()
    }
    words = {strip_tag(token) for token in tokens if not token.startswith("<")}
    words |= {word for weights in weights_by_class.values() for phrase in weights for word in phrase.split()}
    pronunciations = {word: format_pronunciation(word) for word in sorted(words)}

    fix_names = [generate_fix_name(rng) for _ in range(_FIX_NAME_SAMPLE_COUNT)]
    weights_by_class[classes.FIX_HEAD] = _count_fix_fragments((name[:2] for name in fix_names), pronunciations)
    weights_by_class[classes.FIX_TAIL] = _count_fix_fragments((name[2:] for name in fix_names), pronunciations)
    scores = {class_token: _compute_log_probabilities(weights) for class_token, weights in weights_by_class.items()}
    return Lexicon(list(PHONEMES), tokens, pronunciations, scores)


def _count_fix_fragments(fragments: Iterable[str], pronunciations: Mapping[str, str]) -> Counter[str]:
    """Count `fragments`, except any that is also a word whose different pronunciation would override its own."""
    return Counter(
        fragment
        for fragment in fragments
        if fragment not in pronunciations
        or pronunciations[fragment] == " ".join(map(strip_stress, pronounce_name(fragment)))
    )


def _compute_log_probabilities(weights: Mapping[str, float]) -> dict[str, float]:
    total_weight = sum(weights.values())
    return {phrase: round(log(weight / total_weight), 2) for phrase, weight in sorted(weights.items())}
