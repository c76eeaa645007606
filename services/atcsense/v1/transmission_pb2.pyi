import datetime

from atcsense.v1 import audio_pb2 as _audio_pb2
from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Transmission(_message.Message):
    __slots__ = ("id", "source", "channel", "track", "frequency_hz", "start_time", "offset", "audio", "ptt", "lost_audio", "unfollowed", "time_uncertainty", "lost_spans", "overlapped", "time_from_source", "frequency_from_source", "deduplicate")
    ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TRACK_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_HZ_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    PTT_FIELD_NUMBER: _ClassVar[int]
    LOST_AUDIO_FIELD_NUMBER: _ClassVar[int]
    UNFOLLOWED_FIELD_NUMBER: _ClassVar[int]
    TIME_UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    LOST_SPANS_FIELD_NUMBER: _ClassVar[int]
    OVERLAPPED_FIELD_NUMBER: _ClassVar[int]
    TIME_FROM_SOURCE_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_FROM_SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEDUPLICATE_FIELD_NUMBER: _ClassVar[int]
    id: str
    source: str
    channel: str
    track: int
    frequency_hz: int
    start_time: _timestamp_pb2.Timestamp
    offset: _duration_pb2.Duration
    audio: bytes
    ptt: bool
    lost_audio: _duration_pb2.Duration
    unfollowed: bool
    time_uncertainty: _duration_pb2.Duration
    lost_spans: _containers.RepeatedCompositeFieldContainer[_audio_pb2.AudioSpan]
    overlapped: bool
    time_from_source: bool
    frequency_from_source: bool
    deduplicate: bool
    def __init__(self, id: _Optional[str] = ..., source: _Optional[str] = ..., channel: _Optional[str] = ..., track: _Optional[int] = ..., frequency_hz: _Optional[int] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., offset: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., audio: _Optional[bytes] = ..., ptt: _Optional[bool] = ..., lost_audio: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., unfollowed: _Optional[bool] = ..., time_uncertainty: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., lost_spans: _Optional[_Iterable[_Union[_audio_pb2.AudioSpan, _Mapping]]] = ..., overlapped: _Optional[bool] = ..., time_from_source: _Optional[bool] = ..., frequency_from_source: _Optional[bool] = ..., deduplicate: _Optional[bool] = ...) -> None: ...
