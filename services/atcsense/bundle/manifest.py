"""The model bundle format: a directory with a manifest and the files that the manifest lists."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from atcsense.bundle.base_model import FileName, ManifestModel
from atcsense.bundle.operation_slot import OperationFiles
from atcsense.bundle.runner import OnnxRunner, Runner, RunnerFactory
from atcsense.errors import ModelError, format_validation_error

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
_MAX_MANIFEST_BYTES = 2**20
_DIGEST_LENGTH = 12

INT8_OPERATOR = "DynamicQuantizeMatMul"
FLOAT_VARIANT = "float"
_GRAPH_HEADER_BYTES = 2**16  # an ONNX file stores its nodes before its weights

FrontEndName = Literal["whisper-log-mel", "mfcc-40"]


class Trunk(ManifestModel):
    """The pretrained encoder on the model hub."""

    repository: str = Field(pattern=r"^\w[\w.-]*/\w[\w.-]*$")
    revision: str = Field(pattern=r"^\w[\w.-]*$")


class TunedLayers(ManifestModel):
    """An acoustic model in its shipped form: only the layers that differ from the trunk."""

    kind: Literal["tuned-layers"] = "tuned-layers"
    file: FileName
    trunk: Trunk


class AcousticGraph(ManifestModel):
    """An acoustic model in its built form: a complete ONNX graph with CTC output."""

    kind: Literal["onnx-ctc"] = "onnx-ctc"
    file: FileName


class LexiconFile(ManifestModel):
    """A pronunciation model that is a lexicon for the beam search."""

    kind: Literal["lexicon"] = "lexicon"
    file: FileName

    @property
    def lexicon(self) -> str:
        """The lexicon's file name, under the attribute that TranslatorFiles also has."""
        return self.file


class TranslatorFiles(ManifestModel):
    """A pronunciation model that is a network from phonemes to words."""

    kind: Literal["onnx-encoder-decoder"] = "onnx-encoder-decoder"
    file: FileName
    lexicon: FileName
    """Lists the network's phonemes and words, with the pronunciations that align the words in time."""


class RecurrentFiles(ManifestModel):
    """A recurrent language model that rescores the N-best hypotheses."""

    kind: Literal["onnx-recurrent"] = "onnx-recurrent"
    file: FileName
    vocabulary: FileName
    weight: float = Field(ge=0, le=100)
    bonus: float = Field(ge=-100, le=100)
    """Added for each token, to offset the model's bias towards short hypotheses."""


class NgramFile(ManifestModel):
    """An n-gram language model for the beam search, with an optional model that rescores its results."""

    kind: Literal["ngram"] = "ngram"
    file: FileName
    rescorer: RecurrentFiles | None = None


class TaggerFiles(ManifestModel):
    """The network that tags intents, slots and the speaker's role, with its labels."""

    kind: Literal["onnx-joint-blstm"] = "onnx-joint-blstm"
    file: FileName
    labels: FileName


class Slots(ManifestModel):
    """The models of a bundle."""

    am: Annotated[TunedLayers | AcousticGraph, Field(discriminator="kind")]
    """The acoustic model."""
    plm: RecurrentFiles | None = None
    """The phoneme language model."""
    pm: Annotated[LexiconFile | TranslatorFiles, Field(discriminator="kind")]
    """The pronunciation model."""
    wlm: Annotated[NgramFile | RecurrentFiles, Field(discriminator="kind")] | None
    """The word language model."""
    ciu: TaggerFiles
    """The model for controlling instruction understanding."""
    operation: OperationFiles | None = None
    """The classifier of landings and takeoffs."""

    @model_validator(mode="after")
    def _validate_compatibility(self) -> Self:
        if isinstance(self.pm, LexiconFile) != isinstance(self.wlm, NgramFile):
            raise ValueError("a `pm` of kind lexicon and a `wlm` of kind ngram require each other")
        return self

    @property
    def recurrent_wlm(self) -> RecurrentFiles | None:
        """The recurrent word language model, which is either `wlm` or its rescorer."""
        return self.wlm.rescorer if isinstance(self.wlm, NgramFile) else self.wlm

    @property
    def file_names(self) -> tuple[str, ...]:
        """The names of the files of all slots, without duplicates."""
        names = [*self.network_files.values(), self.pm.lexicon, self.ciu.labels]
        if self.wlm:
            names.append(self.wlm.file)
        names += [model.vocabulary for model in (self.plm, self.recurrent_wlm) if model]
        if self.operation:
            names += self.operation.file_names
        return tuple(dict.fromkeys(names))

    @property
    def network_files(self) -> dict[str, str]:
        """The file name of each recognition and understanding network, by the name that a RunnerFactory takes."""
        translator = self.pm if isinstance(self.pm, TranslatorFiles) else None
        models = {"acoustic": self.am, "plm": self.plm, "pm": translator, "wlm": self.recurrent_wlm, "ciu": self.ciu}
        return {network: model.file for network, model in models.items() if model}


