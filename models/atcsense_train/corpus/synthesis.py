"""Synthesises speech in seeded shards. Complete shards are reused, so a run can be interrupted and resumed."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
import soundfile

from atcsense.core.atomic_files import atomic_write
from atcsense.core.types import Samples
from atcsense.pipeline.input_manifest import ManifestRow, read_manifest
from atcsense_train.corpus.accents import Accent
from atcsense_train.corpus.kokoro_voices import Kokoro
from atcsense_train.corpus.piper_voices import Piper
from atcsense_train.corpus.pronunciation import get_pronunciations
from atcsense_train.corpus.sentences import draw_sentence
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE, Synthesiser
from atcsense_train.grammar.generator import Dialect
from atcsense_train.grammar.notation import Utterance

SHARD_SECONDS = 120
SynthesisEngine = Literal["piper", "kokoro", "kokoro-held-out"]

_PEAK_AMPLITUDE = 0.9
_SILENCE_THRESHOLD = 0.02
_TRIM_MARGIN_SAMPLES = SYNTHESIS_SAMPLE_RATE // 25


@dataclass(frozen=True)
class SpeechSet:
    """The synthesiser and the text of one synthetic corpus."""

    name: str
    engine: SynthesisEngine
    dialect: Dialect
    general_text_probability: float
    """The probability that a sentence consists of general vocabulary and not phraseology."""


SPEECH_SETS = {
    speech_set.name: speech_set
    for speech_set in (
        SpeechSet("piper-english", "piper", "icao", 0.15),
        SpeechSet("kokoro-english", "kokoro", "icao", 0.08),
        SpeechSet("kokoro-mandarin", "kokoro", "mandarin", 0.1),
        SpeechSet("kokoro-mandarin-english", "kokoro", "china", 0.15),
        SpeechSet("held-out-english", "kokoro-held-out", "icao", 0),
        SpeechSet("held-out-mandarin", "kokoro-held-out", "mandarin", 0),
    )
}


@cache
def load_synthesiser(engine: SynthesisEngine, cache_directory: Path) -> Synthesiser:
    """Return the synthesiser for `engine`, loaded once in each process. Raise ModelError if a download fails."""
    if engine == "piper":
        return Piper()
    return Kokoro(cache_directory, held_out=engine == "kokoro-held-out")


def synthesise_utterance(utterance: Utterance, synthesiser: Synthesiser, rng: Random) -> Samples:
    """Return `utterance` spoken in a random accent, without leading or trailing silence."""
    # Mandarin voices must also speak English, or the model learns to identify the language from the voice.
    use_mandarin_voice = not utterance.tags.isdisjoint({"mandarin", "china"})
    accent_name = None
    if use_mandarin_voice:
        accent_name = "chinese"
    elif "us" in utterance.tags:
        accent_name = "american"
    accent = Accent.draw(rng, accent_name)
    pronunciations = [rng.choice(get_pronunciations(word)) for word in utterance.words]
    ipa = accent.transcribe(pronunciations, utterance.pauses, rng)
    speech = synthesiser.speak(ipa, use_mandarin_voice, rng)
    speech = speech * np.float32(_PEAK_AMPLITUDE / np.abs(speech).max())
    speech_indices = np.flatnonzero(np.abs(speech) > _SILENCE_THRESHOLD)
    start = max(0, int(speech_indices[0]) - _TRIM_MARGIN_SAMPLES)
    end = int(speech_indices[-1]) + _TRIM_MARGIN_SAMPLES
    return speech[start:end]


def get_shard_path(cache_directory: Path, set_name: str, shard_index: int, seed: int) -> Path:
    """Return the path of a shard's manifest."""
    return cache_directory / f"speech-{seed}" / set_name / f"{shard_index:05}.jsonl"


def read_shards(cache_directory: Path, set_name: str, shard_count: int, seed: int) -> list[ManifestRow]:
    """Return the manifest rows of the first `shard_count` shards of a speech set."""
    paths = (get_shard_path(cache_directory, set_name, index, seed) for index in range(shard_count))
    return [row for path in paths for row in read_manifest(path, "audio")]


def synthesise_shard(cache_directory: Path, set_name: str, shard_index: int, seed: int) -> None:
    """Write a shard's FLAC file and then its manifest, which marks it as complete. Skip a complete shard."""
    manifest_path = get_shard_path(cache_directory, set_name, shard_index, seed)
    if manifest_path.exists():
        return
    audio_path = manifest_path.with_suffix(".flac")
    speech_set = SPEECH_SETS[set_name]
    rng = Random(f"{seed}/{set_name}/{shard_index}")
    clips = []
    manifest_lines: list[str] = []
    sample_count = 0
    while sample_count < SHARD_SECONDS * SYNTHESIS_SAMPLE_RATE:
        utterance = draw_sentence(speech_set.dialect, rng, speech_set.general_text_probability)
        speech = synthesise_utterance(utterance, load_synthesiser(speech_set.engine, cache_directory), rng)
        row = {
            "id": f"{set_name}-{shard_index}-{len(manifest_lines)}",
            "audio": audio_path.name,
            "start": sample_count / SYNTHESIS_SAMPLE_RATE,
            "end": (sample_count + len(speech)) / SYNTHESIS_SAMPLE_RATE,
            "text": " ".join(utterance.words),
        }
        manifest_lines.append(json.dumps(row, ensure_ascii=False) + "\n")
        clips.append(speech)
        sample_count += len(speech)
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(audio_path, np.concatenate(clips), SYNTHESIS_SAMPLE_RATE)
    with atomic_write(manifest_path) as temporary_path:
        temporary_path.write_text("".join(manifest_lines), "utf-8")
