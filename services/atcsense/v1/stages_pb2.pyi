import datetime

from atcsense.v1 import archive_pb2 as _archive_pb2
from atcsense.v1 import event_pb2 as _event_pb2
from atcsense.v1 import flight_pb2 as _flight_pb2
from atcsense.v1 import follow_pb2 as _follow_pb2
from atcsense.v1 import gateway_pb2 as _gateway_pb2
from atcsense.v1 import recognition_pb2 as _recognition_pb2
from atcsense.v1 import reports_pb2 as _reports_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Features(_message.Message):
    __slots__ = ("bands", "values")
    BANDS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    bands: int
    values: bytes
    def __init__(self, bands: _Optional[int] = ..., values: _Optional[bytes] = ...) -> None: ...

class ExtractRequest(_message.Message):
    __slots__ = ("samples",)
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    samples: bytes
    def __init__(self, samples: _Optional[bytes] = ...) -> None: ...

class ExtractResponse(_message.Message):
    __slots__ = ("features",)
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    features: Features
    def __init__(self, features: _Optional[_Union[Features, _Mapping]] = ...) -> None: ...

class DecodeRequest(_message.Message):
    __slots__ = ("features", "context")
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    features: Features
    context: _flight_pb2.Context
    def __init__(self, features: _Optional[_Union[Features, _Mapping]] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ...) -> None: ...

class DecodeResponse(_message.Message):
    __slots__ = ("recognition",)
    RECOGNITION_FIELD_NUMBER: _ClassVar[int]
    recognition: _recognition_pb2.Recognition
    def __init__(self, recognition: _Optional[_Union[_recognition_pb2.Recognition, _Mapping]] = ...) -> None: ...

class InterpretRequest(_message.Message):
    __slots__ = ("words", "level_unit")
    WORDS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_UNIT_FIELD_NUMBER: _ClassVar[int]
    words: _containers.RepeatedCompositeFieldContainer[_recognition_pb2.Word]
    level_unit: str
    def __init__(self, words: _Optional[_Iterable[_Union[_recognition_pb2.Word, _Mapping]]] = ..., level_unit: _Optional[str] = ...) -> None: ...

class InterpretResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ...) -> None: ...

class GetContextRequest(_message.Message):
    __slots__ = ("channel", "time")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    channel: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, channel: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetContextResponse(_message.Message):
    __slots__ = ("context",)
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    context: _flight_pb2.Context
    def __init__(self, context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ...) -> None: ...

class CorrectRequest(_message.Message):
    __slots__ = ("event", "context", "recognition")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    RECOGNITION_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    context: _flight_pb2.Context
    recognition: _recognition_pb2.Recognition
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ..., context: _Optional[_Union[_flight_pb2.Context, _Mapping]] = ..., recognition: _Optional[_Union[_recognition_pb2.Recognition, _Mapping]] = ...) -> None: ...

class CorrectResponse(_message.Message):
    __slots__ = ("event",)
    EVENT_FIELD_NUMBER: _ClassVar[int]
    event: _event_pb2.Event
    def __init__(self, event: _Optional[_Union[_event_pb2.Event, _Mapping]] = ...) -> None: ...

class AddFlightsRequest(_message.Message):
    __slots__ = ("reports",)
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    reports: _reports_pb2.FlightReports
    def __init__(self, reports: _Optional[_Union[_reports_pb2.FlightReports, _Mapping]] = ...) -> None: ...

class AddFlightsResponse(_message.Message):
    __slots__ = ("held",)
    HELD_FIELD_NUMBER: _ClassVar[int]
    held: bool
    def __init__(self, held: _Optional[bool] = ...) -> None: ...

class FollowRequest(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[_event_pb2.Event]
    def __init__(self, events: _Optional[_Iterable[_Union[_event_pb2.Event, _Mapping]]] = ...) -> None: ...

class FollowResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FindClearanceRequest(_message.Message):
    __slots__ = ("callsign",)
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    callsign: str
    def __init__(self, callsign: _Optional[str] = ...) -> None: ...

class FindClearanceResponse(_message.Message):
    __slots__ = ("clearance",)
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    clearance: _follow_pb2.Clearance
    def __init__(self, clearance: _Optional[_Union[_follow_pb2.Clearance, _Mapping]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("subscription",)
    SUBSCRIPTION_FIELD_NUMBER: _ClassVar[int]
    subscription: _gateway_pb2.SubscribeRequest
    def __init__(self, subscription: _Optional[_Union[_gateway_pb2.SubscribeRequest, _Mapping]] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("notice",)
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    notice: _gateway_pb2.Notice
    def __init__(self, notice: _Optional[_Union[_gateway_pb2.Notice, _Mapping]] = ...) -> None: ...

class FindEventsRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: _archive_pb2.SearchEventsRequest
    def __init__(self, query: _Optional[_Union[_archive_pb2.SearchEventsRequest, _Mapping]] = ...) -> None: ...

class FindEventsResponse(_message.Message):
    __slots__ = ("page",)
    PAGE_FIELD_NUMBER: _ClassVar[int]
    page: _archive_pb2.SearchEventsResponse
    def __init__(self, page: _Optional[_Union[_archive_pb2.SearchEventsResponse, _Mapping]] = ...) -> None: ...

class FindAudioRequest(_message.Message):
    __slots__ = ("event_id",)
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    event_id: str
    def __init__(self, event_id: _Optional[str] = ...) -> None: ...

class FindAudioResponse(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class FindPastClearanceRequest(_message.Message):
    __slots__ = ("callsign", "time")
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    callsign: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, callsign: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class FindPastClearanceResponse(_message.Message):
    __slots__ = ("clearance",)
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    clearance: _follow_pb2.Clearance
    def __init__(self, clearance: _Optional[_Union[_follow_pb2.Clearance, _Mapping]] = ...) -> None: ...

class JournalEntry(_message.Message):
    __slots__ = ("notices",)
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    notices: _containers.RepeatedCompositeFieldContainer[_gateway_pb2.Notice]
    def __init__(self, notices: _Optional[_Iterable[_Union[_gateway_pb2.Notice, _Mapping]]] = ...) -> None: ...
