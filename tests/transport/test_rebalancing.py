"""Consumer group members during a rebalance."""

import threading
from concurrent.futures import ThreadPoolExecutor

from atcsense.transport.kafka import group, topics
from support.servers.processes import wait_until


class FullReader:
    """A partition reader that never has capacity for more records."""

    is_full = True

    def add_record(self, record): ...
    def get_committable_offset(self, is_caught_up): ...
    def close(self): ...
    def join(self): ...


def test_members_with_a_backlog_survive_other_members_joining_and_leaving(kafka, monkeypatch):
    monkeypatch.setattr(group, "_COMMIT_INTERVAL_SECONDS", 0)  # so that a commit falls inside each rebalance
    topic = kafka.cluster.qualify_name(topics.TRANSMISSIONS)
    reader_opened = threading.Event()
    permanent_members_stopped = threading.Event()

    def open_reader(_):
        reader_opened.set()
        return FullReader()

    with ThreadPoolExecutor(3) as executor:

        def start_member(stopped):
            member = group.GroupMember(kafka.cluster, topic, "backlog", open_reader)
            future = executor.submit(member.run, stopped)
            wait_until(member.has_joined.is_set)
            return future

        try:
            permanent_futures = [start_member(permanent_members_stopped) for _ in range(2)]
            for _ in range(2):
                temporary_member_stopped = threading.Event()
                temporary_future = start_member(temporary_member_stopped)
                reader_opened.clear()
                temporary_member_stopped.set()
                temporary_future.result()
                wait_until(lambda: reader_opened.is_set() or any(future.done() for future in permanent_futures))
        finally:
            permanent_members_stopped.set()
        assert [future.result() for future in permanent_futures] == [None, None]
