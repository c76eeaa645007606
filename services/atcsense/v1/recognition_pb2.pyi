import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Word(_message.Message):
    __slots__ = ("text", "start", "duration", "confidence", "alternatives", "punctuation")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ALTERNATIVES_FIELD_NUMBER: _ClassVar[int]
    PUNCTUATION_FIELD_NUMBER: _ClassVar[int]
    text: str
    start: _duration_pb2.Duration
    duration: _duration_pb2.Duration
    confidence: float
    alternatives: _containers.RepeatedCompositeFieldContainer[Alternative]
    punctuation: str
    def __init__(self, text: _Optional[str] = ..., start: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., confidence: _Optional[float] = ..., alternatives: _Optional[_Iterable[_Union[Alternative, _Mapping]]] = ..., punctuation: _Optional[str] = ...) -> None: ...

class Alternative(_message.Message):
    __slots__ = ("text", "probability")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    text: str
    probability: float
    def __init__(self, text: _Optional[str] = ..., probability: _Optional[float] = ...) -> None: ...

class Recognition(_message.Message):
    __slots__ = ("words", "candidates", "acoustic_variant")
    WORDS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    ACOUSTIC_VARIANT_FIELD_NUMBER: _ClassVar[int]
    words: _containers.RepeatedCompositeFieldContainer[Word]
    candidates: _containers.RepeatedCompositeFieldContainer[CandidateScore]
    acoustic_variant: str
    def __init__(self, words: _Optional[_Iterable[_Union[Word, _Mapping]]] = ..., candidates: _Optional[_Iterable[_Union[CandidateScore, _Mapping]]] = ..., acoustic_variant: _Optional[str] = ...) -> None: ...

class CandidateScore(_message.Message):
    __slots__ = ("flight_index", "log_odds", "words")
    FLIGHT_INDEX_FIELD_NUMBER: _ClassVar[int]
    LOG_ODDS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    flight_index: int
    log_odds: float
    words: _containers.RepeatedCompositeFieldContainer[Word]
    def __init__(self, flight_index: _Optional[int] = ..., log_odds: _Optional[float] = ..., words: _Optional[_Iterable[_Union[Word, _Mapping]]] = ...) -> None: ...
