"""The section of a manifest that describes the classifier of landings and takeoffs."""

from typing import Literal, Self

from pydantic import Field, model_validator

from atcsense.bundle.base_model import FileName, ManifestModel

OperationLabel = Literal["LANDING", "NONE", "TAKEOFF"]
FeatureName = Literal["tfidf", "bert", "mel", "log-mel"]
InputForm = Literal["vector", "sequence"]
TEXT_FEATURES: tuple[FeatureName, ...] = ("tfidf", "bert")
SPECTRAL_FEATURES: tuple[FeatureName, ...] = ("mel", "log-mel")


class EnsembleMember(ManifestModel):
    """An ONNX graph whose input is the `features` of one call, and whose last output is the labels' probabilities."""

    file: FileName
    features: FeatureName
    form: InputForm = "vector"
    weight: float = Field(default=1, gt=0)


class OperationFiles(ManifestModel):
    """An ensemble that averages its members' probabilities, which also implements soft voting and fusion."""

    labels: tuple[OperationLabel, ...] = Field(min_length=2)
    members: tuple[EnsembleMember, ...] = Field(min_length=1)
    vocabulary: FileName | None = None
    """Required for TF-IDF features."""
    encoder: FileName | None = None
    """Required for BERT features."""
    tokenizer: FileName | None = None
    """Required for BERT features."""
    fallback: OperationFiles | None = None
    """Classifies text input if no member has text features, and detects NONE if `labels` lacks it."""

    @model_validator(mode="after")
    def _validate_required_fields(self) -> Self:
        features = {member.features for member in self.members}
        lacks_tfidf_files = "tfidf" in features and not self.vocabulary
        lacks_bert_files = "bert" in features and not (self.encoder and self.tokenizer)
        if lacks_tfidf_files or lacks_bert_files:
            raise ValueError("TF-IDF needs `vocabulary`, and BERT needs `encoder` and `tokenizer`")
        needs_fallback = "NONE" not in self.labels or features.isdisjoint(TEXT_FEATURES)
        if needs_fallback and not self.fallback:
            raise ValueError("a classifier that has no text features, or lacks the label NONE, needs a `fallback`")
        return self

    @property
    def file_names(self) -> tuple[str, ...]:
        """The names of the files of this classifier and its fallback."""
        names = [member.file for member in self.members]
        names += [name for name in (self.vocabulary, self.encoder, self.tokenizer) if name]
        if self.fallback:
            names += self.fallback.file_names
        return tuple(names)
