"""The follow stage of a server without Kafka. It stores each change in the archive, and restores it after a restart."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from atcsense.archive.records import (
    ClearanceRecord,
    EventRecord,
    JournalRecord,
    OpusRecord,
    PropertyRecord,
    Record,
)
from atcsense.core.retry import TRANSIENT_ERRORS
from atcsense.core.site import Site
from atcsense.errors import AtcsenseError
from atcsense.follow.events import get_coupled_key, get_utc_time
from atcsense.follow.follower import Follower
from atcsense.serving.deadline import raise_if_deadline_exceeded
from atcsense.serving.follow_service import (
    REPLAY_SECONDS,
    TICK_INTERVAL_SECONDS,
    EventWithAudio,
    LocalFollowStage,
    build_notice,
)
from atcsense.serving.journal import Journal
from atcsense.serving.telemetry.traces import Headers, start_span
from atcsense.v1.follow_pb2 import Clearance
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest
from atcsense.v1.stages_pb2 import JournalEntry

if TYPE_CHECKING:
    from atcsense.archive.store import Archive

_log = logging.getLogger(__name__)
_EPOCH_PROPERTY = "journal_epoch"
_DEADLINE_POLL_INTERVAL_SECONDS = 0.5


class _Change(NamedTuple):
    """The result of one event or one clock tick."""

    notices: list[Notice]
    records: list[Record]


class ArchivedFollowStage(LocalFollowStage):
    """Publishes a notice only once it is stored, so that every cursor stays valid after a crash. Thread-safe.

    An event, its audio, its updates and its journal entry are one transaction. While that cannot be committed, the
    follower takes no further input. The constructor raises UnavailableError if the archive is unreachable. Events,
    queries and subscriptions wait for `restore`.
    """

    def __init__(self, archive: Archive) -> None:
        records = list(archive.iter_journal())
        epoch = archive.get_property(_EPOCH_PROPERTY)
        if not records or epoch is None:
            epoch = secrets.token_hex(4)  # earlier cursors are invalid, since the sequence numbers may be used again
            records = records or [JournalRecord(0, time.time(), b"")]
            archive.write([PropertyRecord(_EPOCH_PROPERTY, epoch), records[0]])
        super().__init__(Journal(epoch=epoch))
        self.journal.set_first_sequence_number(records[0].sequence_number)
        self._sequence_number = records[-1].sequence_number
        self._archive = archive
        self._site = Site()
        self._unrestored_records = records
        self._restored = threading.Event()
        self._write_lock = threading.Lock()  # `_lock` is not held during a write, so queries do not wait for it
        self._unstored_change: _Change | None = None

    def use_site(self, site: Site) -> None:
        """Apply `site` from the next event on."""
        self._site = site
        super().use_site(site)

    def restore(self) -> None:
        """Rebuild the journal and the follower from the archive's journal. Call this once, after `use_site`.

        An entry that cannot be replayed is logged and skipped, because it would otherwise fail every restart.
        """
        last_entry_time = self._unrestored_records[-1].time
        for record in self._unrestored_records:
            try:
                notices = JournalEntry.FromString(record.content).notices
                self.journal.write(notices, record.sequence_number)
                if notices and record.time >= last_entry_time - REPLAY_SECONDS:
                    self._replay_entry(notices[0], record.time)
            except Exception:
                _log.exception("journal entry %d could not be replayed, and is skipped", record.sequence_number)
        self._unrestored_records = []
        if last_entry_time < time.time() - REPLAY_SECONDS:
            # All of the state has timed out. Its event ids are discarded too, so a recording can be followed again.
            with suppress(*TRANSIENT_ERRORS):  # the next write stores the change
                self.store_timeouts()
            with self._lock:
                self._follower = Follower(self._site)
        self._restored.set()

    def get_clearance(self, callsign: str) -> Clearance:
        """Return the current clearance of `callsign`. Raise NotFoundError if the flight is unknown or has expired."""
        self._wait_until_restored()
        return super().get_clearance(callsign)

    def watch(self, request: SubscribeRequest, is_active: Callable[[], bool]) -> Iterator[Notice]:
        """Yield the notices that `request` selects, until `is_active` returns False. See `Journal.read`."""
        self._wait_until_restored()
        return super().watch(request, is_active)

    def store_events(self, messages: Sequence[tuple[EventWithAudio, Headers]]) -> None:
        """Follow and store a delivery queue's batch. Raise UnavailableError if the archive cannot be written."""
        self._wait_until_restored()
        for (event, opus_audio), trace_headers in messages:
            with self._write_lock, start_span("follow", trace_headers, id=event.id):
                self._commit_change()
                arrival_time = time.time()
                notices = []
                with self._lock:
                    if not self._follower.has_followed(event.id):
                        event, updates = self._apply_event(event, arrival_time)
                        notices = [Notice(event=event), *map(build_notice, updates)]
                # A repeat is written too, because the first attempt may have been rejected.
                coupled_key = get_coupled_key(event, self._site)
                records: list[Record] = [EventRecord(event, arrival_time, coupled_key=coupled_key)]
                if opus_audio:
                    records.append(OpusRecord(event.id, opus_audio))
                records += self._build_records(notices, arrival_time, get_utc_time(event) or arrival_time)
                self._unstored_change = _Change(notices, records)
                self._commit_change()

    def run_clock_loop(self, stopped: threading.Event) -> None:
        """Call `restore`, and then `store_timeouts` every `TICK_INTERVAL_SECONDS` until `stopped` is set.

        The replay runs in this thread because it takes seconds at a busy site, and streams need not wait for it.
        """
        self.restore()
        while not stopped.wait(TICK_INTERVAL_SECONDS):
            try:
                self.store_timeouts()
            except AtcsenseError as error:
                _log.error("%s", error)

    def store_timeouts(self) -> None:
        """Apply and store the elapsed timeouts. Raise UnavailableError if the archive cannot be written."""
        with self._write_lock:
            self._commit_change()
            now = time.time()
            with self._lock:
                notices = list(map(build_notice, self._apply_timeouts(now)))
            if notices:
                self._unstored_change = _Change(notices, self._build_records(notices, now, now))
                self._commit_change()

    def _wait_until_restored(self) -> None:
        while not self._restored.wait(_DEADLINE_POLL_INTERVAL_SECONDS):
            raise_if_deadline_exceeded()

    def _replay_entry(self, first_notice: Notice, arrival_time: float) -> None:
        with self._lock:
            if first_notice.HasField("event"):
                self._apply_event(first_notice.event, arrival_time)
            else:
                self._apply_timeouts(arrival_time)

    def _build_records(self, notices: list[Notice], arrival_time: float, clearance_time: float) -> list[Record]:
        """Return the next journal entry, which contains `notices`, and the records of their updates."""
        if not notices:
            return []
        self._sequence_number += 1
        content = JournalEntry(notices=notices).SerializeToString()
        records: list[Record] = [JournalRecord(self._sequence_number, arrival_time, content)]
        for notice in notices:
            match notice.WhichOneof("content"):
                case "clearance":
                    records.append(ClearanceRecord(notice.clearance, clearance_time))
                case "alert":
                    records.append(notice.alert)
                case "operation":
                    records.append(notice.operation)
        return records

    def _commit_change(self) -> None:
        """Store and publish the unstored change, if any. It is kept for another attempt after a transient error."""
        change = self._unstored_change
        if change is None:
            return
        self._unstored_change = None
        try:
            self._archive.write(change.records)
        except TRANSIENT_ERRORS:
            self._unstored_change = change
            raise
        self.journal.write(change.notices, self._sequence_number)
