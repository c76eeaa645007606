"""The recordings, corpora and scripts that users pass to `adapt`, `train` and `synthesise`."""

import json

import numpy as np
import pytest

from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense_train.acoustic.clips import read_pcm
from atcsense_train.cli import read_corpora

TONE = (0.5 * np.sin(np.arange(8000) / 5)).astype(np.float32)


@pytest.mark.parametrize(
    ("samples", "subtype"),
    [(TONE, "FLOAT"), (TONE * 2**15, "FLOAT"), (TONE, "ULAW"), (np.stack([0 * TONE, TONE], axis=1), "PCM_16")],
    ids=["float", "float scaled like integers", "mu-law", "right side only"],
)
def test_read_pcm_returns_same_signal_for_every_sample_format(write_wav, samples, subtype):
    expected = read_pcm(ManifestRow(id="reference", audio=write_wav(TONE, name="reference.wav", subtype="PCM_16")))
    actual = read_pcm(ManifestRow(id="converted", audio=write_wav(samples, subtype=subtype)))
    assert actual.std() > 0.9 * expected.std()
    assert np.corrcoef(expected, actual)[0, 1] > 0.999


def test_row_starting_after_end_of_recording_is_rejected(write_wav):
    with pytest.raises(InputError, match=r"ends at 1\.00 s, before the row 'late' begins"):
        read_pcm(ManifestRow(id="late", audio=write_wav(TONE), start=250, end=750))


def test_corpora_with_equal_names_are_each_read_once(tmp_path):
    manifest_paths = [tmp_path / site / "data" / "manifest.jsonl" for site in "ab"]
    for index, path in enumerate(manifest_paths):
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"id": index, "audio": "a.wav", "text": "roger"}))
    corpora = read_corpora([*manifest_paths, manifest_paths[0]])
    assert [row.id for rows in corpora.values() for row in rows] == ["0", "1"]


def test_script_without_words_is_rejected(run_command, tmp_path):
    script_path = tmp_path / "lines.txt"
    script_path.write_text("\n,\n")
    result = run_command("synthesise", "script", script_path, tmp_path / "out.flac")
    assert result.returncode == 1
    assert result.stderr == f"atcsense: {script_path}: has no words to speak\n"
