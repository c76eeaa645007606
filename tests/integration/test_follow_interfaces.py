"""Events that could produce a wrong but trusted clearance, through `Follower`, `atcsense follow`, gRPC and Kafka."""

import time
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

import pytest
from google.protobuf.json_format import Parse

from atcsense import Client, Engine, Follower, to_json
from atcsense.transport.kafka.topics import create_topics
from atcsense.v1.flight_pb2 import Flight
from atcsense.v1.follow_pb2 import Alert, AlertKind, Clearance, ItemStatus, Update
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.kafka_broker import Topics
from support.servers.processes import read_metric, reserve_address, start_atcsense, wait_until
from support.traffic import INSTRUCTION_PATH, NOON, read_pcm

SECONDS_PER_HOUR = 3600
FIRST_FLIGHT_NUMBER = 200
FLIGHT_B_NUMBER_OFFSET = 555


class Step(NamedTuple):
    """One transmission. `offset_seconds` is relative to the start of its case, or None for an untimed event."""

    offset_seconds: float | None
    ptt: bool
    text: str
    channel: str = "radar"


class Case(NamedTuple):
    """`steps` in order of arrival, and the expected results. {a} and {b} in a text are the callsigns of two flights."""

    steps: list[Step]
    items_a: dict[str, str]
    alert_kinds: tuple[str, ...] = ()
    items_b: dict[str, str] = {}  # noqa: RUF012


DESCENT_EXCHANGE = [Step(0, True, "{a} descend FL80"), Step(4, False, "descend FL80 {a}")]
FLIGHT_B_CLIMB = Step(-60, True, "{b} climb FL100")
CASES = {
    "untimed event": Case(
        [*DESCENT_EXCHANGE, Step(None, True, "{a} squawk 4521")],
        {"DESCEND 80 FL": "READ_BACK", "SQUAWK 4521": "ISSUED"},
    ),
    "late event on another channel": Case(
        [
            *DESCENT_EXCHANGE,
            Step(-120, True, "{a} descend FL240", "centre"),
            Step(-116, False, "descend FL220 {a}", "centre"),
        ],
        {"DESCEND 80 FL": "READ_BACK"},
        ("WRONG_VALUE",),
    ),
    "late event inside an exchange": Case(
        [DESCENT_EXCHANGE[0], Step(-120, True, "{a} descend FL240"), Step(4, False, "descend FL60 {a}")],
        {"DESCEND 80 FL": "DISPUTED"},
        ("WRONG_VALUE",),
    ),
    "readback before its instruction": Case(
        [Step(4, False, "descend FL60 {a}"), DESCENT_EXCHANGE[0]], {"DESCEND 80 FL": "DISPUTED"}, ("WRONG_VALUE",)
    ),
    "unrecognised callsign": Case(
        [*DESCENT_EXCHANGE, Step(60, True, "descend FL60"), Step(64, False, "descend FL60 {a}")],
        {"DESCEND 80 FL": "DOUBTFUL"},
    ),
    "unrecognised callsign and wilco": Case(
        [*DESCENT_EXCHANGE, Step(60, True, "descend FL60"), Step(64, False, "wilco {a}")], {"DESCEND 80 FL": "DOUBTFUL"}
    ),
    "instruction not received": Case(
        [*DESCENT_EXCHANGE, Step(64, False, "descend FL60 {a}")], {"DESCEND 80 FL": "DOUBTFUL"}
    ),
    "break break": Case(
        [FLIGHT_B_CLIMB, Step(0, True, "{a} descend FL80 break break {b} climb FL240"), DESCENT_EXCHANGE[1]],
        {"DESCEND 80 FL": "READ_BACK"},
        items_b={"CLIMB 100 FL": "DOUBTFUL"},
    ),
    "second aircraft without break break": Case(
        [FLIGHT_B_CLIMB, Step(0, True, "{a} descend FL80 {b} climb FL240"), Step(4, False, "climb FL240 {b}")],
        {"DESCEND 80 FL": "ISSUED"},
        items_b={"CLIMB 100 FL": "DOUBTFUL"},
    ),
    "break break after roger": Case(
        [FLIGHT_B_CLIMB, *DESCENT_EXCHANGE, Step(60, True, "{a} roger break break {b} climb FL240")],
        {"DESCEND 80 FL": "READ_BACK"},
        items_b={"CLIMB 100 FL": "DOUBTFUL"},
    ),
    "takeoff then climb": Case(
        [Step(0, True, "{a} runway 27 cleared for takeoff", "tower"), Step(90, True, "{a} climb FL350")],
        {"CLIMB 350 FL": "ISSUED"},
    ),
    "landing then vacated": Case(
        [Step(0, True, "{a} runway 27 cleared to land"), Step(90, False, "{a} runway vacated")], {}
    ),
    "landing clearance expires": Case(
        [Step(-700, True, "{a} runway 27 cleared to land"), Step(90, True, "{b} climb FL100")],
        {},
        items_b={"CLIMB 100 FL": "ISSUED"},
    ),
    "wrong taxi runway": Case(
        [Step(0, True, "{a} taxi to holding point runway 24"), Step(4, False, "holding point runway 30 {a}")],
        {},
        ("WRONG_VALUE",),
    ),
    "wrong bare taxi runway": Case(
        [Step(0, True, "{a} taxi to holding point runway 24"), Step(4, False, "runway three zero {a}")],
        {},
        ("WRONG_VALUE",),
    ),
    "correct taxi runway": Case(
        [Step(0, True, "{a} taxi to holding point runway 24"), Step(4, False, "holding point runway 24 {a}")], {}
    ),
    "split readback by another aircraft": Case(
        [DESCENT_EXCHANGE[0], Step(4, False, "descend FL80"), Step(5, False, "{b}")],
        {"DESCEND 80 FL": "DISPUTED"},
        ("WRONG_AIRCRAFT",),
    ),
    "split wrong readback": Case(
        [DESCENT_EXCHANGE[0], Step(4, False, "descend FL60"), Step(5, False, "{a}")],
        {"DESCEND 80 FL": "DISPUTED"},
        ("WRONG_VALUE",),
    ),
}


