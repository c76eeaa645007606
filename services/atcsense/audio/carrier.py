"""Detects the release of the push-to-talk key, which ends a transmission sooner than a long pause does."""

from collections.abc import Sequence

import numpy as np

from atcsense.audio.activity import Frame

MIN_KEY_RELEASE_PAUSE_FRAMES = 8
"""The shortest pause that is searched for a key release."""
MIN_CARRIER_LOSS_PAUSE_FRAMES = 22
"""The shortest pause that can count as a loss of carrier. A dropout is shorter."""

_CARRIER_LOSS_WINDOW_FRAMES = 8
_MIN_BACKGROUND_DROP_RATIO = 6.3  # 8 dB
# Power ratios to the medians of the transmission's voiced frames.
_MIN_DC_STEP_TO_VOICE_RATIO = 0.3
_MIN_DC_STEP_CONTRAST = 100
_MIN_CLICK_TO_VOICE_RATIO = 0.7
# The power ratio of a click to the frames at these offsets from it.
_MIN_CLICK_CONTRAST = 30
_CLICK_NEIGHBOUR_OFFSETS = -2, 2, 3


def find_key_release(voiced_frames: Sequence[Frame], pause_frames: Sequence[Frame]) -> int | None:
    """Return the index in `pause_frames` of the first DC step or isolated click, or None. A dropout has neither."""
    _, voice_power, voice_peak_power, voice_dc_step_power = np.median(voiced_frames, axis=0)
    dc_step_threshold = max(_MIN_DC_STEP_TO_VOICE_RATIO * voice_power, _MIN_DC_STEP_CONTRAST * voice_dc_step_power)
    for index, frame in enumerate(pause_frames):
        if frame.dc_step_power > dc_step_threshold or _is_isolated_click(pause_frames, index, voice_peak_power):
            return index
    return None


def _is_isolated_click(frames: Sequence[Frame], index: int, voice_peak_power: float) -> bool:
    """Return whether `frames[index]` is a click. A plosive's burst is as sharp, but its neighbours are louder."""
    if not 1 < index < len(frames) - 4:
        return False
    neighbour_power = max(frames[index + offset].peak_power for offset in _CLICK_NEIGHBOUR_OFFSETS)
    threshold = max(_MIN_CLICK_TO_VOICE_RATIO * voice_peak_power, _MIN_CLICK_CONTRAST * neighbour_power)
    return frames[index].peak_power > threshold


def is_carrier_lost(speech_frames: Sequence[Frame], pause_frames: Sequence[Frame]) -> bool:
    """Return whether the end of the pause is much quieter than the gaps between words, as when a squelch closes."""
    background_power = sorted(frame.power for frame in speech_frames)[len(speech_frames) // 10]  # the 10th percentile
    recent_power = max(frame.power for frame in pause_frames[-_CARRIER_LOSS_WINDOW_FRAMES:])
    return recent_power * _MIN_BACKGROUND_DROP_RATIO < background_power
