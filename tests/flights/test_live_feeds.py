"""Live feeds over TCP, UDP, HTTP and polled files: reconnection, outages and clock skew."""

import json
import os
import socket
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from atcsense import InputError
from atcsense.core.network import parse_url
from atcsense.core.site import Feed
from atcsense.flights.pool import HISTORY_SECONDS, STALE_SECONDS
from atcsense.flights.surveillance import Surveillance
from support.flight_samples import encode_callsign, format_sbs_line, list_callsigns
from support.servers.processes import is_udp_port_bound, replace_text_atomically, reserve_port, wait_until

AIRCRAFT = {"hex": "3c6444", "flight": "DLH4A"}


@contextmanager
def serve_http(handler):
    """Run an HTTP server on the loopback interface, and yield its HOST:PORT."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def open_feed(source, **feed_options):
    return closing(Surveillance(feeds=[Feed(source=str(source), **feed_options)]))


def test_snapshot_whose_timestamp_stops_changing_is_an_error(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("atcsense.flights.polling._MAX_UNCHANGED_SECONDS", 0.1)
    path = tmp_path / "aircraft.json"
    path.write_text(json.dumps({"now": time.time(), "aircraft": []}))
    with open_feed(path, poll_seconds=0.05):
        assert wait_until(lambda: "timestamp has not changed" in caplog.text)


def test_tcp_feed_reconnects():
    truncated_line = "MSG,1,1,1,AB"
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve_two_connections():
            for text in (format_sbs_line("DLH4A") + truncated_line, format_sbs_line("BAW41", "400000")):
                connection, _ = server.accept()
                with connection:
                    connection.sendall(text.encode())

        threading.Thread(target=serve_two_connections, daemon=True).start()
        with open_feed(f"sbs://127.0.0.1:{server.getsockname()[1]}") as surveillance:
            assert wait_until(lambda: list_callsigns(surveillance) == ["BAW41", "DLH4A"])
            assert surveillance.get_flights(timestamp=time.time() + 2 * STALE_SECONDS) == []


def test_polled_url_recovers_from_errors_and_logs_no_secret(tmp_path, caplog):
    with (
        serve_http(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address,
        open_feed(f"http://user:secret@{address}/aircraft.json?key=secret", poll_seconds=0.05) as surveillance,
    ):
        wait_until(lambda: "HTTP 404" in caplog.text)
        assert surveillance.get_flights() == []
        assert surveillance.is_incomplete(None)
        (tmp_path / "aircraft.json").write_text(json.dumps({"aircraft": [AIRCRAFT]}))
        assert wait_until(lambda: list_callsigns(surveillance) == ["DLH4A"])
        assert not surveillance.is_incomplete(None)
    assert "secret" not in caplog.text


def test_feeds_that_differ_only_in_their_query_have_separate_uptime(caplog):
    class NorthOnlyHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "north" in self.path else 503)
            self.end_headers()
            self.wfile.write(b'{"aircraft": []}')

    with serve_http(NorthOnlyHandler) as address:
        url = f"http://{address}/states"
        north_feed = Feed(source=f"{url}?box=north")
        south_feed = Feed(source=f"{url}?box=south")
        with closing(Surveillance(feeds=[north_feed, south_feed])) as surveillance:
            wait_until(lambda: surveillance.get_feed_ages()[url] < HISTORY_SECONDS)
            wait_until(lambda: f"{url}#2: HTTP 503" in caplog.text)
            assert surveillance.is_incomplete(None)
            surveillance.configure([], [north_feed])
            assert list(surveillance.get_feed_ages()) == [url]
    assert "south" not in caplog.text


@pytest.mark.parametrize(("skew_seconds", "expected_message"), [(-3000, "s behind"), (3000, "s ahead")])
def test_feed_with_clock_skew_counts_as_down_until_corrected(tmp_path, caplog, skew_seconds, expected_message):
    path = tmp_path / "aircraft.json"

    def write_snapshot(timestamp):
        replace_text_atomically(path, json.dumps({"now": timestamp, "aircraft": [AIRCRAFT]}))

    write_snapshot(time.time() + skew_seconds)
    with open_feed(path, poll_seconds=0.05) as surveillance:
        wait_until(lambda: surveillance.get_flights(timestamp=time.time() + skew_seconds))
        assert surveillance.is_incomplete(None)
        assert caplog.text.count(expected_message) == 1
        write_snapshot(time.time())
        wait_until(lambda: not surveillance.is_incomplete(None))


@pytest.mark.parametrize("host", ["a..b", "a" * 64, "a\0b"])
def test_invalid_host_name_is_rejected_except_as_a_kafka_topic(host):
    with pytest.raises(InputError, match="host or port that is not valid"):
        parse_url(f"sbs://{host}:30003")
    assert parse_url(f"kafka://{host}").netloc == host


@pytest.mark.parametrize(
    ("header", "expected_delay"), [("Retry-After", 900), ("X-Rate-Limit-Retry-After-Seconds", 900), ("X", 120)]
)
def test_http_429_delays_the_retry_by_its_header_or_the_poll_interval(caplog, header, expected_delay):
    class RateLimitHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(429)
            self.send_header(header, "900")
            self.end_headers()

    with serve_http(RateLimitHandler) as address, open_feed(f"http://{address}/", poll_seconds=120):
        wait_until(lambda: "HTTP 429" in caplog.text)
        assert f"HTTP 429; retrying in {expected_delay} s" in caplog.text


def test_udp_feed_decodes_asterix_and_skips_invalid_data(caplog):
    port = reserve_port()
    # A CAT062 block with two items: the data source, and I062/245, whose last six bytes are the callsign.
    block_prefix = b"\x3e\x00\x0e\x81\x20\x19\x64\x00"
    block_from_other_source = block_prefix.replace(b"\x19", b"\x18") + encode_callsign("DLH4A")
    invalid_block = b"\x3e\x00\x04\x80"
    padded_block = block_prefix + encode_callsign("DLH4B") + bytes(4)
    with open_feed(f"asterix://127.0.0.1:{port}") as surveillance:
        wait_until(lambda: is_udp_port_bound(os.getpid(), port))
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for datagram in (block_prefix, block_from_other_source, invalid_block + padded_block):
                sender.sendto(datagram, ("127.0.0.1", port))
        assert wait_until(lambda: list_callsigns(surveillance) == ["DLH4A", "DLH4B"])
    assert "not ASTERIX" in caplog.text
