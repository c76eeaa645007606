"""Generates the tagger's training examples: transmissions with simulated recognition errors and disfluencies."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from atcsense.phraseology.alphabet import WORD_LETTERS
from atcsense.phraseology.levels import METRIC_LEVELS
from atcsense.phraseology.names import load_airlines
from atcsense.phraseology.numbers import NUMBER_WORDS, POINT_WORDS
from atcsense.phraseology.text import FILLERS, split_characters
from atcsense.understanding.tagger import NUMBER_SEPARATOR, OUTSIDE_TAG, ROLES, Labels, is_number_boundary
from atcsense_train.grammar.generator import generate_any_dialect, load_grammar
from atcsense_train.grammar.notation import Span, SpanType, Utterance

_UNKNOWN = "<unk>"
_UNKNOWN_NAME_PROBABILITIES = {
    "airline": 0.2,
    "zh_airline": 0.04,
    "place": 0.4,
    "fix_name": 1.0,
    "light_type": 0.1,
    "zh_place": 0.15,
}
"""The probability that a name is missing from the tables, by the rule that generates it."""
# These words are never deleted: without one, the label would be wrong and not only harder to predict.
_PROTECTED_WORDS = frozenset(
    "not don't cannot can't if no traffic expect expecting request requesting confirm verify cancel cancelled unable "
    "never nobody aren't weren't isn't wasn't didn't haven't won't longer disregard plan anticipate qfe "
    "report correction climb descend climbing descending land takeoff cross short decimal point "
    "不 预 计 申 请 求 证 实 取 消 上 下 起 落 点 无 法".split()
)
_ONE_WORD_INSTRUCTIONS = frozenset("affirm negative standby identified disregard mayday squawk qnh vacate taxi".split())
_CONFUSABLE_WORDS = {
    "to": "two the", "for": "four", "and": "in an to", "climb": "climbing", "descend": "descent", "descent": "descend",
    "cleared": "clear", "heading": "head", "fly": "flight", "knots": "not knot", "maintain": "maintaining",
    "approved": "approve", "established": "establish", "contact": "contacts", "the": "a", "degrees": "degree",
    "miles": "mile", "via": "by", "report": "reporting", "vacate": "vacated", "november": "number",
}  # fmt: skip
_FUNCTION_WORDS = (
    "the and a to is now on at you we for it of in please just so then sir 啊 的 了 吧 你 先 呃 是".split()
)
_COMMON_FUNCTION_WORDS = _FUNCTION_WORDS[:12]
_VALUE_DELETION_FACTOR = 0.15
_SPEECH_ACT_PROBABILITY = 0.35  # far above their share of real traffic, because they vary more than phraseology
_PUNCTUATION_PROBABILITY = 0.25
_SPURIOUS_SEPARATOR_PROBABILITY = 0.01
_UNKNOWN_WORDING_PROBABILITY = 0.08
_MIN_CONTENT_WORD_LENGTH = 4


class _LabelledWord(NamedTuple):
    text: str
    intent: Span | None
    slot: Span | None


class Example(NamedTuple):
    """A sentence with an IOB tag for each word and task. The names `intents` and `slots` must match TASKS."""

    words: list[str]
    intents: list[str]
    slots: list[str]
    role: int
    """The index of the speaker's role in ROLES."""


def draw_example(rng: Random) -> Example:
    """Return a random transmission in any dialect, corrupted at a random error rate."""
    english_rule = "speech_act_transmission" if rng.random() < _SPEECH_ACT_PROBABILITY else "transmission"
    utterance = generate_any_dialect(rng, english_rule)
    words = _label_words(utterance, rng)
    error_rate = rng.choice([0, 0.02, 0.05, 0.12])
    if error_rate:
        corrupted_words = _corrupt_words(words, error_rate, "mandarin" in utterance.tags, rng)
        if corrupted_words:
            words = corrupted_words
    if rng.random() < _PUNCTUATION_PROBABILITY:
        words = _insert_separators(words, rng)
    return Example(
        words=[word.text for word in words],
        intents=_encode_iob_tags([word.intent for word in words]),
        slots=_encode_iob_tags([word.slot for word in words]),
        role=ROLES.index("pilot" if "pilot" in utterance.tags else "controller"),
    )


