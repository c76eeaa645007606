import datetime

from atcsense.v1 import archive_pb2 as _archive_pb2
from atcsense.v1 import audio_pb2 as _audio_pb2
from atcsense.v1 import event_pb2 as _event_pb2
from atcsense.v1 import flight_pb2 as _flight_pb2
from atcsense.v1 import follow_pb2 as _follow_pb2
from atcsense.v1 import operation_pb2 as _operation_pb2
from atcsense.v1 import reports_pb2 as _reports_pb2
from atcsense.v1 import transmission_pb2 as _transmission_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NoticeKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NOTICE_KIND_UNSPECIFIED: _ClassVar[NoticeKind]
    NOTICE_KIND_EVENT: _ClassVar[NoticeKind]
    NOTICE_KIND_CLEARANCE: _ClassVar[NoticeKind]
    NOTICE_KIND_ALERT: _ClassVar[NoticeKind]
    NOTICE_KIND_OPERATION: _ClassVar[NoticeKind]
NOTICE_KIND_UNSPECIFIED: NoticeKind
NOTICE_KIND_EVENT: NoticeKind
NOTICE_KIND_CLEARANCE: NoticeKind
NOTICE_KIND_ALERT: NoticeKind
NOTICE_KIND_OPERATION: NoticeKind

class RecogniseRequest(_message.Message):
    __slots__ = ("content", "name", "raw", "channel", "start_time", "context", "unfollowed")
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    UNFOLLOWED_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    name: str
    raw: _audio_pb2.AudioFormat
    channel: str
    start_time: _timestamp_pb2.Timestamp
    context: _flight_pb2.Context
    unfollowed: bool
    def __init__(self, content: _Optional[bytes] = ..., name: _Optional[str] = ..., raw: _Optional[_Union[_audio_pb2.AudioFormat, _Mapping]] = ..., channel: _Optional[str] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ..., unfollowed: _Optional[bool] = ...) -> None: ...

class RecogniseResponse(_message.Message):
    __slots__ = ("events", "damage", "held")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    DAMAGE_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    damage: str
    held: bool
    def __init__(self, events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ..., damage: _Optional[str] = ..., held: _Optional[bool] = ...) -> None: ...

class ListenRequest(_message.Message):
    __slots__ = ("config", "audio", "flights")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    FLIGHTS_FIELD_NUMBER: _ClassVar[int]
    config: ListenConfig
    audio: _audio_pb2.AudioChunk
    flights: _reports_pb2.FlightReports
    def __init__(self, config: _Optional[_Union[ListenConfig, _Mapping]] = ..., audio: _Optional[_Union[_audio_pb2.AudioChunk, _Mapping]] = ..., flights: _Optional[_Union[_reports_pb2.FlightReports, _Mapping]] = ...) -> None: ...

class ListenConfig(_message.Message):
    __slots__ = ("format", "channel", "source", "start_time", "frequency_hz", "context", "interim_text", "unfollowed", "resume")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_HZ_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    INTERIM_TEXT_FIELD_NUMBER: _ClassVar[int]
    UNFOLLOWED_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    format: _audio_pb2.AudioFormat
    channel: str
    source: str
    start_time: _timestamp_pb2.Timestamp
    frequency_hz: int
    context: _flight_pb2.Context
    interim_text: bool
    unfollowed: bool
    resume: _audio_pb2.Checkpoint
    def __init__(self, format: _Optional[_Union[_audio_pb2.AudioFormat, _Mapping]] = ..., channel: _Optional[str] = ..., source: _Optional[str] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., frequency_hz: _Optional[int] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ..., interim_text: _Optional[bool] = ..., unfollowed: _Optional[bool] = ..., resume: _Optional[_Union[_audio_pb2.Checkpoint, _Mapping]] = ...) -> None: ...

class ListenResponse(_message.Message):
    __slots__ = ("speech_started", "interim_text", "speech_ended", "event", "no_words", "checkpoint")
    SPEECH_STARTED_FIELD_NUMBER: _ClassVar[int]
    INTERIM_TEXT_FIELD_NUMBER: _ClassVar[int]
    SPEECH_ENDED_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    NO_WORDS_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    speech_started: SpeechStarted
    interim_text: InterimText
    speech_ended: SpeechEnded
    event: _event_pb2.Event
    no_words: NoWords
    checkpoint: _audio_pb2.Checkpoint
    def __init__(self, speech_started: _Optional[_Union[SpeechStarted, _Mapping]] = ..., interim_text: _Optional[_Union[InterimText, _Mapping]] = ..., speech_ended: _Optional[_Union[SpeechEnded, _Mapping]] = ..., event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., no_words: _Optional[_Union[NoWords, _Mapping]] = ..., checkpoint: _Optional[_Union[_audio_pb2.Checkpoint, _Mapping]] = ...) -> None: ...

