"""Converts speech to a new speaker, by shifting its formants and its pitch independently."""

import warnings
from random import Random

import numpy as np
import parselmouth

from atcsense.core.types import Samples
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE

_PITCH_FLOOR_HERTZ = 70
_PITCH_CEILING_HERTZ = 400
_DURATION_FACTOR = 1.0


def change_speaker(speech: Samples, median_pitch_hertz: float, pitch_range_factor: float, rng: Random) -> Samples:
    """Return `speech` with a random formant shift, a new median pitch, and intonation scaled by `pitch_range_factor`.

    Speech that is too short for pitch analysis is returned unchanged.
    """
    sound = parselmouth.Sound(speech.astype(np.float64), SYNTHESIS_SAMPLE_RATE)
    formant_shift = rng.uniform(0.88, 1.12)
    parselmouth.praat.run(f"random_initializeWithSeedUnsafelyButPredictably({rng.getrandbits(31)})")
    try:
        with warnings.catch_warnings(action="ignore", category=parselmouth.PraatWarning):
            converted = parselmouth.praat.call(
                sound,
                "Change gender",
                _PITCH_FLOOR_HERTZ,
                _PITCH_CEILING_HERTZ,
                formant_shift,
                median_pitch_hertz,
                pitch_range_factor,
                _DURATION_FACTOR,
            )
    except parselmouth.PraatError:
        return speech
    return np.asarray(converted.values[0], np.float32)