def build_labels(examples: Sequence[Example]) -> Labels:
    """Return the vocabulary and the tag sets of `examples`.

    English airline, place and fix names are excluded from the vocabulary, so the tagger must find them from context.
    """
    mandarin_airline_names = [name for airline in load_airlines().values() for name in airline.mandarin_names]
    allowed_words = set(split_characters([*load_grammar().words, *mandarin_airline_names, *METRIC_LEVELS.values()]))
    allowed_words.update(NUMBER_WORDS, POINT_WORDS, WORD_LETTERS, ascii_lowercase, FILLERS, _FUNCTION_WORDS)
    allowed_words |= {"double", "triple", NUMBER_SEPARATOR}
    allowed_words |= {word for confusables in _CONFUSABLE_WORDS.values() for word in confusables.split()}
    example_words = {word for example in examples for word in example.words}
    return Labels(
        [_UNKNOWN, *sorted(allowed_words & example_words)],
        [OUTSIDE_TAG, *sorted({tag for example in examples for tag in example.intents} - {OUTSIDE_TAG})],
        [OUTSIDE_TAG, *sorted({tag for example in examples for tag in example.slots} - {OUTSIDE_TAG})],
    )


def _label_words(utterance: Utterance, rng: Random) -> list[_LabelledWord]:
    """Return the labelled words, with Mandarin split into characters and some names replaced by unknown ones."""
    tokens_by_word = [split_characters([word]) for word in utterance.words]
    for span_type, rule, start, end in utterance.spans:
        if span_type == "rule" and rng.random() < _UNKNOWN_NAME_PROBABILITIES.get(rule, 0):
            tokens_by_word[start:end] = [_draw_unknown_name(rule, rng), *([] for _ in range(end - start - 1))]
    intents = _map_words_to_spans(utterance, "intent")
    slots = _map_words_to_spans(utterance, "slot")
    # Conversation has an open vocabulary, so the tagger must also recognise a speech act from its function words.
    for index in _find_conversational_words(utterance):
        if index not in slots and tokens_by_word[index] and rng.random() < _UNKNOWN_WORDING_PROBABILITY:
            tokens_by_word[index] = [_UNKNOWN]
    return [
        _LabelledWord(token, intents.get(index), slots.get(index))
        for index, tokens in enumerate(tokens_by_word)
        for token in tokens
    ]


def _find_conversational_words(utterance: Utterance) -> list[int]:
    """Return the indices of the unprotected content words that the rule `mention` generated."""
    return [
        index
        for span in utterance.spans
        if span.type == "rule" and span.label == "mention"
        for index in range(span.start, span.end)
        if len(utterance.words[index]) >= _MIN_CONTENT_WORD_LENGTH and utterance.words[index] not in _PROTECTED_WORDS
    ]


def _insert_separators(words: list[_LabelledWord], rng: Random) -> list[_LabelledWord]:
    """Return `words` with a comma between adjacent values, as in typed text, and rarely inside a value."""
    punctuated = words[:1]
    for previous_word, word in pairwise(words):
        is_same_value = previous_word.slot == word.slot
        if is_number_boundary(previous_word.text, word.text) and (
            not is_same_value or rng.random() < _SPURIOUS_SEPARATOR_PROBABILITY
        ):
            intent = word.intent if previous_word.intent == word.intent else None
            punctuated.append(_LabelledWord(NUMBER_SEPARATOR, intent, word.slot if is_same_value else None))
        punctuated.append(word)
    return punctuated


def _map_words_to_spans(utterance: Utterance, span_type: SpanType) -> dict[int, Span]:
    return {index: span for span in utterance.get_outermost_spans(span_type) for index in range(span.start, span.end)}


