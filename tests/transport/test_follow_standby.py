"""Two follow replicas on one Kafka cluster, and the outbox that decides what a new active replica publishes."""

import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import OffsetAndMetadata

from atcsense import Client, Follower
from atcsense.serving.journal import Journal
from atcsense.transport.kafka.cluster import get_partitions
from atcsense.transport.kafka.publisher import build_event_record
from atcsense.transport.kafka.update_outbox import Checkpoint, UpdateOutbox
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import Alert, Clearance
from atcsense.v1.gateway_pb2 import Notice, SubscribeRequest
from support.servers.processes import read_metric, reserve_address, start_atcsense, wait_until
from support.traffic import StreamCollector

CALLSIGNS = [f"BAW{number}" for number in range(11, 18)]


class Traffic:
    """Writes instructions with wrong readbacks to the events topic, and follows them locally for comparison."""

    def __init__(self, engine, topics):
        self._engine = engine
        self._topics = topics
        self._start_time = datetime.now(UTC) - timedelta(minutes=1)
        self._exchange_indices = count()
        self.follower = Follower()
        self.event_ids = []
        self.alert_ids = []

    def send_exchange(self):
        """Publish one instruction and its wrong readback."""
        index = next(self._exchange_indices)
        callsign = CALLSIGNS[index % len(CALLSIGNS)]
        level = 100 + 10 * (index % 20)
        start_time = self._start_time + timedelta(seconds=index / 5)
        texts = [f"{callsign} descend FL{level}", f"descend FL{level + 10} {callsign}"]
        for text, is_controller in zip(texts, [True, False], strict=True):
            event = self._engine.understand(text, channel=f"channel {index}", time=start_time, ptt=is_controller)
            event.id = f"event-{len(self.event_ids)}"
            self._topics.publisher.store_record(build_event_record(event, {}))
            self.event_ids.append(event.id)
            self.alert_ids += [update.alert.id for update in self.follower.follow(event) if update.HasField("alert")]

    def send_until(self, condition):
        """Publish exchanges until `condition` is true, and then one more."""

        def send_and_check():
            self.send_exchange()
            time.sleep(0.2)
            return condition()

        wait_until(send_and_check)
        self.send_exchange()

    def wait_for_commit(self):
        """Return once the group has committed every event."""
        wait_until(lambda: not self._topics.get_consumer_lag("events", "follow"))


@pytest.fixture
def start_server(kafka, tmp_path):
    """Yield a function that starts `atcsense serve` on the test's topics."""
    with ExitStack() as stack:

        def start_process(*arguments, **settings):
            address = reserve_address()
            process = start_atcsense(tmp_path, "serve", *arguments, listen=address, **kafka.settings, **settings)
            process.address = address
            return stack.enter_context(process)

        yield start_process


def is_active(replica):
    return read_metric(replica, "follow_active") == 1


def wait_for_roles(replicas):
    """Return the active replica and the standby, once both are members of the group."""
    wait_until(
        lambda: all("partitions of" in replica.log.read_text().rpartition('"starting"')[2] for replica in replicas)
    )
    wait_until(lambda: sum(map(is_active, replicas)) == 1)
    return sorted(replicas, key=is_active, reverse=True)


