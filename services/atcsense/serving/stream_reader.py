"""Reads one live stream's requests as they arrive, and segments its audio into transmissions."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple
from uuid import uuid4

from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.audio.samples import to_raw_format
from atcsense.audio.segmenter import MAX_TRANSMISSION_SECONDS
from atcsense.core.site import Site
from atcsense.core.types import Seconds
from atcsense.errors import InputError, UnavailableError
from atcsense.pipeline.validation import normalise_reports, validate_timestamp, validate_transmission
from atcsense.serving.memory import get_reservation
from atcsense.serving.silence_timer import SILENCE_TIMEOUT_SECONDS, SilenceTimer
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.gateway_pb2 import ListenConfig, ListenRequest, ListenResponse
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission

_MAX_CHUNK_SECONDS = 10
_MAX_QUEUED_ITEMS = 16  # a full queue blocks reading, which applies backpressure to the sender
_MAX_READ_AHEAD_FLIGHTS_BYTES = 2**14
_CHECKPOINT_INTERVAL_SECONDS = 10
_INTERIM_INTERVAL_SECONDS = 1
# Waking for each chunk is most of the CPU cost of a silent live stream, so its chunks are read in batches.
_READ_INTERVAL_SECONDS = 0.53
_RETRY_INTERVAL_SECONDS = 1
_PROCESSING_MEMORY_FACTOR = 12  # the memory that processing a transmission needs, relative to its 16-bit audio
_OPEN_AUDIO_BYTES_PER_SECOND = 2 * 4 * SAMPLE_RATE  # float samples, and their copy when the transmission closes


class InterimAudio(NamedTuple):
    """The audio so far of a transmission that is still open."""

    transmission: Transmission


StreamItem = ListenResponse | Transmission | InterimAudio | FlightReports | Exception | None
"""None marks the end of the stream."""


class StreamReader:
    """Reads requests into a queue in its own thread, until they end or `ended` is set.

    `clock` must be monotonic. The constructor raises InputError if `config` is invalid.
    """

    def __init__(
        self,
        config: ListenConfig,
        site: Site,
        draining: threading.Event,
        ended: threading.Event,
        clock: Callable[[], Seconds] | None = None,
    ) -> None:
        self._draining = draining
        self._ended = ended
        self._is_interim_enabled = config.interim_text
        for timestamp in (config.resume.clock, config.resume.began):
            validate_timestamp(timestamp)
        metadata = Transmission(
            source=config.source or config.channel or f"stream-{uuid4().hex[:8]}",
            channel=config.channel,
            frequency_hz=config.frequency_hz or None,
            start_time=config.start_time if config.HasField("start_time") else None,
            unfollowed=config.unfollowed,
        )
        self._segmenter = LiveSegmenter(
            validate_transmission(site, metadata), to_raw_format(config.format), config.resume, has_sender_times=True
        )
        self._uses_server_clock = config.resume.dated_by_server or self._segmenter.next_chunk_time is None
        self._reservation = get_reservation()
        self._reserved_audio_seconds = 0
        self._condition = threading.Condition()  # guards the segmenter, the timer and the queue
        self._timer = SilenceTimer(clock or time.monotonic)
        self._queue: deque[StreamItem] = deque()
        self._in_flight_items: list[StreamItem] = []  # the consumer has these until it calls `poll_items` again
        self._has_sent_speech_started = False
        # Positions in the stream, in seconds of received audio.
        self._position = 0.0
        self._last_idle_position = 0.0
        self._last_checkpoint_position = 0.0
        self._last_interim_position = 0.0

    @property
    def has_queued_items(self) -> bool:
        """Whether `poll_items` has an item to return without waiting."""
        return bool(self._queue)

    def start(self, requests: Iterator[ListenRequest]) -> None:
        """Start the thread that reads `requests`. An exception in that thread is queued as an item."""
        threading.Thread(target=self._read_requests, args=[requests], name="listen", daemon=True).start()

    def build_checkpoint(self) -> ListenResponse:
        """Return a response with the position from which the client can resume the stream."""
        response = ListenResponse(checkpoint=self._segmenter.build_checkpoint())
        response.checkpoint.dated_by_server = self._uses_server_clock
        return response

    def poll_items(self) -> list[StreamItem]:
        """Return the next items, or none after a short wait. If the sender is silent, close its open transmission."""
        with self._condition:
            self._reservation.release(sum(map(_estimate_memory_bytes, self._in_flight_items)))
            self._in_flight_items = []
            self._condition.notify_all()
            if self._timer.has_expired and not self._queue:
                if not self._segmenter.is_flushed:
                    return self._flush_segmenter()
                if self._draining.is_set():
                    return self._build_shutdown_items()
            if self._condition.wait_for(lambda: self._queue, self._timer.start_poll()):
                self._in_flight_items = [self._queue.popleft()]
            self._timer.end_poll()
            return self._in_flight_items

    def _read_requests(self, requests: Iterator[ListenRequest]) -> None:
        try:
            while self._read_request(requests):
                pass
            with self._condition:
                self._timer.pause()
                for item in [*self._flush_segmenter(), None]:
                    self._enqueue_item(item)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # the frames may reference a large request
            with self._condition:
                self._timer.pause()
                self._enqueue_item(error)

    def _read_request(self, requests: Iterator[ListenRequest]) -> bool:
        """Return False at the end of `requests`. No reference to a request outlives this call."""
        with self._condition:
            self._timer.start_read()
        request = next(requests, None)
        if request is None:
            return False
        with self._condition:
            is_caught_up = self._timer.pause()
            items = self._process_request(request, is_caught_up)
            should_sleep = is_caught_up and self._segmenter.is_quiet
            for item in items:
                self._enqueue_item(item)
            if request.HasField("flights") and request.ByteSize() > _MAX_READ_AHEAD_FLIGHTS_BYTES:
                self._wait_until(self._is_drained)  # the request counts against the budget only until the next read
            self._reserve_open_audio()
            self._timer.resume()
        if should_sleep:
            time.sleep(_READ_INTERVAL_SECONDS)
        return True

    def _enqueue_item(self, item: StreamItem) -> None:
        """Wait for capacity, and append `item`. Raise OverloadedError if it exceeds the budget with an empty queue."""
        byte_count = _estimate_memory_bytes(item)

        def reserve_slot() -> bool:
            if self._is_drained():
                self._reservation.acquire(byte_count)
                return True
            return len(self._queue) < _MAX_QUEUED_ITEMS and self._reservation.acquire_for_read_ahead(byte_count)

        if self._wait_until(reserve_slot):
            self._queue.append(item)
            self._condition.notify_all()

    def _is_drained(self) -> bool:
        return not (self._queue or self._in_flight_items)

    def _wait_until(self, predicate: Callable[[], bool]) -> bool:
        """Return True once `predicate` does, or False if the stream ends first."""
        while not self._ended.is_set():
            if predicate():
                return True
            self._condition.wait(_RETRY_INTERVAL_SECONDS)
        return False

    def _reserve_open_audio(self) -> None:
        """Adjust the reservation to the duration of the open transmission."""
        if self._segmenter.is_idle:
            self._last_idle_position = self._position
        open_seconds = int(min(self._position - self._last_idle_position, MAX_TRANSMISSION_SECONDS))
        added_bytes = (open_seconds - self._reserved_audio_seconds) * _OPEN_AUDIO_BYTES_PER_SECOND
        if added_bytes > 0:
            self._reservation.acquire(added_bytes)
        elif added_bytes < 0:
            self._reservation.release(-added_bytes)
        self._reserved_audio_seconds = open_seconds

    def _process_request(self, request: ListenRequest, is_caught_up: bool) -> list[StreamItem]:
        match request.WhichOneof("request"):
            case "audio":
                duration = len(request.audio.data) / self._segmenter.bytes_per_second
                capped_duration = min(duration, _MAX_CHUNK_SECONDS)
                is_after_silence = self._timer.was_silent(self._segmenter.is_flushed)
                self._timer.reset(capped_duration)
                self._timestamp_chunk(request.audio, capped_duration, is_after_silence, is_caught_up)
                return self._segment_chunk(request.audio, duration)
            case "flights":
                return [normalise_reports(request.flights)]
        raise InputError("after the config, each message must hold audio or flights")

    def _timestamp_chunk(
        self, chunk: AudioChunk, duration: Seconds, is_after_silence: bool, is_caught_up: bool
    ) -> None:
        """If the stream has no times, set `chunk.time` from the server's clock at the start and after each gap."""
        if chunk.HasField("time"):
            validate_timestamp(chunk.time)
            self._uses_server_clock = False
            return
        if not self._uses_server_clock:
            return
        expected_time = self._segmenter.next_chunk_time
        start_time = time.time() - duration
        if expected_time is not None and not is_after_silence:
            is_late = start_time - expected_time > SILENCE_TIMEOUT_SECONDS
            if not (is_late and is_caught_up and self._segmenter.is_idle):
                return
        chunk.time.FromMicroseconds(round(start_time * 1e6))
        self._last_checkpoint_position = -inf  # forces a checkpoint, so that a resent chunk keeps its time

    def _segment_chunk(self, chunk: AudioChunk, duration: Seconds) -> list[StreamItem]:
        transmissions = self._segmenter.push(chunk)
        self._position += duration
        is_checkpoint_due = self._position > self._last_checkpoint_position + _CHECKPOINT_INTERVAL_SECONDS
        items = self._build_checkpointed_items(transmissions) if transmissions or is_checkpoint_due else []
        if not self._segmenter.is_idle:
            items += self._build_progress_items()
        elif self._draining.is_set():
            items += self._build_shutdown_items()
        return items

    def _build_progress_items(self) -> list[StreamItem]:
        """Return `speech_started` or interim audio for the open transmission, if either is due."""
        if not self._has_sent_speech_started:
            metadata = self._segmenter.get_open_transmission()
            if not metadata:
                return []
            self._has_sent_speech_started = True
            self._last_interim_position = self._position
            return [_build_speech_started(metadata)]
        if not self._is_interim_enabled or self._position < self._last_interim_position + _INTERIM_INTERVAL_SECONDS:
            return []
        self._last_interim_position = self._position
        transmission = self._segmenter.get_open_transmission(with_audio=True)
        return [InterimAudio(transmission)] if transmission else []

    def _build_checkpointed_items(self, closed_transmissions: list[Transmission]) -> list[StreamItem]:
        """Return each of `closed_transmissions` after its start and end responses, followed by a checkpoint."""
        items: list[StreamItem] = []
        for transmission in closed_transmissions:
            if not self._has_sent_speech_started:
                items.append(_build_speech_started(transmission))
            items.append(
                ListenResponse(speech_ended={"id": transmission.id, "chunk": self._segmenter.next_chunk_number - 1})
            )
            items.append(transmission)
            self._has_sent_speech_started = False
        self._last_checkpoint_position = self._position
        return [*items, self.build_checkpoint()]

    def _flush_segmenter(self) -> list[StreamItem]:
        return self._build_checkpointed_items(self._segmenter.finish())

    def _build_shutdown_items(self) -> list[StreamItem]:
        error = UnavailableError("the server is shutting down; resume from the last checkpoint")
        return [*self._build_checkpointed_items([]), error]


def _estimate_memory_bytes(item: StreamItem) -> int:
    transmission = item.transmission if isinstance(item, InterimAudio) else item
    return _PROCESSING_MEMORY_FACTOR * len(transmission.audio) if isinstance(transmission, Transmission) else 0


def _build_speech_started(metadata: Transmission) -> ListenResponse:
    return ListenResponse(
        speech_started={"id": metadata.id, "start_time": metadata.start_time, "offset": metadata.offset}
    )
