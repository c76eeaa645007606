"""The decoders of each surveillance and flight data format."""

import json
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import InputError
from atcsense.core.site import Feed
from atcsense.flights.formats.asterix import AsterixDecoder
from atcsense.flights.formats.beast import BeastDecoder
from atcsense.flights.formats.lists import read_flight_list
from atcsense.flights.formats.plans import PlanDecoder
from atcsense.flights.formats.reports import FormatError, resolve_time_of_day
from atcsense.flights.formats.sbs import SbsDecoder
from atcsense.flights.formats.snapshots import SnapshotDecoder
from atcsense.flights.pool import FlightPool
from atcsense.flights.surveillance import Surveillance
from support.flight_samples import encode_asterix_block, encode_callsign, list_callsigns

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp()
HOUR_SECONDS = 3600
MODE_S_CRC_POLYNOMIAL = 0x1FFF409
SBS_MESSAGES = (
    b"MSG,1,1,1,3C6444,1,2027/01/02,13:00:00.000,2027/01/02,13:00:00.000,DLH4A   ,,,,,,,,,,,0\r\n"
    b"MSG,3,1,1,3C6444,1,2027/01/02,13:00:01.000,2027/01/02,13:00:01.000,,8500,,,48.1,11.5,,,,,,0\r\n"
    b"MSG,6,1,1,3C6444,1,2027/01/02,13:00:02.000,2027/01/02,13:00:02.000,,,,,,,,421,0,0,0,\r\n"
)
PLAN = (
    b"(FPL-DLH4A-IS\n-A320/M-SDG/S\n-EDDM1300\n-N0450F350 ROKIL Y101 TEKSI DCT\n-EGLL0130\n"
    b"-DOF/270102 REG/DAIZA RMK/TCAS (II))"
)


def encode_beast_message(payload, counter, first_byte=0x8D):
    """Return an extended squitter with its parity. Its address, 3C1A44, contains a byte that must be escaped."""
    frame = (first_byte << 80 | 0x3C1A44 << 56 | payload) << 24
    parity = frame
    for shift in range(87, -1, -1):
        if parity >> (shift + 24) & 1:
            parity ^= MODE_S_CRC_POLYNOMIAL << shift
    body = counter.to_bytes(6) + b"\x80" + (frame | parity).to_bytes(14)
    return b"\x1a3" + body.replace(b"\x1a", b"\x1a\x1a")


def encode_beast_identification(callsign, counter, first_byte=0x8D):
    payload = int.from_bytes(b"\x20" + encode_callsign(callsign))
    return encode_beast_message(payload, counter, first_byte)


def decode_beast_recording(data):
    return BeastDecoder(recorded=True).decode(data, NOON)


def list_ground_flags(flights):
    return [flight.on_ground if flight.HasField("on_ground") else None for flight in flights]


def build_pool(reports):
    pool = FlightPool()
    pool.update(reports)
    return pool


@pytest.mark.parametrize(
    ("file_name", "callsign", "expected_fields"),
    [
        ("readsb_aircraft.json", "N808SF", {"mode_s_address": "AB012B", "squawk": "7730", "altitude_feet": 29175}),
        ("dump1090_old_aircraft.json", "RXA4362", {"squawk": "4023"}),
        ("opensky_states.json", "UAL421", {"mode_s_address": "AB1644", "altitude_feet": 7275}),
        ("port30003.sbs", "QFA761", {"mode_s_address": "7C6DBB"}),
        ("cat062_cat065.ast", "SXD4723", {"departure": "EDDL", "aircraft_type": "B738"}),
        ("cat062_cat065.pcap", "RYR174C", {"mode_s_address": "4CA7A8", "squawk": "1275", "altitude_feet": 39000}),
        ("flight_plans.txt", "CCA769", {"registration": "B2036", "mode_s_address": "780970", "destination": "KLAX"}),
    ],
)
def test_real_samples_load(real_data_directory, file_name, callsign, expected_fields):
    feed = Feed(source=str(real_data_directory / "surveillance" / file_name))
    flights = {flight.callsign: flight for flight in Surveillance(feeds=[feed]).get_flights()}
    assert {field: getattr(flights[callsign], field) for field in expected_fields} == expected_fields


