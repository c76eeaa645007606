import datetime

from atcsense.v1 import flight_pb2 as _flight_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FlightReports(_message.Message):
    __slots__ = ("flights", "feed", "feed_up_at", "feed_ended")
    FLIGHTS_FIELD_NUMBER: _ClassVar[int]
    FEED_FIELD_NUMBER: _ClassVar[int]
    FEED_UP_AT_FIELD_NUMBER: _ClassVar[int]
    FEED_ENDED_FIELD_NUMBER: _ClassVar[int]
    flights: _containers.RepeatedCompositeFieldContainer[_flight_pb2.Flight]
    feed: str
    feed_up_at: _timestamp_pb2.Timestamp
    feed_ended: bool
    def __init__(self, flights: _Optional[_Iterable[_Union[_flight_pb2.Flight, _Mapping]]] = ..., feed: _Optional[str] = ..., feed_up_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., feed_ended: _Optional[bool] = ...) -> None: ...
