"""Measures the acoustic model's phoneme error rate, which shows its accuracy on speech that is not phraseology."""

from collections.abc import Sequence
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from atcsense.bundle.manifest import Bundle
from atcsense.core.types import LogProbabilities
from atcsense.phraseology.text import join_words, verbalise_transcript
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense_loadtest.recognition import read_clips, run_acoustic_model
from atcsense_train.corpus.phonemes import encode_phonemes
from atcsense_train.corpus.pronunciation import get_pronunciations

_CTC_BLANK = 0


def measure_phoneme_error_percent(rows: Sequence[ManifestRow], bundle: Bundle) -> float:
    """Return the phoneme error rate of greedy decoding on `rows`. Raises InputError for audio that cannot be read."""
    log_probabilities, _ = run_acoustic_model(bundle, [samples for _, samples in read_clips(rows)])
    error_count = 0
    phoneme_count = 0
    for row, frames in zip(rows, log_probabilities, strict=True):
        # Consecutive Mandarin characters are joined, because their pronunciations depend on each other.
        words = join_words(verbalise_transcript(row.text or "")).split()
        reference = encode_phonemes(phoneme for word in words for phoneme in get_pronunciations(word)[0])
        error_count += Levenshtein.distance(reference, _decode_greedily(frames))
        phoneme_count += len(reference)
    return round(100 * error_count / max(phoneme_count, 1), 1)


def _decode_greedily(frames: LogProbabilities) -> list[int]:
    best_path = frames.argmax(axis=1).tolist()
    return [phoneme_id for phoneme_id, _ in groupby(best_path) if phoneme_id != _CTC_BLANK]
