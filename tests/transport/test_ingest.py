"""The `atcsense ingest` process, with real sockets, sending to a gateway or to Kafka."""

import io
import json
import os
import shutil
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from atcsense import Client, InputError
from atcsense.core.site import Site
from atcsense.transport.ingest.radios import RadioManager
from atcsense.v1.event_pb2 import ROLE_CONTROLLER
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.kafka_broker import Broker, Topics
from support.servers.processes import (
    is_udp_port_bound,
    read_metric,
    replace_text_atomically,
    reserve_address,
    reserve_port,
    start_atcsense,
    wait_until,
)
from support.servers.stack import run_atcsense
from support.traffic import (
    ED137_PTT,
    INSTRUCTION_CODES,
    INSTRUCTION_PATH,
    StreamCollector,
    build_rtp_packets,
    get_codes,
    split_into_chunks,
)

FEED_TOML = '[[feeds]]\nsource = "aircraft.json"\npoll_seconds = 0.2\n'
AIRCRAFT_JSON = json.dumps({"aircraft": [{"hex": "3c6444", "flight": "DLH4A"}]})


class ReconfigurableIngest:
    """A running ingest process whose site file a test can replace."""

    def __init__(self, process, site_path, client):
        self.process = process
        self._site_path = site_path
        self._client = client

    def apply_site(self, channel_name, site_toml):
        """Wait until the process has loaded `site_toml`, and return a collector of the events on `channel_name`."""
        notices = self._client.subscribe([channel_name], ["event"])
        reload_count = self._count_reloads()
        replace_text_atomically(self._site_path, site_toml)
        wait_until(lambda: self._count_reloads() > reload_count)
        return StreamCollector(notice.event for notice in notices)

    def _count_reloads(self):
        return self.process.log.read_text().count("site is in use")


@pytest.fixture(scope="module")
def ingest(server, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ingest")
    site_path = write_site(directory, "")
    process = start_atcsense(
        directory, "ingest", site=site_path, server=server.address, spool=directory / "spool", stopped_clock=True
    )
    with process.wait_until_ready(), Client(server.address) as client:
        yield ReconfigurableIngest(process, site_path, client)


def format_channel(name, source, radio_options=""):
    return f'[[channels]]\nname = "{name}"\nradio = {{ source = "{source}"{radio_options} }}\n'


def write_site(directory, site_toml):
    path = directory / "site.toml"
    path.write_text(site_toml)
    return path


def get_spool_depth(process):
    return read_metric(process, 'atcsense_queue_depth "spool"')


def send_datagrams(process, datagrams, port, host="127.0.0.1"):
    """Send `datagrams` while `process` is suspended, so that a delay in the test is no gap in the transmission.

    The socket's receive buffer holds five seconds of audio.
    """
    wait_until(lambda: is_udp_port_bound(process.process.pid, port))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender, process.paused():
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("127.0.0.1"))
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        for datagram in datagrams:
            sender.sendto(datagram, (host, port))


@pytest.mark.parametrize(
    ("host", "radio_options"),
    [("127.0.0.1", ""), ("239.255.71.1", ', interface = "127.0.0.1"')],
    ids=["unicast", "multicast"],
)
def test_ed137_transmission_with_ptt_becomes_a_controller_event(ingest, load_clip, host, radio_options):
    port = reserve_port()
    events = ingest.apply_site(host, format_channel(host, f"rtp://{host}:{port}", radio_options))
    send_datagrams(ingest.process, build_rtp_packets(load_clip("instruction"), ED137_PTT), port, host)
    (event,) = wait_until(lambda: events)
    assert get_codes(event) == INSTRUCTION_CODES
    assert event.role == ROLE_CONTROLLER
    assert event.role_confidence == 1
    assert abs(event.start_time.seconds - time.time()) < 120


def test_airband_transmission_ends_after_a_receive_timeout(ingest, load_clip):
    port = reserve_port()
    events = ingest.apply_site("udp", format_channel("udp", f"airband://127.0.0.1:{port}", ", sample_rate = 16000"))
    send_datagrams(ingest.process, split_into_chunks(np.repeat(load_clip("instruction"), 2).tobytes(), 7680), port)
    assert [get_codes(event) for event in wait_until(lambda: events)] == [INSTRUCTION_CODES]


