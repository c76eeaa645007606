"""Files as recorders write them, through the library, the command, gRPC and the directory watcher."""

import io
import os
import shutil
import threading
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pytest

from atcsense import Client, Engine, InputError
from atcsense.audio.files import AudioFile
from atcsense.core.site import Site
from atcsense.transport.ingest.files import FileWatcher
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter
from support.recordings import RECORDER_NAMES, encode_audio
from support.servers.processes import ROOT, reserve_address, start_atcsense, wait_until
from support.traffic import get_codes, parse_printed_events

DATA_DIRECTORY = ROOT / "tests" / "data"
TWO_CALL_FILE_NAMES = "header_shorter_than_data.wav", "zero_sizes.wav", "joined_with_id3.mp3", "two_audio_streams.mka"
SITE_PATTERN_FILE_NAME = "rx_02.01.27_223005_118.7.flac"
HOURLY_FILE_NAME = "twr_20270102_14.flac"
SITE_TEXT = """
[file_names]
pattern = "rx_%d.%m.%y_%H%M%S_{mhz}"

[[channels]]
name = "tower"
frequency = 118.7

[[channels]]
name = "ground"
frequency = 121.9
file_names = { timezone = "Asia/Shanghai", continuous = true }
"""
CONTINUOUS_FILE_NAME = "gnd_20270102_22_121900000.flac"


@pytest.fixture(scope="module")
def recording_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    for name in set(TWO_CALL_FILE_NAMES) - {"zero_sizes.wav"}:
        shutil.copy(DATA_DIRECTORY / name, directory)
    content = bytearray((DATA_DIRECTORY / TWO_CALL_FILE_NAMES[0]).read_bytes())
    content[4:8] = bytes(4)  # the RIFF chunk size
    content[40:44] = bytes(4)  # the data chunk size
    (directory / "zero_sizes.wav").write_bytes(content)
    for name in (
        SITE_PATTERN_FILE_NAME,
        HOURLY_FILE_NAME,
        CONTINUOUS_FILE_NAME,
        *(name for name, _, _ in RECORDER_NAMES),
    ):
        shutil.copy(DATA_DIRECTORY / "wilco.flac", directory / name)
    for path in directory.iterdir():
        os.utime(path, (0, 0))
    return directory


@pytest.fixture(scope="module")
def site_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "site.toml"
    path.write_text(SITE_TEXT)
    return path


@pytest.fixture(scope="module")
def site_engine(site_path):
    with Engine(site=site_path) as engine:
        yield engine


@pytest.fixture(scope="module")
def site_client(site_path):
    address = reserve_address()
    with (
        start_atcsense(site_path.parent, "serve", listen=address, site=site_path).wait_until_ready(),
        Client(address, followed=False) as client,
    ):
        yield client


def watch_directory(directory, channel, spool_directory):
    """Return the transmissions that ingest spools for `channel`."""
    spool = Spool(spool_directory, 2**26)
    writer = SpoolWriter(channel, spool)
    threading.Thread(target=FileWatcher(writer, channel, str(directory), None, False).run, daemon=True).start()
    last_path = max(directory.iterdir())
    wait_until(lambda: last_path in spool.get_processed_files(channel.name))
    writer.stopped.set()
    return [entry.message for entry in spool.get_oldest(1000, 0)]


