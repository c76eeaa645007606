"""The client's report of results that a server has not stored yet."""

import pytest

from atcsense import Client
from atcsense.core.settings import Settings
from atcsense.transport.rpc.server import Server
from atcsense.v1 import gateway_pb2 as pb
from atcsense.v1.transmission_pb2 import Transmission

EVENT = {"text": "wilco"}
AUDIO = bytes(16_000)
WARNING_TEXT = "only in the server's memory"
CALLS = {
    "recognise": lambda client: client.recognise(b"recording"),
    "process_audio": lambda client: client.process_audio(Transmission(audio=AUDIO)),
    "understand": lambda client: client.understand("wilco"),
    "add_flights": lambda client: client.add_flights(["BAW41"]),
}


class OutageServicer:
    """A gateway whose responses have `held` set while `is_kafka_down` is true."""

    is_kafka_down = False
    # The server requires an attribute for every RPC, including those that these tests do not call.
    listen = None
    list_flights = None
    get_clearance = None
    subscribe = None
    search_events = None
    get_audio = None

    def recognise(self, _request):
        return pb.RecogniseResponse(events=[EVENT], held=self.is_kafka_down)

    def hear(self, _request):
        return pb.HearResponse(event=EVENT, held=self.is_kafka_down)

    def understand(self, _request):
        return pb.UnderstandResponse(event=EVENT, held=self.is_kafka_down)

    def update_flights(self, _request):
        return pb.UpdateFlightsResponse(held=self.is_kafka_down)


@pytest.fixture
def servicer():
    return OutageServicer()


@pytest.fixture
def client(servicer):
    server = Server("gateway", servicer, Settings(listen="127.0.0.1:0"))
    with Client(server.start()) as client:
        yield client
    server.drain()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_only_held_responses_are_counted_and_logged(client, servicer, call, caplog):
    call(client)
    assert client.held_count == 0
    assert WARNING_TEXT not in caplog.text

    servicer.is_kafka_down = True
    call(client)
    assert client.held_count == 1
    assert WARNING_TEXT in caplog.text

    servicer.is_kafka_down = False
    call(client)
    assert client.held_count == 1


def test_held_events_are_returned_and_an_outage_logs_one_warning(client, servicer, caplog, monkeypatch):
    monkeypatch.setattr("atcsense.transport.rpc.client._HELD_WARNING_INTERVAL_SECONDS", 3600)
    servicer.is_kafka_down = True
    assert [client.understand("wilco").text for _ in range(3)] == ["wilco"] * 3
    assert client.held_count == 3
    assert caplog.text.count(WARNING_TEXT) == 1
