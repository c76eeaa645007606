"""Derives each instruction's speech act from its intent and the speaker's role."""

from atcsense.v1 import instruction_pb2 as pb
from atcsense.v1.event_pb2 import ROLE_PILOT, Event

# Every other intent is a command from a controller, and a readback from a pilot.
_INTENT_NAMES_BY_SPEECH_ACT = {
    pb.SPEECH_ACT_REPORT: "POSITION READY WIND ATIS EMERGENCY RADAR_CONTACT RADAR_TERMINATED",
    pb.SPEECH_ACT_QUESTION: "REQUEST SAY_AGAIN",
    pb.SPEECH_ACT_DENIAL: "NEGATIVE",
    pb.SPEECH_ACT_OTHER_TRAFFIC: "TRAFFIC",
    pb.SPEECH_ACT_PLAN: "EXPECT",
    pb.SPEECH_ACT_UNSPECIFIED: "AFFIRM STAND_BY GO_AHEAD",
}
_SPEECH_ACT_BY_INTENT = {
    pb.Intent.Value(f"INTENT_{name}"): speech_act
    for speech_act, names in _INTENT_NAMES_BY_SPEECH_ACT.items()
    for name in names.split()
}


def assign_speech_acts(event: Event) -> None:
    """Set the speech act of each trusted or uncertain instruction of `event`. Call it again if the role changes."""
    clearance_act = pb.SPEECH_ACT_READBACK if event.role == ROLE_PILOT else pb.SPEECH_ACT_COMMAND
    for instruction in [*event.instructions, *event.uncertain_instructions]:
        instruction.speech_act = _SPEECH_ACT_BY_INTENT.get(instruction.intent, clearance_act)
