"""The UDP receivers: RTP with the ED-137 extension, and RTLSDR-Airband."""

import shutil
import subprocess
from itertools import chain, product

import dpkt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atcsense.audio.transmissions import encode_audio
from atcsense.core.site import Channel
from atcsense.transport.ingest.airband import AirbandReceiver
from atcsense.transport.ingest.clock import AudioClock
from atcsense.transport.ingest.rtp import RtpReceiver
from atcsense.transport.ingest.rtp_order import REORDER_WINDOW_PACKETS, ReorderBuffer
from atcsense.transport.ingest.rtp_packets import parse_packet
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.v1.audio_pb2 import AudioChunk
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.processes import skip_missing_dependency
from support.traffic import (
    ED137_IDLE,
    ED137_PTT,
    ED137_SQUELCH,
    INSTRUCTION_CODES,
    build_rtp_packet,
    build_rtp_packets,
    get_codes,
    split_into_chunks,
)

START_TIME = 1_700_000_000
ED137_COUPLING_PTT = 0x4040
ED137_SIMULTANEOUS = 0x0008
PACKET_SAMPLE_COUNT = 160
PACKET_MILLISECONDS = 20
MU_LAW_PAYLOAD_TYPE = 0
G729_PAYLOAD_TYPE = 18
KEEP_ALIVE_PAYLOAD_TYPE = 123
KEEP_ALIVE_DATAGRAM = build_rtp_packet(0, 0, b"", ED137_IDLE, KEEP_ALIVE_PAYLOAD_TYPE)
AIRBAND_DATAGRAM_BYTES = 4000
AIRBAND_DATAGRAM_SECONDS = 0.125
LOSS_WARNING = "of audio never arrived"


def get_spooled_transmissions(spool_writer):
    return [entry.message for entry in spool_writer.spool.get_oldest(100, 0)]


def receive_rtp(spool_writer, datagrams, interval_seconds=0.02):
    """Return the transmissions in `datagrams`, which arrive `interval_seconds` apart."""
    receiver = RtpReceiver(spool_writer)
    for index, datagram in enumerate(datagrams):
        receiver.receive_datagram(datagram, START_TIME + index * interval_seconds, interval_seconds)
    receiver.handle_timeout()
    return get_spooled_transmissions(spool_writer)


def receive_airband(spool_writer, configured_rate, datagrams, arrival_times):
    """Return the transmissions in `datagrams`. `arrival_times` are in seconds after START_TIME."""
    receiver = AirbandReceiver(spool_writer, configured_rate)
    wait_durations = np.diff(arrival_times, prepend=-1)
    for datagram, arrival_time, wait_seconds in zip(datagrams, arrival_times, wait_durations, strict=True):
        receiver.receive_datagram(datagram, START_TIME + arrival_time, wait_seconds)
    receiver.handle_timeout()
    return get_spooled_transmissions(spool_writer)


def write_pcap(path, datagrams):
    with path.open("wb") as file:
        pcap_writer = dpkt.pcap.Writer(file, linktype=101)  # raw IP
        for datagram in datagrams:
            udp = dpkt.udp.UDP(sport=5004, dport=5004, ulen=8 + len(datagram), data=datagram)
            pcap_writer.writepkt(dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, src=bytes(4), dst=bytes(4), data=udp), 0)


def test_ed137_flags_are_parsed_as_tshark_parses_them(tmp_path):
    if not shutil.which("tshark"):
        skip_missing_dependency("tshark")
    flag_values = [ED137_PTT, ED137_SQUELCH, ED137_IDLE, 0x5040, 0x6040, 0x1008, 0x1080]
    datagrams = [
        build_rtp_packet(index, index * PACKET_SAMPLE_COUNT, bytes(PACKET_SAMPLE_COUNT), flags, profile=profile)
        for index, (flags, profile) in enumerate(product(flag_values, [0x167, 0x67]))
    ]
    write_pcap(tmp_path / "a.pcap", datagrams)
    command = ["tshark", "-r", tmp_path / "a.pcap", "-d", "udp.port==5004,rtp", "-T", "fields"]
    for edition, field in product(["ed137", "ed137a"], ["ptt_type", "squ", "sct"]):
        command += ["-e", f"rtp.ext.{edition}.{field}"]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    for datagram, line in zip(datagrams, lines, strict=True):
        packet = parse_packet(datagram)
        values = line.split()
        assert [packet.ptt, packet.squelch, packet.is_overlapped] == [value not in {"0", "False"} for value in values]
        assert packet.is_coupled == (values[0] == "2")  # PTT type 2 is coupling


