import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Operation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OPERATION_UNSPECIFIED: _ClassVar[Operation]
    OPERATION_NONE: _ClassVar[Operation]
    OPERATION_LANDING: _ClassVar[Operation]
    OPERATION_TAKEOFF: _ClassVar[Operation]

class Doubt(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DOUBT_UNSPECIFIED: _ClassVar[Doubt]
    DOUBT_INFERRED: _ClassVar[Doubt]
    DOUBT_UNFINISHED: _ClassVar[Doubt]
    DOUBT_WEAK_CALL: _ClassVar[Doubt]
    DOUBT_AIRPORT: _ClassVar[Doubt]
OPERATION_UNSPECIFIED: Operation
OPERATION_NONE: Operation
OPERATION_LANDING: Operation
OPERATION_TAKEOFF: Operation
DOUBT_UNSPECIFIED: Doubt
DOUBT_INFERRED: Doubt
DOUBT_UNFINISHED: Doubt
DOUBT_WEAK_CALL: Doubt
DOUBT_AIRPORT: Doubt

class AirfieldOperation(_message.Message):
    __slots__ = ("id", "kind", "channel", "time", "callsign", "runway", "touch_and_go", "doubts", "confirmed", "airport", "calls", "time_uncertainty")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    RUNWAY_FIELD_NUMBER: _ClassVar[int]
    TOUCH_AND_GO_FIELD_NUMBER: _ClassVar[int]
    DOUBTS_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    AIRPORT_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    TIME_UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: Operation
    channel: str
    time: _timestamp_pb2.Timestamp
    callsign: str
    runway: str
    touch_and_go: bool
    doubts: _containers.RepeatedScalarFieldContainer[Doubt]
    confirmed: bool
    airport: str
    calls: _containers.RepeatedCompositeFieldContainer[OperationCall]
    time_uncertainty: _duration_pb2.Duration
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[_Union[Operation, str]] = ..., channel: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., callsign: _Optional[str] = ..., runway: _Optional[str] = ..., touch_and_go: _Optional[bool] = ..., doubts: _Optional[_Iterable[_Union[Doubt, str]]] = ..., confirmed: _Optional[bool] = ..., airport: _Optional[str] = ..., calls: _Optional[_Iterable[_Union[OperationCall, _Mapping]]] = ..., time_uncertainty: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class OperationCall(_message.Message):
    __slots__ = ("event_id", "source", "start_time", "offset", "text", "time_uncertainty")
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    START_TIME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TIME_UNCERTAINTY_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    source: str
    start_time: _timestamp_pb2.Timestamp
    offset: _duration_pb2.Duration
    text: str
    time_uncertainty: _duration_pb2.Duration
    def __init__(self, event_id: _Optional[str] = ..., source: _Optional[str] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., offset: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., text: _Optional[str] = ..., time_uncertainty: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...