def test_real_samples_without_callsigns_load(real_data_directory):
    directory = real_data_directory / "surveillance"
    asterix_flights = AsterixDecoder().decode((directory / "cat021.ast").read_bytes(), NOON)
    assert [flight.mode_s_address for flight in asterix_flights] == ["000001", "000002"]
    beast_flights = decode_beast_recording((directory / "beast.bin").read_bytes())
    assert any(flight.HasField("position") for flight in beast_flights)
    assert SnapshotDecoder().decode((directory / "opensky_empty.json").read_bytes(), NOON) == []


def test_readsb_ground_altitude_non_icao_address_and_missing_callsign_are_handled():
    aircraft = [
        {"hex": "4b1234", "alt_baro": "ground", "r": "HB-KEX"},
        {"hex": "~2a0001", "flight": "DLH4A   "},
        {"hex": "3c0000"},
    ]
    snapshot = json.dumps({"now": NOON, "aircraft": aircraft}).encode()
    flights = build_pool(SnapshotDecoder().decode(snapshot, 0)).get_flights(time=NOON)
    assert [(flight.callsign, flight.registration, flight.mode_s_address, flight.on_ground) for flight in flights] == [
        ("", "HBKEX", "4B1234", True),
        ("DLH4A", "", "", False),
    ]


@given(st.integers(0, len(SBS_MESSAGES)))
def test_sbs_messages_merge_for_any_chunk_boundary(split_index):
    decoder = SbsDecoder(ZoneInfo("Europe/Berlin"))
    reports = decoder.decode(SBS_MESSAGES[:split_index], 0) + decoder.decode(SBS_MESSAGES[split_index:], 0)
    (flight,) = build_pool(reports).get_flights(time=NOON)
    assert (flight.callsign, flight.squawk) == ("DLH4A", "0421")
    assert (flight.altitude_feet, flight.position.latitude) == (8500, 48.1)


@given(st.integers(0, 60))
def test_beast_frames_are_decoded_and_timestamped_for_any_chunk_boundary(split_index):
    first_message = encode_beast_identification("DLH4A", 0x1A1A)
    second_message = encode_beast_identification("DLH4B", 0x1A1A + 24_000_000)
    data = b"\x07" + first_message + second_message
    decoder = BeastDecoder(recorded=True)
    flights = decoder.decode(data[:split_index], NOON) + decoder.decode(data[split_index:], NOON)
    assert [(flight.mode_s_address, flight.callsign, flight.time.seconds - NOON) for flight in flights] == [
        ("3C1A44", "DLH4A", 0),
        ("3C1A44", "DLH4B", 2),
    ]


def test_beast_frames_without_a_timestamp_do_not_affect_later_timestamps():
    counters = (1, 0xFF004D4C4154, 12_000_001, 0, 24_000_001)
    data = b"".join(encode_beast_identification("DLH4A", counter) for counter in counters)
    assert [flight.time.seconds - NOON for flight in decode_beast_recording(data)] == [0, 0, 1, 1, 2]


def test_tcas_advisory_is_not_decoded_as_a_squawk():
    emergency_status = encode_beast_message(0xE1C382 << 32, 1)
    tcas_advisory = encode_beast_message(0xE2C382 << 32, 2)
    assert [flight.squawk for flight in decode_beast_recording(emergency_status + tcas_advisory)] == ["6440", ""]


def test_df18_frame_has_a_mode_s_address_only_for_an_icao_address():
    data = b"".join(encode_beast_identification("DLH4A", 1, first_byte) for first_byte in (0x90, 0x91, 0x94))
    assert [flight.mode_s_address for flight in decode_beast_recording(data)] == ["3C1A44", ""]


def test_sbs_airborne_position_without_a_ground_flag_is_airborne():
    lines = b"MSG,2,1,1,3C6444,1,,,,,,,9,,48.1,11.5,,,,,,-1\nMSG,3,1,1,3C6444,1,,,,,,850,,,48.1,11.5,,,,,,\n"
    assert list_ground_flags(SbsDecoder(None).decode(lines, NOON)) == [True, False]