def test_directory_source_reads_only_complete_files_on_the_channel_frequency(ingest, tmp_path):
    events = ingest.apply_site("directory", format_channel("directory", tmp_path) + "frequency = 118.7\n")
    subdirectory = tmp_path / "day"
    subdirectory.mkdir()
    incomplete_path = subdirectory / "twr_20250102_120000_118700000.flac.tmp"
    other_frequency_path = subdirectory / "gnd_20250102_120100_121700000.flac"
    for path in (incomplete_path, other_frequency_path):
        shutil.copy(INSTRUCTION_PATH, path)
        os.utime(path, (0, 0))
    (tmp_path / "broken.mp3").write_text("not audio")
    wait_until(lambda: "broken.mp3: not audio" in ingest.process.log.read_text())
    assert events == []
    incomplete_path.rename(incomplete_path.with_suffix(""))
    (event,) = wait_until(lambda: events)
    assert get_codes(event) == INSTRUCTION_CODES
    assert f"{event.start_time.ToDatetime():%H:%M}" == "12:00"


def test_icecast_stream_reconnects_and_its_credentials_are_not_logged(ingest, load_clip):
    mp3_buffer = io.BytesIO()
    soundfile.write(mp3_buffer, np.pad(load_clip("instruction"), 8000), 8000, format="MP3")
    authorization_headers = []

    class IcecastHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            authorization_headers.append(self.headers["Authorization"])
            request_count = len(authorization_headers)
            self.send_response(200 if request_count in {1, 3} else 404)
            self.end_headers()
            self.wfile.write(mp3_buffer.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), IcecastHandler) as icecast:
        threading.Thread(target=icecast.serve_forever, daemon=True).start()
        source = f"http://me:secret@127.0.0.1:{icecast.server_port}/tower?key=secret"
        events = ingest.apply_site("http", format_channel("http", source))
        wait_until(lambda: len(events) == 2)
        icecast.shutdown()
    assert [get_codes(event) for event in events] == [INSTRUCTION_CODES] * 2
    assert all(authorization_headers)
    log_text = ingest.process.log.read_text()
    assert "HTTP 404" in log_text
    assert "secret" not in log_text


def test_icecast_burst_is_backdated_and_deduplicated(ingest, load_clip):
    noise = np.random.default_rng(0).normal(0, 0.001, 80_000)
    earlier_samples = np.concatenate([load_clip("instruction"), noise[:12_000], load_clip("mandarin"), noise[:16_000]])
    later_samples = np.concatenate([load_clip("wilco"), noise[:9000]])
    stream = (np.concatenate([earlier_samples, later_samples]) * 20_000).astype("<i2").tobytes()
    disconnect_offset = 2 * len(earlier_samples)
    overlap_bytes = 160_000
    response_bodies = [stream[:disconnect_offset], stream[disconnect_offset - overlap_bytes :]]

    class IcecastHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if response_bodies else 404)
            self.end_headers()
            self.wfile.write(response_bodies.pop(0) if response_bodies else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), IcecastHandler) as icecast:
        threading.Thread(target=icecast.serve_forever, daemon=True).start()
        source = f"http://127.0.0.1:{icecast.server_port}/tower"
        events = ingest.apply_site("burst", format_channel("burst", source, ', encoding = "s16le", sample_rate = 8000'))
        wait_until(lambda: events and events[-1].text == "wilco")
        icecast.shutdown()
    assert [event.callsign.icao for event in events] == ["BAW41", "CES5234", ""]
    assert events[1].start_time.seconds - events[0].start_time.seconds > 5


def test_feed_fills_the_pool_and_its_failure_marks_events_as_uncorrected(tmp_path):
    feed_path = tmp_path / "aircraft.json"
    feed_path.write_text(AIRCRAFT_JSON)
    site_path = write_site(tmp_path, FEED_TOML)
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", listen=address) as server,
        start_atcsense(tmp_path, "ingest", site=site_path, server=address, spool=tmp_path / "spool"),
        Client(address) as client,
    ):

        def request_event():
            return client.understand("lufthansa 4A wilco")

        def request_corrected_event():
            event = request_event()
            return None if event.uncorrected else event

        server.wait_until_ready()
        # The server learns of the feed only from its first reports, which may be stale ones from the spool.
        wait_until(lambda: request_event().callsign.in_pool)
        assert wait_until(request_corrected_event).callsign.mode_s_address == "3C6444"
        feed_path.unlink()
        wait_until(lambda: request_event().uncorrected)
        assert read_metric(server, 'atcsense_feed_age_seconds feed="aircraft.json"') > 10


