"""Checks the replies to one controller's call against its instructions."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from atcsense.follow import clearances
from atcsense.follow.events import get_all_instructions, get_end_time, get_start_time, is_first_call, is_role_confident
from atcsense.follow.flight_registry import may_be_same_callsign
from atcsense.follow.readbacks import Verdict, compare_readback, is_complete, resolve_bare_pressure
from atcsense.v1 import follow_pb2 as pb
from atcsense.v1.event_pb2 import Callsign, Event
from atcsense.v1.follow_pb2 import Alert
from atcsense.v1.instruction_pb2 import INTENT_CANCEL, INTENT_NEGATIVE, INTENT_TAXI, Instruction

READBACK_TIMEOUT_SECONDS = 20
"""How long after an instruction ends its readback may begin."""

_MIN_POOL_CALLSIGN_CONFIDENCE = 0.5
_MIN_UNLISTED_CALLSIGN_CONFIDENCE = 0.95


class StatusChange(NamedTuple):
    """A new status for the item that `instruction` set in the event `event_id`."""

    callsign: str
    event_id: str
    instruction: Instruction
    status: pb.ItemStatus


@dataclass(eq=False)
class Exchange:
    """A controller's call that awaits its readback.

    An exchange neither reads nor writes a clearance, so its results depend only on the events of its channel.
    """

    event: Event
    callsign: str
    """The addressed flight. Empty if its callsign was not recognised."""
    pending_instructions: list[Instruction]
    is_answered: bool = False
    is_interrupted: bool = False
    """Whether the controller has transmitted again."""
    may_be_amended: bool = False
    """Whether a later transmission of the controller may have had unrecognised instructions for this flight."""

    @property
    def deadline(self) -> float:
        """The latest time at which the readback may start, on the clock of `get_start_time`."""
        return get_end_time(self.event) + READBACK_TIMEOUT_SECONDS

    def copy(self) -> Self:
        """Return a copy with a separate list of pending instructions."""
        return replace(self, pending_instructions=list(self.pending_instructions))

    def names_another_aircraft(self, event: Event) -> bool:
        """Return whether both callsigns are confident, and neither is an abbreviated or garbled form of the other."""
        addressee = self.event.callsign
        if not (_is_confident(event.callsign) and _is_confident(addressee)):
            return False
        if event.callsign.in_pool and addressee.in_pool:
            return event.callsign.icao != addressee.icao
        return not may_be_same_callsign(event.callsign, addressee)

    def record_controller_call(self, event: Event, is_same_flight: bool) -> None:
        """Apply a later call of the controller. Instructions that `event` replaces or cancels are no longer pending."""
        self.is_interrupted = True
        if not is_same_flight:
            self.may_be_amended |= not self.names_another_aircraft(event)
            return
        self.may_be_amended |= not event.instructions
        new_instructions = get_all_instructions(event)
        if any(instruction.intent == INTENT_CANCEL for instruction in new_instructions):
            self.pending_instructions = []
            return
        replaced_keys = set(map(clearances.get_readback_key, new_instructions))
        self.pending_instructions = [
            instruction
            for instruction in self.pending_instructions
            if clearances.get_readback_key(instruction) not in replaced_keys
        ]

    def check_readback(self, reply: Event, is_identified: bool) -> Iterator[Alert | StatusChange]:
        """Yield the status changes and alerts that `reply` causes, and mark the exchange as answered.

        `is_identified` means that `reply` is certainly from this flight. Without it, `reply` disputes nothing.
        """
        self.is_answered = True
        is_trusted = is_identified and is_role_confident(reply) and not self.may_be_amended
        is_refused = is_identified and any(readback.intent == INTENT_NEGATIVE for readback in reply.instructions)
        for instruction in list(self.pending_instructions):
            verdicts = self._compute_verdicts(instruction, reply)
            if Verdict.SAME in verdicts:
                self.pending_instructions.remove(instruction)
                if is_complete(instruction, verdicts[Verdict.SAME]):
                    yield self._build_status_change(instruction, pb.ITEM_STATUS_READ_BACK)
            elif Verdict.DIFFERENT in verdicts and is_trusted:
                yield self._build_status_change(instruction, pb.ITEM_STATUS_DISPUTED)
                yield self._build_alert(pb.ALERT_KIND_WRONG_VALUE, instruction, reply, verdicts[Verdict.DIFFERENT])
            elif is_refused:
                yield self._build_status_change(instruction, pb.ITEM_STATUS_DISPUTED)
            elif verdicts.keys() - {Verdict.UNRELATED}:
                yield self._build_status_change(instruction, pb.ITEM_STATUS_DOUBTFUL)

    def check_other_aircraft(
        self, reply: Event, replier_instructions: Sequence[Instruction]
    ) -> Iterator[Alert | StatusChange]:
        """Yield a status change and an alert if `reply`, which is from another flight, reads an instruction back.

        `replier_instructions` are those that the replying flight was given, or has reported, on this channel.
        """
        replier_codes = {instruction.code for instruction in replier_instructions}
        replier_kinds = {clearances.get_item_kind(instruction) for instruction in replier_instructions}
        for instruction in self.pending_instructions:
            if instruction.intent == INTENT_TAXI:  # many aircraft taxi to the same runway
                continue
            verdicts = self._compute_verdicts(instruction, reply)
            readback = verdicts.get(Verdict.SAME) or verdicts.get(Verdict.POSSIBLY_SAME)
            # If the replying flight has no instruction of this kind, even a garbled value is a readback of this one.
            if (
                reply.callsign.in_pool
                and not is_first_call(reply)
                and clearances.get_item_kind(instruction) not in replier_kinds
            ):
                readback = readback or verdicts.get(Verdict.DIFFERENT) or verdicts.get(Verdict.UNCLEAR)
            # The pilot may be repeating their own clearance, or quoting the pressure as part of a longer report.
            if readback is None or readback.code in replier_codes:
                continue
            is_pressure = clearances.get_item_kind(instruction) == pb.ITEM_KIND_PRESSURE
            if is_pressure and (len(reply.instructions) > 1 or reply.HasField("unit")):
                continue
            if is_role_confident(reply) and is_complete(instruction, readback):
                self.is_answered = True
                yield self._build_status_change(instruction, pb.ITEM_STATUS_DISPUTED)
                yield self._build_alert(pb.ALERT_KIND_WRONG_AIRCRAFT, instruction, reply, readback)
                return

    def check_missing_readback(self) -> Iterator[Alert]:
        """Yield an alert if a confident instruction to a known flight has had no reply."""
        confident_instructions = [
            instruction for instruction in self.pending_instructions if instruction in self.event.instructions
        ]
        if confident_instructions and self.callsign and not self.is_answered:
            yield self._build_alert(pb.ALERT_KIND_MISSING_READBACK, confident_instructions[0])

    def _compute_verdicts(self, instruction: Instruction, reply: Event) -> dict[Verdict, Instruction]:
        """Return, for each verdict, the last instruction in `reply` that gets it against `instruction`."""
        other_instructions = [other for other in self.event.instructions if other != instruction]
        verdicts = {}
        for readback in (*reply.uncertain_instructions, *reply.instructions):
            resolved_readback = resolve_bare_pressure(instruction, readback, reply)
            verdict = compare_readback(instruction, resolved_readback)
            # If two levels were given, a readback of the second is not a wrong readback of the first.
            if verdict is Verdict.SAME or all(
                compare_readback(other, resolve_bare_pressure(other, readback, reply)) is not Verdict.SAME
                for other in other_instructions
            ):
                verdicts[verdict] = resolved_readback
        return verdicts

    def _build_status_change(self, instruction: Instruction, status: pb.ItemStatus) -> StatusChange:
        return StatusChange(self.callsign, self.event.id, instruction, status)

    def _build_alert(
        self,
        kind: pb.AlertKind,
        instruction: Instruction,
        reply: Event | None = None,
        readback: Instruction | None = None,
    ) -> Alert:
        reply_id = reply.id if reply else ""
        reply_callsign = reply.callsign.icao if reply else ""
        key = f"{kind}\n{self.event.id}\n{instruction.code}\n{reply_id}"
        alert = Alert(
            id=hashlib.sha256(key.encode()).hexdigest()[:20],
            kind=kind,
            callsign=self.callsign or reply_callsign,
            channel=self.event.channel or self.event.source,
            instruction_event_id=self.event.id,
            instruction=instruction,
            readback_event_id=reply_id,
            readback=readback,
            readback_callsign=reply_callsign,
        )
        if self.event.HasField("start_time"):
            time = get_start_time(reply) if reply else self.deadline
            alert.time.FromMilliseconds(round(1000 * time) - self.event.clock_skew.ToMilliseconds())
        return alert


def _is_confident(callsign: Callsign) -> bool:
    """A callsign that surveillance does not confirm needs a higher confidence, since it is often badly garbled."""
    min_confidence = _MIN_POOL_CALLSIGN_CONFIDENCE if callsign.in_pool else _MIN_UNLISTED_CALLSIGN_CONFIDENCE
    return len(callsign.icao) > 2 and (not callsign.HasField("confidence") or callsign.confidence >= min_confidence)
