import datetime

from atcsense.v1 import audio_pb2 as _audio_pb2
from atcsense.v1 import instruction_pb2 as _instruction_pb2
from atcsense.v1 import operation_pb2 as _operation_pb2
from atcsense.v1 import recognition_pb2 as _recognition_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    ROLE_CONTROLLER: _ClassVar[Role]
    ROLE_PILOT: _ClassVar[Role]

class Language(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LANGUAGE_UNSPECIFIED: _ClassVar[Language]
    LANGUAGE_ENGLISH: _ClassVar[Language]
    LANGUAGE_MANDARIN: _ClassVar[Language]
ROLE_UNSPECIFIED: Role
ROLE_CONTROLLER: Role
ROLE_PILOT: Role
LANGUAGE_UNSPECIFIED: Language
LANGUAGE_ENGLISH: Language
LANGUAGE_MANDARIN: Language

class Event(_message.Message):
    __slots__ = ("id", "source", "channel", "track", "frequency_hz", "start_time", "offset", "duration", "text", "words", "language", "role", "callsign", "unit", "instructions", "uncertain_instructions", "confidence", "bundle", "role_confidence", "uncorrected", "operation", "operation_probability", "leg", "runway", "lost_audio", "unfollowed", "time_uncertainty", "lost_spans", "overlapped", "clock_skew", "verbatim_text", "mentions")
    ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TRACK_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_HZ_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAIN_INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    BUNDLE_FIELD_NUMBER: _ClassVar[int]
    ROLE_CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    UNCORRECTED_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    OPERATION_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    LEG_FIELD_NUMBER: _ClassVar[int]
    RUNWAY_FIELD_NUMBER: _ClassVar[int]
    LOST_AUDIO_FIELD_NUMBER: _ClassVar[int]
    UNFOLLOWED_FIELD_NUMBER: _ClassVar[int]
    TIME_UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    LOST_SPANS_FIELD_NUMBER: _ClassVar[int]
    OVERLAPPED_FIELD_NUMBER: _ClassVar[int]
    CLOCK_SKEW_FIELD_NUMBER: _ClassVar[int]
    VERBATIM_TEXT_FIELD_NUMBER: _ClassVar[int]
    MENTIONS_FIELD_NUMBER: _ClassVar[int]
    id: str
    source: str
    channel: str
    track: int
    frequency_hz: int
    start_time: _timestamp_pb2.Timestamp
    offset: _duration_pb2.Duration
    duration: _duration_pb2.Duration
    text: str
    words: _containers.RepeatedCompositeFieldContainer[_recognition_pb2.Word]
    language: Language
    role: Role
    callsign: Callsign
    unit: UnitName
    instructions: _containers.RepeatedCompositeFieldContainer[_instruction_pb2.Instruction]
    uncertain_instructions: _containers.RepeatedCompositeFieldContainer[_instruction_pb2.Instruction]
    confidence: float
    bundle: str
    role_confidence: float
    uncorrected: bool
    operation: _operation_pb2.Operation
    operation_probability: float
    leg: str
    runway: str
    lost_audio: _duration_pb2.Duration
    unfollowed: bool
    time_uncertainty: _duration_pb2.Duration
    lost_spans: _containers.RepeatedCompositeFieldContainer[_audio_pb2.AudioSpan]
    overlapped: bool
    clock_skew: _duration_pb2.Duration
    verbatim_text: str
    mentions: _containers.RepeatedCompositeFieldContainer[_instruction_pb2.Instruction]
    def __init__(self, id: _Optional[str] = ..., source: _Optional[str] = ..., channel: _Optional[str] = ..., track: _Optional[int] = ..., frequency_hz: _Optional[int] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., offset: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., duration: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., text: _Optional[str] = ..., words: _Optional[_Iterable[_Union[_recognition_pb2.Word, _Mapping]]] = ..., language: _Optional[_Union[Language, str]] = ..., role: _Optional[_Union[Role, str]] = ..., callsign: _Optional[_Union[Callsign, _Mapping]] = ..., unit: _Optional[_Union[UnitName, _Mapping]] = ..., instructions: _Optional[_Iterable[_Union[_instruction_pb2.Instruction, _Mapping]]] = ..., uncertain_instructions: _Optional[_Iterable[_Union[_instruction_pb2.Instruction, _Mapping]]] = ..., confidence: _Optional[float] = ..., bundle: _Optional[str] = ..., role_confidence: _Optional[float] = ..., uncorrected: _Optional[bool] = ..., operation: _Optional[_Union[_operation_pb2.Operation, str]] = ..., operation_probability: _Optional[float] = ..., leg: _Optional[str] = ..., runway: _Optional[str] = ..., lost_audio: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., unfollowed: _Optional[bool] = ..., time_uncertainty: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., lost_spans: _Optional[_Iterable[_Union[_audio_pb2.AudioSpan, _Mapping]]] = ..., overlapped: _Optional[bool] = ..., clock_skew: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., verbatim_text: _Optional[str] = ..., mentions: _Optional[_Iterable[_Union[_instruction_pb2.Instruction, _Mapping]]] = ...) -> None: ...

class Callsign(_message.Message):
    __slots__ = ("icao", "heard", "heard_icao", "similarity", "in_pool", "flight_id", "mode_s_address", "squawk", "candidates", "confidence", "on_ground", "report_time", "altitude_feet")
    ICAO_FIELD_NUMBER: _ClassVar[int]
    HEARD_FIELD_NUMBER: _ClassVar[int]
    HEARD_ICAO_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    IN_POOL_FIELD_NUMBER: _ClassVar[int]
    FLIGHT_ID_FIELD_NUMBER: _ClassVar[int]
    MODE_S_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SQUAWK_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ON_GROUND_FIELD_NUMBER: _ClassVar[int]
    REPORT_TIME_FIELD_NUMBER: _ClassVar[int]
    ALTITUDE_FEET_FIELD_NUMBER: _ClassVar[int]
    icao: str
    heard: str
    heard_icao: str
    similarity: float
    in_pool: bool
    flight_id: str
    mode_s_address: str
    squawk: str
    candidates: _containers.RepeatedCompositeFieldContainer[CallsignCandidate]
    confidence: float
    on_ground: bool
    report_time: _timestamp_pb2.Timestamp
    altitude_feet: int
    def __init__(self, icao: _Optional[str] = ..., heard: _Optional[str] = ..., heard_icao: _Optional[str] = ..., similarity: _Optional[float] = ..., in_pool: _Optional[bool] = ..., flight_id: _Optional[str] = ..., mode_s_address: _Optional[str] = ..., squawk: _Optional[str] = ..., candidates: _Optional[_Iterable[_Union[CallsignCandidate, _Mapping]]] = ..., confidence: _Optional[float] = ..., on_ground: _Optional[bool] = ..., report_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., altitude_feet: _Optional[int] = ...) -> None: ...

class CallsignCandidate(_message.Message):
    __slots__ = ("icao", "similarity")
    ICAO_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    icao: str
    similarity: float
    def __init__(self, icao: _Optional[str] = ..., similarity: _Optional[float] = ...) -> None: ...

class UnitName(_message.Message):
    __slots__ = ("name", "heard", "similarity")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HEARD_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    name: str
    heard: str
    similarity: float
    def __init__(self, name: _Optional[str] = ..., heard: _Optional[str] = ..., similarity: _Optional[float] = ...) -> None: ...
