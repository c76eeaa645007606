"""Converts the RTP packets that arrive on one port to transmissions."""

from collections import OrderedDict

from atcsense.audio.dropouts import END_PADDING_SECONDS
from atcsense.audio.files import RawFormat
from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.audio.samples import decode_samples
from atcsense.core.types import Seconds
from atcsense.flights.formats.reports import Epoch
from atcsense.transport.ingest.clock import AudioClock
from atcsense.transport.ingest.rtp_order import OrderedPacket, ReorderBuffer
from atcsense.transport.ingest.rtp_packets import (
    G711_ENCODINGS,
    KEEP_ALIVE_PAYLOAD_TYPE,
    RtpPacket,
    is_rtcp,
    parse_packet,
)
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.v1.audio_pb2 import AudioChunk

_SAMPLE_RATE = 8000
_BYTES_PER_SAMPLE = 4
_MAX_SENDER_COUNT = 8
_TYPICAL_PACKET_SAMPLES = 160
_MAX_MISSING_KEEP_ALIVES = 2
_HANDOVER_SECONDS = 0.3  # after this long with no audio from the active sender, any sender may replace it
_MAX_GAP_SECONDS = 1.0  # a longer gap ends the transmission
_MAX_GAP_SAMPLES = round(_MAX_GAP_SECONDS * _SAMPLE_RATE)
_MAX_WARNING_COUNT = 10
# Segmenting ten packets costs little more than segmenting one. If the radio signals the end of each transmission, a
# longer batch does not delay it.
_BATCH_SAMPLES = _SAMPLE_RATE // 10
_KEYED_BATCH_SAMPLES = 4 * _BATCH_SAMPLES