def test_cat021_position_without_a_ground_bit_is_airborne():
    records = (b"\x44\x01\x40" + bytes(6), b"\x44\x00" + bytes(6), b"\x40\x00")  # I021/040, and then I021/130
    flights = AsterixDecoder().decode(encode_asterix_block(21, b"".join(records)), NOON)
    assert list_ground_flags(flights) == [True, False, None]


def test_latest_asterix_editions_parse():
    extended_status_block = encode_asterix_block(62, b"\x01\x04" + b"\x01" * 6 + b"\x00")
    extended_quality_block = encode_asterix_block(21, b"\x01\x01\x20" + b"\x01" * 4 + b"\x00")
    assert len(AsterixDecoder().decode(extended_status_block + extended_quality_block, NOON)) == 2


def test_asterix_is_rejected_once_most_blocks_are_invalid():
    decoder = AsterixDecoder()
    valid_block = encode_asterix_block(21, b"\x40\x00")
    invalid_block = encode_asterix_block(21, b"\x40")
    assert len(decoder.decode((valid_block + invalid_block) * 2, NOON)) == 2
    with pytest.raises(FormatError, match="edition 2"):
        decoder.decode(invalid_block, NOON)


@pytest.mark.parametrize(
    ("writer_class", "link_type", "frame_class"),
    [
        (dpkt.pcapng.Writer, 1, dpkt.ethernet.Ethernet),
        (dpkt.pcap.Writer, 113, dpkt.sll.SLL),
        (dpkt.pcap.Writer, 276, dpkt.sll2.SLL2),
    ],
)
def test_capture_may_contain_other_traffic_and_truncated_datagrams(tmp_path, writer_class, link_type, frame_class):
    ntp_request = b"\x23" + bytes(47)
    track_block = encode_asterix_block(62, b"\x81\x20\x19\x64\x00" + encode_callsign("DLH4A"))
    path = tmp_path / "radar.cap"
    with path.open("wb") as file:
        writer = writer_class(file, linktype=link_type)
        for payload in (ntp_request, track_block[:8], track_block + bytes(4)):
            ip_packet = dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=dpkt.udp.UDP(data=payload))
            writer.writepkt(bytes(frame_class(data=ip_packet)), NOON)
    assert list_callsigns(Surveillance(feeds=[Feed(source=str(path))])) == ["DLH4A"]


@pytest.mark.parametrize(
    ("follow_up", "expected_callsign_by_hour", "expected_empty_hours"),
    [
        (b"", {0.5: "DLH4A", 3: "DLH4A"}, [-1, 5]),
        (b"(DLA-DLH4A-EDDM1800-EGLL-DOF/270102)", {6: "DLH4A"}, [1]),
        (b"(DEP-DLH4A/A4521-EDDM1500-EGLL-DOF/270102)", {6: "DLH4A"}, [7]),
        (b"(CNL-DLH4A-EDDM1300-EGLL-DOF/270102)", {}, [0.5, 3]),
        (b"(ARR-DLH4A-EDDM1300-EGLL1420)", {2: "DLH4A"}, [3]),
        (b"(CHG-DLH4A-EDDM1300-EGLL-DOF/270102-7/DLH5B)", {2: "DLH5B"}, []),
        (PLAN.replace(b"270102", b"270103"), {2: "DLH4A", 26: "DLH4A"}, [12]),
        (PLAN.replace(b"270102", b"270103") + b"(CNL-DLH4A-EDDM1300-EGLL-DOF/270103)", {2: "DLH4A"}, [26]),
        (b"(CNL-DLH4A-EDDM1300-EGLL-DOF/270103)", {2: "DLH4A"}, []),
        (b"(CNL-DLH4A-EDDF1300-EGLL-0)", {2: "DLH4A"}, []),
    ],
)
def test_follow_ups_change_a_plan(follow_up, expected_callsign_by_hour, expected_empty_hours):
    pool = build_pool(PlanDecoder().decode(b"ZCZC\nFF EDDMZPZX\n" + PLAN + b"\nNNNN\n" + follow_up, NOON))
    for hour, expected_callsign in expected_callsign_by_hour.items():
        (flight,) = pool.get_flights(time=NOON + hour * HOUR_SECONDS)
        assert (flight.callsign, flight.registration) == (expected_callsign, "DAIZA")
        assert flight.route == ["ROKIL", "TEKSI"]
    for hour in expected_empty_hours:
        assert pool.get_flights(time=NOON + hour * HOUR_SECONDS) == []


