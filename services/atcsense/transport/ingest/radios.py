"""Starts and stops the threads that receive the site's radios, as the site file changes."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import NamedTuple
from urllib.parse import parse_qs

from atcsense.audio.files import RawFormat
from atcsense.core.name_pattern import FileNaming
from atcsense.core.network import parse_url
from atcsense.core.site import Channel, Radio, Site, is_url, normalise_channel_name
from atcsense.core.types import Seconds
from atcsense.errors import InputError
from atcsense.serving.telemetry import metrics
from atcsense.transport.ingest.airband import AirbandReceiver
from atcsense.transport.ingest.chunks import ChunkReader, ChunkSource
from atcsense.transport.ingest.files import FileWatcher
from atcsense.transport.ingest.http import receive_http_stream
from atcsense.transport.ingest.rtp import RtpReceiver
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.transport.ingest.udp import receive_udp_stream
from atcsense.transport.ingest.voter import Voter
from atcsense.transport.kafka.cluster import Cluster
from atcsense.transport.kafka.group import GroupMember

ThreadSpawner = Callable[[str, Callable[[], None]], threading.Thread]
"""Starts a thread with the given name and target, and returns it."""

_STOP_TIMEOUT_SECONDS = 3
_IDLE_POLL_INTERVAL_SECONDS = 0.02


class _RadioConfig(NamedTuple):
    """The settings of a channel whose change restarts its radio."""

    channel_name: str
    frequency: float | None
    radio_index: int
    radio: Radio
    file_names: FileNaming | None


class _KafkaSource(NamedTuple):
    subscription: str
    """`TOPIC?QUERY`, where the query may name a consumer group. Radios with one subscription share a consumer."""
    raw_format: RawFormat


class _StoppableThread(NamedTuple):
    stopped: threading.Event
    thread: threading.Thread


class _ActiveRadio(NamedTuple):
    writer: SpoolWriter
    source: _StoppableThread | _KafkaSource


class _ActiveVoter(NamedTuple):
    voter: Voter
    thread: _StoppableThread


class RadioManager:
    """Runs one thread for each radio, except that Kafka radios share one thread for each topic.

    `is_replicated` means that another process receives the same radios.
    """

    def __init__(
        self, spool: Spool, cluster: Cluster | None, spawn_thread: ThreadSpawner, is_replicated: bool = False
    ) -> None:
        self._is_replicated = is_replicated
        self._voters_by_channel: dict[str, _ActiveVoter] = {}
        self._spool = spool
        self._cluster = cluster
        self._spawn_thread = spawn_thread
        self._radios: dict[_RadioConfig, _ActiveRadio] = {}
        self._consumers_by_subscription: dict[str, _StoppableThread] = {}
        self._chunk_sources: dict[tuple[str, str], ChunkSource] = {}
        """The Kafka radios, by subscription and record key."""
        metrics.radio_age.add_source(self._get_radio_ages)
        metrics.receiver_age.add_source(self._get_receiver_ages)

    @property
    def has_unbound_ports(self) -> bool:
        """Whether any UDP radio has yet to bind its port."""
        return any(radio.writer.is_unbound for radio in list(self._radios.values()))

    def apply_site(self, site: Site) -> None:
        """Start and stop radios to match `site`. Unchanged radios keep running.

        Raises InputError, and changes nothing, if any radio's settings are invalid.
        """
        channels = {
            _RadioConfig(channel.name, channel.frequency, index, radio, channel.file_names): channel
            for channel in site.channels
            for index, radio in enumerate(channel.all_radios)
        }
        new_radios = []
        for config, channel in channels.items():
            if config not in self._radios:
                writer = SpoolWriter(channel, self._spool, config.radio_index)
                new_radios.append((config, writer, self._prepare_source(writer, channel, config.radio)))
        removed_radios = [self._radios.pop(config) for config in self._radios.keys() - channels.keys()]
        _stop_threads([radio.source for radio in removed_radios if isinstance(radio.source, _StoppableThread)])
        writers = {config: radio.writer for config, radio in self._radios.items()}
        self._update_voters(writers | {config: writer for config, writer, _ in new_radios})
        for config, writer, source in new_radios:
            if isinstance(source, _KafkaSource):
                self._radios[config] = _ActiveRadio(writer, source)
            else:
                thread = self._spawn_thread(config.channel_name, source)
                self._radios[config] = _ActiveRadio(writer, _StoppableThread(writer.stopped, thread))
        self._update_consumers()

    def close(self, timeout: Seconds = 0) -> None:
        """Stop all radios. A replica first waits up to `timeout` for each live radio's open transmission to end."""
        if self._is_replicated:
            self._stop_radios_when_idle(timeout)
        # The consumers stop first, so that their open transmissions are left for each partition's next reader.
        _stop_threads(list(self._consumers_by_subscription.values()))
        self._consumers_by_subscription.clear()
        self.apply_site(Site())

    def _stop_radios_when_idle(self, timeout: Seconds) -> None:
        """A truncated copy would reach recognition before the other replica's complete one."""
        deadline = time.monotonic() + timeout
        writers = [writer for voter, _ in self._voters_by_channel.values() for writer in voter.writers]
        while writers and time.monotonic() < deadline:
            for writer in writers:
                if writer.open_time == inf:
                    writer.stopped.set()
            writers = [writer for writer in writers if not writer.stopped.is_set()]
            time.sleep(_IDLE_POLL_INTERVAL_SECONDS)

    def _update_voters(self, writers: dict[_RadioConfig, SpoolWriter]) -> None:
        """Give a voter to each channel whose live transmissions can have copies, and stop the other voters."""
        configs_by_channel: dict[str, list[_RadioConfig]] = {}
        for config in sorted(writers, key=lambda config: config.radio_index):
            configs_by_channel.setdefault(config.channel_name, []).append(config)
        unused_voters = dict(self._voters_by_channel)
        for name, configs in configs_by_channel.items():
            live_writers = [writers[config] for config in configs if _is_live(config.radio)]
            voter = None
            if len(live_writers) > 1 or (live_writers and self._is_replicated):
                voter = (unused_voters.pop(name, None) or self._start_voter(name)).voter
                voter.writers = live_writers
            has_several_radios = len(configs) > 1
            # Files and Kafka records can arrive at any time, so their copies are dropped at recognition instead.
            has_unvoted_copies = has_several_radios and len(live_writers) < len(configs)
            for config in configs:
                writer = writers[config]
                writer.radio_name = f"{name}, radio {config.radio_index + 1}" if has_several_radios else name
                writer.deduplicate = self._is_replicated or has_unvoted_copies
                writer.submit_to_voter = voter.submit_transmission if voter else None
        _stop_threads([self._voters_by_channel.pop(name).thread for name in unused_voters])

    def _start_voter(self, channel_name: str) -> _ActiveVoter:
        voter = Voter(self._is_replicated)
        stopped = threading.Event()
        thread = self._spawn_thread(f"{channel_name} voter", partial(voter.run, stopped))
        self._voters_by_channel[channel_name] = _ActiveVoter(voter, _StoppableThread(stopped, thread))
        return self._voters_by_channel[channel_name]

    def _prepare_source(self, writer: SpoolWriter, channel: Channel, radio: Radio) -> Callable[[], None] | _KafkaSource:
        """Validate `radio`, and return its thread's target or its Kafka subscription. Nothing is started."""

        def build_error(requirement: str) -> InputError:
            return InputError(f"{channel.describe_radio(writer.radio_index)} needs {requirement}")

        raw_format = None
        if radio.encoding:
            if not radio.sample_rate:
                raise build_error("a `sample_rate` for its raw samples")
            raw_format = RawFormat(radio.encoding, radio.sample_rate)
        if not is_url(radio.source):
            return FileWatcher(writer, channel, radio.source, raw_format, radio.real_time).run
        url = parse_url(radio.source)
        match url.scheme, url.hostname, url.port:
            case "http" | "https", str(), _:
                return partial(receive_http_stream, writer, radio.source, raw_format)
            case "kafka", str(), None:
                if not (self._cluster and raw_format):
                    raise build_error("--kafka, and an `encoding` and a `sample_rate`")
                return _KafkaSource(f"{url.netloc}?{url.query}", raw_format)
            case "rtp", str(host), int(port):
                writer.is_unbound = True
                return partial(receive_udp_stream, writer, RtpReceiver(writer), host, port, radio.interface)
            case "airband", str(host), int(port):
                if not radio.sample_rate:
                    raise build_error("a `sample_rate`, which is 8000 or 16000 depending on the receiver's build")
                writer.is_unbound = True
                receiver = AirbandReceiver(writer, radio.sample_rate)
                return partial(receive_udp_stream, writer, receiver, host, port, radio.interface)
        raise build_error(
            "a path, an HTTP URL, rtp://ADDRESS:PORT, airband://ADDRESS:PORT or kafka://TOPIC as its source"
        )

    def _update_consumers(self) -> None:
        chunk_sources = {}
        for config, (writer, source) in self._radios.items():
            if isinstance(source, _KafkaSource):
                record_key = normalise_channel_name(config.channel_name)
                chunk_sources[source.subscription, record_key] = ChunkSource(writer, source.raw_format)
        self._chunk_sources = chunk_sources
        subscriptions = {subscription for subscription, _ in chunk_sources}
        consumers = self._consumers_by_subscription
        _stop_threads([consumers.pop(subscription) for subscription in consumers.keys() - subscriptions])
        for subscription in subscriptions - consumers.keys():
            consumers[subscription] = self._start_consumer(subscription)

    def _start_consumer(self, subscription: str) -> _StoppableThread:
        assert self._cluster  # checked in `_prepare_source`
        topic, _, query = subscription.partition("?")
        group = ".".join(["ingest", topic, *parse_qs(query).get("group", [])])
        member = GroupMember(self._cluster, topic, group, partial(self._open_chunk_reader, subscription))
        stopped = threading.Event()
        return _StoppableThread(stopped, self._spawn_thread(subscription, partial(member.run, stopped)))

    def _open_chunk_reader(self, subscription: str, metadata: str) -> ChunkReader:
        return ChunkReader(metadata, lambda key: self._chunk_sources.get((subscription, key)), self._spool)

    def _get_radio_ages(self) -> dict[str, float]:
        writers = [radio.writer for radio in list(self._radios.values())]
        writers.sort(key=lambda writer: writer.last_received_at)  # the channel's latest radio replaces the others
        return {writer.channel_name: time.monotonic() - writer.last_received_at for writer in writers}

    def _get_receiver_ages(self) -> dict[str, float]:
        writers = [radio.writer for radio in list(self._radios.values())]
        return {
            writer.radio_name: time.monotonic() - writer.last_received_at
            for writer in writers
            if writer.radio_name != writer.channel_name
        }


def _is_live(radio: Radio) -> bool:
    """Return whether the audio of `radio` is timestamped on arrival, and cannot be read again."""
    return is_url(radio.source) and parse_url(radio.source).scheme != "kafka"


def _stop_threads(threads: Sequence[_StoppableThread]) -> None:
    for stopped, _ in threads:
        stopped.set()
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    for _, thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
