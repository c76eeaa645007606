"""The pipeline of the gateway and the worker, with input validation, tracing and metrics."""

import time

from atcsense.audio.features import SAMPLE_RATE
from atcsense.core.site import Site
from atcsense.errors import InputError
from atcsense.follow.events import get_utc_time
from atcsense.pipeline.pipeline import Pipeline
from atcsense.pipeline.validation import validate_transmission
from atcsense.recognition.protocol import RecognitionStage
from atcsense.serving.clock_skew import SkewDetector
from atcsense.serving.concurrency import ConcurrencyLimiter
from atcsense.serving.site_watcher import SiteWatcher
from atcsense.serving.telemetry import metrics
from atcsense.serving.telemetry.stages import instrument_stage, measure_transmission
from atcsense.serving.telemetry.traces import start_span
from atcsense.v1.event_pb2 import Event
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.transmission_pb2 import Transmission

_BYTES_PER_SAMPLE = 2


class InstrumentedPipeline:
    """Validates each input against the current site, runs the pipeline, and marks clock skew on the event."""

    def __init__(self, pipeline: Pipeline, recognition: RecognitionStage, site_watcher: SiteWatcher) -> None:
        self.site_watcher = site_watcher
        self._pipeline = pipeline
        self._recognition = instrument_stage(recognition, "recognition")
        self._limiter = recognition if isinstance(recognition, ConcurrencyLimiter) else None
        self._skew_detector = SkewDetector()

    @property
    def is_busy(self) -> bool:
        """Whether a transmission would have to wait for recognition."""
        return self._limiter is not None and self._limiter.is_busy

    def process_audio(
        self, transmission: Transmission, extra_context: Context | None = None, allow_unknown_channel: bool = False
    ) -> Event:
        """Return the event for `transmission`. Raise InputError if `transmission` is invalid.

        `allow_unknown_channel` is for senders that may have a newer site file, and that cannot receive an error.
        """
        if not transmission.audio:
            raise InputError("the transmission has no audio")
        audio_seconds = len(transmission.audio) / _BYTES_PER_SAMPLE / SAMPLE_RATE
        validate = validate_queued_transmission if allow_unknown_channel else validate_transmission
        transmission = validate(self.site_watcher.site, transmission)
        arrival_time = time.time()
        with start_span("hear", id=transmission.id, channel=transmission.channel), measure_transmission(audio_seconds):
            event = self._pipeline.process_audio(self._recognition, transmission, extra_context)
        event = self._skew_detector.mark_event(event, arrival_time)
        start_time = get_utc_time(event)
        if start_time is not None and not event.unfollowed:
            metrics.lag.record(max(0, time.time() - start_time - audio_seconds))
        _record_event_metrics(event)
        return event

    def process_text(self, text: str, metadata: Transmission, extra_context: Context | None = None) -> Event:
        """Return the event for `text`. Raise InputError if `text` or `metadata` is invalid.

        If `metadata` has no `start_time`, the event gets the current time.
        """
        metadata = validate_transmission(self.site_watcher.site, metadata)
        arrival_time = time.time()
        with start_span("read", id=metadata.id, channel=metadata.channel), measure_transmission(audio_seconds=0):
            event = self._pipeline.process_text(text, metadata, extra_context)
        event = self._skew_detector.mark_event(event, arrival_time)
        if not event.HasField("start_time"):
            event.start_time.FromMicroseconds(round(arrival_time * 1e6))
        _record_event_metrics(event)
        return event

    def transcribe_interim(self, transmission: Transmission, extra_context: Context | None) -> str:
        """Return the text of an unfinished `transmission`. No event metrics are recorded."""
        return self._pipeline.process_audio(self._recognition, transmission, extra_context).text


def validate_queued_transmission(site: Site, transmission: Transmission) -> Transmission:
    """Act as `validate_transmission`, but accept a channel that `site` lacks. The sender may have a newer site file."""
    if transmission.channel and not site.get_channel(transmission.channel):
        site = Site()
    return validate_transmission(site, transmission)


def _record_event_metrics(event: Event) -> None:
    if not event.words:
        outcome = "no_words"
    elif event.uncorrected:
        outcome = "uncorrected"
    else:
        outcome = "corrected"
    metrics.events.add(1, {"outcome": outcome})
    if event.HasField("confidence"):
        metrics.confidence.record(event.confidence)
