"""OpenSky's history, gzip files, cells that a spreadsheet has reformatted, and synthetic ASTERIX targets."""

import gzip
import io
from contextlib import closing

import dpkt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import InputError
from atcsense.core.site import Channel, Feed, Sector
from atcsense.core.text_files import MAX_FILE_BYTES
from atcsense.flights.formats.asterix import AsterixDecoder
from atcsense.flights.surveillance import Surveillance
from support.flight_samples import FLIGHT_FILES_DIRECTORY, SAMPLE_TIME, encode_asterix_track, list_callsigns
from support.servers.processes import wait_until

MUNICH = Channel(name="munich", sector=Sector(centre=(48.35, 11.79), radius_nm=30))
HISTORY_HEADER = "time,icao24,lat,lon,callsign,lastposupdate,lastcontact\n"


def load_file(path):
    return Surveillance([MUNICH], [Feed(source=str(path))])


def load_text(directory, text):
    path = directory / "flights.csv"
    path.write_text(text)
    return load_file(path)


def test_history_rows_are_tracks_with_a_time_and_a_position():
    surveillance = load_file(FLIGHT_FILES_DIRECTORY / "opensky_stale_and_far.csv")
    (flight,) = surveillance.get_flights(timestamp=SAMPLE_TIME)
    assert (flight.callsign, flight.mode_s_address, flight.squawk) == ("DAL410", "A1B2C3", "4215")
    assert (flight.position.latitude, flight.position.longitude, flight.altitude_feet) == (48.36, 11.8, 2953)
    assert list_callsigns(surveillance, timestamp=SAMPLE_TIME - 30_000) == ["UAL1295"]
    assert list_callsigns(surveillance, "munich", SAMPLE_TIME - 30_000) == []


def test_blank_callsign_skips_only_its_row(tmp_path, caplog):
    assert list_callsigns(load_file(FLIGHT_FILES_DIRECTORY / "opensky_blank_callsign.csv"), timestamp=SAMPLE_TIME) == [
        "DAL410"
    ]
    assert list_callsigns(load_text(tmp_path, "icao24,callsign\na00010,\na1b2c3,DAL410\n")) == ["DAL410"]
    assert "flights.csv:2: the row has no callsign" in caplog.text


def test_repeated_state_vector_is_timestamped_by_its_last_contact(tmp_path):
    row = f"{SAMPLE_TIME + 290},a1b2c3,48.36,11.8,DAL410,{SAMPLE_TIME - 3000},{SAMPLE_TIME}.4\n"
    surveillance = load_text(tmp_path, HISTORY_HEADER + row)
    assert not surveillance.get_flights(timestamp=SAMPLE_TIME)[0].HasField("position")
    assert surveillance.get_flights(timestamp=SAMPLE_TIME + 310) == []


@given(st.permutations(range(6)))
def test_history_rows_may_be_in_any_order(tmp_path_factory, row_order):
    latitudes = [40, 40, 48.36, 48.36, 40, 40]
    rows = [f"{SAMPLE_TIME + 200 * index},a1b2c3,{latitudes[index]},11.8,DAL410,,\n" for index in row_order]
    surveillance = load_text(tmp_path_factory.getbasetemp(), HISTORY_HEADER + "".join(rows))
    pool_sizes = [len(surveillance.get_flights("munich", SAMPLE_TIME + offset)) for offset in (100, 500, 900)]
    assert pool_sizes == [0, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,icao24,latitude,longitude,callsign\n2027-01-02 15:30:05+01:00,a1b2c3,48.36,11.8,DAL410\n",
        "Export\nTime;ICAO24;Lat;Lon;Callsign;OnGround\n1798900205,0;a1b2c3;48,36;11,8;DAL410;FALSE\n",
        "time,icao24,lat,lon,callsign\n1798900205000,a1b2c3,48.36,11.8,DAL410\n",
        "time;icao24;lat;lon;callsign\n1.798.900.205;a1b2c3;48,36;11,8;DAL410\n",
        "time,icao24,lat,lon,callsign\n1798900205,a1b2c3,48.36,11.8,DAL410\n1798900205,a00010,NaN,NaN,NULL\n" * 2,
    ],
)
def test_history_exported_by_other_tools_loads(tmp_path, text):
    (flight,) = load_text(tmp_path, text).get_flights(timestamp=SAMPLE_TIME)
    assert (flight.callsign, flight.time.seconds, flight.position.latitude) == ("DAL410", SAMPLE_TIME, 48.36)


@pytest.mark.parametrize("time_text", ["1.8E+09", "01/02/2027 14:30", ""])
def test_history_row_without_an_exact_time_is_rejected(tmp_path, time_text):
    with pytest.raises(InputError, match=r"flights.csv:2: time .* is not Unix seconds or an ISO 8601 time"):
        load_text(tmp_path, f"{HISTORY_HEADER}{time_text},a1b2c3,48.36,11.8,DAL410,,\n")


def test_unreadable_history_cells_are_logged_and_ignored(tmp_path, caplog):
    text = "time;icao24;lat;lon;callsign;baroaltitude\n1798900205;a1b2c3;inf;11.8;DAL410;11,000\n1798900205;;;;<b>;\n"
    (flight,) = load_text(tmp_path, text).get_flights()
    assert not flight.HasField("position")
    assert not flight.HasField("altitude_feet")
    assert all(cell in caplog.text for cell in (":2: lat 'inf'", ":2: baroaltitude '11,000'", ":3: callsign '<b>'"))


