"""Plain `atcsense serve` across SIGKILL and a full disk. The variable KILL_COUNT sets the number of kills."""

import errno
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from atcsense import Client, Follower
from atcsense.core.retry import retry_transient_errors
from atcsense.errors import OverloadedError
from atcsense.v1.transmission_pb2 import Transmission
from support.archive_queries import assert_audio_is_archived, search_all
from support.namespaces import get_unshare_command
from support.servers.postgres_server import PASSWORD
from support.servers.processes import Process, reserve_address, start_atcsense, wait_until
from support.traffic import INSTRUCTION_PATH, PCM_FORMAT, StreamCollector, extract_events, read_pcm

KILL_COUNT = int(os.environ.get("KILL_COUNT", "3"))
STARTUP_TIMEOUT_SECONDS = 300
AUDIO = read_pcm(INSTRUCTION_PATH)


class Traffic:
    """Sends exchanges until `stopped` is set, and repeats each call until the server acknowledges it."""

    def __init__(self, client):
        self.client = client
        self.events = []
        self.callsigns = []
        self.stopped = threading.Event()

    def run(self):
        for index in count():
            if self.stopped.is_set():
                return
            self._send_exchange(index)

    def _send_exchange(self, index):
        callsign = f"CCA{9225 + index}"
        self._call(self.client.add_flights, [callsign])
        self.callsigns.append(callsign)
        readback_level = 110 if index % 3 else 120
        for text, ptt in ((f"{callsign}, descend FL120", True), (f"descend FL{readback_level}, {callsign}", False)):
            event = self._call(self.client.understand, text, channel="tower", time=datetime.now(UTC), ptt=ptt)
            self.events.append(event)
        if index % 4 == 0:
            transmission = Transmission(channel="radar", start_time=datetime.now(UTC), audio=AUDIO)
            self.events.append(self._call(self.client.process_audio, transmission))
        if index % 4 == 2:
            start_time = datetime.now(UTC)
            listen = partial(self.client.listen, [AUDIO], PCM_FORMAT, channel="radar", start_time=start_time)
            self.events += self._call(lambda: extract_events(listen()))

    def _call(self, method, *arguments, **options):
        call = partial(method, *arguments, **options)
        return retry_transient_errors(call, threading.Event(), STARTUP_TIMEOUT_SECONDS)


def follow_events(events):
    """Return a follower that has processed `events` without a restart, and each event and update in order."""
    follower = Follower()
    contents = []
    for event in events:
        contents += [event, *(getattr(update, update.WhichOneof("update")) for update in follower.follow(event))]
    return follower, contents


def test_sigkill_loses_and_repeats_no_event_audio_flight_clearance_or_notice(tmp_path, archive_location):
    address = reserve_address()
    delays = random.Random(0)
    with (
        start_atcsense(tmp_path, "serve", listen=address, archive_location=archive_location) as server,
        Client(address, timeout=STARTUP_TIMEOUT_SECONDS) as client,
        ThreadPoolExecutor(1) as executor,
    ):
        server.wait_until_ready()
        notices = StreamCollector(client.subscribe())
        traffic = Traffic(client)
        sender = executor.submit(traffic.run)
        try:
            for _ in range(KILL_COUNT):
                minimum_count = len(traffic.events) + 3
                wait_until(lambda count=minimum_count: len(traffic.events) >= count or sender.done())
                time.sleep(delays.uniform(0, 0.3))
                server.kill()
                server.start().wait_until_ready()
        finally:
            traffic.stopped.set()
        sender.result()

        assert client.held_count == 0
        assert [result.event for result in search_all(client)] == traffic.events
        audio_events = [event for event in traffic.events if event.channel == "radar"]
        assert audio_events
        for event in audio_events:
            assert_audio_is_archived(client, event)
        assert sorted(flight.callsign for flight in client.get_flights()) == sorted(traffic.callsigns)
        follower, expected_contents = follow_events(traffic.events)
        for callsign in [*traffic.callsigns, "BAW41"]:
            assert client.clearance(callsign) == follower.clearance(callsign) is not None
        wait_until(lambda: len(notices) >= len(expected_contents) or notices.error)
        assert [getattr(notice, notice.WhichOneof("content")) for notice in notices] == expected_contents
        assert next(client.subscribe(cursor=notices[0].cursor)) == notices[1]
        assert PASSWORD not in server.log.read_text()
        print(f"{KILL_COUNT} kills, {len(traffic.events)} events, {len(audio_events)} with audio")


@pytest.fixture
def small_disk(tmp_path):
    """Yield a directory on a 48 MB tmpfs, which is mounted in the namespace of an idle process."""
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    log_path = tmp_path / "mount.log"
    script = 'mount -t tmpfs -o size=48m tmpfs "$0" && echo mounted && exec sleep infinity'
    command = [*get_unshare_command("mount"), "sh", "-c", script, mount_point]
    with Process(command, log_path, lambda: "mounted" in log_path.read_text()).wait_until_ready() as holder:
        yield holder.process.pid, mount_point


def fill_disk(path):
    with pytest.raises(OSError) as raised:
        path.write_bytes(bytes(64 * 2**20))
    assert raised.value.errno == errno.ENOSPC


def test_full_disk_refuses_calls_keeps_what_was_acknowledged_and_recovers(tmp_path, small_disk):
    holder_pid, mount_point = small_disk
    filler_path = Path(f"/proc/{holder_pid}/root{mount_point}/filler")
    address = reserve_address()
    nsenter_command = ["nsenter", f"--target={holder_pid}", "--user", "--mount", "--preserve-credentials"]
    with (
        start_atcsense(tmp_path, "serve", listen=address, archive_location=mount_point / "archive") as server,
        Client(address) as client,
    ):
        server.kill()
        server.command = [*nsenter_command, *server.command]
        server.start().wait_until_ready()
        notices = StreamCollector(client.subscribe(kinds=["event"]))
        start_time = datetime.now(UTC)

        def send_audio(index):
            event_time = start_time + timedelta(seconds=index)
            return client.process_audio(Transmission(id=str(index), start_time=event_time, audio=AUDIO))

        events = [send_audio(0)]
        fill_disk(filler_path)
        with pytest.raises(OverloadedError, match=r"disk .* is full"):
            for index in range(1, 100):  # the files may have unused space
                events.append(send_audio(index))  # noqa: PERF401
        with pytest.raises(OverloadedError, match=r"disk .* is full"):
            client.understand("DLH4A, descend FL120")
        with pytest.raises(OverloadedError, match=r"disk .* is full"):
            client.add_flights([f"DLH{number}" for number in range(100)])
        assert not client.get_flights()
        assert client.held_count == 0
        assert [result.event for result in search_all(client)] == events
        assert len(notices) <= len(events)

        filler_path.unlink()
        events.append(retry_transient_errors(partial(send_audio, len(events)), threading.Event(), timeout=90))
        assert [result.event for result in search_all(client)] == events
        for event in events:
            assert_audio_is_archived(client, event)
        wait_until(lambda: len(notices) >= len(events))
        assert [notice.event for notice in notices] == events