class RtpReceiver:
    """A DatagramReceiver for RTP and ED-137.

    A transmitter and a receiver may be mirrored to one port. One sender is active at a time, and PTT has priority.
    """

    silence_timeout: Seconds | None = 10  # ED-137 sends keep-alives several times a second

    def __init__(self, writer: SpoolWriter) -> None:
        self._writer = writer
        self._clock = AudioClock()
        self._segmenter = LiveSegmenter(writer.metadata, RawFormat("f32le", _SAMPLE_RATE))
        self._buffers_by_ssrc: OrderedDict[int, ReorderBuffer] = OrderedDict()
        self._active_packet: RtpPacket | None = None
        """The latest audio packet of the active sender, or None between transmissions."""
        self._last_audio_time: Epoch = 0
        self._batched_payloads = bytearray()
        """The G.711 samples of consecutive packets, up to `_active_packet`, that have its format and flags."""
        self._has_seen_ptt = False
        self._logged_warnings: set[str] = set()

    @property
    def has_open_transmission(self) -> bool:
        """Whether the received datagrams may contain a transmission that has not ended."""
        return not self._segmenter.is_idle

    def receive_datagram(self, data: bytes, arrival_time: Epoch, wait_seconds: Seconds) -> None:
        """Process one datagram, and spool any transmissions that it completes."""
        if is_rtcp(data):
            return
        packet = parse_packet(data)
        if packet is None:
            self._warn_once("datagrams that are not RTP are arriving, and are ignored")
            return
        if not packet.is_audio and packet.payload_type != KEEP_ALIVE_PAYLOAD_TYPE:
            self._warn_once(
                f"RTP payload type {packet.payload_type} is ignored; only A-law (8) and mu-law (0) are supported"
            )
        reorder_buffer = self._buffers_by_ssrc.setdefault(packet.ssrc, ReorderBuffer())
        self._buffers_by_ssrc.move_to_end(packet.ssrc)
        if len(self._buffers_by_ssrc) > _MAX_SENDER_COUNT:
            self._buffers_by_ssrc.popitem(last=False)
        for ordered_packet in reorder_buffer.push(packet):
            self._process_packet(ordered_packet, arrival_time)
        if self._active_packet and arrival_time - self._last_audio_time > _MAX_GAP_SECONDS:  # only keep-alives arrive
            self.handle_timeout()

    def handle_timeout(self) -> None:
        """Process the buffered packets, and end the open transmission."""
        for reorder_buffer in self._buffers_by_ssrc.values():
            for ordered_packet in reorder_buffer.flush():
                self._process_packet(ordered_packet, self._last_audio_time + _HANDOVER_SECONDS)
        self._flush_batch()
        if self._active_packet:
            # If this sender normally signals the end of a transmission, the rest of this one was lost.
            active_buffer = self._buffers_by_ssrc.get(self._active_packet.ssrc)
            is_lost = active_buffer is not None and active_buffer.signals_idle
            padding = _create_silence(round(END_PADDING_SECONDS * _SAMPLE_RATE))
            self._push_samples(self._active_packet, padding, self._last_audio_time + END_PADDING_SECONDS, is_lost)
        self._end_transmission()

    def _process_packet(self, ordered_packet: OrderedPacket, arrival_time: Epoch) -> None:
        packet = ordered_packet.packet
        active_packet = self._active_packet
        is_active_sender = active_packet is not None and packet.ssrc == active_packet.ssrc
        gap_sample_count, is_lost = _measure_gap(ordered_packet, is_active_sender)
        continues_batch = active_packet is not None and _get_stream_state(packet) == _get_stream_state(active_packet)
        if continues_batch and not (gap_sample_count or is_lost):
            self._add_to_batch(packet, arrival_time)
            return
        if is_active_sender:
            self._flush_batch()
        gap_seconds = gap_sample_count / _SAMPLE_RATE
        silence = _create_silence(min(gap_sample_count, _MAX_GAP_SAMPLES))
        if is_lost:
            self._writer.report_lost_audio(gap_seconds)

        if packet.is_idle and active_packet and is_active_sender:
            self._push_samples(active_packet, silence if is_lost else b"", arrival_time, is_lost)
            self._end_transmission()
        if packet.is_idle or not packet.is_audio:
            return

        if not is_active_sender:
            if not self._can_become_active(packet, arrival_time):
                return
            self._end_transmission()
        elif gap_seconds > _MAX_GAP_SECONDS:
            if active_packet and is_lost:  # the loss belongs to the transmissions on both sides of the gap
                self._push_samples(active_packet, silence, self._last_audio_time + _MAX_GAP_SECONDS, is_lost=True)
            self._end_transmission()

        if is_lost or (gap_seconds and self._active_packet):
            self._push_samples(self._active_packet or packet, silence, arrival_time, is_lost)
        self._add_to_batch(packet, arrival_time)

    def _add_to_batch(self, packet: RtpPacket, arrival_time: Epoch) -> None:
        self._active_packet = packet
        self._last_audio_time = arrival_time
        self._batched_payloads += packet.payload
        is_keyed = (packet.ptt or packet.squelch) and not self._segmenter.is_idle
        if len(self._batched_payloads) >= (_KEYED_BATCH_SAMPLES if is_keyed else _BATCH_SAMPLES):
            self._flush_batch()

    def _flush_batch(self) -> None:
        if self._active_packet is None or not self._batched_payloads:
            return
        samples = decode_samples(bytes(self._batched_payloads), G711_ENCODINGS[self._active_packet.payload_type])
        self._batched_payloads.clear()
        self._push_samples(self._active_packet, samples.tobytes(), self._last_audio_time)

    def _can_become_active(self, packet: RtpPacket, arrival_time: Epoch) -> bool:
        if self._active_packet is None or _get_priority(packet) > _get_priority(self._active_packet):
            return True
        return arrival_time - self._last_audio_time >= _HANDOVER_SECONDS

    def _push_samples(self, packet: RtpPacket, data: bytes, arrival_time: Epoch, is_lost: bool = False) -> None:
        """Pass `data` to the segmenter, with the ED-137 flags of `packet`."""
        # A receiver alone never signals PTT, although its audio includes the controller's transmissions.
        if packet.ptt and not packet.is_coupled:
            self._has_seen_ptt = True
        chunk = AudioChunk(
            data=data,
            # A coupling PTT rebroadcasts any station, so it marks the boundaries but not the role.
            ptt=packet.ptt if self._has_seen_ptt and not packet.is_coupled else None,
            squelch=packet.is_coupled or packet.squelch,
            lost=is_lost,
            overlapped=packet.is_overlapped,
        )
        self._clock.set_timestamp(chunk, len(data) / _BYTES_PER_SAMPLE / _SAMPLE_RATE, arrival_time)
        self._writer.send_or_drop(self._segmenter.push(chunk))

    def _end_transmission(self) -> None:
        self._flush_batch()
        self._writer.send_or_drop(self._segmenter.finish())
        self._active_packet = None
        self._clock = AudioClock()

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_warnings and len(self._logged_warnings) < _MAX_WARNING_COUNT:
            self._logged_warnings.add(message)
            self._writer.log_warning(message)


def _measure_gap(ordered_packet: OrderedPacket, is_active_sender: bool) -> tuple[int, bool]:
    """Return the number of samples absent before the packet, and whether they were lost in transit."""
    # While the channel is idle, one or two missing keep-alives are not lost audio.
    may_follow_audio = is_active_sender or ordered_packet.packet.is_audio
    tolerated_count = 0 if may_follow_audio else _MAX_MISSING_KEEP_ALIVES
    is_lost = ordered_packet.missing_packet_count > tolerated_count
    if is_lost and not ordered_packet.gap_sample_count:
        # At a transmission's edges no timestamps bound the gap, so its length is estimated.
        return ordered_packet.missing_packet_count * _TYPICAL_PACKET_SAMPLES, True
    return ordered_packet.gap_sample_count, is_lost


def _get_stream_state(packet: RtpPacket) -> tuple[object, ...]:
    """Return the fields that are equal in all packets of one batch."""
    return packet.ssrc, packet.payload_type, packet.ptt, packet.squelch, packet.is_coupled, packet.is_overlapped


def _create_silence(sample_count: int) -> bytes:
    return bytes(sample_count * _BYTES_PER_SAMPLE)


def _get_priority(packet: RtpPacket) -> int:
    """Return the sender's priority: highest for a controller's PTT, then a coupling PTT, then a receiver."""
    if not packet.ptt:
        return 0
    return 1 if packet.is_coupled else 2
