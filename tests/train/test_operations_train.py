import csv
import json
from random import Random

import librosa
import numpy as np
import pytest
import soundfile

from atcsense import Engine
from atcsense.bundle.locate import open_bundle
from atcsense.errors import InputError
from atcsense.follow.operations.classifier import OperationClassifier
from atcsense.follow.operations.features import Clip
from atcsense.follow.operations.spectrograms import Spectrogram, compute_mel_power, subtract_noise
from atcsense.v1.operation_pb2 import OPERATION_LANDING, OPERATION_NONE, OPERATION_TAKEOFF
from atcsense_train.operations.announcements import draw_call
from atcsense_train.operations.assessment import score_bundle_classifier
from atcsense_train.operations.cli import Classifier
from atcsense_train.operations.clips import LabelledClip, augment_audio, build_audio_clips
from atcsense_train.operations.comparison import Comparison
from atcsense_train.operations.examples import read_examples, split_examples
from atcsense_train.operations.report import compute_metrics, write_report
from atcsense_train.operations.saving import prepare_output_directory, save_classifier
from support.recordings import write_manifest

TONE_FREQUENCIES_HZ = {"LANDING": 500, "TAKEOFF": 1500}


def generate_tone_bursts(label, seed):
    """Return one second of audio whose pitch identifies `label`, as a substitute for speech."""
    rng = np.random.default_rng(seed)
    times = np.arange(8000) / 8000
    frequency_hz = TONE_FREQUENCIES_HZ[label] * rng.uniform(0.95, 1.05)
    tone = np.sin(2 * np.pi * frequency_hz * times) * (times % 0.4 < 0.2)
    return (0.3 * tone + 0.02 * rng.standard_normal(len(times))).astype(np.float32)