@settings(max_examples=300)
@given(st.lists(st.tuples(st.sampled_from([b"", b"\x80\x08", b"\x90\x00", b"\xbf\x7b"]), st.binary(max_size=90))))
def test_arbitrary_datagrams_raise_no_error(prefixes_and_bodies):
    receiver = RtpReceiver(SpoolWriter(Channel(name="tower"), None))  # the audio is too short to be spooled
    for prefix, body in prefixes_and_bodies:
        datagram = prefix + body
        packet = parse_packet(datagram)
        assert packet is None or packet.payload in datagram
        receiver.receive_datagram(datagram, START_TIME, 0)
    receiver.handle_timeout()


@given(
    st.integers(0, 2**16 - 1),
    st.integers(0, 2**32 - 1),
    st.lists(st.integers(0, REORDER_WINDOW_PACKETS), min_size=40, max_size=40),
)
def test_late_and_duplicate_packets_are_reordered_across_a_wraparound(first_sequence, first_timestamp, delays):
    packets = []
    for index in range(41):
        timestamp = first_timestamp + PACKET_SAMPLE_COUNT * index
        payload = bytes([index]) * PACKET_SAMPLE_COUNT
        packets.append(parse_packet(build_rtp_packet(first_sequence + index, timestamp, payload)))
    duplicate_indices = range(1, 41, 7)
    arrival_order = sorted([*range(1, 41), *duplicate_indices], key=lambda index: index + delays[index - 1])
    buffer = ReorderBuffer()
    reordered = [item for index in [0, *arrival_order] for item in buffer.push(packets[index])]
    assert reordered == [(packet, 0, False) for packet in packets]


def test_ed137_flags_separate_controller_and_pilot_transmissions(spool_writer, load_clip, engine):
    controller_datagrams = build_rtp_packets(load_clip("instruction"), ED137_PTT, 65_500)
    pilot_datagrams = build_rtp_packets(load_clip("wilco"), ED137_SQUELCH, 65_500 + 1000)
    controller_transmission, pilot_transmission = receive_rtp(spool_writer, controller_datagrams + pilot_datagrams)
    assert controller_transmission.ptt
    assert pilot_transmission.HasField("ptt")
    assert not pilot_transmission.ptt
    assert get_codes(engine.process_audio(controller_transmission)) == INSTRUCTION_CODES
    assert engine.process_audio(pilot_transmission).text == "wilco"


def test_payload_type_0_is_decoded_as_mu_law(spool_writer, load_clip, write_wav, engine):
    audio = write_wav(load_clip("instruction"), name="a.raw", subtype="ULAW").read_bytes()
    datagrams = [
        build_rtp_packet(index, PACKET_SAMPLE_COUNT * index, payload, payload_type=MU_LAW_PAYLOAD_TYPE)
        for index, payload in enumerate(split_into_chunks(audio, PACKET_SAMPLE_COUNT))
    ]
    (transmission,) = receive_rtp(spool_writer, datagrams)
    assert get_codes(engine.process_audio(transmission)) == INSTRUCTION_CODES


def test_squelch_only_stream_leaves_ptt_unset(spool_writer, load_clip):
    (transmission,) = receive_rtp(spool_writer, build_rtp_packets(load_clip("instruction"), ED137_SQUELCH))
    assert not transmission.HasField("ptt")


def test_transmitter_echo_on_the_same_port_is_discarded(spool_writer, load_clip):
    transmitter_datagrams = build_rtp_packets(load_clip("instruction"), ED137_PTT)
    echo_datagrams = build_rtp_packets(load_clip("instruction"), ED137_SQUELCH, 7000, ssrc=2)
    interleaved_datagrams = chain.from_iterable(zip(echo_datagrams, transmitter_datagrams, strict=True))
    (transmission,) = receive_rtp(spool_writer, interleaved_datagrams, 0.01)
    assert transmission.ptt