def test_delay_past_midnight_applies_to_the_plan_of_its_date():
    plans = b"".join(PLAN.replace(b"EDDM1300", b"EDDM2350").replace(b"270102", date) for date in (b"270101", b"270102"))
    pool = build_pool(PlanDecoder().decode(plans + b"(DLA-DLH4A-EDDM0300-EGLL-DOF/270102)", NOON))
    assert [len(pool.get_flights(time=NOON + hour * HOUR_SECONDS)) for hour in (12, 18)] == [0, 1]


def test_time_of_day_resolves_across_midnight():
    midnight = NOON + 12 * HOUR_SECONDS
    assert resolve_time_of_day(60, midnight - 60) == midnight + 60


@pytest.mark.parametrize(
    "create_decoder",
    [AsterixDecoder, PlanDecoder, SnapshotDecoder, partial(SbsDecoder, UTC), partial(BeastDecoder, recorded=True)],
)
@given(data=st.data())
def test_corrupt_input_is_decoded_or_raises_format_error(create_decoder, data):
    samples = [
        SBS_MESSAGES,
        PLAN,
        encode_beast_identification("DLH4A", 1),
        b"\x3e\x00\x09\x81\x08\x19\x64\x00\x01",
        b'{"states":[["a",1]]}',
    ]
    sample = bytearray(data.draw(st.sampled_from(samples)))
    mutations = st.lists(st.tuples(st.integers(0, len(sample) - 1), st.integers(0, 255)), max_size=4)
    for index, byte in data.draw(mutations):
        sample[index] = byte
    try:
        flights = create_decoder().decode(bytes(sample), NOON)
    except FormatError:
        flights = []
    assert all(flight.callsign == "" or flight.callsign.isalnum() for flight in flights)


@pytest.mark.parametrize(
    "content",
    [
        "DLH8HR\nHBKEX\n",
        "\ufeffdlh 8hr\r\n\r\nHB-KEX\r\n",
        "Arrivals for today\nDLH8HR\nHBKEX",
        "# morning\nDLH8HR, HBKEX\n",
        "Flights;;\n;;\nType;Call sign;Remark\nA320;DLH 8HR;late\n;;\nP28A;hb-kex;\n",
        'flight,callsign\nLH123,"DLH8HR"\n,HB–KEX\n',
        "callsign\tregistration\nDLH8HR\t\n\tHB-KEX\n",
        "DLH8HR  # late\nHBKEX\n",
        "DLH8HR;;\nHBKEX;;\n",
    ],
)
def test_flight_list_loads_in_common_layouts(tmp_path, content):
    path = tmp_path / "flights.csv"
    path.write_bytes(content.encode())
    assert [flight.callsign or flight.registration for flight in read_flight_list(path)] == ["DLH8HR", "HBKEX"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"DLH8HR\nsee note 3!\n", r"flights.csv:2: 'see note 3!' is not a callsign"),
        ("DLH8HR\n".encode("utf-16"), "save the file as UTF-8"),
        (b"DLH8HR,A320\nBAW41,B738\n", "add a header row with a `callsign` column"),
        (b"A1\n" * 100_001, "limit of 100,000"),
    ],
    ids=["invalid line", "utf-16", "ambiguous columns", "too long"],
)
def test_invalid_flight_list_is_rejected_with_its_cause(tmp_path, content, expected_message):
    path = tmp_path / "flights.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        read_flight_list(path)