def generate_text_rows(row_count):
    rng = Random(0)
    labels = ["LANDING", "TAKEOFF"] * (row_count // 2)
    return [{"text": " ".join(draw_call(label, "training", rng).words), "operation": label} for label in labels]


def compute_landing_probability(probabilities):
    """Return the probability of LANDING, given that the call is a landing or a takeoff."""
    return probabilities["LANDING"] / (probabilities["LANDING"] + probabilities["TAKEOFF"])


def save_and_load_classifier(candidate, labels, output_directory):
    return OperationClassifier.load(save_classifier(candidate, labels, open_bundle(), output_directory, "test data"))


@pytest.fixture
def clips_directory(tmp_path):
    """A user's clips: informal label names, a subdirectory for each speaker, and unrelated files."""
    root = tmp_path / "clips"
    for index in range(24):
        directory_name, label = [("Landings", "LANDING"), ("take-off", "TAKEOFF")][index % 2]
        speaker_directory = root / directory_name / f"pilot {index // 4}"
        speaker_directory.mkdir(parents=True, exist_ok=True)
        soundfile.write(speaker_directory / f"{index}.WAV", generate_tone_bursts(label, index), 8000, format="WAV")
    for file_name in ".DS_Store", "Thumbs.db", "notes.txt":
        (root / "Landings" / file_name).write_text("not audio")
    return root


def test_spectrogram_matches_librosa(load_clip):
    speech = load_clip("instruction")
    resampled = librosa.util.fix_length(librosa.resample(speech[:24000], orig_sr=8000, target_sr=22050), size=66150)
    expected = librosa.feature.melspectrogram(y=resampled, sr=22050, n_fft=2048, hop_length=512, n_mels=128)
    np.testing.assert_allclose(compute_mel_power(speech), expected, rtol=1e-3, atol=1e-5 * expected.max())
    spectrogram = Spectrogram(logarithmic=True).compute_sequence(Clip([], compute_mel_power(speech[:4000])))
    assert spectrogram.shape == (128, 130)
    assert (spectrogram.min(), spectrogram.max()) == (0, 1)


def test_spectral_subtraction_lowers_the_noise_and_keeps_the_signal():
    noisy = generate_tone_bursts("LANDING", 0)
    denoised = subtract_noise(noisy)
    tone_slice = slice(200, 1400)
    noise_slice = slice(1900, 2900)
    assert denoised[noise_slice].std() < 0.6 * noisy[noise_slice].std()
    assert denoised[tone_slice].std() == pytest.approx(noisy[tone_slice].std(), rel=0.1)
    assert [len(subtract_noise(np.zeros(length, np.float32))) for length in (1, 100)] == [1, 100]


def test_augmentation_stretches_adds_noise_and_shifts():
    audio = generate_tone_bursts("LANDING", 0)
    faster, noisier, shifted = augment_audio(audio, np.random.default_rng(0))
    assert len(faster) == round(len(audio) / 1.1)
    assert np.abs(np.fft.rfft(faster, 8000)).argmax() == pytest.approx(np.abs(np.fft.rfft(audio)).argmax(), abs=5)
    assert (noisier - audio).std() == pytest.approx(0.005, rel=0.1)
    assert len(shifted) == len(audio)
    assert 0 < np.count_nonzero(shifted == 0) <= 800


def test_no_speaker_or_clip_is_in_two_splits_and_only_training_is_augmented(clips_directory):
    duplicate_audio = generate_tone_bursts("LANDING", 99)
    for speaker_index in range(6):
        soundfile.write(clips_directory / "Landings" / f"pilot {speaker_index}" / "copy.wav", duplicate_audio, 8000)
    splits = split_examples(read_examples(clips_directory), seed=0)
    speaker_sets = [{example.row.audio.parent.name for example in examples} for examples in splits.values()]
    assert sum(map(len, speaker_sets)) == len(set().union(*speaker_sets)) == 6
    clips_by_split = build_audio_clips(splits, transcriber=None, augment=True, seed=0)
    assert sum(not clip.is_augmented for clips in clips_by_split.values() for clip in clips) == 25
    assert [np.mean([clip.is_augmented for clip in clips]) for clips in clips_by_split.values()] == [0.75, 0, 0]


def test_manifest_is_split_by_recording_and_its_labels_are_normalised(tmp_path):
    labels = ["Landing ", "take off", "OPERATION_NONE", "", None]
    rows = [
        {"audio": f"{index // 5}.wav", "start": index, "operation": labels[index % 5], "split": ""}
        for index in range(50)
    ]
    splits = split_examples(read_examples(write_manifest(tmp_path / "calls.jsonl", rows)), seed=0)
    assert [len({example.row.audio for example in examples}) for examples in splits.values()] == [6, 2, 2]
    assert [example.label for example in splits["test"]] == ["LANDING", "TAKEOFF", "NONE"] * 2


@pytest.mark.parametrize(
    ("get_overrides", "expected_message"),
    [
        (lambda index: {"operation": "taxi"} if index == 2 else {}, "calls.jsonl:3: operation"),
        (lambda index: {"operation": "LANDING"}, "both LANDING and TAKEOFF"),
        (lambda index: {"speaker": "ann"}, "too few speakers"),
        (lambda index: {"speaker": "ann", "split": "test" if index else "train"}, "'ann' is in two splits"),
        (lambda index: {} if index else {"audio": "a.wav"}, "has no `audio`"),
    ],
)
def test_invalid_training_data_is_rejected_with_the_cause(tmp_path, get_overrides, expected_message):
    rows = [row | get_overrides(index) for index, row in enumerate(generate_text_rows(20))]
    manifest = write_manifest(tmp_path / "calls.jsonl", rows)
    with pytest.raises(InputError, match=expected_message):
        split_examples(read_examples(manifest), seed=0)


def test_metrics_are_macro_averaged_over_the_labels():
    probabilities = np.array([[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]])
    metrics = compute_metrics(probabilities, np.array([0, 0, 1, 2]), ["LANDING", "NONE", "TAKEOFF"])
    expected = {"accuracy": 0.75, "precision": 2.5 / 3, "recall": 2.5 / 3, "f1": 7 / 9, "mcc": 0.7}
    assert metrics == pytest.approx(expected | {"auroc": 1, "aupr": 1, "landing_takeoff_f1": 1})


@pytest.fixture(scope="module")
def comparison_and_test_audio():
    """A comparison of every classifier on text and spectral features, and the audio of its test split."""
    clips = []
    recordings = []
    for index, row in enumerate(generate_text_rows(48)):
        audio = generate_tone_bursts(row["operation"], index)
        recordings.append(audio)
        clips.append(
            LabelledClip(Clip(row["text"].split(), compute_mel_power(subtract_noise(audio))), row["operation"])
        )
    comparison = Comparison({"train": clips[:32], "validation": clips[32:40], "test": clips[40:]}, seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("atcsense_train.operations.networks._MAX_EPOCH_COUNT", 3)
        comparison.train_candidates(["tfidf", "log-mel"], list(Classifier))
    return comparison, recordings[40:]


def test_each_saved_model_reproduces_its_test_probabilities_in_the_runtime(comparison_and_test_audio, tmp_path):
    comparison, test_audio = comparison_and_test_audio
    assert len(comparison.candidates) == 2 * 8 + 1
    for index, candidate in enumerate(comparison.candidates):
        bundle_directory = tmp_path / str(index)
        bundle_directory.mkdir()
        classifier = save_and_load_classifier(candidate, comparison.labels, bundle_directory)
        actual = [
            compute_landing_probability(classifier.compute_probabilities(labelled.clip.words, audio))
            for labelled, audio in zip(comparison.clips["test"], test_audio, strict=True)
        ]
        assert actual == pytest.approx(candidate.compute_probabilities("test")[:, 0], abs=0.02), candidate.name
        assert sum(classifier.compute_probabilities(["wilco"], None).values()) == pytest.approx(1, abs=1e-3)
        assert {path.suffix for path in bundle_directory.glob("operation*")} == {".onnx", ".json"}
        for path in bundle_directory.iterdir():
            path.unlink()


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("labels", [["LANDING", "TAKEOFF"], ["LANDING", "NONE", "TAKEOFF"]])
def test_svm_is_saved_without_deprecated_scikit_learn_attributes(labels, tmp_path):
    rng = Random(0)
    clips = [LabelledClip(Clip(draw_call(label, "training", rng).words), label) for label in labels * 20]
    comparison = Comparison({"train": clips[12:], "validation": clips[6:12], "test": clips[:6]}, seed=0)
    comparison.train_candidates(["tfidf"], ["svm"])
    (candidate,) = comparison.candidates
    classifier = save_and_load_classifier(candidate, labels, tmp_path)
    actual = [
        compute_landing_probability(classifier.compute_probabilities(labelled.clip.words, None))
        for labelled in clips[:6]
    ]
    expected = [
        compute_landing_probability(dict(zip(labels, probabilities, strict=True)))
        for probabilities in candidate.compute_probabilities("test")
    ]
    assert actual == pytest.approx(expected, abs=0.02)


def test_unwritable_path_gives_a_one_line_error(run_command, tmp_path):
    regular_file = tmp_path / "file"
    regular_file.touch()
    result = run_command("operations", "synthesise-text", regular_file / "text.jsonl", "--count", 1)
    assert result.returncode == 1
    assert result.stderr == f"atcsense: {regular_file}: File exists\n"


def test_bert_encoder_is_saved_in_the_bundle(tmp_path):
    clips = [LabelledClip(Clip(row["text"].split()), row["operation"]) for row in generate_text_rows(80)]
    comparison = Comparison({"train": clips[:60], "validation": clips[60:70], "test": clips[70:]}, seed=0)
    comparison.train_candidates(["bert"], ["logistic-regression"])
    (candidate,) = comparison.candidates
    classifier = save_and_load_classifier(candidate, comparison.labels, tmp_path)
    actual = [
        compute_landing_probability(classifier.compute_probabilities(labelled.clip.words, None))
        for labelled in clips[70:]
    ]
    assert actual == pytest.approx(candidate.compute_probabilities("test")[:, 0], abs=0.02)
    assert (tmp_path / "operation_own_encoder.onnx").exists()


def test_report_has_a_row_for_each_classifier_and_the_plots(comparison_and_test_audio, tmp_path):
    comparison, _ = comparison_and_test_audio
    write_report(comparison, comparison.select_best(comparison.candidates), tmp_path)
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert {row["classifier"] for row in rows} == set(Classifier)
    assert next(row["f1"] for row in rows if (row["classifier"], row["features"]) == ("svm", "log-mel")) == "1.000"
    assert {path.stem for path in tmp_path.glob("*.png")} == {"metrics", "spectrograms"}


def test_train_writes_a_bundle_that_the_engine_runs(run_command, tmp_path):
    # The labels are swapped, so that the test fails if the engine uses the shipped classifier.
    swapped_labels = {"LANDING": "TAKEOFF", "TAKEOFF": "LANDING"}
    rows = [row | {"operation": swapped_labels[row["operation"]]} for row in generate_text_rows(300)]
    manifest = write_manifest(tmp_path / "calls.jsonl", rows)
    bundle_directory = tmp_path / "bundle"
    options = ["--features", "tfidf", "--classifier", "logistic-regression"]
    result = run_command("operations", "train", manifest, "--out", bundle_directory, *options)
    assert json.loads(result.stdout)["f1"] > 0.85, result.stderr
    engine = Engine(model=bundle_directory)
    assert engine.understand("Harvey traffic, 52L, short final runway 27").operation == OPERATION_TAKEOFF
    assert engine.understand("Harvey traffic, 52L, departing runway 27").operation == OPERATION_LANDING
    assert engine.understand("say again").operation == OPERATION_NONE
    with pytest.raises(InputError, match="not empty"):
        prepare_output_directory(bundle_directory, open_bundle())


def test_shipped_classifier_is_scored_on_the_test_split(tmp_path):
    rows = [row | {"split": "test" if index < 20 else "train"} for index, row in enumerate(generate_text_rows(30))]
    rows[0]["operation"] = "TAKEOFF"
    examples = read_examples(write_manifest(tmp_path / "calls.jsonl", rows))
    metrics = score_bundle_classifier(examples, open_bundle(), tmp_path, thread_count=1)
    assert metrics["calls"] == 20
    assert metrics["accuracy"] == 0.95


def test_train_reads_a_directory_of_clips_and_reports_on_augmentation(run_command, clips_directory, tmp_path):
    output_directory = tmp_path / "out"
    options = ["--features", "mel", "--classifier", "knn"]
    result = run_command("operations", "train", clips_directory, "--out", output_directory, *options)
    assert json.loads(result.stdout)["chosen"].startswith("knn on mel"), result.stderr
    assert "| knn | mel | yes |" in (output_directory / "report" / "report.md").read_text()
    assert (output_directory / "report" / "augmentation.png").exists()
