"""Buffers the requests of a Listen stream since its last checkpoint, so that a new stream can resume from there."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count

from atcsense.v1.audio_pb2 import AudioChunk, Checkpoint
from atcsense.v1.gateway_pb2 import ListenConfig, ListenRequest
from atcsense.v1.reports_pb2 import FlightReports

StreamItem = bytes | AudioChunk | FlightReports

# Only audio produces checkpoints, and a channel may be silent for hours, so flight reports need a limit.
_MAX_BUFFERED_REPORTS = 100


class ResendBuffer:
    """Reads `source` once, and provides its unacknowledged items to each attempt of a stream.

    gRPC consumes each attempt's requests in a separate thread. The thread of a failed attempt may still be blocked in
    `source` when the next attempt starts.
    """

    def __init__(self, config: ListenConfig, source: Iterable[StreamItem]) -> None:
        self._config = config
        self._source = iter(source)
        self._requests_by_index: dict[int, ListenRequest] = {}
        """The unacknowledged requests, by their index in `source`."""
        self._chunk_indices: deque[int] = deque()
        self._report_indices: deque[int] = deque()
        self._next_index = 0
        self._source_lock = threading.Lock()
        self._buffer_lock = threading.Lock()
        self.source_error: Exception | None = None
        """The exception that `source` raised, if any. The stream then ends as if `source` were exhausted."""

    def iter_requests(self) -> Iterator[ListenRequest]:
        """Return the requests for a new attempt: the config, the unacknowledged items, and the rest of `source`."""
        with self._buffer_lock:
            buffered_requests = [ListenRequest(config=self._config), *self._requests_by_index.values()]
            return chain(buffered_requests, self._iter_from(self._next_index))

    def acknowledge(self, checkpoint: Checkpoint) -> None:
        """Discard the requests before `checkpoint`, and make later attempts resume from it."""
        with self._buffer_lock:
            for _ in range(checkpoint.chunk - self._config.resume.chunk):
                chunk_index = self._chunk_indices.popleft()
                del self._requests_by_index[chunk_index]
                while self._report_indices and self._report_indices[0] < chunk_index:
                    self._discard_oldest_report()
            self._config.resume.CopyFrom(checkpoint)

    def _iter_from(self, start_index: int) -> Iterator[ListenRequest]:
        for index in count(start_index):
            with self._source_lock:
                if index == self._next_index:
                    self._buffer_next_item()
            request = self._requests_by_index.get(index)
            if request is None:
                return
            yield request

    def _buffer_next_item(self) -> None:
        if self.source_error:
            return
        try:
            item = next(self._source, None)
            if item is None:
                return
            request = _build_request(item)
        except Exception as error:
            self.source_error = error
            return
        with self._buffer_lock:
            self._requests_by_index[self._next_index] = request
            indices = self._chunk_indices if request.HasField("audio") else self._report_indices
            indices.append(self._next_index)
            self._next_index += 1
            if len(self._report_indices) > _MAX_BUFFERED_REPORTS:
                self._discard_oldest_report()

    def _discard_oldest_report(self) -> None:
        del self._requests_by_index[self._report_indices.popleft()]


def _build_request(item: StreamItem) -> ListenRequest:
    if isinstance(item, FlightReports):
        return ListenRequest(flights=item)
    if isinstance(item, AudioChunk):
        return ListenRequest(audio=item)
    return ListenRequest(audio=AudioChunk(data=bytes(item)))
