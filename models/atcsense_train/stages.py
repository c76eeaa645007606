"""The stages of training. Each writes its files of the bundle, and caches slow results so that it can resume."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import ClassVar, NamedTuple

import torch

from atcsense.bundle import manifest
from atcsense.bundle.tuned_layers import Tensors, save_tuned_layers
from atcsense.cli.terminal import track_progress
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.front_end import FRONT_ENDS
from atcsense.recognition.ngram import save_ngram
from atcsense_train.acoustic.batches import Batch, BatchSampler, Clip, WeightedCorpus
from atcsense_train.acoustic.clips import load_clips
from atcsense_train.acoustic.network import AcousticNetwork, convert_to_arrays, load_encoder_weights
from atcsense_train.acoustic.pruning import prune_encoder
from atcsense_train.acoustic.teacher import Teacher
from atcsense_train.acoustic.training import LearningRates, interpolate_weights, train_acoustic_model
from atcsense_train.corpus.phonemes import PHONEMES
from atcsense_train.corpus.radio import perturb_speech, simulate_radio_channel
from atcsense_train.corpus.synthesis import get_shard_path, read_shards, synthesise_shard
from atcsense_train.language.builder import build_lexicon_and_lm
from atcsense_train.recipe import SEARCH, TRUNK, Phase, Recipe
from atcsense_train.understanding.comparison import compare_taggers
from atcsense_train.understanding.examples import build_labels, draw_example
from atcsense_train.understanding.export import export_tagger
from atcsense_train.understanding.network import JointTagger
from atcsense_train.understanding.training import build_batches, train_tagger

_WORD_LM = manifest.NgramFile(file="word_lm.npz")
SLOTS = manifest.Slots(
    am=manifest.TunedLayers(file="acoustic.safetensors", trunk=TRUNK),
    pm=manifest.LexiconFile(file="lexicon.json"),
    wlm=_WORD_LM,
    ciu=manifest.TaggerFiles(file="tagger.onnx", labels="tagger_labels.json"),
)
_FINE_TUNING_RATES = LearningRates(encoder=1.5e-4, ctc=2e-3)
_RETRAINING_RATES = LearningRates(encoder=1e-4, ctc=3e-4)
_REAL_SPEECH = "real"


class Schedule(NamedTuple):
    """The data and the checkpoint of one acoustic training run."""

    samplers: list[BatchSampler]
    """The batch sampler of each step."""
    checkpoint_path: Path

    def sample_batch(self, step: int) -> Batch:
        """Return the batch for `step`, which is numbered from 1."""
        return self.samplers[step - 1].sample_batch(step)


@dataclass(frozen=True)
class Trainer:
    """Runs the stages of the default recipe."""

    recipe: Recipe
    corpora: dict[str, Sequence[ManifestRow]]
    """Real transcribed speech, by corpus name."""
    output_directory: Path
    cache_directory: Path
    device: torch.device
    thread_count: int

    front_end: ClassVar[manifest.FrontEndName] = "whisper-log-mel"
    slots: ClassVar[manifest.Slots] = SLOTS
    search: ClassVar[manifest.SearchSettings] = SEARCH

    @property
    def transcripts(self) -> list[str]:
        """The non-empty transcripts of the real speech."""
        return [row.text for rows in self.corpora.values() for row in rows if row.text]

    def synthesise_speech(self) -> None:
        """Synthesise the recipe's shards that are not in the cache, in parallel processes."""
        seed = self.recipe.seed
        missing_shards = [
            (set_name, index)
            for set_name, shard_count in self.recipe.shard_counts.items()
            for index in range(shard_count)
            if not get_shard_path(self.cache_directory, set_name, index, seed).exists()
        ]
        if not missing_shards:
            return
        executor = ProcessPoolExecutor(self.thread_count, get_context("spawn"))
        try:
            futures = [
                executor.submit(synthesise_shard, self.cache_directory, set_name, index, seed)
                for set_name, index in missing_shards
            ]
            for future in track_progress(as_completed(futures), "Synthesising speech", len(futures)):
                future.result()
        finally:
            executor.shutdown(cancel_futures=True)

    def build_acoustic_model(self) -> None:
        """Fine-tune the encoder, prune it, retrain it with distillation, and write its tuned layers."""
        recipe = self.recipe
        torch.manual_seed(recipe.seed)
        trunk_weights = load_encoder_weights(TRUNK, {})
        schedule = self._create_schedule(recipe.phases)
        tuned_weights = self._fine_tune(trunk_weights, schedule)

        last_sampler = schedule.samplers[-1]
        calibration_features = [last_sampler.sample_batch(step).features for step in range(recipe.pruning_batch_count)]
        pruned_arrays = prune_encoder(
            trunk_weights, tuned_weights, recipe.retained_compute_fraction, calibration_features
        )

        teacher = Teacher(TRUNK, convert_to_arrays(tuned_weights))
        pruned_weights_key = (
            schedule.checkpoint_path.name,
            recipe.pretrained_weight_fraction,
            recipe.retained_compute_fraction,
            recipe.pruning_batch_count,
        )
        retraining_schedule = self._create_schedule([recipe.retraining_phase], teacher, pruned_weights_key)
        retrained_arrays = self._retrain_pruned(pruned_arrays, retraining_schedule)
        save_tuned_layers({**pruned_arrays, **retrained_arrays}, self.output_directory / SLOTS.am.file)

    def build_language_models(self) -> None:
        """Write the lexicon and the word LM."""
        sentence_indices = track_progress(range(self.recipe.lm_sentence_count), "Generating the word LM's text")
        lexicon, word_lm = build_lexicon_and_lm(sentence_indices, self.transcripts, self.recipe.seed)
        lexicon.save(self.output_directory / SLOTS.pm.file)
        save_ngram(word_lm, self.output_directory / _WORD_LM.file)

    def build_tagger(self) -> None:
        """Train the joint intent and slot tagger, and write it with its labels."""
        rng = Random(f"{self.recipe.seed}/understanding")
        examples = [
            draw_example(rng)
            for _ in track_progress(range(self.recipe.tagger_sentence_count), "Generating labelled text")
        ]
        labels = build_labels(examples)
        batches = build_batches(examples, labels, rng)
        torch.manual_seed(self.recipe.seed)
        model = JointTagger(labels)
        train_tagger(model, track_progress(batches, "Training the joint model"), len(batches))
        (self.output_directory / SLOTS.ciu.file).write_bytes(export_tagger(model).SerializeToString())
        labels.save(self.output_directory / SLOTS.ciu.labels)

    def print_tagger_comparison(self) -> None:
        """Train the joint tagger and its baselines, and print their F1 scores as JSON."""
        print(json.dumps({"chunk_f1": compare_taggers(self.recipe.comparison_sentence_count, self.recipe.seed)}))

    def write_manifest(self, name: str) -> manifest.Bundle | None:
        """Write the manifest and return the bundle. Return None if a stage has not yet written its files."""
        if not all((self.output_directory / file_name).exists() for file_name in self.slots.file_names):
            return None
        provenance = {
            "synthetic_speech": "Piper (bryce, john, kristin, ljspeech, norman) and Kokoro-82M",
            "real_speech": ", ".join(self.corpora) or "none",
            "recipe": repr(self.recipe),
        }
        slots = self.slots
        if (self.output_directory / manifest.MANIFEST_NAME).exists():
            # No stage builds the operation classifier, so keep the one that `operations train` added.
            previous_manifest = manifest.Bundle.open(self.output_directory).manifest
            slots = slots.model_copy(update={"operation": previous_manifest.slots.operation})
            if "operation" in previous_manifest.provenance:
                provenance["operation"] = previous_manifest.provenance["operation"]
        new_manifest = manifest.Manifest(
            name=name, front_end=self.front_end, slots=slots, search=self.search, provenance=provenance
        )
        return manifest.Bundle.write_manifest(self.output_directory, new_manifest)

    def _fine_tune(self, trunk_weights: dict[str, torch.Tensor], schedule: Schedule) -> dict[str, torch.Tensor]:
        network = AcousticNetwork(trunk_weights, self.recipe.frozen_layer_count, len(PHONEMES))
        trained_weights = self._train_network(network, _FINE_TUNING_RATES, schedule)
        return interpolate_weights(trained_weights, trunk_weights, self.recipe.pretrained_weight_fraction)

    def _retrain_pruned(self, pruned_arrays: Tensors, schedule: Schedule) -> Tensors:
        initial_weights = load_encoder_weights(TRUNK, pruned_arrays)
        network = AcousticNetwork(initial_weights, self.recipe.frozen_layer_count, len(PHONEMES))
        network.unfreeze_output_projections()
        trained_weights = self._train_network(network, _RETRAINING_RATES, schedule)
        return convert_to_arrays(
            interpolate_weights(trained_weights, initial_weights, self.recipe.pruned_weight_fraction)
        )

    def _train_network(
        self, network: torch.nn.Module, learning_rates: LearningRates, schedule: Schedule
    ) -> dict[str, torch.Tensor]:
        step_count = len(schedule.samplers)
        return train_acoustic_model(
            network, schedule.sample_batch, step_count, learning_rates, schedule.checkpoint_path, self.device
        )

    def _create_schedule(
        self, phases: Sequence[Phase], teacher: Teacher | None = None, initial_weights_key: object = None
    ) -> Schedule:
        """Return the schedule of `phases`. The `repr` of `initial_weights_key` identifies the initial weights.

        The checkpoint's name is a hash of everything that the weights depend on, so a changed recipe starts a new run.
        """
        recipe = self.recipe
        settings = (
            self.front_end,
            recipe.seed,
            recipe.shard_counts,
            phases,
            recipe.frozen_layer_count,
            recipe.batch_seconds,
        )
        real_labels = [clip.phonemes for clip in self._clips_by_corpus[_REAL_SPEECH]]
        digest = hashlib.sha256(repr((settings, initial_weights_key, real_labels)).encode()).hexdigest()[:12]
        samplers = []
        for phase in phases:
            samplers += [self._create_sampler(phase, teacher)] * phase.step_count
        return Schedule(samplers, self.cache_directory / f"acoustic-{digest}.pt")

    def _create_sampler(self, phase: Phase, teacher: Teacher | None) -> BatchSampler:
        corpus_weights = {_REAL_SPEECH: 1 - sum(phase.speech_set_fractions.values())} | phase.speech_set_fractions
        corpora = []
        for name, weight in corpus_weights.items():
            clips = self._clips_by_corpus[name]
            if name in phase.distilled_speech_sets:
                clips = [replace(clip, teacher=teacher) for clip in clips]
            corpora.append(WeightedCorpus(clips, weight))
        return BatchSampler(
            corpora,
            self.recipe.batch_seconds,
            speaker_change_probability=phase.speaker_conversion_probability,
            seed=self.recipe.seed,
            extract_features=FRONT_ENDS[self.front_end].extract,
            simulate_channel=simulate_radio_channel if phase.simulate_radio else perturb_speech,
        )

    @cached_property
    def _clips_by_corpus(self) -> dict[str, list[Clip]]:
        self.synthesise_speech()
        clips = {_REAL_SPEECH: load_clips(row for rows in self.corpora.values() for row in rows)}
        for set_name, shard_count in self.recipe.shard_counts.items():
            rows = read_shards(self.cache_directory, set_name, shard_count, self.recipe.seed)
            clips[set_name] = load_clips(rows, is_synthetic=True)
        return clips