def test_spooled_audio_survives_a_broker_outage_and_a_crash(tmp_path, load_clip):
    port = reserve_port()
    site_path = write_site(tmp_path, format_channel("tower", f"rtp://127.0.0.1:{port}"))
    outage_packets = build_rtp_packets(load_clip("wilco"), ED137_PTT, 1000)
    outage_packets += build_rtp_packets(load_clip("mandarin"), ED137_PTT, 2000)
    with Broker(tmp_path).wait_until_ready() as broker:
        run_atcsense("topics", "--kafka", broker.address, "--partitions", 1)
        topics = Topics(broker.address)
        process = start_atcsense(tmp_path, "ingest", site=site_path, spool=tmp_path / "spool", kafka=broker.address)
        with process.wait_until_ready():
            send_datagrams(process, build_rtp_packets(load_clip("instruction"), ED137_PTT), port)
            wait_until(lambda: topics.read_records("transmissions") and get_spool_depth(process) == 0)
            broker.kill()
            send_datagrams(process, outage_packets, port)
            wait_until(lambda: get_spool_depth(process) == 2)
            process.kill()
            process.start()
            broker.start().wait_until_ready()
            process.wait_until_ready()
            wait_until(lambda: get_spool_depth(process) == 0)
        transmission_ids = {transmission.id for transmission in topics.read_messages("transmissions", Transmission)}
    assert len(transmission_ids) == 3


def test_audio_is_delivered_while_flights_wait_for_the_correction_service(tmp_path):
    (tmp_path / "aircraft.json").write_text(AIRCRAFT_JSON)
    site_path = write_site(tmp_path, format_channel("tower", "*.flac") + FEED_TOML)
    address = reserve_address()
    with (
        start_atcsense(tmp_path, "serve", listen=address, correction=reserve_address()) as server,
        start_atcsense(tmp_path, "ingest", site=site_path, server=address, spool=tmp_path / "spool") as process,
        Client(address) as client,
    ):
        server.wait_until_ready()
        process.wait_until_ready()
        wait_until(lambda: get_spool_depth(process))
        notices = StreamCollector(client.subscribe(kinds=["event"]))
        # Some recorders write every transmission to the same path.
        for expected_count, clip_name in enumerate(("instruction", "mandarin"), 1):
            shutil.copy2(INSTRUCTION_PATH.with_stem(clip_name), tmp_path / "last.tmp")
            (tmp_path / "last.tmp").replace(tmp_path / "last.flac")
            wait_until(lambda: len(notices) == expected_count)  # noqa: B023
    assert [notice.event.callsign.icao for notice in notices] == ["BAW41", "CES5234"]
    assert all(notice.event.uncorrected for notice in notices)


@pytest.mark.parametrize(
    "site_template",
    [format_channel("tower", "rtp://127.0.0.1:PORT"), '[[feeds]]\nsource = "asterix://127.0.0.1:PORT"'],
    ids=["radio", "feed"],
)
def test_ingest_is_not_ready_until_its_udp_ports_are_bound(tmp_path, site_template):
    port = reserve_port()
    site_path = write_site(tmp_path, site_template.replace("PORT", str(port)))
    server_address = reserve_address()
    with socket.socket(type=socket.SOCK_DGRAM) as conflicting_socket:
        conflicting_socket.bind(("127.0.0.1", port))
        with start_atcsense(tmp_path, "ingest", site=site_path, server=server_address, spool=tmp_path) as process:
            wait_until(lambda: process.log.read_text().count("in use; retrying") >= 3)
            assert not process.is_ready()
            conflicting_socket.close()
            process.wait_until_ready()
            assert is_udp_port_bound(process.process.pid, port)


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("airband://127.0.0.1:6001", "sample_rate"),
        ("rtp://127.0.0.1", "rtp://ADDRESS:PORT"),
        ("kafka://audio", "--kafka"),
    ],
)
def test_invalid_radio_is_rejected_with_the_cause(tmp_path, source, expected_message):
    site_path = write_site(tmp_path, format_channel("tower", source))
    with pytest.raises(InputError, match=f"'tower' needs .*{expected_message}"):
        RadioManager(None, None, None).apply_site(Site.load(site_path))
