import json

import pytest

from atcsense.errors import InputError
from atcsense.pipeline.input_manifest import read_rows
from atcsense.v1.event_pb2 import Event
from atcsense.v1.instruction_pb2 import Instruction
from atcsense_loadtest.evaluation.labels import LabelledRow
from atcsense_loadtest.evaluation.predictions import Prediction, predict_recordings
from atcsense_loadtest.evaluation.scoring import Ratio, Threshold, compute_scores, find_threshold
from support.recordings import write_manifest

TRANSCRIPT = "Speedbird 41, descend FL120, turn left heading 270"


def test_report_has_metrics_errors_and_missed_objectives(run_command, tmp_path, pytestconfig):
    audio_fields = {
        "audio": str(pytestconfig.rootpath / "tests/data/instruction.flac"),
        "callsigns": ["BAW41", "DLH4A"],
    }
    matching_labels = {
        "text": TRANSCRIPT,
        "role": "controller",
        "callsign": "baw 41",
        "codes": ["descend 120 fl", "HEADING 270 LEFT"],
    }
    climb_labels = {"text": TRANSCRIPT.replace("descend", "climb"), "codes": ["CLIMB 120 FL", "HEADING 270 LEFT"]}
    text_row = {"text": "Condor 21 squawk 4521", "callsigns": ["CFG21"], "callsign": "DLH4A", "codes": ["SQUAWK 4521"]}
    rows = [audio_fields | matching_labels, audio_fields | climb_labels, text_row]
    manifest = write_manifest(tmp_path / "rows.jsonl", rows)
    objectives = ["--at-most", "wer=5", "--at-least", "critical_found=90", "--at-least", "role_right=100%"]

    result = run_command("evaluate", manifest, "--json", "--errors", *objectives)

    report = json.loads(result.stdout)
    assert report["counts"]["wer"] == {"count": 1, "of": 30}
    expected_percentages = {
        "critical_found": 80,
        "critical_wrong": 20,
        "slots_found": 100,
        "clearance_right": 50,
        "callsign_wrong_aircraft": 50,
    }
    assert {name: report[name] for name in expected_percentages} == expected_percentages
    assert report["by_intent"]["HEADING"] == {"count": 2, "of": 2}
    assert report["by_intent"]["SQUAWK"]["count"] == 0
    errors = [(error["id"], error["kind"]) for error in report["errors"]]
    assert errors == [("1", "words"), ("1", "codes"), ("2", "callsign")]
    assert report["rtf"] > 0
    assert report["missed"] == ["critical_found is 80, under the objective of 90"]
    assert result.returncode == 1


def test_objective_on_an_unmeasured_metric_is_missed(run_command, tmp_path):
    manifest = write_manifest(tmp_path / "rows.jsonl", [{"text": "squawk 4521", "codes": ["SQUAWK 4521"]}])
    measured_result = run_command("evaluate", manifest, "--at-least", "critical_found=100", "--wrong-rate", 0)
    assert measured_result.returncode == 0
    assert "100.0%  1 of 1" in measured_result.stdout
    assert "--min-confidence" in measured_result.stdout

    unmeasured_result = run_command("evaluate", manifest, "--at-most", "wer=20")
    assert unmeasured_result.returncode == 1
    assert "nothing in the manifest measures it" in unmeasured_result.stderr


def test_transmissions_of_a_whole_recording_are_matched_to_their_rows(engine, load_clip, write_wav):
    call_end = 1 + len(load_clip("instruction")) / 8000
    audio_path = write_wav(1, load_clip("instruction"), 2, load_clip("wilco"), 5)
    rows = [
        LabelledRow(id="call", audio=audio_path, start=1, end=call_end, text=TRANSCRIPT, callsign="BAW41"),
        LabelledRow(id="reply", audio=audio_path, start=call_end + 2, end=call_end + 3, text="wilco", callsign=""),
        LabelledRow(id="silent", audio=audio_path, start=call_end + 5, text="going around", codes=["GO_AROUND"]),
    ]
    run = predict_recordings(engine, rows, channel="")
    assert [len(prediction.events) for prediction in run.by_row] == [1, 1, 0]
    metrics = compute_scores(run).metrics
    assert metrics["wer"] == Ratio(count=2, total=18)
    assert metrics["critical_found"] == Ratio(count=0, total=1)


def build_prediction(confidence, is_correct):
    event = Event(uncertain_instructions=[Instruction(code="QNH 1013", confidence=confidence)])
    return Prediction([LabelledRow(id="row", codes=["QNH 1013"] if is_correct else [])], [event])


def test_threshold_finds_the_most_codes_within_the_error_limit():
    predictions = [build_prediction(confidence, is_correct=True) for confidence in (0.955, 0.905, 0.805, 0.505, 0)]
    predictions += [build_prediction(confidence, is_correct=False) for confidence in (0.801, 0.2)]
    assert find_threshold(predictions, 0) == Threshold(0.9, 40, 0)
    assert find_threshold(predictions, 20) == find_threshold(predictions, 100) == Threshold(0.5, 80, 20)


def test_no_threshold_is_found_if_every_one_exceeds_the_error_limit():
    predictions = [build_prediction(0.9, is_correct=False), build_prediction(0.5, is_correct=True)]
    assert find_threshold(predictions, 10) is None


@pytest.mark.parametrize("labels", [{"codes": ["DECEND 120 FL"]}, {"codes": "GO_AROUND"}, {"role": "tower"}])
def test_invalid_label_is_reported_with_its_line_and_field(tmp_path, labels):
    (field_name,) = labels
    manifest = write_manifest(tmp_path / "rows.jsonl", [{}, labels])
    with pytest.raises(InputError, match=rf"rows.jsonl:2: {field_name}"):
        read_rows(manifest, LabelledRow, [])
