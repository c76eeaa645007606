"""Flight plan updates (DEP, DLA, CHG, CNL) that arrive after `atcsense ingest` has restarted."""

import socket
import threading
import time
from contextlib import closing

import pytest

from atcsense.core.site import Feed
from atcsense.flights.feeds import LiveFeeds
from atcsense.flights.formats.plans import PlanDecoder
from atcsense.transport.ingest.feed_batcher import FeedBatcher
from atcsense.transport.ingest.spool import Spool
from atcsense.v1.reports_pb2 import FlightReports
from support.servers.processes import wait_until

PLAN = b"(FPL-DLH4A-IS-A320/M-SDG/S-EDDM1300-N0450F350 ROKIL Y101 TEKSI DCT-EGLL0130-DOF/500102 REG/DAIZA)"
NEXT_DAY_PLAN = PLAN.replace(b"500102", b"500103")


def create_spool(directory, feed_name, messages):
    """Return a spool that stores the flight plans in `messages` under `feed_name`."""
    spool = Spool(directory, 2**20)
    batcher = FeedBatcher(spool)
    batcher.add_reports(FlightReports(feed=feed_name, flights=PlanDecoder().decode(messages, time.time())))
    stopped = threading.Event()
    stopped.set()
    batcher.run(stopped)  # flushes once and returns
    return spool


@pytest.mark.parametrize(
    ("earlier_messages", "update"),
    [
        (PLAN, b"(DEP-DLH4A/A4521-EDDM1300-EGLL-DOF/500102)"),
        (PLAN + NEXT_DAY_PLAN, b"(DLA-DLH4A-EDDM1800-EGLL-DOF/500102)"),
        (PLAN + b"(DLA-DLH4A-EDDM1800-EGLL-DOF/500102)", b"(CNL-DLH4A-EDDM1800-EGLL-DOF/500102)"),
        (PLAN + b"(CHG-DLH4A-EDDM1300-EGLL-DOF/500102-7/DLH5B)", b"(DEP-DLH5B-EDDM1310-EGLL-DOF/500102)"),
        (PLAN + b"(CNL-DLH4A-EDDM1300-EGLL-DOF/500102)", b"(DEP-DLH4A-EDDM1300-EGLL-DOF/500102)"),
        (PLAN, b"(CNL-DLH4A-EDDM1300-EGLL-DOF/500103)"),
    ],
)
def test_update_decodes_the_same_with_and_without_a_restart(tmp_path, earlier_messages, update):
    now = round(time.time())
    uninterrupted_decoder = PlanDecoder()
    uninterrupted_decoder.decode(earlier_messages, now)
    restarted_decoder = PlanDecoder(create_spool(tmp_path, "plans", earlier_messages).get_plans("plans"))
    assert restarted_decoder.decode(update, now) == uninterrupted_decoder.decode(update, now)


def test_live_feed_applies_an_update_to_a_plan_from_the_spool(tmp_path):
    flights = []
    with socket.create_server(("127.0.0.1", 0)) as feed_server:
        url = f"fpl://127.0.0.1:{feed_server.getsockname()[1]}"
        spool = create_spool(tmp_path, url, PLAN)
        with closing(LiveFeeds(lambda reports: flights.extend(reports.flights), spool.get_plans)) as feeds:
            feeds.configure([Feed(source=url)])
            connection, _ = feed_server.accept()
            with connection:
                connection.sendall(b"(DEP-DLH4A-EDDM1300-EGLL-DOF/500102)")
                (flight,) = wait_until(lambda: flights)
    assert flight.registration == "DAIZA"
    assert list(flight.route) == ["ROKIL", "TEKSI"]
