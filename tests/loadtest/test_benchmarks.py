import json
import re

from atcsense.phraseology.text import count_word_errors, normalise_for_scoring
from support.recordings import write_manifest


def test_digits_and_markup_are_not_counted_as_errors():
    assert normalise_for_scoring("[noise] Descend FL90, 118.1") == normalise_for_scoring(
        "descend flight level niner zero one one eight decimal one"
    )


def test_word_errors_are_counted_with_the_reference_length():
    assert count_word_errors("[noise] Descend FL90", "climb flight level niner zero now") == (2, 5)
    assert count_word_errors("", "roger") == (1, 0)


def test_recognition_benchmark_counts_word_errors(run_command, tmp_path, pytestconfig):
    reference = "speedbird four one descend flight level one two zero turn right heading two seven zero now"
    row = {"audio": str(pytestconfig.rootpath / "tests/data/instruction.flac"), "text": reference}
    manifest = write_manifest(tmp_path / "manifest.jsonl", [row])
    metrics = json.loads(run_command("benchmark", "recognition", manifest).stdout)
    assert metrics["atcsense"]["error_percent"] == 12.5


def test_alerts_benchmark_separates_expected_from_false_alerts(run_command, tmp_path, pytestconfig):
    row = {"audio": str(pytestconfig.rootpath / "examples/demo.flac"), "callsigns": ["BAW41"]}
    for alert_label, expected_counts in (("WRONG_VALUE", (1, 0)), ("", (0, 1))):
        manifest = write_manifest(tmp_path / "manifest.jsonl", [row | {"alert": alert_label}])
        metrics = json.loads(run_command("benchmark", "alerts", manifest).stdout)
        assert (metrics["found"], metrics["false_alerts"]) == expected_counts


def test_error_rate_on_real_radio_stays_near_the_published_one(run_command, real_data_directory, pytestconfig):
    """The limit is 1.5 points above the manual's word error rate for the same rows: all of `atco2`."""
    page = (pytestconfig.rootpath / "docs" / "benchmarks.md").read_text("utf-8")
    published_percent = float(re.search(r"^\| Word errors \| ([\d.]+) \|", page, re.MULTILINE)[1])
    metrics = json.loads(
        run_command("benchmark", "recognition", real_data_directory / "atco2" / "manifest.jsonl").stdout
    )
    assert metrics["atcsense"]["error_percent"] <= published_percent + 1.5


def test_phoneme_errors_are_counted_without_tones(run_command, tmp_path, pytestconfig):
    audio_path = str(pytestconfig.rootpath / "tests/data/mandarin.flac")
    row = {"audio": audio_path, "text": "冬房无亮伞死言 victor 亮花性泡倒冬亮坐歪灯带"}
    manifest = write_manifest(tmp_path / "manifest.jsonl", [row])
    assert json.loads(run_command("benchmark", "phonemes", manifest).stdout)["error_percent"] < 15
