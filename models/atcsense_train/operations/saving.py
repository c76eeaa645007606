"""Writes a trained classifier into a bundle, as ONNX."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from atcsense.bundle.manifest import MANIFEST_NAME, Bundle
from atcsense.bundle.operation_slot import TEXT_FEATURES, EnsembleMember, OperationFiles
from atcsense.errors import InputError
from atcsense.follow.operations.classifier import resolve_operation_slot
from atcsense.follow.operations.text_features import Bert, TfIdf
from atcsense_train.operations.comparison import Candidate


def prepare_output_directory(output_directory: Path, base_bundle: Bundle) -> None:
    """Create `output_directory`. Call this before training, so that a bad path fails early.

    Raises InputError if it cannot be created, or is neither empty nor the directory of `base_bundle`.
    """
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        if any(output_directory.iterdir()) and not output_directory.samefile(base_bundle.directory):
            raise InputError(
                f"{output_directory} is not empty; "
                "name a new directory, or also pass it as --model to update that bundle"
            )
    except OSError as error:
        raise InputError(f"{output_directory}: {error.strerror}; name a writable directory") from error


def save_classifier(
    candidate: Candidate, labels: Sequence[str], base_bundle: Bundle, output_directory: Path, data_description: str
) -> Bundle:
    """Write and return a copy of `base_bundle` whose operation classifier is `candidate`.

    `data_description` names the training data in the manifest's provenance.
    """
    base_manifest = base_bundle.manifest
    old_slot = base_manifest.slots.operation
    old_file_names = set(old_slot.file_names) if old_slot else set()
    with tempfile.TemporaryDirectory(dir=output_directory) as temporary_directory:
        staging_directory = Path(temporary_directory)
        new_slot = _write_classifier_files(candidate, labels, base_bundle, staging_directory)
        for name in base_manifest.sha256.keys() - old_file_names:
            shutil.copyfile(base_bundle.get_verified_path(name), staging_directory / name)
        provenance = {key: value for key, value in base_manifest.provenance.items() if key != "built_from"}
        provenance["operation"] = f"{candidate.name} ({candidate.hyperparameters}), trained on {data_description}"
        slots = base_manifest.slots.model_copy(update={"operation": new_slot})
        Bundle.write_manifest(
            staging_directory, base_manifest.model_copy(update={"slots": slots, "provenance": provenance})
        )
        # The manifest is moved last, so that it never lists a file that is absent.
        for path in sorted(staging_directory.iterdir(), key=lambda path: path.name == MANIFEST_NAME):
            path.replace(output_directory / path.name)
    for name in old_file_names - set(new_slot.file_names):
        (output_directory / name).unlink(missing_ok=True)
    return Bundle.open(output_directory)


def _write_classifier_files(
    candidate: Candidate, labels: Sequence[str], base_bundle: Bundle, directory: Path
) -> OperationFiles:
    fallback_slot = None
    stem = "operation"
    # A classifier that cannot predict NONE, or cannot classify text, keeps the base bundle's as its fallback.
    if "NONE" not in labels or set(candidate.features).isdisjoint(TEXT_FEATURES):
        source_bundle, source_slot = resolve_operation_slot(base_bundle)
        fallback_slot = source_slot.fallback or source_slot
        stem = "operation_own"
        for name in fallback_slot.file_names:
            shutil.copyfile(source_bundle.get_verified_path(name), directory / name)

    members = []
    for index, (model, weight) in enumerate(candidate.weighted_models):
        member = EnsembleMember(
            file=f"{stem}_{index}.onnx", features=model.feature_name, form=model.form, weight=weight
        )
        (directory / member.file).write_bytes(model.export_onnx())
        members.append(member)

    file_names = {}
    for features in candidate.features.values():
        if isinstance(features, TfIdf):
            file_names["vocabulary"] = f"{stem}_terms.json"
            features.save(directory / file_names["vocabulary"])
        elif isinstance(features, Bert):
            file_names["encoder"] = f"{stem}_encoder.onnx"
            file_names["tokenizer"] = f"{stem}_tokenizer.json"
            shutil.copyfile(features.encoder_path, directory / file_names["encoder"])
            shutil.copyfile(features.tokenizer_path, directory / file_names["tokenizer"])
    slot_fields = {"labels": labels, "members": members, "fallback": fallback_slot, **file_names}
    return OperationFiles.model_validate(slot_fields)