def get_item_statuses(clearance):
    """Return the status name of each item in `clearance`, by instruction code."""
    items = clearance.items if clearance else []
    return {item.instruction.code: ItemStatus.Name(item.status).removeprefix("ITEM_STATUS_") for item in items}


def get_alert_kinds(alerts, callsign):
    return tuple(
        AlertKind.Name(alert.kind).removeprefix("ALERT_KIND_") for alert in alerts if alert.callsign == callsign
    )


def send_cases(transcriber):
    """Send every step of CASES and return the events. Each case has separate flights and channels."""
    events = []
    for flight_number, case in enumerate(CASES.values(), FIRST_FLIGHT_NUMBER):
        start_time = datetime.now(UTC) - timedelta(seconds=100)
        for step in case.steps:
            text = step.text.format(
                a=f"Speedbird {flight_number}", b=f"Lufthansa {flight_number + FLIGHT_B_NUMBER_OFFSET}"
            )
            step_time = None if step.offset_seconds is None else start_time + timedelta(seconds=step.offset_seconds)
            channel = f"{step.channel}-{flight_number}"
            events.append(transcriber.understand(text, channel=channel, time=step_time, ptt=step.ptt))
    return events


def read_alerts(client, notices):
    """Return the alerts in `notices`, once the follow stage has processed every event sent so far."""
    last_id = client.understand("radio check", channel="end").id
    earlier_notices = takewhile(lambda notice: notice.event.id != last_id, notices)
    return [notice.alert for notice in earlier_notices if notice.HasField("alert")]


@pytest.fixture(scope="module")
def grpc_server(tmp_path_factory):
    address = reserve_address()
    with start_atcsense(tmp_path_factory.mktemp("follow"), "serve", listen=address).wait_until_ready() as process:
        process.address = address
        yield process


