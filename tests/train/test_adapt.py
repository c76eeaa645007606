"""Adaptation of a bundle to a site: LM interpolation, the held-out split and `atcsense adapt`."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense import Engine
from atcsense.bundle.locate import ensure_built, open_bundle
from atcsense.errors import InputError, ModelError
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.ngram import END_TOKEN, START_TOKEN, score_token
from atcsense_train.adaptation.workflow import adapt_bundle, split_rows
from atcsense_train.corpus.pronunciation import split_lexicon_words
from atcsense_train.language.interpolation import MixtureComponent, interpolate_models
from atcsense_train.language.ngram_training import estimate_ngram_model

CORPUS_STRATEGY = st.lists(st.lists(st.integers(2, 4), max_size=7), min_size=1, max_size=12)
ADAPTATION_OPTIONS = {"held_out_fraction": 0.1, "epochs": 0.01, "seed": 0, "thread_count": 1}


def compute_distribution(model, history, vocabulary_size):
    state = 0
    for token in [START_TOKEN, *history]:
        state = int(score_token(model, state, token)[1])
    return np.exp([score_token(model, state, token)[0] for token in range(vocabulary_size)])


@settings(max_examples=40)
@given(CORPUS_STRATEGY, CORPUS_STRATEGY, st.lists(st.integers(2, 5), max_size=4))
def test_interpolated_model_is_normalised_and_exact_on_observed_ngrams(general_corpus, site_corpus, history):
    mixture_token_ids = np.array([0, 1, 5, 2, 3])  # the general model lacks token 4, and uses different IDs
    site_sentences = [[token + 1 for token in sentence] for sentence in site_corpus]
    general_model = estimate_ngram_model(general_corpus, np.full(5, 1 / 5), (1, 2, 2), 0.1)
    site_model = estimate_ngram_model(site_sentences, np.full(6, 1 / 6), (1, 1, 1), 0.1)
    mixture = interpolate_models(
        [MixtureComponent(general_model, mixture_token_ids, 0.7), MixtureComponent(site_model, np.arange(6), 0.3)], 6
    )
    assert compute_distribution(mixture, history, 6).sum() == pytest.approx(1, abs=1e-3)

    first_token = site_sentences[0][0] if site_sentences[0] else END_TOKEN
    general_probability = compute_distribution(general_model, [], 5)[mixture_token_ids == first_token].sum()
    site_probability = compute_distribution(site_model, [], 6)[first_token]
    expected = 0.7 * general_probability + 0.3 * site_probability
    assert compute_distribution(mixture, [], 6)[first_token] == pytest.approx(expected, rel=1e-3)


def test_digits_markup_and_unspaced_mandarin_are_converted_to_lexicon_words():
    assert split_lexicon_words("[noise] Descend FL90 <unk>") == ["descend", "flight", "level", "nine", "zero"]
    assert split_lexicon_words("可以起飞，跑道36", {"可以", "起飞", "跑道"}) == ["可以", "起飞", "跑道", "三", "六"]


@pytest.mark.parametrize("recording_count", [1, 3, 20])
def test_split_holds_out_whole_recordings_if_there_are_enough(recording_count):
    rows = [ManifestRow(id=str(index), audio=f"{index % recording_count}.wav") for index in range(40)]
    training_rows, held_out_rows = split_rows(rows, 0.15, seed=0)
    assert sorted(training_rows + held_out_rows, key=lambda row: int(row.id)) == rows
    assert 6 <= len(held_out_rows) <= 12
    if recording_count == 20:
        assert {row.audio for row in training_rows}.isdisjoint(row.audio for row in held_out_rows)


@pytest.fixture
def create_rows(pytestconfig):
    """A function that returns ten rows with a recording of "wilco" and the transcript `text`."""
    audio_path = pytestconfig.rootpath / "tests/data/wilco.flac"
    return lambda text: [ManifestRow(id=str(index), audio=audio_path, text=text) for index in range(10)]


def test_adapted_bundle_recognises_new_word(run_command, create_rows, tmp_path):
    manifest_path = tmp_path / "rows.jsonl"
    manifest_path.write_text("\n".join(row.model_dump_json() for row in create_rows("Willcoh.")))
    result = run_command("adapt", manifest_path, "--out", tmp_path / "site", "--passes", 0.01, "--threads", 1, "--json")
    report = json.loads(result.stdout)
    assert report["error_percent"]["before"] == 100
    assert report["error_percent"][report["kept"]] == 0
    assert Engine(model=tmp_path / "site").understand("wilco").bundle.startswith("site@")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.jsonl", "site"]


def test_no_bundle_is_written_without_improvement(create_rows, tmp_path):
    result = adapt_bundle(open_bundle(), create_rows("wilco"), tmp_path / "site", "site", **ADAPTATION_OPTIONS)
    assert result.kept == "before"
    assert list(tmp_path.iterdir()) == []


def test_rows_without_words_are_rejected(create_rows, tmp_path):
    with pytest.raises(InputError, match="at least 10 rows with words, and there are 0"):
        adapt_bundle(open_bundle(), create_rows("[noise]"), tmp_path / "site", "site", **ADAPTATION_OPTIONS)


def test_bundle_without_tuned_layers_is_rejected(create_rows, tmp_path):
    with pytest.raises(ModelError, match="no tuned layers"):
        adapt_bundle(ensure_built(open_bundle()), create_rows("wilco"), tmp_path / "site", "site", **ADAPTATION_OPTIONS)
