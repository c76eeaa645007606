"""Selects the tracks of a multichannel file that carry distinct signals, excluding duplicates and silence."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from atcsense.audio.copies import Copy
from atcsense.audio.features import SAMPLE_RATE
from atcsense.audio.segmenter import Segment, Segmenter
from atcsense.core.types import Floats

_SILENCE_POWER_RATIO = 1e-5  # 50 dB below the loudest track
_NOISE_POWER_RATIO = 100 * _SILENCE_POWER_RATIO  # 30 dB below the track's own peak
_MIN_RESIDUAL_FRACTION = 0.1
_MAX_COMPARED_TRANSMISSIONS = 40
_MAX_TRACK_DELAY_SECONDS = 0.5


def find_distinct_tracks(blocks: Iterable[Floats], track_count: int) -> list[int]:
    """Return the sorted indices of the tracks to transcribe. Each block has shape (samples, tracks).

    A track is a duplicate if, in every block, a multiple of a louder track explains nearly all of its power.
    """
    peak_powers = np.zeros(track_count)
    # Element [i, j] is the greatest power of track i that remained after subtracting the best multiple of track j.
    peak_residuals = np.zeros((track_count, track_count))
    for block in blocks:
        if not len(block):
            continue
        centred = (block - block.mean(axis=0)).astype(np.float64)
        products = np.einsum("ti,tj->ij", centred, centred)
        powers = products.diagonal()
        peak_powers = np.maximum(peak_powers, powers)
        residuals = powers[:, None] - products**2 / (powers + 1e-30)
        # Each block is tested separately, so a single quiet transmission on one track makes that track distinct.
        is_significant = residuals > _MIN_RESIDUAL_FRACTION * powers[:, None]
        peak_residuals = np.maximum(peak_residuals, np.where(is_significant, residuals, 0))

    distinct_tracks: list[int] = []
    for track in np.argsort(-peak_powers, kind="stable").tolist():
        noise_power = max(_SILENCE_POWER_RATIO * peak_powers.max(), _NOISE_POWER_RATIO * peak_powers[track])
        if all(peak_residuals[track, louder_track] > noise_power for louder_track in distinct_tracks):
            distinct_tracks.append(track)
    return sorted(distinct_tracks)


def group_tracks(blocks: Iterable[Floats], tracks: list[int]) -> dict[int, int]:
    """Return, for each of the sorted `tracks`, the first track that is a receiver of the same frequency.

    Two tracks have the same frequency if most of their first transmissions are on both.
    """
    segmenters = {track: Segmenter() for track in tracks}
    copies: dict[int, list[Copy]] = {track: [] for track in tracks}

    def add_copies(track: int, segments: list[Segment]) -> None:
        copies[track] += [Copy.from_samples(segment.samples, segment.start / SAMPLE_RATE) for segment in segments]

    for block in blocks:
        for track, segmenter in segmenters.items():
            add_copies(track, segmenter.push(block[:, track]))
        if max(map(len, copies.values())) >= _MAX_COMPARED_TRANSMISSIONS:
            break
    for track, segmenter in segmenters.items():
        add_copies(track, segmenter.finish())

    first_tracks = {track: track for track in tracks}
    for first, second in combinations(tracks, 2):
        shared_count = _count_shared_copies(copies[first], copies[second])
        shared_count += _count_shared_copies(copies[second], copies[first])
        if shared_count > (len(copies[first]) + len(copies[second])) / 2:
            first_tracks[second] = min(first_tracks[second], first_tracks[first])
    return first_tracks


def _count_shared_copies(copies: list[Copy], others: list[Copy]) -> int:
    return sum(bool(copy.find_matches(others, _MAX_TRACK_DELAY_SECONDS)) for copy in copies)
