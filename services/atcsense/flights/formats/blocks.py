"""ASTERIX framing: a sequence of data blocks, each with a header of its category and its length."""

HEADER_BYTES = 3


def split_blocks(data: bytes) -> tuple[list[bytes], bytes]:
    """Return the complete blocks at the start of `data`, and the remaining bytes."""
    blocks: list[bytes] = []
    offset = 0
    while True:
        length = get_declared_length(data[offset : offset + HEADER_BYTES])
        if not HEADER_BYTES <= length <= len(data) - offset:
            return blocks, data[offset:]
        blocks.append(data[offset : offset + length])
        offset += length


def extract_complete_blocks(datagram: bytes) -> bytes:
    """Return the complete blocks at the start of `datagram`.

    Datagrams are independent, so padding, a truncated block or unrelated traffic must not be prepended to the next one.
    """
    blocks, _ = split_blocks(datagram)
    return b"".join(blocks)


def get_declared_length(block: bytes) -> int:
    """Return the length in the header of `block`, in bytes. It includes the header."""
    return int.from_bytes(block[1:HEADER_BYTES])
