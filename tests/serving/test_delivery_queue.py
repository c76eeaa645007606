"""The delivery queue's ordering, batching, acknowledgements and capacity."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import Credentials
from atcsense.core.settings import Settings
from atcsense.errors import AtcsenseError, InputError, OverloadedError, UnavailableError
from atcsense.serving import delivery_queue
from atcsense.serving.archive_reader import MissingArchive
from atcsense.serving.delivery_queue import DeliveryQueue
from atcsense.serving.session import Backend
from atcsense.transport.rpc.connection import Connection
from atcsense.transport.rpc.gateway import GatewayServicer
from atcsense.transport.rpc.server import Server
from atcsense.transport.rpc.stage_clients import RemoteFollowStage
from atcsense.transport.rpc.stage_servers import FollowServicer
from atcsense.v1.event_pb2 import Event
from atcsense.v1.gateway_pb2 import HearRequest
from support.servers.processes import wait_until

TIMEOUT_SECONDS = 90


class Destination:
    """Stores each batch atomically, and rejects a batch that contains a negative item."""

    def __init__(self):
        self.items = []
        self.is_unavailable = False
        self.call_count = 0

    def deliver_batch(self, batch):
        self.call_count += 1
        if self.is_unavailable:
            raise UnavailableError("the destination is unavailable")
        if any(item < 0 for item, _ in batch):
            raise InputError("the item is negative")
        self.items += [item for item, _ in batch]


@given(st.lists(st.integers(-2, 5), max_size=30))
def test_only_rejected_items_fail_and_the_others_are_delivered_in_order(items):
    destination = Destination()
    with closing(DeliveryQueue("items", destination.deliver_batch)) as queue:
        futures = list(map(queue.enqueue, items))
        failure_flags = [future.exception(TIMEOUT_SECONDS) is not None for future in futures]
    assert failure_flags == [item < 0 for item in items]
    assert destination.items == [item for item in items if item >= 0]


def test_batch_over_the_destination_size_limit_is_split():
    delivered_items = []
    all_enqueued = threading.Event()

    def deliver_small_batch(batch):
        all_enqueued.wait()
        if len(batch) > 2:
            raise OverloadedError("the message is over the limit")
        delivered_items.extend(item for item, _ in batch)

    with closing(DeliveryQueue("items", deliver_small_batch)) as queue:
        futures = list(map(queue.enqueue, range(20)))
        all_enqueued.set()
        wait_until(lambda: queue.has_delivered(*futures))
    assert delivered_items == list(range(20))


def test_rejection_is_raised_only_for_the_rejected_item():
    with closing(DeliveryQueue("items", Destination().deliver_batch)) as queue:
        rejected_future, accepted_future = map(queue.enqueue, [-1, 1])
        assert wait_until(lambda: queue.has_delivered(accepted_future))
        with pytest.raises(AtcsenseError, match="not stored: the item is negative"):
            queue.has_delivered(rejected_future, accepted_future)


def test_items_stay_pending_during_an_outage_up_to_the_capacity(monkeypatch):
    monkeypatch.setattr(delivery_queue, "MAX_PENDING_ITEMS", 2)
    destination = Destination()
    destination.is_unavailable = True
    with closing(DeliveryQueue("items", destination.deliver_batch)) as queue:
        futures = [queue.enqueue(1), queue.enqueue(2)]
        wait_until(lambda: destination.call_count > 3)
        assert not queue.has_delivered(*futures)
        with pytest.raises(OverloadedError):
            queue.enqueue(3)
        destination.is_unavailable = False
        wait_until(lambda: queue.has_delivered(*futures))
    assert destination.items == [1, 2]


def test_closing_during_an_outage_acknowledges_nothing():
    destination = Destination()
    destination.is_unavailable = True
    queue = DeliveryQueue("items", destination.deliver_batch)
    future = queue.enqueue(1)
    queue.close(0)
    assert not queue.has_delivered(future)


def test_event_that_the_follow_service_rejects_fails_its_call_and_no_other(monkeypatch):
    monkeypatch.setattr(delivery_queue, "_DELIVERY_WAIT_SECONDS", TIMEOUT_SECONDS)
    followed_ids = []

    def follow_events(events):
        if any(event.id == "invalid" for event in events):
            raise InputError("the event is invalid")
        followed_ids.extend(event.id for event in events)

    servicer = FollowServicer(SimpleNamespace(follow=follow_events), threading.Event(), reads_from_kafka=False)
    server = Server("follow", servicer, Settings(listen="127.0.0.1:0", drain_seconds=1))
    follow_stage = RemoteFollowStage(Connection("follow", server.start(), Credentials()))

    def process_audio(transmission, _):
        return Event(id=transmission.id, words=[{"text": "wilco"}])

    def deliver_events(batch):
        follow_stage.follow([item.event for item, _ in batch])

    pipeline = SimpleNamespace(process_audio=process_audio)
    try:
        with closing(DeliveryQueue("events", deliver_events)) as queue:
            gateway = GatewayServicer(Backend(pipeline, None, queue, threading.Event()), follow_stage, MissingArchive())
            with pytest.raises(AtcsenseError, match="not stored: the event is invalid"):
                gateway.hear(HearRequest(transmission={"id": "invalid"}))
            assert not gateway.hear(HearRequest(transmission={"id": "valid"})).held
    finally:
        server.drain()
    assert followed_ids == ["valid"]
