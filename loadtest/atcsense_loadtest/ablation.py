"""Measures the accuracy gain and CPU cost of each of the cascade's language models, for each acoustic model."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from atcsense.audio.features import SAMPLE_RATE
from atcsense.bundle.manifest import Bundle, NgramFile, RecurrentFiles
from atcsense.cli.terminal import track_progress
from atcsense.core.types import LogProbabilities, Seconds
from atcsense.errors import ModelError
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.recogniser import Recogniser
from atcsense.v1.flight_pb2 import Context
from atcsense_loadtest.recognition import compute_error_percent, read_clips, run_acoustic_model

AblationResults = dict[str, dict[str, dict[str, float]]]
"""Metrics by system name, variant name and metric name."""


class _Variant(NamedTuple):
    uses_phoneme_lm: bool
    uses_word_lm: bool


_VARIANTS = {
    "AM/PM": _Variant(uses_phoneme_lm=False, uses_word_lm=False),
    "+WLM": _Variant(uses_phoneme_lm=False, uses_word_lm=True),
    "+PLM": _Variant(uses_phoneme_lm=True, uses_word_lm=False),
    "+PLM +WLM": _Variant(uses_phoneme_lm=True, uses_word_lm=True),
}


def measure_ablation(rows: Sequence[ManifestRow], shipped: Bundle, cascade: Bundle) -> AblationResults:
    """Return the error rate and real-time factor of each system and variant, decoding `rows` without context.

    The system "shipped" keeps its lexicon search; "shipped AM" replaces that with the cascade's pronunciation model.
    Raises ModelError if `cascade` was not trained with the cascade recipe.
    """
    cascade_slots = cascade.manifest.slots
    has_cascade_models = cascade_slots.plm and isinstance(cascade_slots.wlm, RecurrentFiles)
    if not (has_cascade_models and isinstance(shipped.manifest.slots.wlm, NgramFile)):
        raise ModelError(f"{cascade.directory} is not a cascade; train one with `atcsense train --recipe cascade`")
    clips = [samples for _, samples in read_clips(rows)]
    references = [row.text or "" for row in rows]
    speech_seconds = sum(map(len, clips)) / SAMPLE_RATE
    acoustic_outputs = {bundle.directory: run_acoustic_model(bundle, clips) for bundle in (cascade, shipped)}
    systems = {"cascade": (cascade, cascade), "shipped AM": (shipped, cascade), "shipped": (shipped, shipped)}

    results: AblationResults = {}
    with tempfile.TemporaryDirectory() as merged_directory:
        for bundle in (cascade, shipped):
            shutil.copytree(bundle.directory, merged_directory, dirs_exist_ok=True)
        for system_name, (acoustic_bundle, decoding_bundle) in systems.items():
            log_probabilities, acoustic_cpu_seconds = acoustic_outputs[acoustic_bundle.directory]
            results[system_name] = {}
            for variant_name, variant in track_progress(_VARIANTS.items(), system_name):
                bundle = _build_variant_bundle(variant, decoding_bundle, shipped, cascade, Path(merged_directory))
                hypotheses, decoding_cpu_seconds = _decode_clips(bundle, log_probabilities)
                results[system_name][variant_name] = {
                    "error_percent": compute_error_percent(references, hypotheses),
                    "real_time_factor": round((acoustic_cpu_seconds + decoding_cpu_seconds) / speech_seconds, 4),
                }
    return results


def _build_variant_bundle(
    variant: _Variant, decoding_bundle: Bundle, shipped: Bundle, cascade: Bundle, merged_directory: Path
) -> Bundle:
    """Return `decoding_bundle` with the variant's language models. `merged_directory` has both bundles' files."""
    cascade_slots = cascade.manifest.slots
    decoding_slots = decoding_bundle.manifest.slots
    phoneme_lm = cascade_slots.plm if variant.uses_phoneme_lm else None
    word_lm = cascade_slots.wlm if variant.uses_word_lm else None
    if decoding_bundle is shipped and decoding_slots.wlm:
        word_lm = decoding_slots.wlm.model_copy(update={"rescorer": word_lm})
    # The bundle only decodes, so every variant can load the smaller acoustic model.
    slots = decoding_slots.model_copy(update={"am": cascade_slots.am, "plm": phoneme_lm, "wlm": word_lm})
    hashes = cascade.manifest.sha256 | shipped.manifest.sha256
    return Bundle(merged_directory, decoding_bundle.manifest.model_copy(update={"slots": slots, "sha256": hashes}))


def _decode_clips(bundle: Bundle, log_probabilities: Sequence[LogProbabilities]) -> tuple[list[str], Seconds]:
    """Return the transcript of each clip's `log_probabilities`, and the CPU time of decoding them."""
    recogniser = Recogniser.load(bundle, bundle.create_runner_factory())
    recogniser.warm_up()
    start_cpu_time = time.process_time()
    hypotheses = [
        " ".join(word.text for word in recogniser.decode(frames, Context()).words) for frames in log_probabilities
    ]
    return hypotheses, time.process_time() - start_cpu_time
