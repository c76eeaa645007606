"""Synthesises English speech with Piper."""

import json
from random import Random

import numpy as np
import soxr

from atcsense.bundle.hub import download_file
from atcsense.bundle.runner import OnnxRunner
from atcsense.core.types import Samples
from atcsense_train.corpus.speaker_change import change_speaker
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE

_REPOSITORY = "rhasspy/piper-voices"
_VOICE_WEIGHTS = {"bryce": 3, "john": 3, "norman": 3, "kristin": 1, "ljspeech": 1}
_ORIGINAL_SPEAKER_PROBABILITY = 0.4


class Piper:
    """A fast synthesiser with only five speakers, whose formants and pitch are shifted to create more."""

    def __init__(self) -> None:
        self._voices = []
        for name in _VOICE_WEIGHTS:
            model_file = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
            config = json.loads(download_file(_REPOSITORY, f"{model_file}.json").read_text("utf-8"))
            self._voices.append((OnnxRunner(download_file(_REPOSITORY, model_file)), config))

    def speak(self, ipa: str, is_mandarin: bool, rng: Random) -> Samples:
        """Return `ipa` spoken by a random English voice, at SYNTHESIS_SAMPLE_RATE. `is_mandarin` is ignored."""
        runner, config = rng.choices(self._voices, list(_VOICE_WEIGHTS.values()))[0]
        input_ids = _encode_ipa(ipa, config["phoneme_id_map"])
        noise_scale = rng.uniform(0.4, 0.9)
        length_scale = rng.uniform(0.58, 1.0)
        duration_noise_scale = rng.uniform(0.5, 1.1)
        inputs = {
            "input": np.array([input_ids]),
            "input_lengths": np.array([len(input_ids)]),
            "scales": np.array([noise_scale, length_scale, duration_noise_scale], np.float32),
        }
        speech = soxr.resample(runner.run(inputs)[0].ravel(), config["audio"]["sample_rate"], SYNTHESIS_SAMPLE_RATE)
        if rng.random() < _ORIGINAL_SPEAKER_PROBABILITY:
            return np.asarray(speech)
        median_pitch_hertz = rng.uniform(85, 165) if rng.random() < 0.8 else rng.uniform(165, 240)
        return change_speaker(speech, median_pitch_hertz, pitch_range_factor=rng.uniform(0.2, 1.3), rng=rng)


def _encode_ipa(ipa: str, ids_by_symbol: dict[str, list[int]]) -> list[int]:
    """Return Piper's input for `ipa`: "^" starts it, "_" pads each symbol, and "$" ends it."""
    input_ids = []
    for symbol in f"^{ipa}":
        if symbol in ids_by_symbol:
            input_ids += ids_by_symbol[symbol] + ids_by_symbol["_"]
    return input_ids + ids_by_symbol["$"]
