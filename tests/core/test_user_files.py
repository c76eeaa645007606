"""Variants of, and errors in, the manifests, site files and lists that users write."""

import json
import unicodedata
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Engine, Follower
from atcsense.core.settings import Settings
from atcsense.core.site import Channel, Site
from atcsense.core.word_lists import read_word_list
from atcsense.errors import InputError
from atcsense.flights.formats.lists import MAX_FLIGHTS, read_flight_list
from atcsense.pipeline.input_manifest import read_manifest

MANIFEST_ROW = {"id": "a", "audio": "clips/a.flac", "start": 1.5, "end": 4, "callsigns": ["BAW41"], "airport": "EDDM"}
CHANNEL_TEMPLATE = '[[channels]]\nname = "c{}"\n# frequency = 1\nfrequency = 118.7\n\n[channels.sector]\nfloor_ft = 0\n'


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff\r\n" + json.dumps(MANIFEST_ROW) + "\r\n\r\n",
        json.dumps({key.title(): value for key, value in MANIFEST_ROW.items()}),
        json.dumps(MANIFEST_ROW | {"audio": "clips\\a.flac", "start": "1.5", "text": None}),
        json.dumps(MANIFEST_ROW | {"ID": "a site-specific label"}),
    ],
)
def test_manifest_variants_parse_to_the_same_rows(tmp_path, content):
    reference_path = tmp_path / "reference.jsonl"
    reference_path.write_text(json.dumps(MANIFEST_ROW))
    path = tmp_path / "variant.jsonl"
    path.write_bytes(content.encode())
    assert read_manifest(path, "audio") == read_manifest(reference_path, "audio")


@pytest.mark.parametrize("code", ["LSZH.", "ＬＳＺＨ"])
def test_a_malformed_airport_code_in_a_manifest_is_rejected(tmp_path, code):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps(MANIFEST_ROW | {"airport": code}))
    with pytest.raises(InputError, match=r"rows.jsonl:1: airport"):
        read_manifest(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [("Pronunciation\nsee on\n", ":1: .* no `name` column"), ('"Sion\nBALAD\n', ":2: .* unclosed quotation mark")],
)
def test_a_word_list_that_would_be_misread_is_rejected(tmp_path, content, message):
    path = tmp_path / "words.csv"
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        read_word_list(path)


def test_a_csv_manifest_is_rejected_at_its_first_row(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("\nid,audio\na,a.flac\n")
    with pytest.raises(InputError, match=r"rows.csv:2: .*one JSON object on one line"):
        read_manifest(path)


@given(
    st.integers(0, 3),
    st.sampled_from(
        [
            ("frequency = 118.7", "frequency = 18.7", 4),
            ("frequency = 118.7", '  "Frequency" = 118.7', 4),
            ("floor_ft = 0", 'floor_ft = "ground"', 7),
            ("floor_ft = 0", "radius_nm = 5", 6),
            ("name =", "unit =", 1),
        ]
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_site_file_error_reports_its_line_number(tmp_path_factory, channel_index, corruption, newline):
    valid_text, invalid_text, line_in_channel = corruption
    channels = [CHANNEL_TEMPLATE.format(number) for number in range(4)]
    channels[channel_index] = channels[channel_index].replace(valid_text, invalid_text)
    path = tmp_path_factory.mktemp("site") / "site.toml"
    path.write_text("".join(channels), newline=newline)
    expected_line = CHANNEL_TEMPLATE.count("\n") * channel_index + line_in_channel
    with pytest.raises(InputError, match=f"site.toml:{expected_line}: channels.{channel_index}"):
        Site.load(path)


def test_channel_lookup_ignores_unicode_normalisation_form():
    site = Site.model_validate({"channels": [{"name": unicodedata.normalize("NFD", "Zürich")}, {"name": "Bern"}]})
    assert site.resolve_channel("ZÜRICH") is site.channels[0]


def test_a_site_copy_does_not_inherit_the_channel_index():
    site = Site(channels=[Channel(name="tower")])
    assert site.get_channel("Tower")
    assert site == Site(channels=site.channels)
    copy = site.model_copy(update={"channels": [Channel(name="ground")]})
    assert copy.get_channel("tower") is None
    assert copy.get_channel("ground") == copy.channels[0]


def test_stored_events_are_followed_on_their_channel_in_any_letter_case(engine):
    noon = datetime(2027, 1, 2, 12, tzinfo=UTC)
    follower = Follower(Site(channels=[Channel(name="tower", alert_on_missing_readback=True)]))
    follower.follow(engine.understand("BAW41, squawk 4521", channel="Tower", time=noon, ptt=True))
    assert [update.alert.callsign for update in follower.advance(noon.timestamp() + 60)] == ["BAW41"]


def test_min_confidence_in_percent_is_rejected():
    with pytest.raises(InputError, match="from 0 to 1"):
        Engine(min_confidence=65)


@pytest.mark.parametrize(
    ("content", "line_number"),
    [
        ("BAW41\n" * (MAX_FLIGHTS + 1) + '"an unclosed quote is never reached', MAX_FLIGHTS + 1),
        ("BAW1\n" + ", ".join(["BAW41"] * MAX_FLIGHTS), 2),
        ("BAW41," * 10 * MAX_FLIGHTS, 1),
    ],
    ids=["lines", "cells", "one long line"],
)
def test_a_flight_list_is_rejected_at_the_line_that_exceeds_the_limit(tmp_path, content, line_number):
    path = tmp_path / "flights.txt"
    path.write_text(content)
    with pytest.raises(InputError, match=f"flights.txt:{line_number}: .*over the limit"):
        read_flight_list(path)


@pytest.mark.parametrize("load", [Site.load, Settings.load])
def test_an_overly_deep_key_is_rejected_before_parsing(tmp_path, load):
    path = tmp_path / "site.toml"
    path.write_text("\n" + "a." * 200 + "a = 1")
    with pytest.raises(InputError, match=r"site.toml:2: a key is over the limit"):
        load(path)