@pytest.fixture(scope="module")
def client(grpc_server):
    with Client(grpc_server.address) as client:
        yield client


@pytest.fixture(scope="module")
def kafka_server(broker, tmp_path_factory):
    topics = Topics(broker.address, "follow-cases")
    create_topics(topics.cluster, partition_count=1)
    address = reserve_address()
    with start_atcsense(
        tmp_path_factory.mktemp("follow"), "serve", listen=address, **topics.settings
    ).wait_until_ready() as process:
        process.address = address
        process.topics = topics
        yield process
    topics.publisher.close()


@pytest.fixture(scope="module", params=["Follower", "command", "gRPC", "Kafka"])
def case_results(request, engine, run_command):
    """Run CASES through one interface. Return a function from callsign to final clearance, and all alerts."""
    if request.param == "Follower":
        follower = Follower()
        updates = [update for event in send_cases(engine) for update in follower.follow(event)]
        return follower.clearance, [update.alert for update in updates]
    if request.param == "command":
        output = run_command("follow", "-", "--json", input="\n".join(map(to_json, send_cases(engine)))).stdout
        updates = [Parse(line, Update()) for line in output.splitlines()]
        clearances = {update.clearance.callsign: update.clearance for update in updates}
        return clearances.get, [update.alert for update in updates]
    if request.param == "gRPC":
        client = request.getfixturevalue("client")
        notices = client.subscribe()
        send_cases(client)
        return client.clearance, read_alerts(client, notices)
    server = request.getfixturevalue("kafka_server")
    with Client(server.address) as client:
        send_cases(client)
    wait_until(lambda: not server.topics.get_consumer_lag("events", "follow"))
    clearances = {clearance.callsign: clearance for clearance in server.topics.read_messages("clearances", Clearance)}
    return clearances.get, server.topics.read_messages("alerts", Alert)


@pytest.mark.parametrize(("flight_number", "case"), list(enumerate(CASES.values(), FIRST_FLIGHT_NUMBER)), ids=CASES)
def test_case_gives_the_expected_items_and_alerts(case_results, flight_number, case):
    get_clearance, alerts = case_results
    assert get_item_statuses(get_clearance(f"BAW{flight_number}")) == case.items_a
    assert get_item_statuses(get_clearance(f"DLH{flight_number + FLIGHT_B_NUMBER_OFFSET}")) == case.items_b
    assert get_alert_kinds(alerts, f"BAW{flight_number}") == case.alert_kinds


def test_server_stamps_untimed_text(client):
    start_time = time.time()
    assert start_time - 1 <= client.understand("AFR10 squawk 4521").start_time.seconds <= time.time()


def test_untimed_audio_keeps_timed_items(engine, client):
    transmission = Transmission(audio=read_pcm(INSTRUCTION_PATH))
    callsign = engine.process_audio(transmission).callsign.icao
    client.understand(f"{callsign} squawk 4521", time=datetime.now(UTC), ptt=True)
    client.process_audio(transmission)
    client.recognise(INSTRUCTION_PATH.read_bytes())
    wait_until(lambda: {"SQUAWK 4521", "DESCEND 120 FL"} <= get_item_statuses(client.clearance(callsign)).keys())


def test_old_recording_gives_alerts_but_no_current_clearance(client):
    notices = client.subscribe()
    start_time = datetime.now(UTC) - timedelta(days=3)
    event = client.understand("AFR11 runway 27 cleared to land", channel="old", time=start_time, ptt=True)
    client.understand(
        "cleared to land runway 25 AFR11", channel="old", time=start_time + timedelta(seconds=4), ptt=False
    )
    assert not event.HasField("clock_skew")
    assert get_alert_kinds(read_alerts(client, notices), "AFR11") == ("WRONG_VALUE",)
    assert client.clearance("AFR11") is None


