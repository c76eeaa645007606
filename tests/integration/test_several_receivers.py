"""Several radios on a channel, coupled channels and `ingest` replicas, with RTP over loopback."""

import io
import time

import numpy as np
import pytest
import soundfile

from atcsense import Client
from atcsense.audio.fingerprint import Fingerprint
from atcsense.v1.follow_pb2 import ALERT_KIND_WRONG_VALUE, ITEM_STATUS_READ_BACK
from support.rtp_calls import (
    CLIMB,
    DESCENT,
    PACKETS_PER_SECOND,
    RIGHT_READBACK,
    TURN,
    WRONG_READBACK,
    RtpSender,
    add_noise,
    format_channel,
)
from support.servers.processes import ROOT, read_metric, reserve_port, start_atcsense, wait_until
from support.traffic import StreamCollector, get_codes

RADIO_COUNTS = dict.fromkeys(["standby", "failover", "dead", "different"], 2)
RADIO_COUNTS |= dict.fromkeys(["split north", "split south", "both north", "both south"], 1)


class Receivers:
    """One ingest process with the channels of RADIO_COUNTS, and a directory radio."""

    def __init__(self, directory, server):
        self.ports = {name: [reserve_port() for _ in range(count)] for name, count in RADIO_COUNTS.items()}
        self.recording_directory = directory / "recordings"
        self.recording_directory.mkdir()
        site_toml = '[[channels]]\nname = "stereo"\nradio = { source = "recordings" }\n'
        for name, ports in self.ports.items():
            site_toml += format_channel(name, ports)
            if name.endswith("north"):
                site_toml += f'coupled_with = ["{name.replace("north", "south")}"]\n'
        self.site_path = directory / "site.toml"
        self.site_path.write_text(site_toml)
        self.process = start_atcsense(
            directory, "ingest", site=self.site_path, server=server, spool=directory / "spool"
        )
        self.sender = RtpSender(self.process)


def get_notices(notices, field):
    return [getattr(notice, field) for notice in list(notices) if notice.HasField(field)]


def wait_for_events(notices, count):
    """Return the events once there are `count`, and the last has ended in real time, so that a reply can follow it."""
    wait_until(lambda: len(get_notices(notices, "event")) >= count)
    events = get_notices(notices, "event")
    end_milliseconds = events[-1].start_time.ToMilliseconds() + events[-1].duration.ToMilliseconds()
    wait_until(lambda: time.time() > end_milliseconds / 1000)
    return events


@pytest.fixture(scope="module")
def gateway_address():
    return f"127.0.0.1:{reserve_port()}"


@pytest.fixture(scope="module")
def receivers(tmp_path_factory, gateway_address):
    directory = tmp_path_factory.mktemp("receivers")
    receivers = Receivers(directory, gateway_address)
    receivers.gateway = start_atcsense(directory, "serve", listen=gateway_address, site=receivers.site_path)
    with receivers.process, receivers.gateway:
        receivers.gateway.wait_until_ready()
        receivers.process.wait_until_ready()
        yield receivers


@pytest.fixture
def client(receivers, gateway_address):
    with Client(gateway_address) as client:
        yield client


def test_main_and_standby_give_one_event_from_the_better_signal_and_one_alert(receivers, client):
    notices = StreamCollector(client.subscribe(["standby"]))
    main, standby = receivers.ports["standby"]
    recognised_count = read_metric(receivers.gateway, "atcsense_events_total")
    for count, (call, better, worse) in enumerate([(TURN, main, standby), (WRONG_READBACK, standby, main)], 1):
        samples = call.load_samples()
        receivers.sender.send_audio({better: samples, worse: add_noise(np.pad(samples, (160, 0)), 5)})
        event = wait_for_events(notices, count)[-1]
        archived_samples, _ = soundfile.read(io.BytesIO(client.get_audio(event.id)), dtype="float32")
        archived_snr = Fingerprint.compute(archived_samples).snr_decibels
        clean_snr = Fingerprint.compute(samples).snr_decibels
        noisy_snr = Fingerprint.compute(add_noise(samples, 5)).snr_decibels
        assert abs(archived_snr - clean_snr) < abs(archived_snr - noisy_snr)
    assert [get_codes(event) for event in get_notices(notices, "event")] == [TURN.codes, WRONG_READBACK.codes]
    assert [alert.kind for alert in get_notices(notices, "alert")] == [ALERT_KIND_WRONG_VALUE]
    assert read_metric(receivers.gateway, "atcsense_events_total") == recognised_count + 2
    assert read_metric(receivers.process, 'atcsense_duplicate_transmissions_total "standby"') == 2
    assert read_metric(receivers.process, 'atcsense_radio_failovers_total "standby"') == 0


