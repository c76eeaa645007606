"""The anchors of each safety-critical intent: the words that express it."""

import re
from collections.abc import Sequence

from atcsense.phraseology.text import join_words
from atcsense.v1 import instruction_pb2 as pb

_PERMISSION = "clear|discretion|可以|允许"
# Each pattern of an intent must match. An English alternative matches at the start of a word.
_ANCHOR_SOURCES = {
    pb.INTENT_CLIMB: [r"climb|up\b|leaving|上|起始"],
    pb.INTENT_DESCEND: ["descen|down|下"],
    pb.INTENT_ALTITUDE: ["maintain|stop|cross|altitude|level|feet|meters|thousand|保持|停止"],
    pb.INTENT_HEADING: ["head|turn|left|right|航向|转"],
    pb.INTENT_DIRECT_TO: ["direct|proceed|continue|fly|route|inbound|going|left|right|飞"],
    pb.INTENT_SPEED: ["speed|knot|mach|reduc|increas|slow|dme|mile|速|马赫"],
    pb.INTENT_FREQUENCY: [],
    pb.INTENT_SQUAWK: ["squawk|transponder|ident|应答"],
    pb.INTENT_QNH: ["qnh|altimeter|海压|修压|修正"],
    pb.INTENT_QFE: ["qfe|场压"],
    pb.INTENT_CLEARED_APPROACH: ["clear|可以|允许|进近|盲降|航向道"],
    pb.INTENT_CLEARED_LAND: [_PERMISSION, "land|落地|着陆"],
    pb.INTENT_CLEARED_OPTION: ["touch|stop and go|low|option|连续|低空|触地"],
    pb.INTENT_GO_AROUND: ["around|missed|复飞"],
    pb.INTENT_LINE_UP: ["line|lining|position and hold|进"],
    pb.INTENT_CLEARED_TAKEOFF: [_PERMISSION, "takeoff|depart|起飞"],
    pb.INTENT_CROSS: ["cross|穿越"],
    pb.INTENT_HOLD_SHORT: ["short|等"],
    pb.INTENT_HOLD_POSITION: ["hold|position|原地|停止"],
    pb.INTENT_CANCEL: [
        "cancel|disregard|stop|abort|reject|longer|anymore|withdraw|revok|rescind|void|ignore|forget|scra[tp]|belay"
        "|strike|never mind|back|don't|do not|取消|作废|停止|中断"
    ],
    pb.INTENT_EMERGENCY: ["mayday|pan|emergency|紧急"],
}
_ANCHOR_PATTERNS = {
    intent: [re.compile(f"(?<![a-z])(?:{source})") for source in sources] for intent, sources in _ANCHOR_SOURCES.items()
}

CRITICAL_INTENTS = frozenset(_ANCHOR_SOURCES)
"""The intents for which a wrong code is a safety hazard. A frequency needs no anchor, because its form is unique."""

ELLIPTICAL_INTENTS = frozenset(
    {pb.INTENT_ALTITUDE, pb.INTENT_HEADING, pb.INTENT_SPEED, pb.INTENT_SQUAWK, pb.INTENT_QNH}
)
"""The intents that a pilot may read back as a value with no anchor."""


def has_anchor(intent: pb.Intent, words: Sequence[str]) -> bool:
    """Return whether `words` express `intent`, which must be one of CRITICAL_INTENTS."""
    text = join_words(words)
    return all(pattern.search(text) for pattern in _ANCHOR_PATTERNS[intent])
