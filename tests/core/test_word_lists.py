"""Parsing of word lists and their pronunciations, and the context that a site builds from them."""

import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypinyin.pinyin_dict import pinyin_dict

from atcsense.core.site import Site
from atcsense.core.word_lists import MAX_WORD_COUNT, read_word_list
from atcsense.errors import InputError
from atcsense.flights.static_context import build_static_context
from atcsense.phraseology.english_names import find_english_pronunciation
from atcsense.phraseology.names import DATA_DIRECTORY
from atcsense.phraseology.pronunciation import parse_pronunciation
from atcsense.pipeline.input_manifest import ManifestRow
from atcsense_train.corpus.pronunciation import format_pronunciation

WORD_LIST = "Kjeller,shell air\nAix Est,ex / nest\nZugspitze\n晶晶,jing jing\n"


@pytest.fixture
def parse_word_list(tmp_path):
    """Return a function that reads `text` as a word list, and returns each name with its pronunciation."""

    def parse(text):
        (tmp_path / "words.csv").write_bytes(text.encode())
        return [(word.text, word.pronunciation) for word in read_word_list(tmp_path / "words.csv")]

    return parse


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + WORD_LIST.replace("\n", "\r\n"),
        WORD_LIST.replace("\n", "\r"),
        "sep=;\n" + WORD_LIST.replace(",", ";"),
        WORD_LIST.replace(",", "\t"),
        WORD_LIST.replace(",", "，"),
        WORD_LIST.replace(",", " , ").replace("\n", ",,\n,,\n\n"),
        "Local names, exported 2027-01-02, by Ops\n2027\n\nWord,Pronunciation\n" + WORD_LIST,
        "# local names\n" + WORD_LIST.replace("Aix Est,ex / nest", '"Aix Est","ex / nest"'),
        "pronunciation,word\nshell air,Kjeller\nex / nest,Aix Est\n,Zugspitze\njing jing,晶晶\n",
        "id,name,pronunciation,note\n1,Kjeller,shell air,x\n2,Aix Est,ex / nest\n3,Zugspitze,,peak\n4,晶晶,jing jing\n",
    ],
)
def test_word_list_variants_parse_to_the_same_words(parse_word_list, content):
    expected_words = parse_word_list(WORD_LIST)
    assert expected_words
    assert parse_word_list(content) == expected_words


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("晶晶", "specify the pinyin"),
        ("晶晶,jing", "2 pinyin syllables"),
        ("晶晶,jing jng", "not a pinyin syllable"),
        ("Aix Est,one two three", "each of its 2 words"),
        ("Москва", "no Latin letters"),
        ("Kjeller,Zugspitze,Rokil", "one name on each line"),
        ("x" * 101, "at most 100"),
    ],
)
def test_an_unpronounceable_name_is_rejected_with_its_line_number(parse_word_list, line, cause):
    with pytest.raises(InputError, match=rf"words.csv:2: .*{cause}"):
        parse_word_list(f"Kjeller\n{line}\n")


def test_a_list_over_the_limit_is_rejected(parse_word_list):
    with pytest.raises(InputError, match=f"limit of {MAX_WORD_COUNT}"):
        parse_word_list("rokil\n" * (MAX_WORD_COUNT + 1))


@given(st.text('ab京 ,;"/\n\r\0#1ü'))
def test_any_text_parses_or_raises_an_input_error_with_the_path(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        assert all(word.text for word in read_word_list(path))
    except InputError as error:
        assert "any.csv:" in str(error)


def test_pinyin_gives_the_phonemes_that_the_model_was_trained_on():
    # Level 1 of GB 2312 has the most frequent characters.
    common_characters = bytes(byte for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF) for byte in (row, cell))
    characters_by_pinyin = {
        pinyin_dict[ord(character)].split(",")[0]: character for character in common_characters.decode("gb2312")
    }
    mismatches = {
        pinyin
        for pinyin, character in characters_by_pinyin.items()
        if character not in "调得哟"
        and " ".join(parse_pronunciation([character], pinyin)[0][1]) != format_pronunciation(character)
    }
    assert mismatches == set()


def test_context_combines_the_site_file_and_the_airport_table(tmp_path):
    (tmp_path / "words.csv").write_text(WORD_LIST, "utf-8")
    (tmp_path / "site.toml").write_text(
        'word_list = "words.csv"\nwords = [{text = "Rokil"}]\n'
        '[[channels]]\nname = "tower"\nairport = "eddm"\nfrequency = 130.005\n'
        '[[channels]]\nname = "strip"\nairport = "EDDF"\nfrequency = 131.005\nrunways = ["7"]\n'
    )
    site = Site.load(tmp_path / "site.toml")
    tower, strip = (build_static_context(site, channel) for channel in site.channels)
    assert [word.text for word in tower.words] == ["Rokil", "Kjeller", "Aix Est", "Zugspitze", "晶晶"]
    assert "munich" in tower.places
    assert "26L" in tower.runways
    assert strip.runways == ["7"]
    assert 130_005_000 in tower.frequencies_hz
    assert 131_005_000 not in tower.frequencies_hz
    assert ManifestRow(id="1", airport="EDDM").build_context().runways == tower.runways
    assert not ManifestRow(id="1", airport="nowhere").build_context().ByteSize()


def test_english_names_are_found_anywhere_in_their_table():
    lines = lzma.decompress((DATA_DIRECTORY / "english_names.txt.xz").read_bytes()).decode().splitlines()
    entries = [line.split(" ", 1) for line in lines if line.index(" ") > 5]
    assert lines == sorted(lines)
    assert all(find_english_pronunciation(word) == phonemes for word, phonemes in [*entries[::97], entries[-1]])
    assert find_english_pronunciation("qqqqqqq") == find_english_pronunciation("zzzzzzz") == ""
