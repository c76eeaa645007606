"""Converts a search result to a row of an exported transcript."""

from typing import NamedTuple

from atcsense.cli.formatting import ROLE_LABELS, describe_alert, describe_instruction
from atcsense.core.types import to_seconds
from atcsense.follow.events import is_role_confident
from atcsense.v1 import archive_pb2
from atcsense.v1.archive_pb2 import SearchResult
from atcsense.v1.event_pb2 import Event

INFERENCE_NOTES = {
    archive_pb2.CALLSIGN_MATCH_INFERRED_SHORT_FORM: "inferred from a short form of the callsign",
    archive_pb2.CALLSIGN_MATCH_INFERRED_REPLY: "inferred as a reply with no callsign",
}


class TranscriptRow(NamedTuple):
    """One transmission. The field names are the columns of the CSV file."""

    number: int
    time_utc: str
    duration_seconds: float | None
    channel: str
    speaker: str
    callsign: str
    inferred: str
    transcript: str
    instructions: str
    uncertain_instructions: str
    alerts: str
    notes: str
    audio_file: str
    event_id: str
    model: str


def build_row(number: int, result: SearchResult, audio_file: str) -> TranscriptRow:
    """Return the row for `result`. `audio_file` is empty if the event has no audio."""
    event = result.event
    notes = _describe_caveats(event)
    if not audio_file:
        notes.append("no audio in the archive")
    speaker = ROLE_LABELS.get(event.role, "unknown")
    return TranscriptRow(
        number=number,
        time_utc=f"{result.time.ToDatetime().isoformat(timespec='milliseconds')}Z",
        duration_seconds=round(to_seconds(event.duration), 2) if event.HasField("duration") else None,
        channel=event.channel or event.source,
        speaker=speaker if is_role_confident(event) else f"{speaker}?",
        callsign=event.callsign.icao,
        inferred=INFERENCE_NOTES.get(result.callsign_match, ""),
        transcript=event.verbatim_text or event.text,
        instructions="; ".join(map(describe_instruction, event.instructions)),
        uncertain_instructions="; ".join(map(describe_instruction, event.uncertain_instructions)),
        alerts="; ".join(describe_alerts(result)),
        notes="; ".join(notes),
        audio_file=audio_file,
        event_id=event.id,
        model=event.bundle,
    )


def describe_alerts(result: SearchResult) -> list[str]:
    """Return one line for each alert of `result`."""
    return list(map(describe_alert, result.alerts))


def _describe_caveats(event: Event) -> list[str]:
    """Return what limits the reliability of the time, the callsign and the words of `event`."""
    notes = []
    if not event.HasField("start_time"):
        notes.append("the time is that of arrival at the server")
    if event.HasField("time_uncertainty"):
        notes.append(f"began up to {event.time_uncertainty.ToSeconds()} s after this time")
    if event.HasField("clock_skew"):
        notes.append(f"time corrected for a clock skew of {event.clock_skew.ToSeconds():+} s")
    callsign = event.callsign
    if callsign.heard_icao and callsign.heard_icao != callsign.icao:
        notes.append(f"callsign recognised as {callsign.heard_icao} ({callsign.heard}), and matched to {callsign.icao}")
        if not event.verbatim_text:  # an event that version 0.1.0 wrote to Kafka
            notes.append("the transcript may contain the matched callsign instead of the recognised words")
    if event.overlapped:
        notes.append("two stations transmitted at once")
    if event.HasField("lost_audio"):
        notes.append(f"{to_seconds(event.lost_audio):.2f} s of audio were lost")
    return notes
