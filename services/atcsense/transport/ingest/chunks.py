"""Segments transmissions from one partition of a site's Kafka topic of continuous audio.

A partition interleaves channels, so no single offset lies between the transmissions of all of them. The committed
offset is the earliest that any channel still needs, and its metadata contains each channel's checkpoint.
"""

import base64
import logging
import time
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata

from atcsense.audio.files import RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.core.site import normalise_channel_name
from atcsense.pipeline.validation import MAX_EPOCH_SECONDS
from atcsense.serving.silence_timer import SILENCE_TIMEOUT_SECONDS
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.transport.kafka.publisher import get_record_headers
from atcsense.v1.audio_pb2 import AudioChunk, Checkpoint, Checkpoints
from atcsense.v1.transmission_pb2 import Transmission

_log = logging.getLogger(__name__)
_METADATA_VERSION_PREFIX = "1:"
_MAX_METADATA_BYTES = 4096  # the brokers' offset.metadata.max.bytes
_MAX_WARNING_COUNT = 100
_MAX_LOGGED_KEY_LENGTH = 100
_BOOLEAN_HEADER_VALUES = {"1": True, "true": True, "0": False, "false": False}


class ChunkSource(NamedTuple):
    """The spool writer and the sample format of one channel on the topic."""

    writer: SpoolWriter
    raw_format: RawFormat


@dataclass
class _ChannelState:
    source: ChunkSource
    segmenter: LiveSegmenter
    silence_deadline: float = 0
    """The monotonic time after which the open transmission ends if no chunk has arrived."""


class _PendingCommit(NamedTuple):
    last_entry_id: int
    """The spool must have delivered all entries up to this one before `offset` is committed."""
    offset: OffsetAndMetadata


class ChunkReader:
    """A PartitionReader. `find_source` returns the channel for a record's key, or None if the site has none."""

    def __init__(self, metadata: str, find_source: Callable[[str], ChunkSource | None], spool: Spool) -> None:
        self._find_source = find_source
        self._spool = spool
        self._unused_checkpoints = _decode_checkpoints(metadata)
        """The committed checkpoints of the channels that have had no record yet."""
        self._channels: dict[str, _ChannelState] = {}
        self._next_offset: int | None = None
        self._last_entry_id = 0
        self._pending_commits: deque[_PendingCommit] = deque()
        self._committable_offset: OffsetAndMetadata | None = None
        self._unknown_keys: set[str] = set()

    @property
    def is_full(self) -> bool:
        """Whether fetching from the partition must pause."""
        return self._spool.is_half_full

    def add_record(self, record: Any) -> None:
        """Pass the audio of `record` to its channel's segmenter, and spool any transmissions that it completes."""
        self._next_offset = record.offset + 1
        key = normalise_channel_name((record.key or b"").decode(errors="replace"))
        channel = self._get_channel(key)
        if channel is None or record.offset < channel.segmenter.next_chunk_number:
            return
        chunk = _build_chunk(record)
        self._spool_transmissions(channel, channel.segmenter.push(chunk, record.offset))
        now = time.monotonic()
        channel.source.writer.last_received_at = now
        channel.silence_deadline = now + SILENCE_TIMEOUT_SECONDS + len(chunk.data) / channel.segmenter.bytes_per_second

    def get_committable_offset(self, is_caught_up: bool) -> OffsetAndMetadata | None:
        """End the transmissions of silent channels, and return the offset up to which the spool is delivered.

        Spooling a transmission is not enough, since the partition's next reader has a different spool.
        """
        if self._next_offset is None:
            return None
        for channel in self._channels.values():
            if is_caught_up and time.monotonic() > channel.silence_deadline:
                self._spool_transmissions(channel, channel.segmenter.finish())
        if self._pending_commits and self._pending_commits[-1].last_entry_id == self._last_entry_id:
            self._pending_commits.pop()
        self._pending_commits.append(_PendingCommit(self._last_entry_id, self._build_offset(self._next_offset)))
        while self._pending_commits and self._spool.is_delivered_through(self._pending_commits[0].last_entry_id):
            self._committable_offset = self._pending_commits.popleft().offset
        return self._committable_offset

    def close(self) -> None:
        """Do nothing. The partition's next reader reads any open transmission from its start."""

    def join(self) -> None:
        """Do nothing, since this reader has no thread."""

    def _get_channel(self, key: str) -> _ChannelState | None:
        """Return the state for `key`, which is created on first use and replaced if the site's channel changes."""
        source = self._find_source(key)
        channel = self._channels.get(key)
        if channel and channel.source == source:
            return channel
        if channel:
            del self._channels[key]
            self._spool_transmissions(channel, channel.segmenter.finish())
        if source is None:
            self._log_unknown_key(key)
            return None
        checkpoint = self._unused_checkpoints.pop(key, None)
        segmenter = LiveSegmenter(source.writer.metadata, source.raw_format, checkpoint, has_sender_times=True)
        self._channels[key] = _ChannelState(source, segmenter)
        return self._channels[key]

    def _log_unknown_key(self, key: str) -> None:
        if key not in self._unknown_keys and len(self._unknown_keys) < _MAX_WARNING_COUNT:
            self._unknown_keys.add(key)
            _log.warning(
                "audio with the key %r is ignored, since the site has no such channel on its topic",
                key[:_MAX_LOGGED_KEY_LENGTH],
            )

    def _spool_transmissions(self, channel: _ChannelState, transmissions: list[Transmission]) -> None:
        for transmission in transmissions:
            self._last_entry_id = channel.source.writer.send_with_retry(transmission)

    def _build_offset(self, next_offset: int) -> OffsetAndMetadata:
        """Return the earliest offset that an open transmission needs, with every channel's checkpoint."""
        checkpoints = {
            key: checkpoint for key, checkpoint in self._unused_checkpoints.items() if self._find_source(key)
        }
        earliest_offset = next_offset
        for key, channel in self._channels.items():
            checkpoints[key] = channel.segmenter.build_checkpoint()
            if not channel.segmenter.is_flushed:
                earliest_offset = min(earliest_offset, checkpoints[key].chunk)
        metadata = _encode_checkpoints(checkpoints)
        if len(metadata) > _MAX_METADATA_BYTES:
            _log.error("%d channels share one partition, too many to replay exactly; add partitions", len(checkpoints))
            metadata = ""
        return OffsetAndMetadata(earliest_offset, metadata)


def _build_chunk(record: Any) -> AudioChunk:
    headers = get_record_headers(record)
    flags = {name.lower(): _BOOLEAN_HEADER_VALUES.get(value.lower()) for name, value in headers.items()}
    chunk = AudioChunk(data=record.value or b"", ptt=flags.get("ptt"), squelch=flags.get("squelch"))
    if 0 < record.timestamp < 1000 * MAX_EPOCH_SECONDS:
        chunk.time.FromMilliseconds(record.timestamp)
    return chunk


def _encode_checkpoints(checkpoints: dict[str, Checkpoint]) -> str:
    serialised = Checkpoints(channels=checkpoints).SerializeToString(deterministic=True)
    compressed = zlib.compress(serialised, zlib.Z_BEST_COMPRESSION)
    return _METADATA_VERSION_PREFIX + base64.b85encode(compressed).decode()


def _decode_checkpoints(metadata: str) -> dict[str, Checkpoint]:
    if not metadata.startswith(_METADATA_VERSION_PREFIX):  # for example, after an operator has reset the offsets
        return {}
    compressed = base64.b85decode(metadata.removeprefix(_METADATA_VERSION_PREFIX))
    return dict(Checkpoints.FromString(zlib.decompress(compressed)).channels)
