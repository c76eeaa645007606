"""The forwarder's delivery order, retries, and behaviour on a full disk."""

import errno
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from atcsense.errors import InputError, OverloadedError, UnavailableError
from atcsense.transport.ingest.forwarder import Forwarder
from atcsense.transport.ingest.spool import Spool
from atcsense.v1.reports_pb2 import FlightReports
from atcsense.v1.transmission_pb2 import Transmission
from support.namespaces import run_on_tmpfs
from support.servers.processes import wait_until


class RecordingSink:
    """Records deliveries. Before it accepts a transmission, it raises each error in `errors_by_id[id]` once."""

    def __init__(self, **errors_by_id):
        self.errors_by_id = errors_by_id
        self.delivered_ids = []

    def send_transmission(self, transmission):
        errors = self.errors_by_id.get(transmission.id)
        if errors:
            raise errors.pop()
        self.delivered_ids.append(transmission.id)

    def send_flights(self, reports):
        self.delivered_ids.append(reports.feed)


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path, 2**20)


@contextmanager
def run_forwarder(spool, sink):
    stopped = threading.Event()
    thread = threading.Thread(target=Forwarder(spool, sink).run, args=[stopped])
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def put_transmissions(spool, *transmission_ids):
    """Spool one transmission for each id, and return their sequence numbers."""
    return [spool.put(Transmission(id=transmission_id, channel="tower")) for transmission_id in transmission_ids]


def wait_until_empty(spool):
    wait_until(lambda: spool.entry_count == 0)


def test_flights_are_forwarded_first_and_channel_order_survives_an_outage(spool):
    put_transmissions(spool, "a", "b", "c")
    spool.put(FlightReports(feed="plans"))
    sink = RecordingSink(b=[UnavailableError("the sink is unavailable")] * 2)
    with run_forwarder(spool, sink):
        wait_until_empty(spool)
    assert sink.delivered_ids == ["plans", "a", "b", "c"]


def test_rejected_transmission_stays_in_the_spool_and_blocks_no_other(spool):
    rejected_sequence_number, _ = put_transmissions(spool, "a", "b")
    sink = RecordingSink(a=[InputError("unknown channel")])
    with run_forwarder(spool, sink):
        wait_until(lambda: spool.entry_count == 1)
        assert not spool.is_delivered_through(rejected_sequence_number)
        spool.requeue_rejected()
        wait_until_empty(spool)
    assert sink.delivered_ids == ["b", "a"]


def test_delivered_entry_that_cannot_be_deleted_is_not_resent(spool):
    sequence_numbers = put_transmissions(spool, "a", "b")
    spool._database.execute("PRAGMA query_only = ON")
    sink = RecordingSink()
    with run_forwarder(spool, sink):
        wait_until(lambda: spool.is_delivered_through(sequence_numbers[-1]))
    spool._database.execute("PRAGMA query_only = OFF")
    assert not spool.get_oldest(9, 0)
    assert sink.delivered_ids == ["a", "b"]
    assert not spool._database.execute("SELECT * FROM held").fetchall()


def check_full_disk(directory):
    """Fill and drain a spool. This runs in a mount namespace, where `directory` is a 16 MB tmpfs."""
    spool = Spool(directory / "spool", 2**30)
    spool.put(FlightReports(feed="x" * 200_000))
    expected_ids = []
    with pytest.raises(OverloadedError, match="full"):
        for index in range(1000):
            spool.put(Transmission(id=str(index), audio=bytes(4_800_000 if index == 0 else 80_000)))
            expected_ids.append(str(index))
    assert not spool.get_oldest(1, 0, flights=True)
    with pytest.raises(OSError) as raised:  # another program uses the remaining space
        (directory / "other").write_bytes(bytes(2**24))
    assert raised.value.errno == errno.ENOSPC
    sink = RecordingSink()
    with run_forwarder(spool, sink):
        wait_until_empty(spool)
        spool.put(Transmission(id="after", audio=bytes(8_000_000)))
        wait_until_empty(spool)
    assert sink.delivered_ids == [*expected_ids, "after"]


def test_spool_on_a_full_disk_drains_without_duplicates_and_accepts_audio_again(tmp_path):
    result = run_on_tmpfs(__file__, tmp_path, megabytes=16)
    assert result.returncode == 0, result.stderr


if __name__ == "__main__":
    check_full_disk(Path(sys.argv[1]))