def _draw_unknown_name(rule: str, rng: Random) -> list[str]:
    two_word_weight = 0.3 if rule == "fix_name" else 3.3
    three_word_weight = 1 if rule == "airline" else 0
    length = rng.choices([1, 2, 3], [12, two_word_weight, three_word_weight])[0]
    if rule.startswith("zh_"):
        length = 2
    if rule == "airline" and rng.random() < 0.5:
        # A recogniser transcribes an out-of-vocabulary name with in-vocabulary words.
        distractors = _get_distractor_words(is_mandarin=False)
        return [
            rng.choice([_UNKNOWN, rng.choice(distractors), rng.choice(_COMMON_FUNCTION_WORDS)]) for _ in range(length)
        ]
    return [_UNKNOWN] * length


def _corrupt_words(
    words: list[_LabelledWord], error_rate: float, is_mandarin: bool, rng: Random
) -> list[_LabelledWord]:
    """Return `words` with random insertions, substitutions and deletions."""
    corrupted: list[_LabelledWord] = []
    for word in words:
        if rng.random() < error_rate / 2:
            previous_word = corrupted[-1] if corrupted else None
            corrupted += _draw_insertion(previous_word, word, is_mandarin, rng)
        is_value = word.slot is not None and (word.text in NUMBER_WORDS or word.text in WORD_LETTERS)
        loss_probability = error_rate * _VALUE_DELETION_FACTOR if is_value else error_rate
        if word.text in _CONFUSABLE_WORDS and rng.random() < error_rate:
            corrupted.append(word._replace(text=rng.choice(_CONFUSABLE_WORDS[word.text].split())))
        elif word.text in _PROTECTED_WORDS or rng.random() > loss_probability:
            corrupted.append(word)
        elif not is_value and rng.random() < 0.55:
            corrupted.append(word._replace(text=_UNKNOWN))
    if corrupted and rng.random() < 3 * error_rate:
        corrupted += _draw_insertion(None, _LabelledWord(_UNKNOWN, None, None), is_mandarin, rng)
    return corrupted


def _draw_insertion(
    previous_word: _LabelledWord | None, next_word: _LabelledWord, is_mandarin: bool, rng: Random
) -> list[_LabelledWord]:
    """Return words to insert between two words. They have the labels of any span that they interrupt."""
    intent = next_word.intent if previous_word and previous_word.intent == next_word.intent else None
    slot = next_word.slot if previous_word and previous_word.slot == next_word.slot else None
    if slot:
        text = _UNKNOWN if slot.label == "flight_number" else rng.choice(FILLERS)
        return [_LabelledWord(text, intent, slot)] if rng.random() < 0.4 else []
    if rng.random() < 0.15 and not next_word.slot:
        return [next_word]  # the speaker repeats the word
    function_words = [word for word in _FUNCTION_WORDS if word.isascii() != is_mandarin]
    vocabularies = [[_UNKNOWN], [_UNKNOWN, *FILLERS], function_words]
    if intent:
        word_count = 1
    else:
        distractor_weight = 4 if is_mandarin else 2
        vocabularies += [_get_distractor_words(is_mandarin)] * distractor_weight
        word_count = rng.choice([1, 1, 2, 3, 5, 8])
        if is_mandarin:
            word_count += 2
    return [_LabelledWord(rng.choice(rng.choice(vocabularies)), intent, slot) for _ in range(word_count)]


@cache
def _get_distractor_words(is_mandarin: bool) -> list[str]:
    """Return in-vocabulary words for simulating speech that the grammar does not cover.

    Without such speech, the tagger would treat each of these words as conclusive evidence of its intent.
    """
    excluded_words = {*NUMBER_WORDS, *WORD_LETTERS, *_PROTECTED_WORDS, *_ONE_WORD_INSTRUCTIONS}
    words = set(split_characters(load_grammar().words)) - excluded_words
    return sorted(word for word in words if word.isascii() != is_mandarin)


def _encode_iob_tags(spans: Sequence[Span | None]) -> list[str]:
    tags = []
    for previous_span, span in pairwise([None, *spans]):
        if span is None:
            tags.append(OUTSIDE_TAG)
        elif span == previous_span:
            tags.append(f"I-{span.label}")
        else:
            tags.append(f"B-{span.label}")
    return tags
