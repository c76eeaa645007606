"""Classifies a call as part of a landing, part of a takeoff, or neither."""

from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np

from atcsense.bundle.manifest import Bundle
from atcsense.bundle.operation_slot import SPECTRAL_FEATURES, FeatureName, InputForm, OperationFiles
from atcsense.bundle.runner import OnnxRunner
from atcsense.core.types import Floats, Samples
from atcsense.errors import ModelError
from atcsense.follow.operations.features import Clip, Features
from atcsense.follow.operations.leg_and_runway import find_spoken_leg, find_spoken_runway
from atcsense.follow.operations.spectrograms import Spectrogram, compute_mel_power, subtract_noise
from atcsense.follow.operations.text_features import Bert, TfIdf
from atcsense.v1.event_pb2 import Event


class OperationClassifier:
    """A weighted ensemble of the models in a bundle's operation slot. Thread-safe."""

    def __init__(self, bundle: Bundle, slot: OperationFiles) -> None:
        self._labels = slot.labels
        self._members = [(member, OnnxRunner(bundle.get_verified_path(member.file))) for member in slot.members]
        feature_names = {member.features for member in slot.members}
        self._features = {name: _load_features(name, bundle, slot) for name in feature_names}
        self._fallback = OperationClassifier(bundle, slot.fallback) if slot.fallback else None
        self._uses_audio = not feature_names.isdisjoint(SPECTRAL_FEATURES)

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        """Return the classifier of `bundle`, or that of the default bundle. Raise ModelError if neither has one."""
        return cls(*resolve_operation_slot(bundle))

    def classify(self, event: Event, samples: Samples | None) -> None:
        """Set the `operation`, `leg` and `runway` of `event`. `samples` is None for typed text."""
        words = [word.text for word in event.words]
        if not words:
            return
        probabilities = self.compute_probabilities(words, samples)
        label = max(probabilities, key=probabilities.__getitem__)
        instructed_runway = next((instruction.runway for instruction in event.instructions if instruction.runway), None)
        event.MergeFrom(
            Event(
                operation=f"OPERATION_{label}",
                operation_probability=min(probabilities[label], 1),
                leg=find_spoken_leg(words),
                runway=find_spoken_runway(words) or instructed_runway,
            )
        )

    def compute_probabilities(self, words: list[str], samples: Samples | None) -> dict[str, float]:
        """Return the probability of each label. `samples` is None for typed text."""
        mel_power = compute_mel_power(subtract_noise(samples)) if self._uses_audio and samples is not None else None
        predictions, weights = self._run_members(Clip(words, mel_power))
        if self._fallback and not predictions:
            return self._fallback.compute_probabilities(words, None)
        mean_prediction = np.average(predictions, axis=0, weights=weights)
        probabilities: dict[str, float] = dict(zip(self._labels, mean_prediction.tolist(), strict=True))
        if self._fallback and "NONE" not in probabilities:
            none_probability = self._fallback.compute_probabilities(words, None)["NONE"]
            probabilities = {
                label: probability * (1 - none_probability) for label, probability in probabilities.items()
            }
            probabilities["NONE"] = none_probability
        return probabilities

    def _run_members(self, clip: Clip) -> tuple[list[Floats], list[float]]:
        """Return the prediction and the weight of each member whose features `clip` provides."""
        predictions = []
        weights = []
        inputs: dict[tuple[FeatureName, InputForm], Floats] = {}
        for member, runner in self._members:
            if clip.mel_power is None and member.features in SPECTRAL_FEATURES:
                continue
            key = member.features, member.form
            if key not in inputs:
                features = self._features[member.features]
                inputs[key] = (
                    features.compute_vector(clip) if member.form == "vector" else features.compute_sequence(clip)
                )
            predictions.append(runner.run({"features": inputs[key][None]})[-1][0])
            weights.append(member.weight)
        return predictions, weights


def resolve_operation_slot(bundle: Bundle) -> tuple[Bundle, OperationFiles]:
    """Return `bundle` and its operation slot, or else those of the default bundle. Raise ModelError if it has none."""
    if not bundle.manifest.slots.operation:
        bundle = Bundle.open(Path(str(files("atcsense_default") / "bundle")))
    slot = bundle.manifest.slots.operation
    if not slot:
        raise ModelError(
            f"{bundle.directory} has no classifier of operations; add one with `atcsense operations train`"
        )
    return bundle, slot


def _load_features(name: FeatureName, bundle: Bundle, slot: OperationFiles) -> Features:
    if name == "tfidf":
        return TfIdf.load(bundle.get_verified_path(slot.vocabulary or ""))
    if name == "bert":
        return Bert(bundle.get_verified_path(slot.encoder or ""), bundle.get_verified_path(slot.tokenizer or ""))
    return Spectrogram(logarithmic=name == "log-mel")
