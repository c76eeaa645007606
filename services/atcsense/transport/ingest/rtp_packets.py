"""Parses RTP packets (RFC 3550), including the header extension of ED-137 radios."""

import struct
from typing import NamedTuple

G711_ENCODINGS = {0: "mulaw", 8: "alaw"}
"""The supported audio encodings, by payload type."""
KEEP_ALIVE_PAYLOAD_TYPE = 123

_RTP_VERSION = 2
_WORD_BYTES = 4
_FIXED_HEADER = struct.Struct(">BBHII")
_EXTENSION_HEADER = struct.Struct(">HH")
_MIN_RTCP_BYTES = 8
_RTCP_PACKET_TYPES = range(192, 224)  # RTCP may share the RTP port (RFC 5761)

# The first byte of the fixed header.
_VERSION_SHIFT = 6
_PADDING_BIT = 0x20
_EXTENSION_BIT = 0x10
_CSRC_COUNT_MASK = 0x0F
# The second byte.
_PAYLOAD_TYPE_MASK = 0x7F
# The first 16 bits of the ED-137 extension. Only the simultaneous-transmission bit differs between the editions.
_SIMULTANEOUS_BIT_BY_PROFILE = {0x0067: 0x0080, 0x0167: 0x0008}
_PTT_TYPE_MASK = 0xE000
_COUPLING_PTT_TYPE = 0x4000
_SQUELCH_BIT = 0x1000


class RtpPacket(NamedTuple):
    """A parsed packet. `ptt` and `squelch` are None if it has no ED-137 extension."""

    payload_type: int
    sequence_number: int
    timestamp: int
    ssrc: int
    """The synchronisation source, which identifies the sender."""
    ptt: bool | None
    squelch: bool | None
    payload: bytes
    is_coupled: bool = False
    """Whether the PTT is of type 2: the transmitter rebroadcasts what was received on another frequency."""
    is_overlapped: bool = False
    """Whether the receiver detected simultaneous transmissions."""

    @property
    def is_audio(self) -> bool:
        """Whether the payload is audio in a supported encoding."""
        return self.payload_type in G711_ENCODINGS

    @property
    def is_idle(self) -> bool:
        """Whether the packet signals that both PTT and squelch are off."""
        return self.ptt is False and self.squelch is False


def is_rtcp(datagram: bytes) -> bool:
    """Return whether `datagram` is an RTCP packet."""
    return len(datagram) >= _MIN_RTCP_BYTES and _has_rtp_version(datagram) and datagram[1] in _RTCP_PACKET_TYPES


def parse_packet(datagram: bytes) -> RtpPacket | None:
    """Return the packet in `datagram`, or None if it is not valid RTP."""
    if len(datagram) < _FIXED_HEADER.size or not _has_rtp_version(datagram):
        return None
    first_byte, second_byte, sequence_number, timestamp, ssrc = _FIXED_HEADER.unpack_from(datagram)
    payload_start = _FIXED_HEADER.size + _WORD_BYTES * (first_byte & _CSRC_COUNT_MASK)
    padding_length = datagram[-1] if first_byte & _PADDING_BIT else 0
    payload_end = len(datagram) - padding_length
    profile = 0
    extension = b""
    if first_byte & _EXTENSION_BIT:
        extension_start = payload_start + _EXTENSION_HEADER.size
        if extension_start > payload_end:
            return None
        profile, word_count = _EXTENSION_HEADER.unpack_from(datagram, payload_start)
        payload_start = extension_start + _WORD_BYTES * word_count
        extension = datagram[extension_start:payload_start]
    if payload_start > payload_end:
        return None
    payload_type = second_byte & _PAYLOAD_TYPE_MASK
    payload = datagram[payload_start:payload_end]
    if not extension or profile not in _SIMULTANEOUS_BIT_BY_PROFILE:
        return RtpPacket(payload_type, sequence_number, timestamp, ssrc, ptt=None, squelch=None, payload=payload)
    flags = int.from_bytes(extension[:2])
    return RtpPacket(
        payload_type,
        sequence_number,
        timestamp,
        ssrc,
        ptt=bool(flags & _PTT_TYPE_MASK),
        squelch=bool(flags & _SQUELCH_BIT),
        payload=payload,
        is_coupled=flags & _PTT_TYPE_MASK == _COUPLING_PTT_TYPE,
        is_overlapped=bool(flags & _SIMULTANEOUS_BIT_BY_PROFILE[profile]),
    )


def _has_rtp_version(datagram: bytes) -> bool:
    return datagram[0] >> _VERSION_SHIFT == _RTP_VERSION
