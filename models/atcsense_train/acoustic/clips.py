"""Loads transcribed speech into memory as training clips."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense_train.acoustic.batches import Clip
from atcsense_train.corpus.phonemes import encode_phonemes
from atcsense_train.corpus.pronunciation import get_pronunciations, split_lexicon_words
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE

_MAX_CLIP_SECONDS = 14
_SILENCE_THRESHOLD = 0.06  # relative to the peak amplitude
_TRIM_MARGIN_SAMPLES = SYNTHESIS_SAMPLE_RATE // 7
_INT16_FULL_SCALE = 2**15


def load_clips(rows: Iterable[ManifestRow], is_synthetic: bool = False) -> list[Clip]:
    """Return a clip for each row that is short enough to train on. Raise InputError for unreadable audio.

    Each word is labelled with its most common pronunciation, whichever was spoken, so the lexicon needs only that one.
    """
    clips = []
    for row in rows:
        pcm = _trim_silence(read_pcm(row))
        if len(pcm) > _MAX_CLIP_SECONDS * SYNTHESIS_SAMPLE_RATE:
            continue
        transcript = row.text or ""
        # Synthetic Mandarin is already segmented into the words that were synthesised.
        words = transcript.split() if is_synthetic else split_lexicon_words(transcript)
        phonemes = [phoneme for word in words for phoneme in get_pronunciations(word)[0]]
        clips.append(Clip(pcm, encode_phonemes(phonemes)))
    return clips


def read_pcm(row: ManifestRow) -> NDArray[np.int16]:
    """Return the audio of `row`. Raise InputError if the file is unreadable or ends before `row.start`.

    The rate is SYNTHESIS_SAMPLE_RATE: the radio simulation may slow speech down, so it needs frequencies above 4 kHz.
    """
    recording = _read_recording(row.audio)
    start = round(row.start * SYNTHESIS_SAMPLE_RATE)
    end = round(row.end * SYNTHESIS_SAMPLE_RATE) if row.end else None
    segment = recording[start:end]
    if len(segment) == 0:
        duration_seconds = len(recording) / SYNTHESIS_SAMPLE_RATE
        raise InputError(f"{row.audio}: ends at {duration_seconds:.2f} s, before the row {row.id!r} begins")
    loudest_track = segment.var(axis=0).argmax()  # the track that recognition would select
    # A view would keep the whole recording in memory.
    return np.array(segment[:, loudest_track])


@lru_cache(maxsize=1)
def _read_recording(path: Path) -> NDArray[np.int16]:
    """Return the audio at `path` at SYNTHESIS_SAMPLE_RATE, with shape (samples, tracks)."""
    try:
        # With an integer dtype, libsndfile would round the samples of a float file without scaling them.
        samples, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        cause = "cannot be read; training takes WAV, FLAC, MP3 and Opus" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}") from error
    np.nan_to_num(samples, copy=False, posinf=0, neginf=0)
    full_scale = max(samples.max(initial=1), -samples.min(initial=-1))
    samples *= _INT16_FULL_SCALE / full_scale
    pcm = samples.clip(-_INT16_FULL_SCALE, _INT16_FULL_SCALE - 1, out=samples).astype(np.int16)
    if sample_rate != SYNTHESIS_SAMPLE_RATE:
        pcm = soxr.resample(pcm, sample_rate, SYNTHESIS_SAMPLE_RATE)
    return np.asarray(pcm)


def _trim_silence(pcm: NDArray[np.int16]) -> NDArray[np.int16]:
    """Remove leading and trailing silence, which is long in read speech and costs as much to train on as speech."""
    amplitudes = np.abs(pcm.astype(np.int32))
    speech_indices = np.flatnonzero(amplitudes >= _SILENCE_THRESHOLD * amplitudes.max())
    start = max(0, speech_indices[0] - _TRIM_MARGIN_SAMPLES)
    end = speech_indices[-1] + _TRIM_MARGIN_SAMPLES
    return pcm[start:end]
