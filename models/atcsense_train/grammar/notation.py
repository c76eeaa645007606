"""Parses a weighted grammar that generates labelled sentences. docs/phraseology.md describes the notation."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Literal, NamedTuple

PAUSE = ","
NO_INTENT = "NONE"

_HEADER_PATTERN = re.compile(r"(?P<name>\w+)(?: -> (?P<intent>[A-Z_]+))?:")
_TOKEN_PATTERN = re.compile(r"[()\[\]|},]|\{\w+|[^\s()\[\]{}|,]+")
_OPTIONAL_PROBABILITY = 0.5

SpanType = Literal["rule", "intent", "slot"]


class Span(NamedTuple):
    """The words [start, end) that one rule generated, or that carry one intent or slot."""

    type: SpanType
    label: str
    start: int
    end: int


@dataclass
class Utterance:
    """One generated transmission. It is also the mutable state of the expansion that generates it."""

    tags: frozenset[str]
    words: list[str] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    pauses: set[int] = field(default_factory=set)
    """Indices of the words before which a speaker may pause."""

    def get_outermost_spans(self, span_type: SpanType) -> list[Span]:
        """Return the outermost spans of `span_type`, in order: "request climb" is a request and not a climb."""
        # Spans are recorded as they close, so of two with equal bounds the later one is the outer one.
        candidates = [span for span in reversed(self.spans) if span.type == span_type]
        outermost: list[Span] = []
        for span in sorted(candidates, key=lambda span: (span.start, -span.end)):
            if not outermost or span.start >= outermost[-1].end:
                outermost.append(span)
        return [span for span in outermost if span.label != NO_INTENT]

    def add_span(self, span_type: SpanType, label: str, start: int) -> None:
        """Record a span from index `start` to the current end of `words`, unless that range is empty."""
        if start < len(self.words):
            self.spans.append(Span(span_type, label, start, len(self.words)))


Expander = Callable[[Utterance, Random], None]
"""Appends words and their spans to an utterance."""


class GrammarError(ValueError):
    """The source of a grammar is invalid."""


class _RuleSource(NamedTuple):
    name: str
    intent: str | None
    lines: list[str]


@dataclass(frozen=True)
class _Alternative:
    weight: float
    required_tags: frozenset[str]
    expanders: list[Expander]


class _Choice:
    """Expands one alternative, chosen by weight among those whose required tags the utterance has."""

    def __init__(self, alternatives: list[_Alternative]) -> None:
        self._alternatives = alternatives
        self._eligible_by_tags: dict[frozenset[str], tuple[list[_Alternative], list[float]]] = {}

    def __call__(self, utterance: Utterance, rng: Random) -> None:
        tags = utterance.tags
        if tags not in self._eligible_by_tags:
            eligible = [alternative for alternative in self._alternatives if alternative.required_tags <= tags]
            self._eligible_by_tags[tags] = (eligible, [alternative.weight for alternative in eligible])
        eligible, weights = self._eligible_by_tags[tags]
        if eligible:
            for expand in rng.choices(eligible, weights)[0].expanders:
                expand(utterance, rng)


class Grammar:
    """Rules parsed from text, plus built-in rules written in Python."""

    def __init__(self, source: str, builtin_rules: Mapping[str, Expander]) -> None:
        """Parse `source`. Raise GrammarError for invalid syntax, or a rule that is undefined or defined twice."""
        self._rules: dict[str, Expander] = dict(builtin_rules)
        self._referenced_rules: set[str] = set()
        self.words: set[str] = set()
        for rule in _split_rules(source):
            self._add_rule(rule)
        undefined_rules = self._referenced_rules - self._rules.keys()
        if undefined_rules:
            raise GrammarError(f"undefined rules: {', '.join(sorted(undefined_rules))}")

    def expand(self, rule: str, tags: frozenset[str], rng: Random) -> Utterance:
        """Return a random expansion of `rule`, using only the alternatives that `tags` allow."""
        utterance = Utterance(tags)
        self._rules[rule](utterance, rng)
        return utterance

    def _add_rule(self, rule: _RuleSource) -> None:
        if rule.name in self._rules:
            raise GrammarError(f"rule {rule.name} is defined twice")
        alternatives = []
        for line in rule.lines:
            tokens = iter(_TOKEN_PATTERN.findall(line))
            alternatives += self._parse_alternatives(tokens, None, line)
        choice = _Choice(alternatives)
        self._rules[rule.name] = _wrap_in_span("intent", rule.intent, choice) if rule.intent else choice

    def _parse_alternatives(self, tokens: Iterator[str], closing_bracket: str | None, line: str) -> list[_Alternative]:
        """Consume `tokens` up to `closing_bracket`, or to the end of the line if it is None."""
        alternatives = []
        while True:
            alternative, terminator = self._parse_alternative(tokens, line)
            alternatives.append(alternative)
            if terminator == closing_bracket:
                return alternatives
            if terminator != "|":
                raise GrammarError(f"unbalanced brackets in: {line}")

    def _parse_alternative(self, tokens: Iterator[str], line: str) -> tuple[_Alternative, str | None]:
        """Return the next alternative and the token that terminates it, which is None at the end of the line."""
        weight = 1.0
        required_tags = set()
        expanders = []
        terminator = None
        for token in tokens:
            if token in {")", "]", "}", "|"}:
                terminator = token
                break
            if token.endswith("*"):
                weight = float(token[:-1])
            elif token.startswith("@"):
                required_tags.add(token[1:])
            else:
                expanders.append(self._parse_element(token, tokens, line))
        return _Alternative(weight, frozenset(required_tags), expanders), terminator

    def _parse_element(self, token: str, tokens: Iterator[str], line: str) -> Expander:
        if token == "(":
            return _Choice(self._parse_alternatives(tokens, ")", line))
        if token == "[":
            return _make_optional(_Choice(self._parse_alternatives(tokens, "]", line)))
        if token.startswith("{"):
            return _wrap_in_span("slot", token[1:], _Choice(self._parse_alternatives(tokens, "}", line)))
        if token.startswith("$"):
            rule_name = token[1:]
            self._referenced_rules.add(rule_name)
            # The lookup is deferred, because the rule may be defined later in the source.
            return _wrap_in_span("rule", rule_name, lambda utterance, rng: self._rules[rule_name](utterance, rng))
        if token == PAUSE:
            return lambda utterance, _: utterance.pauses.add(len(utterance.words))
        self.words.add(token)
        return lambda utterance, _: utterance.words.append(token)


def _split_rules(source: str) -> list[_RuleSource]:
    rules: list[_RuleSource] = []
    for line in source.splitlines():
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        header = _HEADER_PATTERN.match(line)
        if header:
            inline_body = line[header.end() :].strip()
            rules.append(_RuleSource(header["name"], header["intent"], [inline_body] if inline_body else []))
        elif rules and line[0].isspace():
            rules[-1].lines.append(line.strip())
        else:
            raise GrammarError(f"neither a rule's header nor an indented alternative: {line}")
    return rules


def _make_optional(expand_inner: Expander) -> Expander:
    def expand(utterance: Utterance, rng: Random) -> None:
        if rng.random() < _OPTIONAL_PROBABILITY:
            expand_inner(utterance, rng)

    return expand


def _wrap_in_span(span_type: SpanType, label: str, expand_inner: Expander) -> Expander:
    def expand(utterance: Utterance, rng: Random) -> None:
        start = len(utterance.words)
        expand_inner(utterance, rng)
        utterance.add_span(span_type, label, start)

    return expand