class SearchSettings(ManifestModel):
    """The parameters of the beam search. Scores are natural logs."""

    lm_weight: float = Field(gt=0, le=100)
    word_bonus: float = Field(ge=-100, le=100)
    character_bonus: float = Field(ge=-100, le=100)
    """Added for each Mandarin character, since the search easily deletes a single syllable."""
    blank_penalty: float = Field(ge=-100, le=100)
    beam: float = Field(ge=1, le=100)
    max_hypotheses: int = Field(ge=1, le=5000)


class _ManifestHeader(BaseModel):
    """The field that manifests of every format version have."""

    format_version: int


class Manifest(ManifestModel):
    """The content of `manifest.json`."""

    format_version: int = FORMAT_VERSION
    name: str
    front_end: FrontEndName = "whisper-log-mel"
    slots: Slots
    search: SearchSettings
    sha256: dict[FileName, str] = Field(default_factory=dict)
    provenance: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    """A bundle's directory and its validated manifest."""

    directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Return the bundle in `directory`. Raises ModelError if the manifest is missing, invalid or unsupported."""
        path = directory / MANIFEST_NAME
        try:
            if directory.is_file():
                raise ModelError(f"{directory} is a file; a model bundle is a directory with a {MANIFEST_NAME}")
            with path.open("rb") as file:
                content = file.read(_MAX_MANIFEST_BYTES)  # a longer manifest is truncated, and so fails validation
            version = _ManifestHeader.model_validate_json(content).format_version
            if version != FORMAT_VERSION:
                hint = "upgrade atcsense to open it"
                raise ModelError(f"{path}: format {version} is not format {FORMAT_VERSION}; {hint}")
            return cls(directory, Manifest.model_validate_json(content))
        except OSError as error:
            hint = f"create one with `atcsense models build {directory}`"
            raise ModelError(f"no model bundle in {directory} ({error.strerror}); {hint}") from error
        except ValidationError as error:
            raise ModelError(f"{path}: {format_validation_error(error)}") from error

    @classmethod
    def write_manifest(cls, directory: Path, manifest: Manifest) -> Self:
        """Write `manifest` to `directory` with the current hashes of its files, and return the bundle."""
        hashes = {name: _hash_file(directory / name) for name in manifest.slots.file_names}
        manifest = manifest.model_copy(update={"sha256": hashes})
        (directory / MANIFEST_NAME).write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
        return cls(directory, manifest)

    @property
    def digest(self) -> str:
        """A digest of the whole manifest."""
        return compute_digest(self.manifest.model_dump_json())

    @property
    def content_digest(self) -> str:
        """A digest of the manifest without its provenance, which does not affect results."""
        return compute_digest(self.manifest.model_dump_json(exclude={"provenance"}, exclude_defaults=True))

    @property
    def label(self) -> str:
        """NAME@DIGEST. Stages with equal labels are compatible, and events append the acoustic variant to it.

        A built bundle has its source's label unless it was modified after the build.
        """
        provenance = self.manifest.provenance
        if "built_from" in provenance and provenance.get("built_digest") in {None, self.content_digest}:
            return provenance["built_from"]
        return f"{self.manifest.name}@{self.digest}"

    def read_variant(self, network: str) -> str:
        """Return FLOAT_VARIANT for the acoustic network of a bundle built with `--float`, else an empty string."""
        if network != "acoustic" or "built_from" not in self.manifest.provenance:
            return ""
        with (self.directory / self.manifest.slots.am.file).open("rb") as graph:
            return "" if INT8_OPERATOR.encode() in graph.read(_GRAPH_HEADER_BYTES) else FLOAT_VARIANT

    def create_runner_factory(self, thread_count: int = 1) -> RunnerFactory:
        """Return a factory of runners that execute the bundle's networks in this process."""
        network_files = self.manifest.slots.network_files

        def create_runner(network: str) -> Runner:
            graph_path = self.get_verified_path(network_files[network])
            return OnnxRunner(graph_path, thread_count, self.read_variant(network))

        return create_runner

    def get_verified_path(self, name: str) -> Path:
        """Return the path of the file `name`.

        Raises ModelError if the file is missing, does not match its hash, or is a link to outside the bundle.
        """
        path = self.directory / name
        if not Path(os.path.realpath(path)).is_relative_to(self.directory.resolve()):
            raise ModelError(f"{path} is a link to a file outside the bundle; replace the link with a copy")
        if not path.is_file() or _hash_file(path) != self.manifest.sha256.get(name):
            hint = f"delete {self.directory} and build or copy the bundle again"
            raise ModelError(f"{path} is missing or damaged; {hint}")
        return path


def compute_digest(text: str) -> str:
    """Return the SHA-256 of `text`, abbreviated for use in a name."""
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
