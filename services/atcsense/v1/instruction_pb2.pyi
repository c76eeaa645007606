from atcsense.v1 import flight_pb2 as _flight_pb2
from atcsense.v1 import recognition_pb2 as _recognition_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SpeechAct(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SPEECH_ACT_UNSPECIFIED: _ClassVar[SpeechAct]
    SPEECH_ACT_COMMAND: _ClassVar[SpeechAct]
    SPEECH_ACT_READBACK: _ClassVar[SpeechAct]
    SPEECH_ACT_REPORT: _ClassVar[SpeechAct]
    SPEECH_ACT_QUESTION: _ClassVar[SpeechAct]
    SPEECH_ACT_DENIAL: _ClassVar[SpeechAct]
    SPEECH_ACT_OTHER_TRAFFIC: _ClassVar[SpeechAct]
    SPEECH_ACT_PLAN: _ClassVar[SpeechAct]
    SPEECH_ACT_WITHDRAWN: _ClassVar[SpeechAct]

class UncertaintyReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    UNCERTAINTY_REASON_UNSPECIFIED: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_LOST_AUDIO: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_OVERLAP: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_UNKNOWN_RUNWAY: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_CONTRADICTS_TRACK: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_NO_ANCHOR: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_UNEXPLAINED_WORDS: _ClassVar[UncertaintyReason]
    UNCERTAINTY_REASON_OTHER_ADDRESSEE: _ClassVar[UncertaintyReason]

class Unit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    UNIT_UNSPECIFIED: _ClassVar[Unit]
    UNIT_FLIGHT_LEVEL: _ClassVar[Unit]
    UNIT_FEET: _ClassVar[Unit]
    UNIT_METRES: _ClassVar[Unit]
    UNIT_DEGREES: _ClassVar[Unit]
    UNIT_KNOTS: _ClassVar[Unit]
    UNIT_MACH: _ClassVar[Unit]
    UNIT_FEET_PER_MINUTE: _ClassVar[Unit]
    UNIT_METRES_PER_SECOND: _ClassVar[Unit]
    UNIT_MEGAHERTZ: _ClassVar[Unit]
    UNIT_HECTOPASCALS: _ClassVar[Unit]
    UNIT_INCHES_OF_MERCURY: _ClassVar[Unit]
    UNIT_NAUTICAL_MILES: _ClassVar[Unit]
    UNIT_KILOMETRES: _ClassVar[Unit]

class Qualifier(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QUALIFIER_UNSPECIFIED: _ClassVar[Qualifier]
    QUALIFIER_AT_LEAST: _ClassVar[Qualifier]
    QUALIFIER_AT_MOST: _ClassVar[Qualifier]

class ConditionKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONDITION_KIND_UNSPECIFIED: _ClassVar[ConditionKind]
    CONDITION_KIND_UNTIL: _ClassVar[ConditionKind]
    CONDITION_KIND_WHEN: _ClassVar[ConditionKind]
    CONDITION_KIND_AFTER: _ClassVar[ConditionKind]
    CONDITION_KIND_BEHIND: _ClassVar[ConditionKind]

class Direction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DIRECTION_UNSPECIFIED: _ClassVar[Direction]
    DIRECTION_LEFT: _ClassVar[Direction]
    DIRECTION_RIGHT: _ClassVar[Direction]

class Intent(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INTENT_UNSPECIFIED: _ClassVar[Intent]
    INTENT_CLIMB: _ClassVar[Intent]
    INTENT_DESCEND: _ClassVar[Intent]
    INTENT_ALTITUDE: _ClassVar[Intent]
    INTENT_VERTICAL_RATE: _ClassVar[Intent]
    INTENT_HEADING: _ClassVar[Intent]
    INTENT_TURN: _ClassVar[Intent]
    INTENT_MAINTAIN_HEADING: _ClassVar[Intent]
    INTENT_DIRECT_TO: _ClassVar[Intent]
    INTENT_OWN_NAVIGATION: _ClassVar[Intent]
    INTENT_HOLD: _ClassVar[Intent]
    INTENT_OFFSET: _ClassVar[Intent]
    INTENT_SPEED: _ClassVar[Intent]
    INTENT_NO_SPEED_RESTRICTION: _ClassVar[Intent]
    INTENT_CONTACT: _ClassVar[Intent]
    INTENT_FREQUENCY: _ClassVar[Intent]
    INTENT_LEAVE_FREQUENCY: _ClassVar[Intent]
    INTENT_SQUAWK: _ClassVar[Intent]
    INTENT_RADAR_CONTACT: _ClassVar[Intent]
    INTENT_RADAR_TERMINATED: _ClassVar[Intent]
    INTENT_QNH: _ClassVar[Intent]
    INTENT_CLEARED_TO: _ClassVar[Intent]
    INTENT_CLEARED_APPROACH: _ClassVar[Intent]
    INTENT_CONTINUE_APPROACH: _ClassVar[Intent]
    INTENT_CLEARED_LAND: _ClassVar[Intent]
    INTENT_CLEARED_OPTION: _ClassVar[Intent]
    INTENT_GO_AROUND: _ClassVar[Intent]
    INTENT_LINE_UP: _ClassVar[Intent]
    INTENT_CLEARED_TAKEOFF: _ClassVar[Intent]
    INTENT_CROSS: _ClassVar[Intent]
    INTENT_HOLD_SHORT: _ClassVar[Intent]
    INTENT_HOLD_POSITION: _ClassVar[Intent]
    INTENT_TAXI: _ClassVar[Intent]
    INTENT_BACKTRACK: _ClassVar[Intent]
    INTENT_VACATE: _ClassVar[Intent]
    INTENT_PUSHBACK: _ClassVar[Intent]
    INTENT_STARTUP: _ClassVar[Intent]
    INTENT_JOIN: _ClassVar[Intent]
    INTENT_SEQUENCE: _ClassVar[Intent]
    INTENT_REPORT: _ClassVar[Intent]
    INTENT_WIND: _ClassVar[Intent]
    INTENT_TRAFFIC: _ClassVar[Intent]
    INTENT_ATIS: _ClassVar[Intent]
    INTENT_EXPECT: _ClassVar[Intent]
    INTENT_POSITION: _ClassVar[Intent]
    INTENT_REQUEST: _ClassVar[Intent]
    INTENT_READY: _ClassVar[Intent]
    INTENT_CANCEL: _ClassVar[Intent]
    INTENT_AFFIRM: _ClassVar[Intent]
    INTENT_NEGATIVE: _ClassVar[Intent]
    INTENT_SAY_AGAIN: _ClassVar[Intent]
    INTENT_STAND_BY: _ClassVar[Intent]
    INTENT_GO_AHEAD: _ClassVar[Intent]
    INTENT_EMERGENCY: _ClassVar[Intent]
    INTENT_ENTER_AREA: _ClassVar[Intent]
    INTENT_LEAVE_AREA: _ClassVar[Intent]
    INTENT_QFE: _ClassVar[Intent]
SPEECH_ACT_UNSPECIFIED: SpeechAct
SPEECH_ACT_COMMAND: SpeechAct
SPEECH_ACT_READBACK: SpeechAct
SPEECH_ACT_REPORT: SpeechAct
SPEECH_ACT_QUESTION: SpeechAct
SPEECH_ACT_DENIAL: SpeechAct
SPEECH_ACT_OTHER_TRAFFIC: SpeechAct
SPEECH_ACT_PLAN: SpeechAct
SPEECH_ACT_WITHDRAWN: SpeechAct
UNCERTAINTY_REASON_UNSPECIFIED: UncertaintyReason
UNCERTAINTY_REASON_LOST_AUDIO: UncertaintyReason
UNCERTAINTY_REASON_OVERLAP: UncertaintyReason
UNCERTAINTY_REASON_UNKNOWN_RUNWAY: UncertaintyReason
UNCERTAINTY_REASON_CONTRADICTS_TRACK: UncertaintyReason
UNCERTAINTY_REASON_NO_ANCHOR: UncertaintyReason
UNCERTAINTY_REASON_UNEXPLAINED_WORDS: UncertaintyReason
UNCERTAINTY_REASON_OTHER_ADDRESSEE: UncertaintyReason
UNIT_UNSPECIFIED: Unit
UNIT_FLIGHT_LEVEL: Unit
UNIT_FEET: Unit
UNIT_METRES: Unit
UNIT_DEGREES: Unit
UNIT_KNOTS: Unit
UNIT_MACH: Unit
UNIT_FEET_PER_MINUTE: Unit
UNIT_METRES_PER_SECOND: Unit
UNIT_MEGAHERTZ: Unit
UNIT_HECTOPASCALS: Unit
UNIT_INCHES_OF_MERCURY: Unit
UNIT_NAUTICAL_MILES: Unit
UNIT_KILOMETRES: Unit
QUALIFIER_UNSPECIFIED: Qualifier
QUALIFIER_AT_LEAST: Qualifier
QUALIFIER_AT_MOST: Qualifier
CONDITION_KIND_UNSPECIFIED: ConditionKind
CONDITION_KIND_UNTIL: ConditionKind
CONDITION_KIND_WHEN: ConditionKind
CONDITION_KIND_AFTER: ConditionKind
CONDITION_KIND_BEHIND: ConditionKind
DIRECTION_UNSPECIFIED: Direction
DIRECTION_LEFT: Direction
DIRECTION_RIGHT: Direction
INTENT_UNSPECIFIED: Intent
INTENT_CLIMB: Intent
INTENT_DESCEND: Intent
INTENT_ALTITUDE: Intent
INTENT_VERTICAL_RATE: Intent
INTENT_HEADING: Intent
INTENT_TURN: Intent
INTENT_MAINTAIN_HEADING: Intent
INTENT_DIRECT_TO: Intent
INTENT_OWN_NAVIGATION: Intent
INTENT_HOLD: Intent
INTENT_OFFSET: Intent
INTENT_SPEED: Intent
INTENT_NO_SPEED_RESTRICTION: Intent
INTENT_CONTACT: Intent
INTENT_FREQUENCY: Intent
INTENT_LEAVE_FREQUENCY: Intent
INTENT_SQUAWK: Intent
INTENT_RADAR_CONTACT: Intent
INTENT_RADAR_TERMINATED: Intent
INTENT_QNH: Intent
INTENT_CLEARED_TO: Intent
INTENT_CLEARED_APPROACH: Intent
INTENT_CONTINUE_APPROACH: Intent
INTENT_CLEARED_LAND: Intent
INTENT_CLEARED_OPTION: Intent
INTENT_GO_AROUND: Intent
INTENT_LINE_UP: Intent
INTENT_CLEARED_TAKEOFF: Intent
INTENT_CROSS: Intent
INTENT_HOLD_SHORT: Intent
INTENT_HOLD_POSITION: Intent
INTENT_TAXI: Intent
INTENT_BACKTRACK: Intent
INTENT_VACATE: Intent
INTENT_PUSHBACK: Intent
INTENT_STARTUP: Intent
INTENT_JOIN: Intent
INTENT_SEQUENCE: Intent
INTENT_REPORT: Intent
INTENT_WIND: Intent
INTENT_TRAFFIC: Intent
INTENT_ATIS: Intent
INTENT_EXPECT: Intent
INTENT_POSITION: Intent
INTENT_REQUEST: Intent
INTENT_READY: Intent
INTENT_CANCEL: Intent
INTENT_AFFIRM: Intent
INTENT_NEGATIVE: Intent
INTENT_SAY_AGAIN: Intent
INTENT_STAND_BY: Intent
INTENT_GO_AHEAD: Intent
INTENT_EMERGENCY: Intent
INTENT_ENTER_AREA: Intent
INTENT_LEAVE_AREA: Intent
INTENT_QFE: Intent

class Instruction(_message.Message):
    __slots__ = ("intent", "code", "first_word", "end_word", "confidence", "alternatives", "value", "qualifier", "conditions", "direction", "runway", "fix", "position", "squawk", "leg", "atis", "approach_type", "procedure", "taxi_route", "station", "area", "wind_speed", "slots", "uncertainty_reasons", "speech_act", "callsign")
    INTENT_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    FIRST_WORD_FIELD_NUMBER: _ClassVar[int]
    END_WORD_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    ALTERNATIVES_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    QUALIFIER_FIELD_NUMBER: _ClassVar[int]
    CONDITIONS_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    RUNWAY_FIELD_NUMBER: _ClassVar[int]
    FIX_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    SQUAWK_FIELD_NUMBER: _ClassVar[int]
    LEG_FIELD_NUMBER: _ClassVar[int]
    ATIS_FIELD_NUMBER: _ClassVar[int]
    APPROACH_TYPE_FIELD_NUMBER: _ClassVar[int]
    PROCEDURE_FIELD_NUMBER: _ClassVar[int]
    TAXI_ROUTE_FIELD_NUMBER: _ClassVar[int]
    STATION_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    WIND_SPEED_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    UNCERTAINTY_REASONS_FIELD_NUMBER: _ClassVar[int]
    SPEECH_ACT_FIELD_NUMBER: _ClassVar[int]
    CALLSIGN_FIELD_NUMBER: _ClassVar[int]
    intent: Intent
    code: str
    first_word: int
    end_word: int
    confidence: float
    alternatives: _containers.RepeatedCompositeFieldContainer[_recognition_pb2.Alternative]
    value: Quantity
    qualifier: Qualifier
    conditions: _containers.RepeatedCompositeFieldContainer[Condition]
    direction: Direction
    runway: str
    fix: str
    position: _flight_pb2.Position
    squawk: str
    leg: str
    atis: str
    approach_type: str
    procedure: str
    taxi_route: _containers.RepeatedScalarFieldContainer[str]
    station: str
    area: str
    wind_speed: Quantity
    slots: _containers.RepeatedCompositeFieldContainer[Slot]
    uncertainty_reasons: _containers.RepeatedScalarFieldContainer[UncertaintyReason]
    speech_act: SpeechAct
    callsign: str
    def __init__(self, intent: _Optional[_Union[Intent, str]] = ..., code: _Optional[str] = ..., first_word: _Optional[int] = ..., end_word: _Optional[int] = ..., confidence: _Optional[float] = ..., alternatives: _Optional[_Iterable[_Union[_recognition_pb2.Alternative, _Mapping]]] = ..., value: _Optional[_Union[Quantity, _Mapping]] = ..., qualifier: _Optional[_Union[Qualifier, str]] = ..., conditions: _Optional[_Iterable[_Union[Condition, _Mapping]]] = ..., direction: _Optional[_Union[Direction, str]] = ..., runway: _Optional[str] = ..., fix: _Optional[str] = ..., position: _Optional[_Union[_flight_pb2.Position, _Mapping]] = ..., squawk: _Optional[str] = ..., leg: _Optional[str] = ..., atis: _Optional[str] = ..., approach_type: _Optional[str] = ..., procedure: _Optional[str] = ..., taxi_route: _Optional[_Iterable[str]] = ..., station: _Optional[str] = ..., area: _Optional[str] = ..., wind_speed: _Optional[_Union[Quantity, _Mapping]] = ..., slots: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., uncertainty_reasons: _Optional[_Iterable[_Union[UncertaintyReason, str]]] = ..., speech_act: _Optional[_Union[SpeechAct, str]] = ..., callsign: _Optional[str] = ...) -> None: ...

class Quantity(_message.Message):
    __slots__ = ("amount", "unit", "unit_inferred")
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    UNIT_FIELD_NUMBER: _ClassVar[int]
    UNIT_INFERRED_FIELD_NUMBER: _ClassVar[int]
    amount: float
    unit: Unit
    unit_inferred: bool
    def __init__(self, amount: _Optional[float] = ..., unit: _Optional[_Union[Unit, str]] = ..., unit_inferred: _Optional[bool] = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("kind", "text")
    KIND_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    kind: ConditionKind
    text: str
    def __init__(self, kind: _Optional[_Union[ConditionKind, str]] = ..., text: _Optional[str] = ...) -> None: ...

class Slot(_message.Message):
    __slots__ = ("name", "text")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    name: str
    text: str
    def __init__(self, name: _Optional[str] = ..., text: _Optional[str] = ...) -> None: ...