def test_lost_packets_are_reported_and_do_not_split_the_transmission(spool_writer, load_clip, caplog):
    datagrams = build_rtp_packets(load_clip("instruction"), None)
    del datagrams[40:55]
    (transmission,) = receive_rtp(spool_writer, datagrams)
    assert transmission.lost_audio.ToMilliseconds() == 300
    assert f"0.30 s {LOSS_WARNING}" in caplog.text


@pytest.mark.parametrize("lost_range", [slice(1, 41), slice(-41, -1), slice(1, -1)], ids=["start", "end", "all"])
def test_loss_at_the_start_or_end_of_a_transmission_is_reported(spool_writer, load_clip, caplog, lost_range):
    datagrams = [KEEP_ALIVE_DATAGRAM, *build_rtp_packets(load_clip("instruction"), ED137_SQUELCH, 1)]
    del datagrams[lost_range]
    assert all(transmission.HasField("lost_audio") for transmission in receive_rtp(spool_writer, datagrams))
    assert LOSS_WARNING in caplog.text


def test_coupling_ptt_delimits_a_transmission_but_leaves_ptt_unset(spool_writer, load_clip):
    datagrams = build_rtp_packets(load_clip("instruction"), ED137_PTT)
    datagrams += build_rtp_packets(load_clip("wilco"), ED137_COUPLING_PTT, len(datagrams))
    assert [transmission.HasField("ptt") for transmission in receive_rtp(spool_writer, datagrams)] == [True, False]


def test_simultaneous_transmission_flag_makes_instructions_uncertain(spool_writer, load_clip, engine):
    datagrams = build_rtp_packets(load_clip("instruction"), ED137_SQUELCH)
    datagrams[100:120] = build_rtp_packets(load_clip("instruction"), ED137_SQUELCH | ED137_SIMULTANEOUS)[100:120]
    (transmission,) = receive_rtp(spool_writer, datagrams)
    event = engine.process_audio(transmission)
    assert event.overlapped
    assert not event.instructions
    assert [instruction.code for instruction in event.uncertain_instructions] == INSTRUCTION_CODES


@pytest.mark.parametrize("flags", [None, ED137_PTT])
@pytest.mark.parametrize("lost_packet_count", [15, 35, 60])
def test_packet_loss_inside_a_level_gives_no_trusted_level(spool_writer, load_clip, engine, flags, lost_packet_count):
    samples = load_clip("instruction")
    level_word = engine.process_audio(Transmission(audio=encode_audio(samples))).words[6]
    first_lost_index = level_word.start.ToMilliseconds() // PACKET_MILLISECONDS - 2
    datagrams = build_rtp_packets(samples, flags)
    del datagrams[first_lost_index : first_lost_index + lost_packet_count]
    events = [engine.process_audio(transmission) for transmission in receive_rtp(spool_writer, datagrams)]
    assert all(event.lost_spans for event in events)
    assert {code for event in events for code in get_codes(event)} <= {"HEADING 270 LEFT"}


def test_stream_that_stops_with_ptt_set_reports_a_lost_span(spool_writer, load_clip):
    datagrams = [KEEP_ALIVE_DATAGRAM, *build_rtp_packets(load_clip("instruction"), ED137_PTT, 1)[:120]]
    (transmission,) = receive_rtp(spool_writer, datagrams)
    assert len(transmission.lost_spans) == 1


def test_keep_alives_and_unsupported_codecs_give_no_transmission(spool_writer, load_clip, caplog):
    datagrams = []
    for index, speech_datagram in enumerate(build_rtp_packets(load_clip("wilco"), None)):
        payload = speech_datagram[-PACKET_SAMPLE_COUNT:]
        payload_type = G729_PAYLOAD_TYPE if index % 2 else KEEP_ALIVE_PAYLOAD_TYPE
        datagrams.append(build_rtp_packet(index, PACKET_SAMPLE_COUNT * index, payload, payload_type=payload_type))
    assert receive_rtp(spool_writer, datagrams) == []
    assert "payload type 18" in caplog.text