def test_addresses_are_not_read_as_callsigns(tmp_path):
    with pytest.raises(InputError, match=r"flights.csv:1: the header has no `callsign`"):
        load_text(tmp_path, "time,icao24,lat,lon\n1798900205,a1b2c3,48.36,11.8\n")


def test_sbs_lines_may_end_in_a_carriage_return(tmp_path):
    line = "MSG,1,1,1,{},1,2027/01/02,14:30:05.000,2027/01/02,14:30:05.000,{},,,,,,,,,,,0\r"
    text = line.format("A1B2C3", "DAL410") + line.format("3C6444", "DLH4A")
    assert list_callsigns(load_text(tmp_path, text)) == ["DAL410", "DLH4A"]


def test_plan_may_have_no_break_spaces(tmp_path):
    text = "(FPL-DLH4A-IS-A320/M-SDG/S-EDDM1300-N0450F350 ROKIL Y101 TEKSI-EGLL0130-DOF/270102 REG/DAIZA)"
    (flight,) = load_text(tmp_path, text.replace(" ", "\u00a0")).get_flights()
    assert (flight.registration, list(flight.route)) == ("DAIZA", ["ROKIL", "TEKSI"])


def test_each_unreadable_cell_is_logged_once(caplog):
    flights = load_file(FLIGHT_FILES_DIRECTORY / "spreadsheet_numbers.csv").get_flights()
    assert [(flight.callsign, flight.squawk, flight.mode_s_address) for flight in flights] == [
        ("BAW41", "0421", ""),
        ("AMX12", "0023", ""),
        ("DLH8HR", "4215", "3C6741"),
    ]
    assert len(caplog.messages) == 2
    assert "spreadsheet_numbers.csv:2: address '4.08E+03'" in caplog.messages[0]
    assert "spreadsheet_numbers.csv:3: address 'D001D'" in caplog.messages[1]


@pytest.mark.parametrize(
    ("cell", "expected_squawk"),
    [("4215,00", "4215"), ("4,215", "4215"), ("4.000", "4000"), ("'0421", "0421"), ('="0421"', "0421"), ("4218", "")],
)
def test_squawk_is_read_in_any_number_format(tmp_path, caplog, cell, expected_squawk):
    (flight,) = load_text(tmp_path, f"callsign;squawk\nBAW41;{cell}\n").get_flights()
    assert flight.squawk == expected_squawk
    assert ("is not four octal digits" in caplog.text) == (not expected_squawk)


def test_warnings_past_the_limit_are_counted(tmp_path, caplog):
    load_text(tmp_path, "callsign,squawk\n" + "BAW41,9\n" * 130)
    assert len(caplog.messages) == 101
    assert "30 more cells" in caplog.messages[-1]


def encode_capture():
    file = io.BytesIO()
    datagram = dpkt.udp.UDP(data=encode_asterix_track(62, "DAL410", b"\x00"))
    frame = dpkt.ethernet.Ethernet(data=dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=datagram))
    dpkt.pcapng.Writer(file).writepkt(bytes(frame), SAMPLE_TIME)
    return file.getvalue()


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("aircraft.json", gzip.decompress((FLIGHT_FILES_DIRECTORY / "aircraft.json.gz").read_bytes())),
        ("states.csv.gz", (FLIGHT_FILES_DIRECTORY / "opensky_stale_and_far.csv").read_bytes()),
        ("flights.txt.gz", b"DAL410\n"),
        ("day.sbs.gz", b"MSG,1,1,1,A1B2C3,1,2027/01/02,14:30:05.000,2027/01/02,14:30:05.000,DAL410,,,,,,,,,,,0"),
        ("radar.pcap.gz", encode_capture()),
    ],
    ids=["json", "opensky", "list", "sbs", "pcap"],
)
def test_any_format_may_be_gzip_compressed(tmp_path, file_name, content):
    path = tmp_path / file_name
    path.write_bytes(gzip.compress(content))
    assert list_callsigns(load_file(path), timestamp=SAMPLE_TIME) == ["DAL410"]
    path.write_bytes(gzip.compress(content)[:-12])
    with pytest.raises(InputError, match="gzip data is corrupt or truncated"):
        load_file(path)


def test_size_limit_applies_after_decompression(tmp_path, caplog):
    compressed = gzip.compress(b" " * (MAX_FILE_BYTES // 8)) * 400
    for file_name in ("flights.csv.gz", "aircraft.json.gz"):
        path = tmp_path / file_name
        path.write_bytes(compressed)
        with pytest.raises(InputError, match="over the limit of 64 MB"):
            load_file(path)
    with closing(Surveillance(feeds=[Feed(source=str(path), poll_seconds=1)])):
        wait_until(lambda: "over the limit of 64 MB" in caplog.text)


@pytest.mark.parametrize(
    ("category", "status", "expected_callsigns"),
    [
        pytest.param(21, b"\x00", ["DLH4A"], id="CAT021 real"),
        pytest.param(21, b"\x01\x40", ["DLH4A"], id="CAT021 on the ground"),
        pytest.param(21, b"\x01\x20", [], id="CAT021 SIM"),
        pytest.param(21, b"\x01\x10", [], id="CAT021 TST"),
        pytest.param(21, b"\x02", [], id="CAT021 RAB"),
        pytest.param(62, b"\x01\x10", ["DLH4A"], id="CAT062 real"),
        pytest.param(62, b"\x01\x80", [], id="CAT062 SIM"),
    ],
)
def test_synthetic_asterix_targets_are_skipped(category, status, expected_callsigns):
    flights = AsterixDecoder().decode(encode_asterix_track(category, "DLH4A", status), SAMPLE_TIME)
    assert [flight.callsign for flight in flights] == expected_callsigns
