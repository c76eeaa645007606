import datetime

from atcsense.v1 import instruction_pb2 as _instruction_pb2
from atcsense.v1 import operation_pb2 as _operation_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ItemKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ITEM_KIND_UNSPECIFIED: _ClassVar[ItemKind]
    ITEM_KIND_LEVEL: _ClassVar[ItemKind]
    ITEM_KIND_HEADING: _ClassVar[ItemKind]
    ITEM_KIND_SPEED: _ClassVar[ItemKind]
    ITEM_KIND_RUNWAY: _ClassVar[ItemKind]
    ITEM_KIND_SQUAWK: _ClassVar[ItemKind]
    ITEM_KIND_FREQUENCY: _ClassVar[ItemKind]
    ITEM_KIND_PRESSURE: _ClassVar[ItemKind]

class ItemStatus(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ITEM_STATUS_UNSPECIFIED: _ClassVar[ItemStatus]
    ITEM_STATUS_ISSUED: _ClassVar[ItemStatus]
    ITEM_STATUS_READ_BACK: _ClassVar[ItemStatus]
    ITEM_STATUS_DISPUTED: _ClassVar[ItemStatus]
    ITEM_STATUS_CANCELLED: _ClassVar[ItemStatus]
    ITEM_STATUS_DOUBTFUL: _ClassVar[ItemStatus]

class AlertKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ALERT_KIND_UNSPECIFIED: _ClassVar[AlertKind]
    ALERT_KIND_WRONG_VALUE: _ClassVar[AlertKind]
    ALERT_KIND_WRONG_AIRCRAFT: _ClassVar[AlertKind]
    ALERT_KIND_MISSING_READBACK: _ClassVar[AlertKind]
ITEM_KIND_UNSPECIFIED: ItemKind
ITEM_KIND_LEVEL: ItemKind
ITEM_KIND_HEADING: ItemKind
ITEM_KIND_SPEED: ItemKind
ITEM_KIND_RUNWAY: ItemKind
ITEM_KIND_SQUAWK: ItemKind
ITEM_KIND_FREQUENCY: ItemKind
ITEM_KIND_PRESSURE: ItemKind
ITEM_STATUS_UNSPECIFIED: ItemStatus
ITEM_STATUS_ISSUED: ItemStatus
ITEM_STATUS_READ_BACK: ItemStatus
ITEM_STATUS_DISPUTED: ItemStatus
ITEM_STATUS_CANCELLED: ItemStatus
ITEM_STATUS_DOUBTFUL: ItemStatus
ALERT_KIND_UNSPECIFIED: AlertKind
ALERT_KIND_WRONG_VALUE: AlertKind
ALERT_KIND_WRONG_AIRCRAFT: AlertKind
ALERT_KIND_MISSING_READBACK: AlertKind

class Clearance(_message.Message):
    __slots__ = ("callsign", "channel", "items", "conditional_items")
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    CONDITIONAL_ITEMS_FIELD_NUMBER: _ClassVar[int]
    callsign: str
    channel: str
    items: _containers.RepeatedCompositeFieldContainer[ClearanceItem]
    conditional_items: _containers.RepeatedCompositeFieldContainer[ClearanceItem]
    def __init__(self, callsign: _Optional[str] = ..., channel: _Optional[str] = ..., items: _Optional[_Iterable[_Union[ClearanceItem, _Mapping]]] = ..., conditional_items: _Optional[_Iterable[_Union[ClearanceItem, _Mapping]]] = ...) -> None: ...

class ClearanceItem(_message.Message):
    __slots__ = ("kind", "instruction", "status", "event_id", "time")
    KIND_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    kind: ItemKind
    instruction: _instruction_pb2.Instruction
    status: ItemStatus
    event_id: str
    time: _timestamp_pb2.Timestamp
    def __init__(self, kind: _Optional[_Union[ItemKind, str]] = ..., instruction: _Optional[_Union[_instruction_pb2.Instruction, _Mapping]] = ..., status: _Optional[_Union[ItemStatus, str]] = ..., event_id: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Alert(_message.Message):
    __slots__ = ("id", "kind", "callsign", "channel", "time", "instruction_event_id", "instruction", "readback_event_id", "readback", "readback_callsign")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTION_FIELD_NUMBER: _ClassVar[int]
    READBACK_EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    READBACK_FIELD_NUMBER: _ClassVar[int]
    READBACK_CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: AlertKind
    callsign: str
    channel: str
    time: _timestamp_pb2.Timestamp
    instruction_event_id: str
    instruction: _instruction_pb2.Instruction
    readback_event_id: str
    readback: _instruction_pb2.Instruction
    readback_callsign: str
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[_Union[AlertKind, str]] = ..., callsign: _Optional[str] = ..., channel: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., instruction_event_id: _Optional[str] = ..., instruction: _Optional[_Union[_instruction_pb2.Instruction, _Mapping]] = ..., readback_event_id: _Optional[str] = ..., readback: _Optional[_Union[_instruction_pb2.Instruction, _Mapping]] = ..., readback_callsign: _Optional[str] = ...) -> None: ...

class Update(_message.Message):
    __slots__ = ("clearance", "alert", "operation")
    CLEARANCE_FIELD_NUMBER: _ClassVar[int]
    ALERT_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    clearance: Clearance
    alert: Alert
    operation: _operation_pb2.AirfieldOperation
    def __init__(self, clearance: _Optional[_Union[Clearance, _Mapping]] = ..., alert: _Optional[_Union[Alert, _Mapping]] = ..., operation: _Optional[_Union[_operation_pb2.AirfieldOperation, _Mapping]] = ...) -> None: ...
