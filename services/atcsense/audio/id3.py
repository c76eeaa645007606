"""Removes the tags between concatenated MP3 files. FFmpeg passes them to the decoder, which reports corrupt audio."""

import re
from typing import cast

import av

_ID3V2_HEADER = re.compile(rb"ID3[\x02-\x04]\x00(?P<flags>.)(?P<size>[\x00-\x7f]{4})", re.DOTALL)
_ID3V2_HEADER_BYTES = 10
_ID3V2_FOOTER_FLAG = 0x10
_ID3V1_BYTES = 128
_APE_HEADER_BYTES = 32
_APE_SIZE_FIELD = slice(12, 16)
_APE_FLAGS_FIELD = slice(20, 24)
_APE_IS_HEADER_FLAG = 1 << 29
_LENGTH_HEADER = re.compile(rb"\xff.{3,5}\x00{9,32}(?:Xing|Info)", re.DOTALL)  # the first frame of an encoded file
# A false sync word in a tag's binary data misaligns the packet in which the tag ends, and the next one.
_RESYNC_PACKET_COUNT = 2


class TagFilter:
    """Filters the packets of one MP3 stream, in order. A tag can span several packets."""

    def __init__(self) -> None:
        self.is_concatenated = False
        """Whether a file boundary was found, in which case the first header does not give the stream's length."""
        self._remaining_tag_bytes = 0
        self._packets_since_tag = _RESYNC_PACKET_COUNT

    @property
    def is_resynchronising(self) -> bool:
        """Whether the last packet adjoins a tag, in which case a decoding error does not indicate damage."""
        return self._packets_since_tag < _RESYNC_PACKET_COUNT

    def strip_tags(self, packet: av.Packet[av.AudioStream]) -> av.Packet[av.AudioStream] | None:
        """Return `packet` without its leading tag bytes, or None if it has no other bytes."""
        data = bytes(packet)
        offset = self._remaining_tag_bytes
        while tag_size := _get_tag_size(data[offset:]):
            offset += tag_size
        self._remaining_tag_bytes = max(0, offset - len(data))
        if offset or _LENGTH_HEADER.match(data):
            self.is_concatenated = True
        if not offset:
            self._packets_since_tag += 1
            return packet
        self._packets_since_tag = 0
        if offset >= len(data):
            return None
        return cast("av.Packet[av.AudioStream]", av.Packet(data[offset:]))


def _get_tag_size(data: bytes) -> int:
    """Return the byte count of the ID3v1, ID3v2 or APEv2 tag at the start of `data`, or 0 if there is none."""
    header = _ID3V2_HEADER.match(data)
    if header:
        size = 0
        for byte in header["size"]:  # 7 bits in each byte
            size = size << 7 | byte
        footer_size = _ID3V2_HEADER_BYTES if header["flags"][0] & _ID3V2_FOOTER_FLAG else 0
        return _ID3V2_HEADER_BYTES + size + footer_size
    if data.startswith(b"APETAGEX"):
        is_header = int.from_bytes(data[_APE_FLAGS_FIELD], "little") & _APE_IS_HEADER_FLAG
        body_size = int.from_bytes(data[_APE_SIZE_FIELD], "little") if is_header else 0  # a footer ends the tag
        return _APE_HEADER_BYTES + body_size
    return _ID3V1_BYTES if data.startswith(b"TAG") else 0
