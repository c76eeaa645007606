"""Packet captures (pcap and pcapng) of ASTERIX over UDP."""

from collections.abc import Iterator
from typing import BinaryIO

import dpkt

from atcsense.flights.formats.blocks import extract_complete_blocks
from atcsense.flights.formats.reports import Epoch, FormatError

# `tcpdump -i any` writes these link types instead of Ethernet frames.
_FRAME_CLASS_BY_LINK_TYPE = {dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL, dpkt.pcap.DLT_LINUX_SLL2: dpkt.sll2.SLL2}


def read_datagrams(file: BinaryIO) -> Iterator[tuple[Epoch, bytes]]:
    """Yield the capture time and the ASTERIX blocks of each UDP datagram. Raises FormatError if `file` is corrupt."""
    try:
        reader = dpkt.pcap.UniversalReader(file)
        frame_class = _FRAME_CLASS_BY_LINK_TYPE.get(reader.datalink(), dpkt.ethernet.Ethernet)
        for capture_time, frame in reader:
            ip_packet = frame_class(frame).data
            datagram = getattr(ip_packet, "data", None)
            if isinstance(datagram, dpkt.udp.UDP):
                yield float(capture_time), extract_complete_blocks(datagram.data)
    except (dpkt.Error, ValueError) as error:
        raise FormatError("the packet capture is corrupt or truncated") from error
