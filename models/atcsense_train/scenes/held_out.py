"""Synthesises test sets of sentences and voices that the acoustic model was not trained on."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import soundfile

from atcsense.audio.features import SAMPLE_RATE
from atcsense.cli.terminal import track_progress
from atcsense.phraseology.text import FILLERS, is_mandarin, join_words
from atcsense.pipeline.input_manifest import ManifestRow, read_manifest
from atcsense_train.acoustic.clips import read_pcm
from atcsense_train.corpus.pronunciation import split_lexicon_words
from atcsense_train.corpus.radio import simulate_radio_channel
from atcsense_train.corpus.synthesis import SPEECH_SETS, get_shard_path, read_shards, synthesise_shard
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE
from atcsense_train.grammar.notation import Utterance
from atcsense_train.scenes.renderer import load_held_out_synthesiser, render_transmission, write_manifest

_SHARD_COUNTS = {"mandarin": 4, "english": 1}
_CLAUSE_SEPARATOR = re.compile("[，。,]")


def write_held_out_sets(output_directory: Path, cache_directory: Path, seed: int) -> None:
    """Write each language's recordings and manifest, without the sentences that are in the cached training speech."""
    training_sentences = _read_training_sentences(cache_directory, seed)
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    for language, shard_count in _SHARD_COUNTS.items():
        set_name = f"held-out-{language}"
        for shard_index in track_progress(range(shard_count), f"Synthesising {language}"):
            synthesise_shard(cache_directory, set_name, shard_index, seed)
        rng = np.random.default_rng(seed)
        output_rows = []
        for row in read_shards(cache_directory, set_name, shard_count, seed):
            if not row.text or row.text in training_sentences:
                continue
            relative_path = f"audio/{row.id}.flac"
            samples = simulate_radio_channel(read_pcm(row), SYNTHESIS_SAMPLE_RATE, rng)
            soundfile.write(output_directory / relative_path, samples, SAMPLE_RATE)
            words = [word for word in row.text.split() if word not in FILLERS]
            output_rows.append({"id": row.id, "audio": relative_path, "text": join_words(words)})
        write_manifest(output_rows, output_directory / f"{language}.jsonl")


def write_sentences(rows: Sequence[ManifestRow], output_directory: Path, cache_directory: Path, seed: int) -> None:
    """Write a recording of each row's text, and their manifest.

    If any row is in Mandarin, Mandarin voices also speak the English rows, as the same controllers would.
    """
    has_mandarin = any(is_mandarin(row.text or "") for row in rows)
    tags = frozenset({"mandarin" if has_mandarin else "icao"})
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    output_rows = []
    for index, row in enumerate(track_progress(rows, "Synthesising")):
        utterance = _parse_sentence(row.text or "", tags)
        if not utterance.words:
            continue
        relative_path = f"audio/{index}.flac"
        samples = render_transmission(utterance, load_held_out_synthesiser(cache_directory), Random(f"{seed}/{row.id}"))
        soundfile.write(output_directory / relative_path, samples, SAMPLE_RATE)
        output_rows.append({"id": row.id, "audio": relative_path, "text": join_words(utterance.words)})
    write_manifest(output_rows, output_directory / "manifest.jsonl")


def _read_training_sentences(cache_directory: Path, seed: int) -> set[str | None]:
    shard_directories = [
        get_shard_path(cache_directory, set_name, 0, seed).parent
        for set_name, speech_set in SPEECH_SETS.items()
        if speech_set.engine != "kokoro-held-out"
    ]
    manifests = [path for directory in shard_directories for path in directory.glob("*.jsonl")]
    return {row.text for manifest in manifests for row in read_manifest(manifest)}


def _parse_sentence(text: str, tags: frozenset[str]) -> Utterance:
    utterance = Utterance(tags)
    for clause in _CLAUSE_SEPARATOR.split(text):
        words = split_lexicon_words(clause)
        if words:
            utterance.pauses.add(len(utterance.words))
            utterance.words += words
    return utterance