class SpeechStarted(_message.Message):
    __slots__ = ("id", "start_time", "offset")
    ID_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    id: str
    start_time: _timestamp_pb2.Timestamp
    offset: _duration_pb2.Duration
    def __init__(self, id: _Optional[str] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., offset: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class InterimText(_message.Message):
    __slots__ = ("id", "text")
    ID_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    id: str
    text: str
    def __init__(self, id: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...

class SpeechEnded(_message.Message):
    __slots__ = ("id", "chunk")
    ID_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    id: str
    chunk: int
    def __init__(self, id: _Optional[str] = ..., chunk: _Optional[int] = ...) -> None: ...

class NoWords(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class HearRequest(_message.Message):
    __slots__ = ("transmission", "context")
    TRANSMISSION_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    transmission: _transmission_pb2.Transmission
    context: _flight_pb2.Context
    def __init__(self, transmission: _Optional[_Union[_transmission_pb2.Transmission, _Mapping]] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ...) -> None: ...

class HearResponse(_message.Message):
    __slots__ = ("event", "held")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    held: bool
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., held: _Optional[bool] = ...) -> None: ...

class UnderstandRequest(_message.Message):
    __slots__ = ("text", "channel", "time", "ptt", "context", "id", "unfollowed")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    PTT_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    UNFOLLOWED_FIELD_NUMBER: _ClassVar[int]
    text: str
    channel: str
    time: _timestamp_pb2.Timestamp
    ptt: bool
    context: _flight_pb2.Context
    id: str
    unfollowed: bool
    def __init__(self, text: _Optional[str] = ..., channel: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., ptt: _Optional[bool] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ..., id: _Optional[str] = ..., unfollowed: _Optional[bool] = ...) -> None: ...

class UnderstandResponse(_message.Message):
    __slots__ = ("event", "held")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    held: bool
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., held: _Optional[bool] = ...) -> None: ...

class UpdateFlightsRequest(_message.Message):
    __slots__ = ("reports",)
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    reports: _reports_pb2.FlightReports
    def __init__(self, reports: _Optional[_Union[_reports_pb2.FlightReports, _Mapping]] = ...) -> None: ...

class UpdateFlightsResponse(_message.Message):
    __slots__ = ("held",)
    HELD_FIELD_NUMBER: _ClassVar[int]
    held: bool
    def __init__(self, held: _Optional[bool] = ...) -> None: ...

class ListFlightsRequest(_message.Message):
    __slots__ = ("channel", "time")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    channel: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, channel: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListFlightsResponse(_message.Message):
    __slots__ = ("flights", "incomplete")
    FLIGHTS_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    flights: _containers.RepeatedCompositeFieldContainer[_flight_pb2.Flight]
    incomplete: bool
    def __init__(self, flights: _Optional[_Iterable[_Union[_flight_pb2.Flight, _Mapping]]] = ..., incomplete: _Optional[bool] = ...) -> None: ...

class GetClearanceRequest(_message.Message):
    __slots__ = ("callsign", "time")
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    callsign: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, callsign: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetClearanceResponse(_message.Message):
    __slots__ = ("clearance",)
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    clearance: _follow_pb2.Clearance
    def __init__(self, clearance: _Optional[_Union[_follow_pb2.Clearance, _Mapping]] = ...) -> None: ...

class SubscribeRequest(_message.Message):
    __slots__ = ("channels", "kinds", "cursor")
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    channels: _containers.RepeatedScalarFieldContainer[str]
    kinds: _containers.RepeatedScalarFieldContainer[NoticeKind]
    cursor: str
    def __init__(self, channels: _Optional[_Iterable[str]] = ..., kinds: _Optional[_Iterable[_Union[NoticeKind, str]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class SubscribeResponse(_message.Message):
    __slots__ = ("notice",)
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    notice: Notice
    def __init__(self, notice: _Optional[_Union[Notice, _Mapping]] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("cursor", "event", "clearance", "alert", "operation")
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    ALERT_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    event: _event_pb2.Event
    clearance: _follow_pb2.Clearance
    alert: _follow_pb2.Alert
    operation: _operation_pb2.AirfieldOperation
    def __init__(self, cursor: _Optional[str] = ..., event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., clearance: _Optional[_Union[_follow_pb2.Clearance, _Mapping]] = ..., alert: _Optional[_Union[_follow_pb2.Alert, _Mapping]] = ..., operation: _Optional[_Union[_operation_pb2.AirfieldOperation, _Mapping]] = ...) -> None: ...
