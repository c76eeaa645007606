"""Trains every classifier on every feature, with and without augmentation."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from atcsense.bundle.hub import download_file
from atcsense.bundle.operation_slot import SPECTRAL_FEATURES, TEXT_FEATURES, FeatureName
from atcsense.cli.terminal import track_progress
from atcsense.errors import InputError, ModelError
from atcsense.follow.operations.features import Features
from atcsense.follow.operations.spectrograms import Spectrogram
from atcsense.follow.operations.text_features import Bert, TfIdf
from atcsense_train.operations.clips import LabelledClip
from atcsense_train.operations.examples import Split
from atcsense_train.operations.fitted import FittedModel, Probabilities, Targets, compute_selection_score
from atcsense_train.operations.traditional import PARAMETER_GRIDS, GridSearch

_BERT_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_FUSION_TEXT_WEIGHTS = (0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Candidate:
    """One row of the report: a weighted ensemble of one or more trained models."""

    classifier: str
    features: Mapping[FeatureName, Features]
    is_augmented: bool
    hyperparameters: str
    weighted_models: Sequence[tuple[FittedModel, float]]

    @property
    def feature_label(self) -> str:
        """The feature names, such as "tfidf+mel"."""
        return "+".join(self.features)

    @property
    def name(self) -> str:
        """The display name, such as "svm on mel, augmented"."""
        suffix = ", augmented" if self.is_augmented else ""
        return f"{self.classifier} on {self.feature_label}{suffix}"

    def compute_probabilities(self, split: Split) -> Probabilities:
        """Return the weighted mean of the models' probabilities on `split`, which is "validation" or "test"."""
        probabilities = [
            model.test_probabilities if split == "test" else model.validation_probabilities
            for model, _ in self.weighted_models
        ]
        weights = [weight for _, weight in self.weighted_models]
        return np.asarray(np.average(probabilities, axis=0, weights=weights))


class Comparison:
    """The candidates that are trained on one data set. The constructor raises InputError if a split lacks a label."""

    def __init__(self, clips: Mapping[Split, Sequence[LabelledClip]], seed: int) -> None:
        self.clips = clips
        self._seed = seed
        label_sets = [{clip.label for clip in split_clips} for split_clips in clips.values()]
        self.labels = sorted({label for label_set in label_sets for label in label_set})
        if any(label_set != set(self.labels) for label_set in label_sets):
            raise InputError("a split lacks a label after duplicate clips are removed; add distinct calls")
        self.targets = self._encode_labels(clips)
        self.candidates: list[Candidate] = []

    def train_candidates(self, feature_names: Sequence[FeatureName], classifiers: Collection[str]) -> None:
        """Add a candidate for each compatible pair of a classifier and a feature.

        Raises InputError if there is no such pair or too few calls, and ModelError if BERT cannot be downloaded.
        """
        for is_augmented in sorted({clip.is_augmented for clip in self.clips["train"]}):
            candidates = [
                candidate
                for name in track_progress(feature_names, "Training with augmentation" if is_augmented else "Training")
                for candidate in self._train_on_feature(name, classifiers, is_augmented)
            ]
            self.candidates += candidates
            if "fusion" in classifiers and (fusion := self._search_fusion(candidates)):
                self.candidates.append(fusion)
        if not self.candidates:
            raise InputError(
                "no selected classifier supports the selected features; the LSTM needs text, the CNN spectrograms"
            )

    def select_best(self, candidates: Sequence[Candidate]) -> Candidate:
        """Return the best of `candidates` on the validation split. The test split is never used for selection."""
        targets = self.targets["validation"]
        return max(
            candidates,
            key=lambda candidate: compute_selection_score(candidate.compute_probabilities("validation"), targets),
        )

    def _encode_labels(self, clips: Mapping[Split, Sequence[LabelledClip]]) -> dict[Split, Targets]:
        return {
            split: np.array([self.labels.index(clip.label) for clip in split_clips])
            for split, split_clips in clips.items()
        }

    def _train_on_feature(
        self, feature_name: FeatureName, classifiers: Collection[str], is_augmented: bool
    ) -> Iterator[Candidate]:
        labelled_clips = {
            split: [clip for clip in split_clips if is_augmented or not clip.is_augmented]
            for split, split_clips in self.clips.items()
        }
        clips = {split: [labelled.clip for labelled in split_clips] for split, split_clips in labelled_clips.items()}
        targets = self._encode_labels(labelled_clips)
        features = _fit_features(feature_name, labelled_clips["train"])

        def build_candidate(classifier: str, *models: FittedModel) -> Candidate:
            hyperparameters = models[0].hyperparameters if len(models) == 1 else ""
            weighted_models = [(model, 1 / len(models)) for model in models]
            return Candidate(classifier, {feature_name: features}, is_augmented, hyperparameters, weighted_models)

        traditional_classifiers = [name for name in PARAMETER_GRIDS if name in classifiers or "voting" in classifiers]
        if traditional_classifiers:
            grid_search = GridSearch(feature_name, features, clips, self._seed)
            models = {name: grid_search.fit_best_model(name, targets) for name in traditional_classifiers}
            yield from (build_candidate(name, model) for name, model in models.items() if name in classifiers)
            if "voting" in classifiers:
                yield build_candidate("voting", *models.values())
        network_name = "cnn" if feature_name in SPECTRAL_FEATURES else "lstm"
        if network_name in classifiers:
            from atcsense_train.operations.networks import train_network  # torch is slow to import

            yield build_candidate(network_name, train_network(feature_name, features, clips, targets, self._seed))

    def _search_fusion(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Return the best weighting of the best text and spectral candidates, or None if either type is absent."""
        text_candidates = [candidate for candidate in candidates if set(candidate.features) <= set(TEXT_FEATURES)]
        spectral_candidates = [
            candidate for candidate in candidates if set(candidate.features) <= set(SPECTRAL_FEATURES)
        ]
        if not text_candidates or not spectral_candidates:
            return None
        best_text = self.select_best(text_candidates)
        best_spectral = self.select_best(spectral_candidates)
        return self.select_best([_fuse_candidates(best_text, best_spectral, weight) for weight in _FUSION_TEXT_WEIGHTS])


def _fuse_candidates(text: Candidate, spectral: Candidate, text_weight: float) -> Candidate:
    spectral_weight = 1 - text_weight
    return Candidate(
        classifier="fusion",
        features={**text.features, **spectral.features},
        is_augmented=text.is_augmented,
        hyperparameters=f"{text_weight} {text.classifier}, {spectral_weight:.1f} {spectral.classifier}",
        weighted_models=[
            *((model, weight * text_weight) for model, weight in text.weighted_models),
            *((model, weight * spectral_weight) for model, weight in spectral.weighted_models),
        ],
    )


def _fit_features(feature_name: FeatureName, training_clips: Sequence[LabelledClip]) -> Features:
    if feature_name == "tfidf":
        return TfIdf.fit([labelled.clip.words for labelled in training_clips])
    if feature_name == "bert":
        return _download_bert()
    return Spectrogram(logarithmic=feature_name == "log-mel")


def _download_bert() -> Bert:
    try:
        encoder_path = download_file(_BERT_REPOSITORY, "onnx/model_quantized.onnx")
        tokenizer_path = download_file(_BERT_REPOSITORY, "tokenizer.json")
        return Bert(encoder_path, tokenizer_path)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise ModelError(
            f"cannot download {_BERT_REPOSITORY} from the model hub ({type(error).__name__}); "
            "check the network, or exclude bert with --features"
        ) from error
