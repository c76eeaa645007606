"""Converts examples to classifier inputs: denoised, transcribed and, for training, augmented."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
from numpy.random import Generator

from atcsense.audio.excerpts import ExcerptReader
from atcsense.audio.transmissions import Recording, encode_audio
from atcsense.bundle.manifest import Bundle
from atcsense.cli.terminal import track_progress
from atcsense.core.atomic_files import atomic_write
from atcsense.core.types import Samples
from atcsense.follow.operations.features import Clip
from atcsense.follow.operations.spectrograms import compute_mel_power, subtract_noise
from atcsense.phraseology.text import verbalise_text
from atcsense.pipeline.engine import Engine
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_train.operations.examples import Example, Split

_STRETCH_RATE = 1.1
_STRETCH_FFT_SIZE = 512
_NOISE_STANDARD_DEVIATION = 0.005
_MAX_SHIFT_FRACTION = 0.1


@dataclass(frozen=True)
class LabelledClip:
    """A classifier input with its operation label."""

    clip: Clip
    label: str
    is_augmented: bool = False


class CachingTranscriber:
    """Transcribes audio, and caches each transcript on disk because recognition is the slowest step of training."""

    def __init__(self, bundle: Bundle, cache_directory: Path, thread_count: int) -> None:
        self._engine = Engine(model=bundle.directory, threads=thread_count)
        # The operation classifier does not affect transcripts, so its files are not part of the cache key.
        recognition_slots = bundle.manifest.slots.model_copy(update={"operation": None})
        file_hashes = [bundle.manifest.sha256[name] for name in recognition_slots.file_names]
        cache_key = hashlib.sha256(repr((file_hashes, bundle.manifest.search)).encode()).hexdigest()[:12]
        self._directory = cache_directory / "transcripts" / cache_key
        self._directory.mkdir(parents=True, exist_ok=True)

    def transcribe(self, samples: Samples) -> list[str]:
        """Return the words that are recognised in `samples`."""
        pcm = encode_audio(samples)
        path = self._directory / hashlib.sha256(pcm).hexdigest()[:32]
        if not path.exists():
            event = self._engine.process_audio(Transmission(audio=pcm))
            with atomic_write(path) as temporary_path:
                temporary_path.write_text(" ".join(word.text for word in event.words), "utf-8")
        return path.read_text("utf-8").split()


def augment_audio(samples: Samples, rng: Generator) -> Iterator[Samples]:
    """Yield three copies: 10% faster at the same pitch, with Gaussian noise, and shifted in time by up to 10%."""
    padded = np.pad(samples, (0, max(0, _STRETCH_FFT_SIZE - len(samples))))
    yield librosa.effects.time_stretch(padded, rate=_STRETCH_RATE, n_fft=_STRETCH_FFT_SIZE)

    yield samples + np.float32(_NOISE_STANDARD_DEVIATION) * rng.standard_normal(len(samples), np.float32)

    shift = round(rng.uniform(-_MAX_SHIFT_FRACTION, _MAX_SHIFT_FRACTION) * len(samples))
    if shift >= 0:
        yield np.pad(samples, (shift, 0))[: len(samples)]
    else:
        yield np.pad(samples, (0, -shift))[-shift:]


def build_text_clips(splits: dict[Split, list[Example]]) -> dict[Split, list[LabelledClip]]:
    """Return the clips of each split, for examples that have text and no audio."""
    return {
        split: [LabelledClip(Clip(verbalise_text(example.row.text or "")), example.label) for example in examples]
        for split, examples in splits.items()
    }


def build_audio_clips(
    splits: dict[Split, list[Example]], transcriber: CachingTranscriber | None, augment: bool, seed: int
) -> dict[Split, list[LabelledClip]]:
    """Return the clips of each split, with no words if `transcriber` is None.

    `augment` applies only to the training split. Duplicate audio is kept only in the first split that has it.
    Raises InputError for audio that cannot be read.
    """
    clips: dict[Split, list[LabelledClip]] = {}
    seen_digests: set[bytes] = set()
    for split, examples in splits.items():
        clips[split] = []
        for example, samples in track_progress(read_audio(examples), f"Processing the {split} split", len(examples)):
            digest = hashlib.sha256(samples.tobytes()).digest()
            if digest in seen_digests:
                continue
            seen_digests.add(digest)
            clips[split].append(LabelledClip(_build_clip(samples, transcriber), example.label))
            if augment and split == "train":
                for copy in augment_audio(samples, np.random.default_rng([seed, *digest])):
                    clips[split].append(LabelledClip(_build_clip(copy, transcriber), example.label, is_augmented=True))
    return clips


def read_audio(examples: Sequence[Example]) -> Iterator[tuple[Example, Samples]]:
    """Yield each example with its samples, ordered by file and start time. Raises InputError for unreadable audio."""
    with closing(ExcerptReader()) as reader:
        for example in sorted(examples, key=lambda example: (str(example.row.audio), example.row.start)):
            row = example.row
            assert row.audio is not None
            yield example, reader.read(Recording(row.audio), row.start, row.end).samples


def _build_clip(samples: Samples, transcriber: CachingTranscriber | None) -> Clip:
    denoised = subtract_noise(samples)
    words = transcriber.transcribe(denoised) if transcriber else []
    return Clip(words, compute_mel_power(denoised))
