"""Restores the order of one sender's RTP packets, and measures the gaps between them."""

from collections.abc import Iterator
from typing import NamedTuple

from atcsense.transport.ingest.rtp_packets import RtpPacket

REORDER_WINDOW_PACKETS = 6
"""The number of later packets that may arrive before a missing packet counts as lost."""

_SEQUENCE_MODULUS = 2**16
_TIMESTAMP_MODULUS = 2**32
# A larger jump in sequence numbers, forwards or backwards, means that the sender has restarted (RFC 3550, A.1).
_MAX_DROPOUT_PACKETS = 3000
_MAX_MISORDER_PACKETS = 100


class OrderedPacket(NamedTuple):
    """A packet, and the gap that precedes it."""

    packet: RtpPacket
    gap_sample_count: int
    """The samples between the previous audio and this packet, or 0 if that is unknown."""
    missing_packet_count: int
    """The packets that never arrived. If this is 0, the sender had nothing to send during the gap."""


class ReorderBuffer:
    """Buffers the packets that arrive after a missing one, up to REORDER_WINDOW_PACKETS."""

    def __init__(self) -> None:
        self._next_sequence_number: int | None = None
        self._pending_packets: dict[int, RtpPacket] = {}
        self._audio_end_timestamp: int | None = None
        self.signals_idle = False
        """Whether this sender has sent a packet with both PTT and squelch off."""

    def push(self, packet: RtpPacket) -> list[OrderedPacket]:
        """Add `packet`, and return the packets that are now in order."""
        if packet.is_idle:
            self.signals_idle = True
        released_packets = []
        if self._next_sequence_number is None:
            self._next_sequence_number = packet.sequence_number
        distance = _get_distance(self._next_sequence_number, packet.sequence_number)
        if distance >= _SEQUENCE_MODULUS - _MAX_MISORDER_PACKETS:  # a duplicate, or too late
            return []
        if distance > _MAX_DROPOUT_PACKETS:
            released_packets = self.flush()
            self._next_sequence_number = packet.sequence_number
            self._audio_end_timestamp = None
        self._pending_packets[packet.sequence_number] = packet
        return released_packets + list(self._release_packets(REORDER_WINDOW_PACKETS))

    def flush(self) -> list[OrderedPacket]:
        """Return all buffered packets in order, and treat the missing ones as lost."""
        return list(self._release_packets(0))

    def _release_packets(self, max_pending_count: int) -> Iterator[OrderedPacket]:
        while self._next_sequence_number is not None:
            expected_number = self._next_sequence_number
            if expected_number not in self._pending_packets and len(self._pending_packets) <= max_pending_count:
                return
            nearest_number = min(self._pending_packets, key=lambda number: _get_distance(expected_number, number))
            packet = self._pending_packets.pop(nearest_number)
            self._next_sequence_number = (nearest_number + 1) % _SEQUENCE_MODULUS
            gap_sample_count = self._measure_gap(packet)
            if packet.is_audio:
                self._audio_end_timestamp = packet.timestamp + len(packet.payload)
            elif packet.is_idle:
                self._audio_end_timestamp = None
            yield OrderedPacket(packet, gap_sample_count, _get_distance(expected_number, nearest_number))

    def _measure_gap(self, packet: RtpPacket) -> int:
        if not packet.is_audio or self._audio_end_timestamp is None:
            return 0
        sample_count = (packet.timestamp - self._audio_end_timestamp) % _TIMESTAMP_MODULUS
        is_backward_jump = sample_count >= _TIMESTAMP_MODULUS // 2
        return 0 if is_backward_jump else sample_count


def _get_distance(from_number: int, to_number: int) -> int:
    """Return the forward distance between two sequence numbers, which wrap around."""
    return (to_number - from_number) % _SEQUENCE_MODULUS
