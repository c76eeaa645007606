"""Reads labelled calls, and splits them so that no speaker or recording is in two splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, ValidatorFunctionWrapHandler, field_validator
from sklearn.model_selection import GroupShuffleSplit

from atcsense.audio import file_names
from atcsense.bundle.operation_slot import OperationLabel
from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow, read_rows

Split = Literal["train", "validation", "test"]
MAX_CLIP_COUNT = 20_000
_HELD_OUT_FRACTION = 0.2
_MAX_SPLIT_ATTEMPTS = 50
_NON_AUDIO_SUFFIXES = {".txt", ".json", ".jsonl", ".csv", ".md", ".db", ".ini", ".xlsx"}


def _normalise_label(value: object) -> str:
    """Return the canonical form of a label or directory name such as "Landings", "take-off" or "other"."""
    text = str(value).upper().removeprefix("OPERATION_")
    label = "".join(filter(str.isalpha, text)).removesuffix("S")
    return "NONE" if label in {"OTHER", "NEITHER"} else label


class _LabelledRow(ManifestRow):
    operation: Annotated[OperationLabel, BeforeValidator(_normalise_label)] | None = None
    speaker: str | None = None
    recording: str | None = None
    split: Annotated[Split, BeforeValidator(lambda value: str(value).lower())] | None = None

    @field_validator("operation", "speaker", "recording", "split", mode="wrap")
    @classmethod
    def _convert_blank_to_none(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        text = str(value).strip()
        return validate(text) if text else None


@dataclass(frozen=True)
class Example:
    """A labelled call."""

    row: ManifestRow
    label: str
    group: str
    """The speaker or recording. All examples of a group are in the same split."""
    split: Split | None = None
    """The split that the manifest assigns, if any."""


def read_examples(path: Path) -> list[Example]:
    """Return the examples of a manifest's rows that have `operation`, or of a directory with one subdirectory a label.

    Raises InputError if LANDING or TAKEOFF is absent, there are over `MAX_CLIP_COUNT` clips, or the rows have neither
    all `audio` nor all `text`.
    """
    examples = _read_directory(path) if path.is_dir() else _read_manifest(path)
    if not {"LANDING", "TAKEOFF"} <= _collect_labels(examples):
        raise InputError(f"{path}: needs calls labelled both LANDING and TAKEOFF, as `operation` or by directory")
    clip_count = sum(example.row.audio is not None for example in examples)
    if clip_count > MAX_CLIP_COUNT:
        raise InputError(f"{path}: over the limit of {MAX_CLIP_COUNT} clips")
    required_field = "audio" if clip_count else "text"
    for example in examples:
        if not getattr(example.row, required_field):
            raise InputError(f"{path}: row {example.row.id!r} has no `{required_field}`; all rows need it")
    return examples


def split_examples(examples: Sequence[Example], seed: int) -> dict[Split, list[Example]]:
    """Return the examples of each split.

    Unless the rows assign those splits, 20% of the groups are for testing and 20% of the rest for validation.
    Raises InputError if a group is assigned to two splits, or a split lacks a label.
    """
    split_by_group: dict[str, Split] = {}
    for example in examples:
        if example.split and split_by_group.setdefault(example.group, example.split) != example.split:
            raise InputError(f"{example.group!r} is in two splits, which would leak; keep each speaker or file in one")
    splits: dict[Split, list[Example]] = {split: [] for split in get_args(Split)}
    for example in examples:
        splits[split_by_group.get(example.group, "train")].append(example)
    held_out_splits: list[Split] = ["test", "validation"]
    for split in held_out_splits:
        if not splits[split]:
            splits["train"], splits[split] = _hold_out_groups(splits["train"], seed)
    for split, members in splits.items():
        missing_labels = _collect_labels(examples) - _collect_labels(members)
        if missing_labels:
            raise InputError(f"the {split} split has no call labelled {min(missing_labels)}; add some")
    return splits


def _collect_labels(examples: Sequence[Example]) -> set[str]:
    return {example.label for example in examples}


def _hold_out_groups(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Return the remaining and the held-out examples, each with every label."""
    groups = [example.group for example in examples]
    labels = _collect_labels(examples)
    if len(set(groups)) > 1:
        splitter = GroupShuffleSplit(_MAX_SPLIT_ATTEMPTS, test_size=_HELD_OUT_FRACTION, random_state=seed)
        for remaining_indices, held_out_indices in splitter.split(groups, groups=groups):
            remaining = [examples[index] for index in remaining_indices]
            held_out = [examples[index] for index in held_out_indices]
            if _collect_labels(remaining) == _collect_labels(held_out) == labels:
                return remaining, held_out
    raise InputError("too few speakers or recordings to give each split every label; add calls from more of them")


def _read_manifest(path: Path) -> list[Example]:
    return [
        Example(row, row.operation, row.speaker or row.recording or str(row.audio or row.text), row.split)
        for row in read_rows(path, _LabelledRow, [])
        if row.operation
    ]


def _read_directory(root: Path) -> list[Example]:
    examples = []
    for path in sorted(root.rglob("*")):
        parts = path.relative_to(root).parts
        is_hidden = any(part.startswith((".", "__")) for part in parts)
        if len(parts) == 1 or is_hidden or not path.is_file() or path.suffix.lower() in _NON_AUDIO_SUFFIXES:
            continue
        label_directory = root / parts[0]
        label = _normalise_label(label_directory.name)
        if label not in get_args(OperationLabel):
            raise InputError(f"{label_directory}: not a label; name the directories landing, takeoff and none")
        examples.append(Example(ManifestRow(id=str(path), audio=path), label, _infer_group(path, label_directory)))
    return examples


def _infer_group(path: Path, label_directory: Path) -> str:
    """Return the clip's subdirectory of `label_directory`, or else the hour in its file name, or else its stem."""
    if path.parent != label_directory:
        return path.relative_to(label_directory).parts[0]
    start_time = file_names.parse_start_time(path)
    return f"{start_time:%F %H}" if start_time else path.stem