@pytest.mark.parametrize(("configured_rate", "actual_rate"), [(16_000, 8000), (8000, 16_000)])
@pytest.mark.parametrize(("datagram_seconds", "interval_seconds"), [(0.125, 0.125), (0.125, 0), (0.0625, 0.0625)])
def test_wrong_airband_sample_rate_is_logged_and_corrected(
    spool_writer, load_clip, engine, caplog, configured_rate, actual_rate, datagram_seconds, interval_seconds
):
    samples = np.repeat(load_clip("instruction"), actual_rate // 8000)
    datagrams = split_into_chunks(samples.tobytes(), round(samples.itemsize * actual_rate * datagram_seconds))
    arrival_times = np.arange(len(datagrams)) * interval_seconds
    (transmission,) = receive_airband(spool_writer, configured_rate, datagrams, arrival_times)
    event = engine.process_audio(transmission)
    assert event.callsign.icao == "BAW41"
    assert get_codes(event) == INSTRUCTION_CODES
    assert f"`sample_rate` is {configured_rate} and {actual_rate} Hz is arriving" in caplog.text


def test_lost_airband_datagram_is_reported_as_a_lost_span(spool_writer, load_clip, caplog):
    datagrams = split_into_chunks(load_clip("instruction").tobytes(), AIRBAND_DATAGRAM_BYTES)
    arrival_times = np.delete(np.arange(len(datagrams)) * AIRBAND_DATAGRAM_SECONDS, 16)
    del datagrams[16]
    (transmission,) = receive_airband(spool_writer, 8000, datagrams, arrival_times)
    assert [span.duration.ToMilliseconds() for span in transmission.lost_spans] == [125]
    assert LOSS_WARNING in caplog.text


def test_delayed_airband_datagram_is_not_reported_as_lost(spool_writer, load_clip, engine, caplog):
    datagrams = split_into_chunks(load_clip("instruction").tobytes(), AIRBAND_DATAGRAM_BYTES)
    arrival_times = np.arange(len(datagrams)) * AIRBAND_DATAGRAM_SECONDS
    arrival_times[16:19] = arrival_times[18]
    (transmission,) = receive_airband(spool_writer, 8000, datagrams, arrival_times)
    event = engine.process_audio(transmission)
    assert get_codes(event) == INSTRUCTION_CODES
    assert not event.lost_spans
    assert not caplog.text


def test_gap_between_airband_datagrams_separates_two_transmissions(spool_writer, load_clip):
    receiver = AirbandReceiver(spool_writer, 8000)
    datagrams = split_into_chunks(load_clip("wilco").tobytes(), AIRBAND_DATAGRAM_BYTES)
    expected_start_times = [START_TIME, START_TIME + 60]
    for start_time in expected_start_times:
        for datagram_count, datagram in enumerate(datagrams, 1):
            arrival_time = start_time + datagram_count * AIRBAND_DATAGRAM_SECONDS
            receiver.receive_datagram(datagram, arrival_time, AIRBAND_DATAGRAM_SECONDS)
        receiver.handle_timeout()
    transmissions = get_spooled_transmissions(spool_writer)
    start_times = [round(transmission.start_time.ToMilliseconds() / 1000) for transmission in transmissions]
    assert start_times == expected_start_times


@pytest.mark.parametrize("clock_ratio", [0.9995, 1.0005])
def test_sound_card_clock_drift_does_not_accumulate(clock_ratio):
    clock = AudioClock()
    chunk_seconds = 0.1
    for chunk_count in range(1, 36_001):
        jitter_seconds = chunk_count % 5 * 0.04
        arrival_time = START_TIME + chunk_count * chunk_seconds * clock_ratio + jitter_seconds
        chunk = clock.set_timestamp(AudioChunk(), chunk_seconds, arrival_time)
    expected_time = START_TIME + 3600 * clock_ratio - chunk_seconds
    assert chunk.time.ToMilliseconds() / 1000 == pytest.approx(expected_time, abs=0.02)
