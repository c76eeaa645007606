"""The cascade recipe: its features, its four networks and their ONNX graphs."""

import json
import shutil
from random import Random

import librosa
import numpy as np
import onnxruntime
import pytest
import torch
from scipy.fft import dct

from atcsense import Engine
from atcsense.audio.mfcc import compute_mfcc
from atcsense.bundle.locate import open_bundle
from atcsense.bundle.manifest import Bundle
from atcsense.bundle.runner import OnnxRunner
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense.recognition.decoders import TranslatingDecoder
from atcsense.recognition.recurrent import RecurrentLm
from atcsense_train.cascade import text
from atcsense_train.cascade.acoustic import ConvBlstm
from atcsense_train.cascade.language_model import LanguageModel
from atcsense_train.cascade.stages import CascadeTrainer
from atcsense_train.cascade.translator import Translator
from atcsense_train.recipe import Phase, Recipe
from atcsense_train.training_loop import minimise_losses


def export_to_runner(model, directory):
    graph_path = directory / "graph.onnx"
    graph_path.write_bytes(model.export_graph().SerializeToString())
    return OnnxRunner(graph_path)


def test_mfccs_match_librosa_and_are_independent_of_gain(load_clip):
    samples = load_clip("instruction")
    spectra = librosa.stft(samples, n_fft=160, hop_length=120, pad_mode="edge")
    power = librosa.feature.melspectrogram(S=np.abs(spectra) ** 2, sr=8000, n_fft=160, n_mels=26)
    expected = dct(np.log(np.maximum(power, 1e-5 * power.max())), axis=0)[:13]
    features = compute_mfcc(samples)
    assert features.shape == (len(samples) // 120 + 1, 40)
    correlations = [np.corrcoef(pair)[0, 1] for pair in zip(features.T, expected, strict=False)]
    assert min(correlations) > 0.98
    np.testing.assert_allclose(compute_mfcc(samples / 30), features, atol=1e-2)


@pytest.mark.parametrize("frame_count", [1, 30, 31])
def test_acoustic_graph_matches_network(frame_count):
    torch.manual_seed(0)
    network = ConvBlstm(width=16, layer_count=2, phoneme_count=10)
    features = torch.randn(1, frame_count, 40)
    session = onnxruntime.InferenceSession(network.export_graph().SerializeToString())
    (output,) = session.run(None, {"features": features.numpy()})
    np.testing.assert_allclose(output, network(features).detach().numpy(), atol=0.01)


def test_language_model_scores_training_sentences_above_others(tmp_path):
    torch.manual_seed(0)
    model = LanguageModel(vocabulary_size=6, width=16)
    training_sentences = [[3, 4, 5], [3, 5]]
    losses = (model.compute_loss(training_sentences) for _ in range(150))
    minimise_losses(model, losses, step_count=150, peak_learning_rate=0.03)

    vocabulary = ["<s>", "</s>", "<unknown>", "a", "b", "c"]
    language_model = RecurrentLm(export_to_runner(model, tmp_path), vocabulary, weight=1, bonus=0)
    scores = language_model.compute_score_bonuses([["a", "b", "c"], ["a", "c"], ["c", "a"], ["a", "b"], ["a", "z"]])
    assert scores[:2] == pytest.approx([np.log(0.5)] * 2, abs=0.15)
    assert max(scores[2:]) < -3


def test_trained_translator_converts_phonemes_to_words(tmp_path):
    torch.manual_seed(0)
    rng = Random(0)
    words = "one two three climb level 东方".split()
    lexicon = text.build_lexicon([words], vocabulary_size=10)
    model = Translator(len(lexicon.phonemes), len(lexicon.tokens), width=48)
    batches = (
        [text.draw_noisy_example(rng.choices(words, k=rng.randint(1, 6)), lexicon, rng) for _ in range(16)]
        for _ in range(200)
    )
    minimise_losses(model, map(model.compute_loss, batches), step_count=200, peak_learning_rate=0.02)

    reference = "东方 two two climb level three one"
    # Each phoneme has one frame, followed by a blank.
    frame_labels = [
        label for word in reference.split() for phoneme in lexicon.get_phoneme_ids(word) for label in (phoneme, 0)
    ]
    log_probabilities = np.where(np.eye(len(lexicon.phonemes))[frame_labels], 0, -12).astype(np.float32)
    decoder = TranslatingDecoder(export_to_runner(model, tmp_path), lexicon, CascadeTrainer.search, None)
    hypotheses = decoder.decode_hypotheses(log_probabilities, ())
    assert hypotheses[0].text == reference
    scores = [hypothesis.score for hypothesis in hypotheses]
    assert scores == sorted(scores, reverse=True)


def test_recipe_builds_runnable_bundle_with_all_four_networks(run_command, tmp_path, pytestconfig):
    audio_path = pytestconfig.rootpath / "tests/data/instruction.flac"
    row = ManifestRow(id="1", audio=audio_path, text="Speedbird 41, descend FL120, turn left heading 270")
    recipe = Recipe(
        shard_counts={},
        phases=(Phase(step_count=3, speech_set_fractions={}, speaker_conversion_probability=0),),
        batch_seconds=4,
        lm_sentence_count=100,
    )
    trainer = CascadeTrainer(recipe, {"real": [row]}, tmp_path, tmp_path / "cache", torch.device("cpu"), thread_count=1)
    trainer.build_acoustic_model()
    trainer.build_language_models()
    for file_name in ("tagger.onnx", "tagger_labels.json"):
        shutil.copy(open_bundle().get_verified_path(file_name), tmp_path)
    trainer.write_manifest("cascade")

    assert list(Bundle.open(tmp_path).manifest.slots.network_files) == ["acoustic", "plm", "pm", "wlm", "ciu"]
    with Engine(model=tmp_path) as engine:
        engine.prepare()
        assert engine.transcribe_row(row.model_copy(update={"callsigns": ["BAW41"]})).bundle.startswith("cascade@")

    manifest_path = tmp_path / "rows.jsonl"
    manifest_path.write_text(row.model_dump_json())
    result = run_command("benchmark", "ablation", manifest_path, "--cascade", tmp_path)
    report = json.loads(result.stdout)
    assert list(report["cascade"]) == ["AM/PM", "+WLM", "+PLM", "+PLM +WLM"]
    assert report["shipped"]["AM/PM"]["error_percent"] == 0
    assert report["cascade"]["AM/PM"]["error_percent"] > 0
