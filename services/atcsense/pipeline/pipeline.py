"""The path of one transmission, from its audio or its text to an event."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from atcsense.audio.dropouts import add_dropouts
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.overlap import compute_min_phrase_confidence, has_overlap
from atcsense.audio.transmissions import compute_id, decode_audio
from atcsense.core.types import to_seconds
from atcsense.errors import InputError, UnavailableError
from atcsense.flights.correction import EventCorrector
from atcsense.flights.plausibility import mark_implausible_instructions
from atcsense.flights.static_context import CONTEXT_LIST_FIELDS
from atcsense.flights.time_span import get_context_during
from atcsense.follow.operations.classifier import OperationClassifier
from atcsense.phraseology.callsigns import get_flight_identifiers
from atcsense.phraseology.text import verbalise_with_punctuation
from atcsense.recognition.protocol import FeatureStage, RecognitionStage
from atcsense.understanding.addressees import update_addressees
from atcsense.understanding.speech_acts import assign_speech_acts
from atcsense.understanding.trust import apply_trust_rules
from atcsense.understanding.understander import UnderstandingStage
from atcsense.v1 import event_pb2
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.recognition_pb2 import CandidateScore, Recognition, Word
from atcsense.v1.transmission_pb2 import Transmission

MAX_TEXT_CHARACTERS = 5000


@dataclass(frozen=True)
class Pipeline:
    """Runs the stages in order. Each stage may be local or remote.

    The recognition stage is an argument of `process_audio`, so that text-only use never loads it. If the correction
    stage is unavailable, the event is marked `uncorrected`. The errors of the other stages propagate.
    """

    features: FeatureStage
    understanding: UnderstandingStage
    correction: EventCorrector
    operations: OperationClassifier
    bundle_label: str

    def process_audio(
        self, recognition_stage: RecognitionStage, transmission: Transmission, extra_context: Context | None = None
    ) -> Event:
        """Return the event for the audio of `transmission`. `extra_context` adds flights and names to its context."""
        samples = decode_audio(transmission.audio)
        context = self._get_context(transmission, extra_context)
        features = self.features.extract(samples)
        recognition = recognition_stage.recognise(features, context)

        event = self.understanding.understand(recognition.words, context.level_unit)
        event = self._correct_event(event, context, recognition.candidates)
        if revised_words := _get_revised_words(event, recognition, context):
            event = self._understand_revised_words(event, revised_words, context)

        event.duration.FromNanoseconds(len(samples) * 10**9 // SAMPLE_RATE)
        self.operations.classify(event, samples)
        self._add_metadata(event, transmission, transmission.audio)
        if recognition.acoustic_variant:
            event.bundle += f"+{recognition.acoustic_variant}"

        add_dropouts(event, samples)
        event.overlapped |= bool(event.words) and has_overlap(samples, compute_min_phrase_confidence(event.words))
        update_addressees(event)
        mark_implausible_instructions(event)
        apply_trust_rules(event, context.runways)
        return event

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for `text`. `metadata` gives its time and channel, and has no audio.

        Raises InputError if `text` is longer than MAX_TEXT_CHARACTERS.
        """
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"the text is over the limit of {MAX_TEXT_CHARACTERS} characters for one transmission")
        words = [Word(text=word.text, punctuation=word.punctuation) for word in verbalise_with_punctuation(text)]
        context = self._get_context(metadata, extra_context)

        event = self.understanding.understand(words, context.level_unit)
        event = self._correct_event(event, context, candidates=None)

        self.operations.classify(event, None)
        self._add_metadata(event, metadata, text.encode(errors="replace"))
        update_addressees(event)
        mark_implausible_instructions(event)
        apply_trust_rules(event, context.runways)
        return event

    def _get_context(self, transmission: Transmission, extra_context: Context | None) -> Context:
        """Return the flights and names for the channel and time of `transmission`, merged with `extra_context`."""
        start_time = to_seconds(transmission.start_time) if transmission.HasField("start_time") else None
        uncertainty_seconds = to_seconds(transmission.time_uncertainty)
        try:
            context = get_context_during(self.correction, transmission.channel, start_time, uncertainty_seconds)
        except UnavailableError:
            context = Context(incomplete=True)
        if extra_context is not None:
            _merge_context(context, extra_context)
        return context

    def _correct_event(self, event: Event, context: Context, candidates: Sequence[CandidateScore] | None) -> Event:
        try:
            event = self.correction.correct(event, context, candidates)
            event.uncorrected = context.incomplete
        except UnavailableError:
            event.uncorrected = True
        return event

    def _understand_revised_words(self, event: Event, words: Sequence[Word], context: Context) -> Event:
        """Return a new event for `words`, with the corrected callsign of `event`."""
        revised_event = self.understanding.understand(words, context.level_unit)
        revised_event.ClearField("callsign")
        revised_event = self._correct_event(revised_event, context, candidates=None)
        revised_event.callsign.CopyFrom(event.callsign)
        revised_event.verbatim_text = event.verbatim_text
        return revised_event

    def _add_metadata(self, event: Event, transmission: Transmission, content: bytes) -> None:
        """Copy the fields that `event` shares with `transmission`, and set the event's role, id and bundle."""
        for field, value in transmission.ListFields():
            if field.name in Event.DESCRIPTOR.fields_by_name:
                event.MergeFrom(Event(**{field.name: value}))
        if transmission.HasField("ptt"):
            event.role = event_pb2.ROLE_CONTROLLER if transmission.ptt else event_pb2.ROLE_PILOT
            event.role_confidence = 1
            assign_speech_acts(event)
        if not event.id:
            event.id = derive_event_id(transmission, content)
        event.bundle = self.bundle_label


def derive_event_id(transmission: Transmission, content: bytes) -> str:
    """Return the event id for a `transmission` that has no id. `content` is its audio or its text."""
    content_hash = hashlib.sha256(content).hexdigest()
    return compute_id(transmission.source, transmission.channel, transmission.start_time.ToNanoseconds(), content_hash)


def _merge_context(context: Context, extra_context: Context) -> None:
    """Add the names of `extra_context` to `context`, and the flights that `context` lacks."""
    if extra_context.flights:  # listing the names of a large pool is slow
        known_names = {flight.callsign or flight.registration for flight in context.flights}
        context.flights.extend(
            flight for flight in extra_context.flights if (flight.callsign or flight.registration) not in known_names
        )
    context.incomplete |= extra_context.incomplete
    for field in CONTEXT_LIST_FIELDS:
        getattr(context, field).extend(getattr(extra_context, field))


def _get_revised_words(event: Event, recognition: Recognition, context: Context) -> Sequence[Word]:
    """Return the best candidate's words if correction selected that flight and they differ, or else no words.

    The hypothesis that contains the selected callsign is also more accurate for the words around that callsign.
    """
    if not (recognition.candidates and event.callsign.in_pool):
        return ()
    best_candidate = recognition.candidates[0]
    is_selected = event.callsign.icao in get_flight_identifiers(context.flights[best_candidate.flight_index])
    if is_selected and [word.text for word in best_candidate.words] != [word.text for word in recognition.words]:
        return best_candidate.words
    return ()
