"""Training of the default recipe: the acoustic model, the word LM, the tagger and `atcsense train`."""

import json
import shutil
from random import Random

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from atcsense import Engine
from atcsense.audio.transmissions import encode_audio
from atcsense.bundle.acoustic_graph import build_acoustic_graph
from atcsense.bundle.locate import open_bundle
from atcsense.bundle.tuned_layers import KEPT_ROWS_SUFFIX, load_tuned_layers, save_tuned_layers
from atcsense.recognition.lexicon import Lexicon
from atcsense.recognition.ngram import START_TOKEN, score_token, score_token_range
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_train.acoustic.batches import BatchSampler, Clip, WeightedCorpus
from atcsense_train.acoustic.network import AcousticNetwork, convert_to_arrays
from atcsense_train.acoustic.pruning import prune_encoder
from atcsense_train.acoustic.training import LearningRates, run_training_steps
from atcsense_train.corpus.phonemes import encode_phonemes
from atcsense_train.corpus.piper_voices import Piper
from atcsense_train.corpus.pronunciation import get_pronunciations
from atcsense_train.corpus.radio import simulate_radio_channel
from atcsense_train.corpus.synthesis import synthesise_utterance
from atcsense_train.corpus.voices import SYNTHESIS_SAMPLE_RATE
from atcsense_train.grammar.generator import load_grammar
from atcsense_train.grammar.notation import Utterance
from atcsense_train.language.ngram_training import estimate_ngram_model
from atcsense_train.understanding.examples import build_labels, draw_example
from atcsense_train.understanding.export import export_tagger
from atcsense_train.understanding.network import JointTagger
from atcsense_train.understanding.training import build_batches, train_tagger

WIDTH = 64
PHONEME_COUNT = 10
STEP_COUNT = 30
CPU = torch.device("cpu")


