import datetime

from atcsense.v1 import event_pb2 as _event_pb2
from atcsense.v1 import follow_pb2 as _follow_pb2
from atcsense.v1 import instruction_pb2 as _instruction_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CallsignMatch(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CALLSIGN_MATCH_UNSPECIFIED: _ClassVar[CallsignMatch]
    CALLSIGN_MATCH_EXACT: _ClassVar[CallsignMatch]
    CALLSIGN_MATCH_INFERRED_SHORT_FORM: _ClassVar[CallsignMatch]
    CALLSIGN_MATCH_INFERRED_REPLY: _ClassVar[CallsignMatch]
CALLSIGN_MATCH_UNSPECIFIED: CallsignMatch
CALLSIGN_MATCH_EXACT: CallsignMatch
CALLSIGN_MATCH_INFERRED_SHORT_FORM: CallsignMatch
CALLSIGN_MATCH_INFERRED_REPLY: CallsignMatch

class SearchEventsRequest(_message.Message):
    __slots__ = ("start_time", "end_time", "channels", "callsign", "role", "intents", "alert_kinds", "words", "newest_first", "page_size", "cursor")
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    END_TIME_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    INTENTS_FIELD_NUMBER: _ClassVar[int]
    ALERT_KINDS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    start_time: _timestamp_pb2.Timestamp
    end_time: _timestamp_pb2.Timestamp
    channels: _containers.RepeatedScalarFieldContainer[str]
    callsign: str
    role: _event_pb2.Role
    intents: _containers.RepeatedScalarFieldContainer[_instruction_pb2.Intent]
    alert_kinds: _containers.RepeatedScalarFieldContainer[_follow_pb2.AlertKind]
    words: str
    newest_first: bool
    page_size: int
    cursor: str
    def __init__(self, start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., end_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., channels: _Optional[_Iterable[str]] = ..., callsign: _Optional[str] = ..., role: _Optional[_Union[_event_pb2.Role, str]] = ..., intents: _Optional[_Iterable[_Union[_instruction_pb2.Intent, str]]] = ..., alert_kinds: _Optional[_Iterable[_Union[_follow_pb2.AlertKind, str]]] = ..., words: _Optional[str] = ..., newest_first: _Optional[bool] = ..., page_size: _Optional[int] = ..., cursor: _Optional[str] = ...) -> None: ...

class SearchEventsResponse(_message.Message):
    __slots__ = ("results", "next_cursor")
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_CURSOR_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[SearchResult]
    next_cursor: str
    def __init__(self, results: _Optional[_Iterable[_Union[SearchResult, _Mapping]]] = ..., next_cursor: _Optional[str] = ...) -> None: ...

class SearchResult(_message.Message):
    __slots__ = ("event", "time", "callsign_match", "has_audio", "alerts")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_MATCH_FIELD_NUMBER: _ClassVar[int]
    HAS_AUDIO_FIELD_NUMBER: _ClassVar[int]
    ALERTS_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    time: _timestamp_pb2.Timestamp
    callsign_match: CallsignMatch
    has_audio: bool
    alerts: _containers.RepeatedCompositeFieldContainer[_follow_pb2.Alert]
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., callsign_match: _Optional[_Union[CallsignMatch, str]] = ..., has_audio: _Optional[bool] = ..., alerts: _Optional[_Iterable[_Union[_follow_pb2.Alert, _Mapping]]] = ...) -> None: ...

class GetAudioRequest(_message.Message):
    __slots__ = ("event_id",)
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    def __init__(self, event_id: _Optional[str] = ...) -> None: ...

class GetAudioResponse(_message.Message):
    __slots__ = ("content", "media_type")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    MEDIA_TYPE_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    media_type: str
    def __init__(self, content: _Optional[bytes] = ..., media_type: _Optional[str] = ...) -> None: ...
