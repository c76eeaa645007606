"""The data sizes and hyperparameters of training.

The `repr` of these classes is stored in a bundle's provenance, and hashed into checkpoint file names.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from atcsense.bundle.manifest import SearchSettings, Trunk

TRUNK = Trunk(repository="openai/whisper-small", revision="973afd24965f72e36ca33b3055d56a652f456b4d")
SEARCH = SearchSettings(
    lm_weight=1.35, word_bonus=0.4, character_bonus=1.2, blank_penalty=2.2, beam=20.0, max_hypotheses=250
)


@dataclass(frozen=True)
class Phase:
    """A sequence of acoustic training steps with one mixture of corpora."""

    step_count: int
    speech_set_fractions: dict[str, float]
    """The fraction of the training time for each synthetic speech set. Real speech has the remainder."""
    speaker_conversion_probability: float
    """The probability that a clip is converted to a new speaker."""
    simulate_radio: bool = True
    """Whether speech passes through the full radio simulation. Otherwise it is only slightly perturbed."""
    distilled_speech_sets: tuple[str, ...] = ()
    """The speech sets, or "real", on which distillation from the unpruned network outweighs the labels."""


@dataclass(frozen=True)
class Recipe:
    """The settings of a training run. The defaults produce the shipped bundle."""

    seed: int = 0
    shard_counts: dict[str, int] = field(
        default_factory=lambda: {
            "kokoro-mandarin": 75,
            "kokoro-english": 90,
            "kokoro-mandarin-english": 10,
            "piper-english": 150,
        }
    )
    """The number of two-minute shards of each synthetic speech set."""
    phases: tuple[Phase, ...] = (
        Phase(
            1370,
            {"kokoro-mandarin": 0.18, "kokoro-english": 0.38, "piper-english": 0.26},
            speaker_conversion_probability=0,
        ),
        # Mandarin has the fewest voices and converges slowest, so this phase gives it more time and more speakers.
        Phase(
            2030,
            {"kokoro-mandarin": 0.42, "kokoro-english": 0.29, "piper-english": 0.15},
            speaker_conversion_probability=0.4,
        ),
    )
    frozen_layer_count: int = 8
    pretrained_weight_fraction: float = 0.15
    """The fraction by which tuned weights are interpolated towards the pretrained ones, which helps on real voices."""
    retained_compute_fraction: float = 0.65
    """The fraction of the encoder's compute cost that remains after pruning."""
    pruning_batch_count: int = 50
    """The number of calibration batches for pruning."""
    retraining_phase: Phase = Phase(
        1200,
        {"kokoro-mandarin": 0.5, "kokoro-english": 0.11, "kokoro-mandarin-english": 0.14, "piper-english": 0.1},
        speaker_conversion_probability=0.5,
        # Training on the English labels again would reduce the generalisation to real radio speech.
        distilled_speech_sets=("real", "kokoro-english", "piper-english"),
    )
    """Retrains the pruned network with part of every layer unfrozen, which greatly improves its accuracy in noise."""
    pruned_weight_fraction: float = 0.35
    """The fraction by which retrained weights are interpolated towards their values directly after pruning."""
    batch_seconds: float = 32
    lm_sentence_count: int = 675_000
    tagger_sentence_count: int = 500_000
    comparison_sentence_count: int = 80_000

    def scale_sizes(self, factor: float) -> Self:
        """Return a copy with the shard, step and sentence counts multiplied by `factor`, each at least 1."""

        def scale_count(count: int) -> int:
            return max(1, round(factor * count))

        return replace(
            self,
            shard_counts={name: scale_count(count) for name, count in self.shard_counts.items()},
            phases=tuple(replace(phase, step_count=scale_count(phase.step_count)) for phase in self.phases),
            pruning_batch_count=max(self.pruning_batch_count // 10, scale_count(self.pruning_batch_count)),
            retraining_phase=replace(self.retraining_phase, step_count=scale_count(self.retraining_phase.step_count)),
            lm_sentence_count=scale_count(self.lm_sentence_count),
            tagger_sentence_count=scale_count(self.tagger_sentence_count),
            comparison_sentence_count=scale_count(self.comparison_sentence_count),
        )


CASCADE_RECIPE = Recipe(
    shard_counts={"kokoro-mandarin": 2, "kokoro-english": 1, "piper-english": 14},
    phases=(
        # A randomly initialised network does not converge on radio speech, so it starts on a few clean voices.
        Phase(
            1200,
            {"kokoro-mandarin": 0.0, "kokoro-english": 0.0, "piper-english": 1.0},
            speaker_conversion_probability=0,
            simulate_radio=False,
        ),
        Phase(
            1300,
            {"kokoro-mandarin": 0.05, "kokoro-english": 0.05, "piper-english": 0.75},
            speaker_conversion_probability=0,
        ),
    ),
    batch_seconds=16,
    lm_sentence_count=80_000,
)
"""Runs in under an hour on one core. Its acoustic model is not pretrained, and needs far more training to be useful."""
