"""Finds audio that is missing between consecutive chunks, from their sender's timestamps."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median

from atcsense.core.types import Seconds

_MIN_GAP_SECONDS = 0.05
_JITTER_FACTOR = 2  # uniform jitter ranges up to twice its median


def find_time_gaps(delays: Sequence[Seconds]) -> dict[int, Seconds]:
    """Return the duration of the missing audio before each chunk that follows a gap, by chunk index.

    `delays` has each chunk's timestamp minus its position in the audio, from any origin. A sender may stamp a chunk
    late, and later chunks then catch up. Only an increase that persists, and exceeds that jitter, is a gap.
    """
    if not delays:
        return {}
    persistent_delays = list(accumulate(reversed(delays), min))[::-1]
    jitter = median(delay - persistent for delay, persistent in zip(delays, persistent_delays, strict=True))
    threshold = _MIN_GAP_SECONDS + _JITTER_FACTOR * jitter
    increases = (later - earlier for earlier, later in pairwise(persistent_delays))
    return {index: increase for index, increase in enumerate(increases, 1) if increase > threshold}