def test_main_that_stops_in_a_call_gives_one_event_from_the_standby(receivers, client):
    notices = StreamCollector(client.subscribe(["failover"]))
    main, standby = receivers.ports["failover"]
    main_packets = receivers.sender.build_packets(TURN.load_samples())[: 2 * PACKETS_PER_SECOND]
    standby_packets = receivers.sender.build_packets(add_noise(TURN.load_samples(), 20))
    receivers.sender.send_packets({main: main_packets, standby: standby_packets})
    wait_until(lambda: read_metric(receivers.process, 'atcsense_radio_failovers_total "failover"') == 1)
    (event,) = wait_for_events(notices, 1)
    assert get_codes(event) == TURN.codes
    assert not event.HasField("lost_audio")
    assert "failover to radio 2" in receivers.process.log.read_text()


def test_dead_standby_does_not_block_the_main_radio(receivers, client):
    notices = StreamCollector(client.subscribe(["dead"]))
    receivers.sender.send_audio({receivers.ports["dead"][0]: DESCENT.load_samples()})
    assert [get_codes(event) for event in wait_for_events(notices, 1)] == [DESCENT.codes]
    standby_age = read_metric(receivers.process, 'atcsense_receiver_age_seconds dead, 2"')
    assert standby_age > read_metric(receivers.process, 'atcsense_radio_age_seconds "dead"')


def test_different_simultaneous_calls_stay_two_events(receivers, client):
    notices = StreamCollector(client.subscribe(["different"]))
    main, standby = receivers.ports["different"]
    receivers.sender.send_audio({main: DESCENT.load_samples(), standby: TURN.load_samples()})
    assert sorted(map(get_codes, wait_for_events(notices, 2))) == [DESCENT.codes, TURN.codes]


def test_stereo_file_of_two_receivers_gives_one_event_and_one_alert(receivers, client):
    notices = StreamCollector(client.subscribe(["stereo"]))
    samples, _ = soundfile.read(ROOT / "tests" / "data" / "same_call_20ms_apart.wav", dtype="float32")
    readback = np.pad(WRONG_READBACK.load_samples(), 4000)
    stereo_readback = np.stack([readback, np.roll(readback, 160)], axis=1)
    soundfile.write(receivers.recording_directory / "calls.wav", np.concatenate([samples, stereo_readback]), 8000)
    wait_until(lambda: get_notices(notices, "alert") and not read_metric(receivers.process, 'queue_depth "spool"'))
    assert [get_codes(event) for event in get_notices(notices, "event")] == [TURN.codes, WRONG_READBACK.codes]
    assert [alert.kind for alert in get_notices(notices, "alert")] == [ALERT_KIND_WRONG_VALUE]


@pytest.mark.parametrize(
    ("instruction_channels", "readback_channels"),
    [(["split north"], ["split south"]), (["both north", "both south"], ["both south", "both north"])],
    ids=["split", "both on both"],
)
def test_coupled_channels_have_one_exchange(receivers, client, instruction_channels, readback_channels):
    notices = StreamCollector(client.subscribe([*instruction_channels, *readback_channels]))
    event_count = 0
    for exchange in [(CLIMB, RIGHT_READBACK), (TURN, WRONG_READBACK)]:
        for call, channels in zip(exchange, [instruction_channels, readback_channels], strict=True):
            receivers.sender.send_audio({receivers.ports[name][0]: call.load_samples() for name in channels})
            event_count += len(channels)
            wait_for_events(notices, event_count)
    assert [item.status for item in client.clearance("CES5234").items] == [ITEM_STATUS_READ_BACK]
    (alert,) = wait_until(lambda: get_notices(notices, "alert"))
    assert (alert.kind, alert.readback.code) == (ALERT_KIND_WRONG_VALUE, "HEADING 250 LEFT")