def test_advance_publishes_the_end_of_expired_items(engine):
    follower = Follower()
    follower.follow(engine.understand("AFR12 squawk 4521 runway 27 cleared to land", time=NOON, ptt=True))
    updates_by_step = [follower.advance(NOON.timestamp() + seconds) for seconds in (500, 700, 800, 1900)]
    items = [[get_item_statuses(update.clearance) for update in updates] for updates in updates_by_step]
    assert items == [[], [{"SQUAWK 4521": "ISSUED"}], [], [{}]]
    assert follower.clearance("AFR12") is None


def test_events_with_time_uncertainty_are_not_paired_and_replace_no_newer_item(engine):
    follower = Follower()
    follower.follow(engine.understand("AFR13 descend FL80", time=NOON + timedelta(minutes=50), ptt=True))
    updates = []
    for seconds, text, ptt in [(0, "AFR13 descend FL240 squawk 4521", True), (4, "descend FL220 AFR13", False)]:
        event = engine.understand(text, time=NOON + timedelta(seconds=seconds), ptt=ptt)
        event.time_uncertainty.FromSeconds(SECONDS_PER_HOUR)
        updates += follower.follow(event)
    assert not any(update.HasField("alert") for update in updates)
    assert get_item_statuses(follower.clearance("AFR13")) == {"DESCEND 80 FL": "ISSUED", "SQUAWK 4521": "ISSUED"}


@pytest.mark.parametrize(
    ("skew_seconds", "callsign"), [(3 * SECONDS_PER_HOUR, "KLM31"), (-3 * SECONDS_PER_HOUR, "KLM32")]
)
def test_skewed_clock_is_reported_and_the_state_survives_it_and_a_restart(kafka_server, skew_seconds, callsign):
    channel = f"skewed-{callsign}"
    with Client(kafka_server.address) as client:
        notices = client.subscribe()
        client.understand(f"{callsign} squawk 4521", time=datetime.now(UTC) - timedelta(seconds=30), ptt=True)
        for text, ptt in [(f"{callsign} descend FL80", True), (f"descend FL60 {callsign}", False)]:
            event = client.understand(
                text, channel=channel, time=datetime.now(UTC) + timedelta(seconds=skew_seconds), ptt=ptt
            )
            assert event.clock_skew.ToSeconds() == pytest.approx(skew_seconds, abs=10)
            assert event.uncorrected
        assert get_alert_kinds(read_alerts(client, notices), callsign) == ("WRONG_VALUE",)
        clearance = client.clearance(callsign)
    level_statuses = {"DESCEND 80 FL": "DISPUTED"} if skew_seconds > 0 else {"DESCEND": "DOUBTFUL"}
    assert get_item_statuses(clearance) == level_statuses | {"SQUAWK 4521": "ISSUED"}
    assert read_metric(kafka_server, "skewed_events_total") == 2
    assert any("clock skew" in line and channel in line for line in kafka_server.log.read_text().splitlines())
    kafka_server.kill()
    kafka_server.start().wait_until_ready()
    with Client(kafka_server.address) as client:
        assert client.clearance(callsign) == clearance


@pytest.mark.parametrize(
    ("offset_seconds", "is_uncorrected"),
    [(0, False), (-200, False), (3 * SECONDS_PER_HOUR, True), (-3 * SECONDS_PER_HOUR, True)],
)
def test_event_is_uncorrected_if_no_track_covers_its_time(tracked_engine, offset_seconds, is_uncorrected):
    event_time = datetime.now(UTC) + timedelta(seconds=offset_seconds)
    event = tracked_engine.understand("Speedbird 41 descend FL80", time=event_time)
    assert event.uncorrected == is_uncorrected
    assert event.callsign.in_pool != is_uncorrected


@pytest.fixture(scope="module")
def tracked_engine():
    with Engine() as engine:
        start_time = int(time.time())
        engine.add_flights(
            Flight(callsign="BAW41", time={"seconds": start_time - age_seconds}) for age_seconds in (250, 0)
        )
        yield engine
