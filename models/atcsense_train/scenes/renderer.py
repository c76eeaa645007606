"""Renders a script in held-out voices, with a separate simulated radio channel for each line."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random

import numpy as np
import soundfile

from atcsense.audio.features import SAMPLE_RATE
from atcsense.core.atomic_files import atomic_write
from atcsense.core.types import Samples
from atcsense.phraseology.text import is_mandarin
from atcsense_train.corpus.radio import simulate_radio_channel
from atcsense_train.corpus.synthesis import load_synthesiser, synthesise_utterance
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE, Synthesiser
from atcsense_train.grammar.notation import PAUSE, Utterance

_MIN_GAP_SECONDS = 0.8
_MAX_GAP_SECONDS = 1.6


def render_script(lines: Sequence[str], path: Path, cache_directory: Path, seed: str) -> None:
    """Write `lines` to the FLAC file `path`, as transmissions separated by silence.

    A line has lexicon words separated by spaces, and commas where the speaker may pause.
    """
    rng = Random(seed)
    segments = []
    for line in lines:
        segments.append(render_transmission(_parse_line(line), load_held_out_synthesiser(cache_directory), rng))
        gap_seconds = rng.uniform(_MIN_GAP_SECONDS, _MAX_GAP_SECONDS)
        segments.append(np.zeros(round(gap_seconds * SAMPLE_RATE), np.float32))
    segments.pop()  # no gap follows the last line
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        soundfile.write(temporary_path, np.concatenate(segments), SAMPLE_RATE, format="FLAC")


def render_transmission(utterance: Utterance, synthesiser: Synthesiser, rng: Random) -> Samples:
    """Return the audio of `utterance`, synthesised and passed through a random radio channel."""
    speech = synthesise_utterance(utterance, synthesiser, rng)
    return simulate_radio_channel(speech, SYNTHESIS_SAMPLE_RATE, np.random.default_rng(rng.getrandbits(64)))


def load_held_out_synthesiser(cache_directory: Path) -> Synthesiser:
    """Return the synthesiser whose voices no model is trained on."""
    return load_synthesiser("kokoro-held-out", cache_directory)


def write_manifest(rows: Iterable[Mapping[str, object]], path: Path) -> None:
    """Write `rows` to `path` as JSON Lines."""
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def _parse_line(line: str) -> Utterance:
    utterance = Utterance(frozenset({"mandarin" if is_mandarin(line) else "icao"}))
    for token in line.replace(PAUSE, f" {PAUSE} ").split():
        if token == PAUSE:
            utterance.pauses.add(len(utterance.words))
        else:
            utterance.words.append(token)
    return utterance
