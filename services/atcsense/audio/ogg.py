"""Finds the boundaries of Ogg pages (RFC 3533), which FFmpeg does not report."""

MAX_PAGE_BYTES = 65_307

_PAGE_SIGNATURE = b"OggS\0"  # the capture pattern and the version
_PAGE_HEADER_BYTES = 27
_FLAGS_OFFSET = 5
_GRANULE_POSITION_BYTES = slice(6, 14)
_END_OF_STREAM_FLAG = 0x04


def get_header_length(data: bytes) -> int:
    """Return the byte count of the codec's header pages, in which no sample ends, or 0 if `data` is not Ogg."""
    offset = 0
    while True:
        page = data[offset:]
        page_length = _get_page_length(page)
        if not page_length or int.from_bytes(page[_GRANULE_POSITION_BYTES], "little", signed=True) > 0:
            return offset
        offset += page_length


def has_last_page(file_tail: bytes) -> bool:
    """Return whether the last page in `file_tail` is complete and has the end-of-stream flag."""
    page = _PAGE_SIGNATURE + file_tail.rpartition(_PAGE_SIGNATURE)[2]
    return bool(_get_page_length(page) and page[_FLAGS_OFFSET] & _END_OF_STREAM_FLAG)


def _get_page_length(data: bytes) -> int:
    """Return the byte count of the page at the start of `data`, or 0 if there is no complete page."""
    if len(data) < _PAGE_HEADER_BYTES or not data.startswith(_PAGE_SIGNATURE):
        return 0
    segment_count = data[_PAGE_HEADER_BYTES - 1]
    body_offset = _PAGE_HEADER_BYTES + segment_count
    segment_sizes = data[_PAGE_HEADER_BYTES:body_offset]
    page_length = body_offset + sum(segment_sizes)
    return page_length if page_length <= len(data) else 0
