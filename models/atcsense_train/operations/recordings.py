"""Synthesises calls through a simulated radio: labelled clips for training, and whole days for counting."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random
from zlib import crc32

import numpy as np
import soundfile

from atcsense.audio.features import SAMPLE_RATE
from atcsense.cli.terminal import track_progress
from atcsense.core.atomic_files import atomic_write
from atcsense.core.types import Samples, Seconds
from atcsense_train.corpus.synthesis import SynthesisEngine, load_synthesiser
from atcsense_train.corpus.voices import Synthesiser
from atcsense_train.operations.announcements import Airfield, Wording, draw_call
from atcsense_train.operations.traffic import Day
from atcsense_train.scenes.renderer import render_transmission, write_manifest

_LABEL_CYCLE = ("LANDING", "TAKEOFF", "LANDING", "TAKEOFF", "NONE")
_CALLS_PER_SPEAKER = 5
_SPLIT_SOURCES: dict[str, tuple[SynthesisEngine, Wording]] = {
    "train": ("piper", "training"),
    "test": ("kokoro-held-out", "held_out"),
}
_DAY_FILE_NAME = "ctaf_20270601_000000.flac"
_SECONDS_PER_DAY = 24 * 3600
_MAX_SILENCE_BLOCK_SAMPLES = 60 * SAMPLE_RATE


@dataclass(frozen=True)
class _FixedVoiceSynthesiser:
    """A synthesiser whose voice depends only on `speaker_name`, so that it is the same in every call."""

    synthesiser: Synthesiser
    speaker_name: str

    def speak(self, ipa: str, mandarin: bool, rng: Random) -> Samples:
        return self.synthesiser.speak(ipa, mandarin, Random(self.speaker_name))


def write_clips(output_directory: Path, cache_directory: Path, clip_counts: dict[str, int], seed: int) -> None:
    """Write labelled clips and their manifest, calls.jsonl. Existing clips are reused, so a second run resumes.

    `clip_counts` has the keys "train" and "test". The test split has held-out voices and wordings.
    """
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    rows = []
    for split, (engine, wording) in _SPLIT_SOURCES.items():
        for index in track_progress(range(clip_counts[split]), f"Synthesising the {split} split"):
            clip_id = f"{split}-{seed}-{index}"
            speaker_name = f"{split}-{seed}-{index // _CALLS_PER_SPEAKER}"
            label = _LABEL_CYCLE[index % len(_LABEL_CYCLE)]
            rng = Random(clip_id)
            call = draw_call(label, wording, rng)
            text = " ".join(call.words)
            # The checksum prevents the reuse of a clip whose wording has changed.
            relative_path = f"audio/{clip_id}-{crc32(text.encode()):08x}.flac"
            path = output_directory / relative_path
            if not path.exists():
                synthesiser = _FixedVoiceSynthesiser(load_synthesiser(engine, cache_directory), speaker_name)
                with atomic_write(path) as temporary_path:
                    samples = render_transmission(call, synthesiser, rng)
                    soundfile.write(temporary_path, samples, SAMPLE_RATE, format="FLAC")
            labels = {"text": text, "operation": label, "speaker": speaker_name, "split": split}
            rows.append({"id": clip_id, "audio": relative_path, **labels})
    write_manifest(rows, output_directory / "calls.jsonl")


def write_day(day: Day, output_directory: Path, cache_directory: Path, engine: SynthesisEngine) -> None:
    """Write a 24-hour recording, the home airfield's site file, and truth.json with the operations and calls."""
    output_directory.mkdir(parents=True, exist_ok=True)
    recording_path = output_directory / _DAY_FILE_NAME
    with soundfile.SoundFile(recording_path, "w", SAMPLE_RATE, channels=1, subtype="PCM_16") as recording:
        for call in track_progress(day.calls, "Synthesising the day"):
            _write_silence(recording, end_time=call.time)
            synthesiser = _FixedVoiceSynthesiser(load_synthesiser(engine, cache_directory), call.speaker)
            recording.write(render_transmission(call.utterance, synthesiser, Random(call.time)))
        _write_silence(recording, end_time=_SECONDS_PER_DAY)
    (output_directory / "site.toml").write_text(_format_site_file(day.home), "utf-8")
    ground_truth = {
        "counts": Counter(operation.label for operation in day.operations),
        "operations": day.operations,
        "calls": [[call.time, call.speaker, call.call_type, " ".join(call.utterance.words)] for call in day.calls],
    }
    (output_directory / "truth.json").write_text(json.dumps(ground_truth) + "\n", "utf-8")


def _format_site_file(airfield: Airfield) -> str:
    reciprocal_runway = (airfield.runway + 17) % 36 + 1
    runways = sorted(f"{runway:02}" for runway in (airfield.runway, reciprocal_runway))
    return (
        "[[channels]]\n"
        'name = "ctaf"\n'
        "self_announce = true\n"
        f'airport_names = ["{airfield.name.title()}"]\n'
        f"runways = {json.dumps(runways)}\n"
        'timezone = "America/Chicago"\n'
    )


def _write_silence(recording: soundfile.SoundFile, end_time: Seconds) -> None:
    """Extend `recording` to `end_time` with digital silence, which is what a closed squelch produces."""
    while (missing_sample_count := round(end_time * SAMPLE_RATE) - recording.frames) > 0:
        recording.write(np.zeros(min(missing_sample_count, _MAX_SILENCE_BLOCK_SAMPLES), np.int16))
