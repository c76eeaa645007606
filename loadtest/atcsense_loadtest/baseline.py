"""The baseline that the recognition benchmark compares atcsense with."""

import soxr
from ctranslate2.converters import TransformersConverter
from faster_whisper import WhisperModel

from atcsense.audio.features import SAMPLE_RATE
from atcsense.bundle.locate import get_cache_directory
from atcsense.core.types import Samples

BASELINE_NAME = "faster-whisper small"

_PROMPT = (
    "Air traffic control radio between a controller and pilots. Lufthansa four five Alpha, "
    "descend flight level one two zero, runway two seven, cleared to land, QNH one zero one three."
)
_WHISPER_SAMPLE_RATE = 16_000
# Speech needs about five tokens a second. The limit keeps a repetition loop from inflating the baseline's CPU time.
_MAX_TOKENS_PER_SECOND = 10
_BASE_TOKEN_COUNT = 16
_MAX_TOKEN_COUNT = 200


class WhisperBaseline:
    """faster-whisper small in int8 on one core, with greedy decoding, an ATC prompt and a limit on new tokens."""

    def __init__(self) -> None:
        model_directory = get_cache_directory() / "peer"
        if not (model_directory / "tokenizer.json").exists():
            converter = TransformersConverter(
                "openai/whisper-small", copy_files=["preprocessor_config.json", "tokenizer.json"]
            )
            converter.convert(str(model_directory), quantization="int8", force=True)
        self._model = WhisperModel(str(model_directory), device="cpu", compute_type="int8", cpu_threads=1)

    def transcribe(self, samples: Samples) -> str:
        """Return the transcript of `samples`, which are 8 kHz as for atcsense. That rate covers a radio's band."""
        token_count = _BASE_TOKEN_COUNT + round(_MAX_TOKENS_PER_SECOND * len(samples) / SAMPLE_RATE)
        segments, _ = self._model.transcribe(
            soxr.resample(samples, SAMPLE_RATE, _WHISPER_SAMPLE_RATE),
            language="en",
            beam_size=1,
            temperature=0,
            without_timestamps=True,
            initial_prompt=_PROMPT,
            condition_on_previous_text=False,
            max_new_tokens=min(_MAX_TOKEN_COUNT, token_count),
        )
        return " ".join(segment.text.strip() for segment in segments)