@pytest.fixture(scope="module", params=["library", "command", "Recognise", "Client", "ingest"])
def events_by_name(request, recording_directory, site_path, tmp_path_factory):
    """Transcribe every recording through one interface, and return the events by file name."""
    paths = sorted(recording_directory.iterdir())
    if request.param == "command":
        result = request.getfixturevalue("run_command")("transcribe", *paths, "--site", site_path, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        events = parse_printed_events(result)
    elif request.param == "Recognise":
        client = request.getfixturevalue("site_client")
        responses = [client.recognise(path.read_bytes(), path.name) for path in paths]
        assert not any(response.damage for response in responses)
        events = [event for response in responses for event in response.events]
    elif request.param == "ingest":
        tower, ground = Site.load(site_path).channels
        transmissions = watch_directory(recording_directory, tower, tmp_path_factory.mktemp("spool"))
        ground_transmissions = watch_directory(recording_directory, ground, tmp_path_factory.mktemp("spool"))
        transmissions += [
            transmission for transmission in ground_transmissions if transmission.source.endswith(CONTINUOUS_FILE_NAME)
        ]
        events = list(map(request.getfixturevalue("site_engine").process_audio, transmissions))
    else:
        transcriber = request.getfixturevalue("site_engine" if request.param == "library" else "site_client")
        events = [event for path in paths for event in transcriber.transcribe(path)]
    return {path.name: [event for event in events if event.source.endswith(path.name)] for path in paths}


def get_file_start_time(event):
    return event.start_time.ToDatetime(UTC) - event.offset.ToTimedelta()


@pytest.mark.parametrize("name", TWO_CALL_FILE_NAMES)
def test_both_calls_are_recognised(events_by_name, name):
    events = sorted(events_by_name[name], key=lambda event: event.track)
    assert list(map(get_codes, events)) == [["HEADING 270 LEFT"], ["DESCEND 120 FL"]]
    assert [event.track for event in events] == ([1, 2] if name.endswith(".mka") else [0, 0])


def test_recorder_names_give_the_time_and_frequency(events_by_name):
    for name, expected_time, expected_hz in [
        *RECORDER_NAMES,
        (SITE_PATTERN_FILE_NAME, "2027-01-02T22:30:05Z", 118_700_000),
    ]:
        (event,) = events_by_name[name]
        assert get_file_start_time(event) == datetime.fromisoformat(expected_time), name
        assert not event.HasField("time_uncertainty")
        if expected_hz:
            assert (event.frequency_hz, event.channel) == (expected_hz, "tower")


def test_calls_in_an_hourly_file_are_bounded_by_the_hour(events_by_name):
    (event,) = events_by_name[HOURLY_FILE_NAME]
    assert get_file_start_time(event) == datetime(2027, 1, 2, 14, tzinfo=UTC)
    assert event.offset.ToTimedelta() + event.time_uncertainty.ToTimedelta() == timedelta(hours=1)


def test_channel_can_declare_continuous_files_in_local_time(events_by_name):
    (event,) = events_by_name[CONTINUOUS_FILE_NAME]
    assert get_file_start_time(event) == datetime(2027, 1, 2, 14, tzinfo=UTC)
    assert not event.HasField("time_uncertainty")


def test_log_shows_only_the_hour_of_an_hourly_file(run_command, recording_directory):
    assert "\n14:--:--Z" in run_command("transcribe", recording_directory / HOURLY_FILE_NAME).stdout


def decode_audio(content):
    with AudioFile(DATA_DIRECTORY / "recording", content=content) as file:
        return np.concatenate(list(file.read_blocks()))


@pytest.mark.parametrize("declared_size", [0, 2, 1001, 8000, 15_900])
@pytest.mark.parametrize("container", ["WAV", "RF64"])
@pytest.mark.parametrize("is_seekable", [True, False])
def test_wav_is_read_past_its_declared_size(load_clip, container, declared_size, is_seekable):
    content = bytearray(encode_audio(load_clip("instruction")[:8000], container))
    size_offset = content.index(b"data") + 4 if container == "WAV" else content.index(b"ds64") + 16
    content[size_offset : size_offset + 4] = declared_size.to_bytes(4, "little")
    assert len(decode_audio(bytes(content) if is_seekable else io.BytesIO(content))) == 8000


@pytest.mark.parametrize("metadata", [b"LIST\x04\0\0\0INFO", b"note\x03\0\0\0abc", b"TAG" + bytes(125)])
def test_metadata_after_wav_data_is_not_decoded(load_clip, metadata):
    assert len(decode_audio(encode_audio(load_clip("instruction")[:8000], "WAV") + metadata)) == 8000


@pytest.mark.parametrize("picture_size", [None, 0, 300, 5000, 50_000])
@pytest.mark.parametrize("trailer", [b"", b"TAG" + bytes(125)], ids=["no_id3v1", "id3v1"])
def test_concatenated_mp3_files_are_decoded_completely(load_clip, picture_size, trailer):
    tag = b""
    if picture_size is not None:
        synchsafe_size = bytes((picture_size >> shift) & 0x7F for shift in (21, 14, 7, 0))
        tag = b"ID3\x04\0\0" + synchsafe_size + np.random.default_rng(0).bytes(picture_size)
    samples = load_clip("instruction")
    mp3_content = encode_audio(samples, "MP3") + trailer
    assert len(decode_audio(mp3_content + tag + mp3_content + tag + mp3_content)) == pytest.approx(
        3 * len(samples), abs=4000
    )


def test_streams_with_different_rates_and_start_times_are_aligned():
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="matroska") as container:
        streams = [container.add_stream("pcm_s16le", rate, layout="mono") for rate in (8000, 16_000)]
        for stream, start_second in zip(streams, (0, 5), strict=True):
            frame = av.AudioFrame.from_ndarray(np.full((1, stream.cctx.rate), 16_384, np.int16), "s16", "mono")
            frame.rate = stream.cctx.rate
            frame.pts = start_second * stream.cctx.rate
            container.mux([*stream.encode(frame), *stream.encode(None)])
    levels = decode_audio(buffer.getvalue())[4000::8000]
    np.testing.assert_allclose(levels.T, [[0.5, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0.5]], atol=0.01)


def test_empty_site_file_rejects_a_channel_name(run_command, engine, tmp_path):
    path = tmp_path / "site.toml"
    path.touch()
    result = run_command("understand", "wilco", "--site", path, "--channel", "tower")
    assert result.returncode == 1
    assert "no channel is named 'tower'" in result.stderr
    with Engine(site=path) as empty_site_engine, pytest.raises(InputError, match="'tower'"):
        empty_site_engine.understand("wilco", channel="tower")
    assert engine.understand("wilco", channel="tower").channel == "tower"
