import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Position(_message.Message):
    __slots__ = ("latitude", "longitude")
    LATITUDE_FIELD_NUMBER: _ClassVar[int]
    LONGITUDE_FIELD_NUMBER: _ClassVar[int]
    latitude: float
    longitude: float
    def __init__(self, latitude: _Optional[float] = ..., longitude: _Optional[float] = ...) -> None: ...

class Flight(_message.Message):
    __slots__ = ("id", "callsign", "registration", "mode_s_address", "squawk", "aircraft_type", "position", "altitude_feet", "on_ground", "time", "valid_until", "departure", "destination", "route", "ended")
    ID_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    REGISTRATION_FIELD_NUMBER: _ClassVar[int]
    MODE_S_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    SQUAWK_FIELD_NUMBER: _ClassVar[int]
    AIRCRAFT_TYPE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    ALTITUDE_FEET_FIELD_NUMBER: _ClassVar[int]
    ON_GROUND_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    VALID_UNTIL_FIELD_NUMBER: _ClassVar[int]
    DEPARTURE_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    ROUTE_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    id: str
    callsign: str
    registration: str
    mode_s_address: str
    squawk: str
    aircraft_type: str
    position: Position
    altitude_feet: int
    on_ground: bool
    time: _timestamp_pb2.Timestamp
    valid_until: _timestamp_pb2.Timestamp
    departure: str
    destination: str
    route: _containers.RepeatedScalarFieldContainer[str]
    ended: bool
    def __init__(self, id: _Optional[str] = ..., callsign: _Optional[str] = ..., registration: _Optional[str] = ..., mode_s_address: _Optional[str] = ..., squawk: _Optional[str] = ..., aircraft_type: _Optional[str] = ..., position: _Optional[_Union[Position, _Mapping]] = ..., altitude_feet: _Optional[int] = ..., on_ground: _Optional[bool] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., valid_until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., departure: _Optional[str] = ..., destination: _Optional[str] = ..., route: _Optional[_Iterable[str]] = ..., ended: _Optional[bool] = ...) -> None: ...

class Context(_message.Message):
    __slots__ = ("flights", "waypoints", "units", "level_unit", "places", "runways", "frequencies_hz", "words", "incomplete")
    FLIGHTS_FIELD_NUMBER: _ClassVar[int]
    WAYPOINTS_FIELD_NUMBER: _ClassVar[int]
    UNITS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_UNIT_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    RUNWAYS_FIELD_NUMBER: _ClassVar[int]
    FREQUENCIES_HZ_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    INCOMPLETE_FIELD_NUMBER: _ClassVar[int]
    flights: _containers.RepeatedCompositeFieldContainer[Flight]
    waypoints: _containers.RepeatedScalarFieldContainer[str]
    units: _containers.RepeatedScalarFieldContainer[str]
    level_unit: str
    places: _containers.RepeatedScalarFieldContainer[str]
    runways: _containers.RepeatedScalarFieldContainer[str]
    frequencies_hz: _containers.RepeatedScalarFieldContainer[int]
    words: _containers.RepeatedCompositeFieldContainer[SiteWord]
    incomplete: bool
    def __init__(self, flights: _Optional[_Iterable[_Union[Flight, _Mapping]]] = ..., waypoints: _Optional[_Iterable[str]] = ..., units: _Optional[_Iterable[str]] = ..., level_unit: _Optional[str] = ..., places: _Optional[_Iterable[str]] = ..., runways: _Optional[_Iterable[str]] = ..., frequencies_hz: _Optional[_Iterable[int]] = ..., words: _Optional[_Iterable[_Union[SiteWord, _Mapping]]] = ..., incomplete: _Optional[bool] = ...) -> None: ...

class SiteWord(_message.Message):
    __slots__ = ("text", "pronunciation")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PRONUNCIATION_FIELD_NUMBER: _ClassVar[int]
    text: str
    pronunciation: str
    def __init__(self, text: _Optional[str] = ..., pronunciation: _Optional[str] = ...) -> None: ...
