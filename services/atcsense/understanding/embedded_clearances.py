"""Finds a clearance that the tagger included in a preceding denial, question, traffic report or plan.

Such a chunk is split at a word that can start a command and that no preceding word governs. The rest is tagged again.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from atcsense.phraseology.anchors import CRITICAL_INTENTS, has_anchor
from atcsense.phraseology.clause_words import LINKING_WORDS, OPERATOR_WORDS
from atcsense.phraseology.text import FILLERS, join_words
from atcsense.understanding.tagger import MENTION_LABELS, Chunk, Tagger, Tagging
from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.recognition_pb2 import Word

_NON_COMMAND_LABELS = MENTION_LABELS | {"NEGATIVE", "TRAFFIC", "EXPECT"}
_VALUELESS_LABELS = frozenset(
    "CLEARED_APPROACH CLEARED_LAND CLEARED_OPTION CLEARED_TAKEOFF GO_AROUND LINE_UP HOLD_SHORT HOLD_POSITION".split()
)
_COMMAND_VERBS = frozenset(
    "climb descend maintain stop turn fly proceed continue reduce increase slow squawk contact monitor cleared "
    "recleared go line lineup cross hold".split()
)
_COMMAND_NOUNS = frozenset("heading speed direct qnh qfe altimeter".split())
_MANDARIN_COMMAND_PATTERN = re.compile(
    "[左右]转|上[升到]|下[降到]|保持|直飞|[调减增]速|联系|应答机|可以|修正海压|场压|复飞|进跑道|穿越|跑道外|原地"
)
_MANDARIN_COMMAND_LENGTH = 4
_MANDARIN_GOVERNOR_PATTERN = re.compile(
    "(?:[不没未别勿能否是或和并将会在再你]|不要|可以|禁止|允许|预计|确认|请求|证实|无法|[钟稍]后)$"
)

_PRONOUNS = frozenset("you i we it that".split())
_TRANSPARENT_WORDS = frozenset({*_PRONOUNS, *"please now just also still ever even yet actually".split(), *FILLERS})
_GOVERNING_WORDS = OPERATOR_WORDS | LINKING_WORDS | frozenset("or longer get got immediate".split())
_NOUN_GOVERNING_WORDS = _COMMAND_VERBS | frozenset(
    "left right accept assign check give take on at present runway".split()
)

_PROHIBITION_PATTERN = re.compile(rf"(?:don't|do not) (?:{'|'.join(sorted(_COMMAND_VERBS))})\b|不要")
_COMPLETE_PHRASE_PATTERN = re.compile(
    "how do you (read|hear)( me)?|(can|do) you (read|hear) me|are you (still )?(there|with me)|i can't (read|hear) you"
    "|traffic alert"
)
_OPPOSITE_PHRASES = (("turn left", "turn right"), ("climb", "descend"), ("左转", "右转"), ("上升", "下降"))


class SplitTagging(NamedTuple):
    """A tagging in which each embedded clearance has its own chunk."""

    tagging: Tagging
    ambiguous_indices: frozenset[int]
    """The indices of the words that may belong to either a command or the chunk that they were split from."""


def split_embedded_clearances(words: Sequence[Word], tagging: Tagging, tagger: Tagger) -> SplitTagging:
    """Return `tagging` with each denial, question, traffic report or plan split before a later clearance."""
    ambiguous_indices: set[int] = set()
    chunk_index = 0
    while chunk_index < len(tagging.intents):  # a split inserts chunks, which may need a split too
        chunk = tagging.intents[chunk_index]
        chunk_index += 1
        if chunk.label not in _NON_COMMAND_LABELS:
            continue
        for start in range(chunk.start + 1, chunk.end):
            if not _is_clause_start(words, chunk, start):
                continue
            clause = _tag_clause(words, start, chunk.end, tagger)
            if _has_clearance(words, clause):
                if not _is_certain_command(words, tagging, chunk, start):
                    ambiguous_indices.update(range(start, chunk.end))
                tagging = _replace_chunk_end(tagging, chunk, start, clause)
                break
    return SplitTagging(tagging, frozenset(ambiguous_indices))


def _is_clause_start(words: Sequence[Word], chunk: Chunk, index: int) -> bool:
    """Return whether the word at `index` can start a command, and is not the complement of an earlier word."""
    text = words[index].text
    preceding_texts = _get_texts(words, chunk.start, index)
    if not text.isascii():
        following_text = join_words(_get_texts(words, index, index + _MANDARIN_COMMAND_LENGTH))
        is_governed = _MANDARIN_GOVERNOR_PATTERN.search(join_words(preceding_texts))
        return bool(_MANDARIN_COMMAND_PATTERN.match(following_text)) and not is_governed
    if text not in _COMMAND_VERBS | _COMMAND_NOUNS:
        return False
    if chunk.label == "TRAFFIC" and text in {"heading", "speed"}:
        return False  # these describe the other aircraft
    if words[index - 1].punctuation:
        return True
    previous_text = next((text for text in reversed(preceding_texts) if text not in _TRANSPARENT_WORDS), None)
    if previous_text is None:
        return False
    if previous_text in LINKING_WORDS and preceding_texts[-1] in _PRONOUNS:
        return True  # the pronoun completes a phrase such as "not for you"
    if previous_text in _GOVERNING_WORDS:
        return False
    if text in _COMMAND_NOUNS:
        return previous_text not in _NOUN_GOVERNING_WORDS and not previous_text.endswith("ing")
    return (previous_text, text) not in {("and", "maintain"), ("and", "hold"), ("and", "go")}


def _tag_clause(words: Sequence[Word], start: int, end: int, tagger: Tagger) -> Tagging:
    """Return the tagging of the words [start, end) alone, with chunk indices into `words`."""
    comma_indices = {index for index, word in enumerate(words[start:end]) if word.punctuation == ","}
    tagging = tagger.tag_words(_get_texts(words, start, end), comma_indices)
    return tagging._replace(intents=_offset_chunks(tagging.intents, start), slots=_offset_chunks(tagging.slots, start))


def _offset_chunks(chunks: Sequence[Chunk], offset: int) -> list[Chunk]:
    return [chunk._replace(start=chunk.start + offset, end=chunk.end + offset) for chunk in chunks]


def _has_clearance(words: Sequence[Word], clause: Tagging) -> bool:
    """Return whether `clause` has a turn, or a safety-critical instruction with an anchor and any required value."""
    for chunk in clause.intents:
        if chunk.label in MENTION_LABELS:
            continue
        if chunk.label == "TURN":
            return True
        intent = pb.Instruction(intent=f"INTENT_{chunk.label}").intent
        if intent not in CRITICAL_INTENTS or not has_anchor(intent, _get_texts(words, chunk.start, chunk.end)):
            continue
        if chunk.label in _VALUELESS_LABELS or any(chunk.start <= slot.start < chunk.end for slot in clause.slots):
            return True
    return False


def _is_certain_command(words: Sequence[Word], tagging: Tagging, chunk: Chunk, start: int) -> bool:
    """Return whether the words of `chunk` before `start` are a radio check, an alert or a complete prohibition.

    A prohibition is complete if punctuation or the opposite command follows it.
    """
    prefix = join_words(_get_texts(words, chunk.start, start))
    if _COMPLETE_PHRASE_PATTERN.fullmatch(prefix):
        return words[start].text in _COMMAND_VERBS
    command_texts = _get_texts(words, start, chunk.end)
    if chunk.label != "DENIAL" or not _PROHIBITION_PATTERN.match(prefix):
        return False
    has_condition = any(slot.label.startswith("condition_") and slot.start < start for slot in tagging.slots)
    is_enumeration = not {"or", "nor", "或"}.isdisjoint(command_texts)
    if has_condition or is_enumeration:
        return False
    if words[start - 1].punctuation and command_texts[0] in _COMMAND_VERBS:
        return True
    command = join_words(command_texts)
    return any(
        prefix.endswith(prohibited) and command.startswith(commanded)
        for phrases in _OPPOSITE_PHRASES
        for prohibited, commanded in (phrases, phrases[::-1])
    )


def _replace_chunk_end(tagging: Tagging, chunk: Chunk, start: int, clause: Tagging) -> Tagging:
    """Return `tagging` with the chunks of `clause` in place of the words of `chunk` from `start`."""
    index = tagging.intents.index(chunk)
    intents = [*tagging.intents[:index], chunk._replace(end=start), *clause.intents, *tagging.intents[index + 1 :]]
    earlier_slots = [slot._replace(end=min(slot.end, start)) for slot in tagging.slots if slot.start < start]
    later_slots = [slot._replace(start=max(slot.start, chunk.end)) for slot in tagging.slots if slot.end > chunk.end]
    return tagging._replace(intents=intents, slots=[*earlier_slots, *clause.slots, *later_slots])


def _get_texts(words: Sequence[Word], start: int, end: int) -> list[str]:
    return [word.text for word in words[start:end]]