def create_small_network():
    """Return a two-layer network with seeded random weights."""
    torch.manual_seed(0)
    shapes = {
        "conv1": (WIDTH, 80, 3),
        "conv2": (WIDTH, WIDTH, 3),
        "embed_positions": (1500, WIDTH),
        "layer_norm": (WIDTH,),
    }
    for layer in ("layers.0", "layers.1"):
        shapes |= {f"{layer}.self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        shapes |= {f"{layer}.{name}_layer_norm": (WIDTH,) for name in ("self_attn", "final")}
        shapes |= {f"{layer}.fc1": (4 * WIDTH, WIDTH), f"{layer}.fc2": (WIDTH, 4 * WIDTH)}
    weights = {}
    for name, shape in shapes.items():
        mean = 1 if name.endswith("layer_norm") else 0
        weights[f"{name}.weight"] = mean + 0.1 * torch.randn(shape)
    for name, shape in shapes.items():
        if not name.endswith(("k_proj", "embed_positions")):
            weights[f"{name}.bias"] = 0.1 * torch.randn(shape[0])
    return AcousticNetwork(weights, frozen_layer_count=1, phoneme_count=PHONEME_COUNT)


def create_sampler(samples, speaker_change_probability, teacher=None):
    """Return a batch sampler whose only clip is `samples`."""
    training_clip = Clip((samples * 32767).astype(np.int16), [1, 2, 3], teacher)
    corpus = WeightedCorpus([training_clip], weight=1)
    return BatchSampler([corpus], batch_seconds=4, speaker_change_probability=speaker_change_probability, seed=0)


def run_onnx_model(model, **inputs):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("use_float", [False, True])
def test_acoustic_graph_matches_network(tmp_path, use_float):
    network = create_small_network()
    save_tuned_layers(convert_to_arrays(network.state_dict()), tmp_path / "weights")
    features = torch.randn(1, 101, 80)
    graph = build_acoustic_graph(load_tuned_layers(tmp_path / "weights"), use_float)
    (output,) = run_onnx_model(graph, features=features.numpy())
    np.testing.assert_allclose(output, network(features).detach().numpy(), atol=0.1)


def test_pruning_removes_inactive_units():
    weights = dict(create_small_network().state_dict())
    calibration_features = [torch.randn(2, 400, 80).numpy() for _ in range(3)]
    for layer in ("layers.0", "layers.1"):
        weights[f"{layer}.fc1.bias"][::2] = -20  # the even units never activate
    tuned_weights = {name: weight for name, weight in weights.items() if name.startswith(("layers.1.", "ctc."))}
    bundle_arrays = prune_encoder(weights, tuned_weights, 0.737, calibration_features)

    retained_units = torch.from_numpy(bundle_arrays["layers.0.fc1" + KEPT_ROWS_SUFFIX]).long()
    assert retained_units.tolist() == list(range(1, 4 * WIDTH, 2))
    assert "layers.0.fc1.weight" not in bundle_arrays

    pruned_weights = dict(weights)
    for name in ("layers.0.fc1.weight", "layers.0.fc1.bias"):
        pruned_weights[name] = weights[name][retained_units]
    pruned_weights |= {name: torch.from_numpy(array) for name, array in bundle_arrays.items() if name in weights}
    pruned_network = AcousticNetwork(pruned_weights, 0, PHONEME_COUNT)
    features = torch.randn(1, 100, 80)
    expected = AcousticNetwork(weights, 0, PHONEME_COUNT)(features)
    torch.testing.assert_close(pruned_network(features), expected, atol=0.1, rtol=0)


def test_training_reduces_loss_and_resumes_to_same_weights(load_clip, tmp_path, monkeypatch):
    monkeypatch.setattr("atcsense_train.acoustic.training._CHECKPOINT_INTERVAL_SECONDS", 0)
    sampler = create_sampler(load_clip("instruction"), speaker_change_probability=0.5)
    learning_rates = LearningRates(encoder=1.5e-4, ctc=2e-3)
    continuous_path = tmp_path / "continuous"
    resumed_path = tmp_path / "resumed"

    def start_training(checkpoint_path):
        network = create_small_network()
        return run_training_steps(network, sampler.sample_batch, STEP_COUNT, learning_rates, checkpoint_path, CPU)

    losses = [loss for _, loss in start_training(continuous_path)]
    assert np.mean(losses[-5:]) < 0.7 * np.mean(losses[:5])

    interrupted_step = next(step for step, _ in start_training(resumed_path) if step == 12)
    assert interrupted_step == 12
    resumed_step, _ = next(start_training(resumed_path))
    assert resumed_step == 13
    list(start_training(resumed_path))
    torch.testing.assert_close(torch.load(continuous_path)["average"], torch.load(resumed_path)["average"])


def test_distillation_outweighs_labels_for_clip_with_teacher(load_clip, tmp_path):
    teacher_phoneme = 7

    def run_teacher(features):
        probabilities = np.eye(PHONEME_COUNT, dtype=np.float32)[teacher_phoneme] * 0.999 + 1e-4
        return np.log(np.tile(probabilities, (len(features) // 2, 1)))

    sampler = create_sampler(load_clip("instruction"), speaker_change_probability=0, teacher=run_teacher)
    network = create_small_network()
    learning_rates = LearningRates(encoder=1.5e-4, ctc=2e-2)
    list(run_training_steps(network, sampler.sample_batch, STEP_COUNT, learning_rates, tmp_path / "checkpoint", CPU))
    output = network.float()(torch.from_numpy(sampler.sample_batch(0).features))
    assert (output.argmax(dim=-1) == teacher_phoneme).float().mean() > 0.9


def test_tagger_graph_matches_network():
    rng = Random(0)
    torch.manual_seed(0)
    examples = [draw_example(rng) for _ in range(6000)]
    labels = build_labels(examples)
    batches = build_batches(examples, labels, rng)
    model = JointTagger(labels)
    train_tagger(model, batches, len(batches))

    words = labels.encode_words("condor two one descend flight level eight zero turn left".split())
    intents, slots, _ = run_onnx_model(export_tagger(model), words=words)
    expected = model.predict_tags(torch.from_numpy(words)[None])
    assert len(set(slots.argmax(axis=1))) > 3
    assert np.mean(intents.argmax(axis=1) == expected["intents"][0].numpy()) > 0.95
    assert np.mean(slots.argmax(axis=1) == expected["slots"][0].numpy()) > 0.95


@given(
    st.lists(st.lists(st.integers(2, 5), max_size=8), min_size=1, max_size=30), st.lists(st.integers(2, 5), max_size=6)
)
def test_ngram_model_is_normalised_and_look_ahead_is_exact_for_every_history(sentences, history):
    model = estimate_ngram_model(sentences, np.full(6, 1 / 6), min_counts=(1, 2, 2), reserved_mass=0.1)
    state = 0
    for token in [START_TOKEN, *history]:
        state = int(score_token(model, state, token)[1])
    scores = [score_token(model, state, token)[0] for token in range(6)]
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-4)
    max_unigram_score = float(model.arc_score[2:5].max())
    assert score_token_range(model, state, 2, 4, max_unigram_score) == pytest.approx(max(scores[2:5]), abs=1e-4)


def test_shipped_lexicon_has_current_pronunciation_of_every_grammar_word():
    lexicon = Lexicon.load(open_bundle().get_verified_path("lexicon.json"))
    outdated_words = {
        word
        for word in load_grammar().words
        if lexicon.get_phoneme_ids(word) != bytes(encode_phonemes(get_pronunciations(word)[0]))
    }
    assert outdated_words == set()


def test_shipped_model_recognises_synthetic_speech_through_simulated_radio(engine):
    onnxruntime.set_seed(0)  # Piper's graphs sample random noise
    synthesiser = Piper()
    reference = "condor two one descend flight level eight zero".split()
    trial_count = 12
    error_count = 0
    for seed in range(trial_count):
        speech = synthesise_utterance(Utterance(frozenset({"us"}), reference), synthesiser, Random(seed))
        audio = simulate_radio_channel(speech, SYNTHESIS_SAMPLE_RATE, np.random.default_rng(seed))
        hypothesis = engine.process_audio(Transmission(audio=encode_audio(audio))).text.split()
        error_count += Levenshtein.distance(reference, hypothesis)
    assert error_count < 0.4 * trial_count * len(reference)  # some simulated channels are very noisy


def test_text_stages_build_runnable_bundle(run_command, tmp_path):
    shutil.copy(open_bundle().get_verified_path("acoustic.safetensors"), tmp_path)
    stage_options = [f"--stage={stage}" for stage in ("language", "understanding", "comparison")]
    result = run_command("train", "--out", tmp_path, "--scale", 0.01, "--name", "small", *stage_options)
    comparison = json.loads(result.stdout.splitlines()[0])
    assert set(comparison["chunk_f1"]) == {"joint BLSTM", "separate BLSTMs", "CNN and CRF"}
    # The tagger needs about 15,000 sentences to learn where a callsign ends.
    run_command("train", "--out", tmp_path, "--scale", 0.03, "--name", "small", "--stage=understanding")
    event = Engine(model=tmp_path).understand("condor two one squawk four five two one")
    assert event.bundle.startswith("small@")
    assert event.callsign.icao == "CFG21"
