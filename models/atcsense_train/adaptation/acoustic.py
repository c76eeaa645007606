"""Fine-tunes the upper layers of a bundle's acoustic model on a site's speech."""

from collections.abc import Sequence
from pathlib import Path

import torch

from atcsense.bundle.manifest import Bundle, TunedLayers
from atcsense.bundle.tuned_layers import load_tuned_layers, save_tuned_layers
from atcsense_train.acoustic.batches import BatchSampler, Clip, WeightedCorpus
from atcsense_train.acoustic.network import AcousticNetwork, convert_to_arrays, load_encoder_weights
from atcsense_train.acoustic.training import LearningRates, train_acoustic_model
from atcsense_train.corpus.phonemes import PHONEMES
from atcsense_train.corpus.radio import perturb_speech
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE

_FROZEN_LAYER_COUNT = 6
_BATCH_SECONDS = 20
_LEARNING_RATES = LearningRates(encoder=1e-4, ctc=3e-4)


def adapt_acoustic_model(
    source_bundle: Bundle,
    slot: TunedLayers,
    clips: Sequence[Clip],
    epochs: float,
    seed: int,
    work_directory: Path,
    output_path: Path,
) -> None:
    """Fine-tune the layers in `slot` of `source_bundle` on `clips`, and write them to `output_path`."""
    tuned_arrays = load_tuned_layers(source_bundle.get_verified_path(slot.file))
    network = AcousticNetwork(load_encoder_weights(slot.trunk, tuned_arrays), _FROZEN_LAYER_COUNT, len(PHONEMES))
    sampler = BatchSampler(
        [WeightedCorpus(clips, weight=1)],
        _BATCH_SECONDS,
        speaker_change_probability=0,
        seed=seed,
        simulate_channel=perturb_speech,
    )
    sample_count = sum(len(clip.pcm) for clip in clips)
    step_count = max(1, round(epochs * sample_count / SYNTHESIS_SAMPLE_RATE / _BATCH_SECONDS))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    checkpoint_path = work_directory / "checkpoint.pt"
    weights = train_acoustic_model(network, sampler.sample_batch, step_count, _LEARNING_RATES, checkpoint_path, device)
    save_tuned_layers({**tuned_arrays, **convert_to_arrays(weights)}, output_path)