def test_standby_replaces_a_killed_or_suspended_replica_and_loses_nothing(kafka, engine, start_server):
    replicas = [start_server("follow"), start_server("follow")]
    gateway = start_server(follow=",".join(replica.address for replica in replicas))
    for process in (*replicas, gateway):
        process.wait_until_ready()
    active, standby = wait_for_roles(replicas)
    traffic = Traffic(engine, kafka)
    with Client(gateway.address) as client:
        # The gateway balances subscriptions over the replicas, so some of these are on the active one.
        subscriptions = [StreamCollector(client.subscribe(kinds=["event", "alert"])) for _ in range(4)]
        for _ in range(5):
            traffic.send_exchange()
        traffic.wait_for_commit()
        assert [alert.id for alert in kafka.read_messages("alerts", Alert)] == traffic.alert_ids

        traffic.send_exchange()
        active.kill()
        traffic.send_until(lambda: is_active(standby))
        traffic.wait_for_commit()
        for notices in subscriptions:
            wait_until(lambda notices=notices: any(notice.alert.id == traffic.alert_ids[-1] for notice in notices))
            assert {notice.event.id for notice in notices} - {""} == set(traffic.event_ids)
            assert {notice.alert.id for notice in notices} - {""} == set(traffic.alert_ids)

        active.start().wait_until_ready()
        active, standby = wait_for_roles(replicas)
        with active.paused():
            traffic.send_until(lambda: is_active(standby))
            traffic.wait_for_commit()
        alert_count = len(kafka.read_records("alerts"))
        traffic.send_exchange()
        traffic.wait_for_commit()
        for callsign in CALLSIGNS * 2:
            wait_until(lambda callsign=callsign: client.clearance(callsign) == traffic.follower.clearance(callsign))

    alert_ids = [alert.id for alert in kafka.read_messages("alerts", Alert)]
    assert list(dict.fromkeys(alert_ids)) == traffic.alert_ids
    assert set(alert_ids[alert_count:]) == {traffic.alert_ids[-1]}  # the resumed replica published none of its backlog
    clearances = {clearance.callsign: clearance for clearance in kafka.read_messages("clearances", Clearance)}
    assert clearances == {callsign: traffic.follower.clearance(callsign) for callsign in CALLSIGNS}


def test_offset_committed_by_version_0_1_0_is_not_published_again(kafka, engine, start_server):
    traffic = Traffic(engine, kafka)
    traffic.send_exchange()
    traffic.send_exchange()
    with kafka.cluster.open_consumer("follow") as consumer:
        (partition,) = get_partitions(consumer, kafka.cluster.qualify_name("events"))
        consumer.assign([partition])
        consumer.commit({partition: OffsetAndMetadata(2, str(round(time.time() * 1000)))})
    start_server("follow").wait_until_ready()
    traffic.wait_for_commit()
    assert [alert.id for alert in kafka.read_messages("alerts", Alert)] == traffic.alert_ids[1:]


def test_standby_retains_a_timeout_until_the_active_replica_has_ticked_after_it():
    outboxes = [UpdateOutbox(), UpdateOutbox()]
    published_records = [[], []]
    for outbox, records, active_tick_ms in zip(outboxes, published_records, [4000, 6000], strict=True):
        outbox.add_tick_updates(5000, ["missing readback"])
        outbox.add_event_updates(0, 5500, ["clearance"])
        outbox.confirm_published(Checkpoint(offset=1, event_ms=5500, tick_ms=active_tick_ms))
        outbox.publish_all(records.extend)
    assert published_records == [["missing readback", "clearance"], []]


def test_cursor_of_a_replica_that_is_ahead_resumes_from_the_timeouts_that_it_may_have_missed():
    last_notice = Notice(event=Event(id="second"))
    Journal(is_rebuilt=True).write([last_notice], 1)
    journal = Journal(is_rebuilt=True)
    journal.write([Notice(event=Event(id="first"))], 0)
    journal.write([Notice(alert=Alert(id="timeout"))])
    threading.Timer(0.1, journal.write, [[Notice(event=Event(id="second"))], 1]).start()
    notices = islice(journal.read(SubscribeRequest(cursor=last_notice.cursor), lambda: True), 1, 3)
    assert [notice.alert.id or notice.event.id for notice in notices] == ["timeout", "second"]


@given(st.lists(st.sampled_from(["event", "tick", "commit"]), max_size=30), st.data())
def test_takeover_publishes_a_suffix_that_contains_every_unconfirmed_update(steps, data):
    outbox = UpdateOutbox()
    checkpoints = [Checkpoint()]
    confirmed_count = 0
    for step in steps:
        index = len(checkpoints)
        if step == "commit":
            committed_index = data.draw(st.integers(0, index - 1))
            outbox.confirm_published(checkpoints[committed_index])
            outbox.discard_published()
            confirmed_count = max(confirmed_count, committed_index)
            continue
        if step == "event":
            outbox.add_event_updates(outbox.processed.offset, index, [index])
        else:
            outbox.add_tick_updates(index, [index])
        checkpoints.append(outbox.processed)
    records = []
    outbox.publish_all(records.extend)
    assert records == list(range(len(checkpoints) - len(records), len(checkpoints)))
    assert len(records) >= len(checkpoints) - 1 - confirmed_count
    assert outbox.published == outbox.processed
