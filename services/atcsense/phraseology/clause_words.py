"""Classifies the words around an instruction by whether they can change its meaning.

English embeds, negates or questions a clause with closed word classes, which can be listed in full. Harmless words
cannot be listed in full, so an unfamiliar word is never assumed to be harmless.
"""

import re
from collections.abc import Sequence

from atcsense.phraseology.alphabet import WORD_LETTERS
from atcsense.phraseology.numbers import NUMBER_WORDS
from atcsense.phraseology.text import FILLERS

_NEGATIONS = (
    "not no never nobody none nothing neither nor without cannot unable can't don't doesn't didn't won't isn't aren't "
    "wasn't weren't haven't hasn't hadn't couldn't wouldn't shouldn't mustn't ain't"
)
_AUXILIARIES = (
    "am is are was were be been being do does did have has had will would shall should can could may might must gonna "
    "i'm i'll i'd i've we're we'll we'd we've you're you'll you'd you've he's he'll she's she'll they're they'll "
    "it's it'll that's there's"
)
_THIRD_PERSON_PRONOUNS = "he she they him them someone somebody anyone anybody another"
_INTERROGATIVES = "who what what's why when where which how whether"
_SUBORDINATORS = "if unless once until before after provided"
_COMPLEMENT_VERBS = (
    "say said told tell ask asked mean meant think thought confirm verify request requesting requested expect "
    "expecting plan planning anticipate want wants like able"
)
_RETRACTIONS = "cancel cancelled disregard ignore forget scratch belay withdrawn revoked rescinded denied void wrong"

OPERATOR_WORDS = frozenset(
    f"{_NEGATIONS} {_AUXILIARIES} {_THIRD_PERSON_PRONOUNS} {_INTERROGATIVES} {_SUBORDINATORS} {_COMPLEMENT_VERBS} "
    f"{_RETRACTIONS}".split()
)
"""The words that negate, question, report, postpone or reassign a clause."""

SUBJECT_WORDS = frozenset("there there's i i'm i'll i've we we're we'll you you're you'll they they'll they're".split())
"""The words that start an independent clause when they follow an instruction."""

AFFIRMATIVE_WORDS = frozenset({*_AUXILIARIES.split(), "they"})
"""The operators that affect only their own clause, if that clause is independent."""

LINKING_WORDS = frozenset("to a an the that this your our my any of for about with i we".split())
"""The words that make what follows them a part of their own phrase."""

MANDARIN_OPERATOR_CHARACTERS = frozenset("不没未无别勿禁否吗")

_ENGLISH_COURTESIES = (
    "hello hi again good morning afternoon evening day night bye cheers ciao please thanks sir madam ma'am sorry "
    "apologies roger wilco okay ok alright yes yeah sure certainly copied copy understood perfect welcome correct"
)
_LOCAL_COURTESIES = (
    "bonjour bonsoir guten morgen tag abend hallo servus gruezi gruss gott dobry dobre den vecer rano dzien dobar dan "
    "buongiorno buonasera hola buenos buenas dias tardes bom dia boa tarde goedemorgen god morgon hej da kalimera "
    "merhaba salam namaste g'day ni hao au revoir merci bonne journee soiree bientot tschuss adieu ade auf "
    "wiederhoren danke schonen ahoj naslysenou dekuji dakujem arrivederci grazie adios gracias hasta luego obrigado dag"
)
_CONNECTIVES = "and then now so but also just actually well oh initially immediately break continue"
_LOCATIONS = "on at via from taxiway runway left right center"
_NEUTRAL_WORDS = frozenset(
    {*f"{_ENGLISH_COURTESIES} {_LOCAL_COURTESIES} {_CONNECTIVES} {_LOCATIONS}".split(), *FILLERS}
    | {*NUMBER_WORDS, *WORD_LETTERS}
)

_CAUSE = "(traffic|spacing|weather|terrain|noise( abatement)?|sequencing|separation|wake turbulence|(the )?sequence)"
# These phrases contain operators or linking words, but leave an adjacent instruction an instruction.
_NEUTRAL_PHRASES = (
    r"thank you( very much)?|many thanks|thanks a lot|(roger|copy) that|all right|very good|you're welcome",
    r"(thanks|thank you|sorry|apologies) (for|about) (that|waiting|(the|your) \S+)",
    r"have a (nice|good|great|safe) \S+|(talk to|see) (you|ya)( later| soon| next time)?|take care|so long",
    r"no (problem|worries|delay)|without (any )?delay|my (mistake|apologies)|will do|we'll do that",
    r"((your )?readback( is)?|that is|that's) (correct|copied|fine|approved)|(is )?approved( as requested)?",
    rf"(for|due( to)?|because of|to (avoid|stay clear of)) {_CAUSE}|for (now|the moment)|in that case|this time",
    r"caution( wake turbulence| jet blast)?|(the )?runway is (wet|dry|damp)|in use|be advised",
    r"at (your )?present position",
    r"avoiding action|(traffic|terrain|low altitude) alert|for identification|(for )?(radar|delay) vectors",
    r"(i need|i'll need|i want|i'd like|i would like) you to|let's have you|go ahead and|you are to",
    r"i (say again|repeat)|once again|(at )?(your|pilot's|own|my|our)( own)? discretion|when (ready|able)|expedite",
    r"you (can|may)(?! (expect|be|get|have|need))|(you are|you're|^are)(?= (re)?clear)",
    r"we will|we'll|(we are|we're)(?=( now)? (clear|\S+ing))",
    r"(?<!\S )will|do not exceed|not (above|below)|(?:(?<=qnh )|(?<=qfe )|(?<=altimeter )|(?<=squawk ))is|is set",
    r"frequency (is|will be)|squawk will be|that's(?= \S+ thousand)",
)
_NEUTRAL_PHRASE_PATTERN = re.compile(rf"(?<!\S)(?:{'|'.join(_NEUTRAL_PHRASES)})(?!\S)")


def find_neutral_words(words: Sequence[str]) -> set[int]:
    """Return the indices of the `words` that cannot change an instruction, such as courtesies and polite forms."""
    indices = {index for index, word in enumerate(words) if word in _NEUTRAL_WORDS}
    text = " ".join(words)
    for match in _NEUTRAL_PHRASE_PATTERN.finditer(text):
        start = text.count(" ", 0, match.start())
        indices.update(range(start, start + len(match[0].split())))
    return indices
