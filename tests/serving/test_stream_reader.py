"""The stream reader's silence timeout and backpressure, with an injected clock."""

import contextvars
import threading

import pytest

from atcsense.core.site import Site
from atcsense.errors import UnavailableError
from atcsense.serving.memory import MemoryBudget, Reservation
from atcsense.serving.silence_timer import SILENCE_TIMEOUT_SECONDS, SilenceTimer
from atcsense.serving.stream_reader import StreamReader
from atcsense.v1.gateway_pb2 import ListenConfig, ListenRequest
from atcsense.v1.transmission_pb2 import Transmission
from support.servers.processes import wait_until
from support.traffic import DEMO_PATH, INSTRUCTION_PATH, StreamFeeder, read_pcm

LISTEN_CONFIG = ListenConfig(format={"encoding": "ENCODING_S16LE", "sample_rate": 8000})


class FakeClock:
    """A clock that returns `now`, which the test sets."""

    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def stream_ended():
    event = threading.Event()
    yield event
    event.set()


def test_timeout_includes_the_duration_of_the_last_chunk(clock):
    timer = SilenceTimer(clock)
    timer.pause()
    timer.reset(2)
    timer.resume()
    clock.now = SILENCE_TIMEOUT_SECONDS + 1.9
    assert not timer.has_expired
    clock.now += 0.2
    assert timer.has_expired


def test_time_blocked_on_a_full_queue_does_not_count_as_silence(clock):
    timer = SilenceTimer(clock)
    clock.now = 1
    timer.pause()
    clock.now = 100
    assert not timer.has_expired
    timer.resume()
    assert timer.start_poll() == SILENCE_TIMEOUT_SECONDS - 1


def test_process_suspension_does_not_count_as_silence(clock):
    timer = SilenceTimer(clock)
    timer.start_poll()
    clock.now = 30
    timer.end_poll()
    assert not timer.has_expired
    timer.pause()
    assert not timer.was_silent(is_finished=False)


def test_silence_while_the_consumer_is_busy_is_detected_afterwards(clock):
    timer = SilenceTimer(clock)
    clock.now = 30
    assert timer.pause()
    assert timer.was_silent(is_finished=False)


def test_silence_closes_the_open_transmission_and_then_a_draining_stream(clock, stream_ended):
    draining = threading.Event()
    reader = StreamReader(LISTEN_CONFIG, Site(), draining, stream_ended, clock)
    feeder = StreamFeeder().send([ListenRequest(audio={"data": read_pcm(INSTRUCTION_PATH)[:40_000]})])
    reader.start(iter(feeder))
    (start_response,) = wait_until(lambda: [item for item in reader.poll_items() if item.HasField("speech_started")])
    clock.now = 60
    _, transmission, _ = reader.poll_items()
    assert transmission.id == start_response.speech_started.id
    draining.set()
    assert isinstance(reader.poll_items()[-1], UnavailableError)
    feeder.put(None)


def test_small_memory_budget_applies_backpressure_and_loses_nothing(clock, stream_ended):
    budget = MemoryBudget(1.5 * 2**20)

    def create_reader():
        Reservation(budget).__enter__()  # binds the reservation in the copied context only
        return StreamReader(LISTEN_CONFIG, Site(), threading.Event(), stream_ended, clock)

    reader = contextvars.copy_context().run(create_reader)
    reader.start(iter([ListenRequest(audio={"data": read_pcm(DEMO_PATH) + bytes(64_000)})]))
    items = []
    while None not in items:
        items += reader.poll_items()
        assert not any(isinstance(item, Exception) for item in items)
    assert sum(isinstance(item, Transmission) for item in items) == 7
    assert budget.used_bytes == 0
