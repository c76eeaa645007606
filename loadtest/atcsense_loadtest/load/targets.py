"""The destinations of load test traffic: a server's gRPC streams, or Kafka."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Protocol

from google.protobuf.message import DecodeError
from kafka import TopicPartition

from atcsense.audio.live_segmenter import LiveSegmenter
from atcsense.core.retry import retry_transient_errors
from atcsense.core.types import to_seconds
from atcsense.transport.kafka import topics
from atcsense.transport.kafka.cluster import Cluster, get_partitions, run_consumer_loop
from atcsense.transport.kafka.publisher import Publisher
from atcsense.transport.kafka.worker import ALWAYS_ANSWER_HEADER
from atcsense.transport.rpc.client import Client
from atcsense.v1.event_pb2 import Event
from atcsense.v1.transmission_pb2 import Transmission
from atcsense_loadtest.load.player import Player, TransmissionRecord
from atcsense_loadtest.load.traffic import AUDIO_FORMAT

_RESPONSE_POLL_INTERVAL_SECONDS = 0.1
_CONSUMER_POLL_TIMEOUT_MS = 500


class Target(Protocol):
    """A system under test."""

    def play_schedule(self, player: Player) -> None:
        """Send the player's traffic, and return once every transmission has a response or the player is stopped.

        Raises AtcsenseError if the target rejects the traffic or is unavailable.
        """


class ServerTarget:
    """Sends each frequency to a server as one `Listen` stream."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # An empty request, so that a wrong address or token raises one error before any traffic is sent.
        client.process_text("", Transmission(unfollowed=True))

    def play_schedule(self, player: Player) -> None:
        """Stream the player's audio, and record the server's responses."""
        responses = self._client.listen(
            player.stream_chunks(),
            AUDIO_FORMAT,
            source=player.name,
            start_time=player.start_time,
            extra=player.schedule.context,
            with_repeats=True,
        )
        for response in responses:
            if response.HasField("speech_started"):
                speech_started = response.speech_started
                start_time = to_seconds(speech_started.offset)
                player.transmissions.setdefault(speech_started.id, TransmissionRecord(start_time))
            elif response.HasField("speech_ended"):
                speech_ended = response.speech_ended
                player.transmissions[speech_ended.id].close_time = player.chunk_times[speech_ended.chunk]
            elif response.HasField("event") or response.HasField("no_words"):
                player.record_response(response.event.id or response.no_words.id, response.event.text)


class KafkaTarget:
    """Segments the audio locally, as ingest does, and consumes the events topic from its current end."""

    def __init__(self, cluster: Cluster, is_followed: bool, stopped: threading.Event) -> None:
        self._cluster = cluster
        self._publisher = Publisher(cluster)
        self._is_followed = is_followed
        self._players_by_name: dict[str, Player] = {}
        with cluster.open_consumer() as consumer:
            partitions = get_partitions(consumer, cluster.qualify_name(topics.EVENTS))
            self._next_offsets: dict[TopicPartition, int] = consumer.end_offsets(partitions)
        consume_events = partial(self._consume_events, stopped)
        threading.Thread(target=run_consumer_loop, args=[consume_events, stopped], daemon=True).start()

    def play_schedule(self, player: Player) -> None:
        """Publish the player's transmissions, and wait for their events."""
        self._players_by_name[player.name] = player
        metadata = Transmission(source=player.name, start_time=player.start_time, unfollowed=not self._is_followed)
        segmenter = LiveSegmenter(metadata, AUDIO_FORMAT)
        futures = []
        with ThreadPoolExecutor(1) as executor:  # so that a slow broker does not delay the schedule
            for chunk in player.stream_chunks():
                for transmission in segmenter.push(chunk):
                    player.transmissions[transmission.id] = TransmissionRecord(
                        start_time=to_seconds(transmission.offset), close_time=player.chunk_times[-1]
                    )
                    send_transmission = partial(self._publisher.send_transmission, transmission, ALWAYS_ANSWER_HEADER)
                    futures.append(executor.submit(retry_transient_errors, send_transmission, player.stopped))
        for future in futures:
            future.result()  # raises if the broker rejected a record, so that the lost call is reported with its cause
        while not all(record.response_count for record in player.transmissions.values()):
            if player.stopped.wait(_RESPONSE_POLL_INTERVAL_SECONDS):
                return

    def _consume_events(self, stopped: threading.Event) -> None:
        with self._cluster.open_consumer() as consumer:
            consumer.assign(list(self._next_offsets))
            for partition, offset in self._next_offsets.items():
                consumer.seek(partition, offset)
            while not stopped.is_set():
                for partition, records in consumer.poll(_CONSUMER_POLL_TIMEOUT_MS).items():
                    self._record_responses([record.value for record in records])
                    self._next_offsets[partition] = records[-1].offset + 1

    def _record_responses(self, serialised_events: Sequence[bytes | None]) -> None:
        for serialised_event in serialised_events:
            with suppress(DecodeError):
                event = Event.FromString(serialised_event or b"")
                player = self._players_by_name.get(event.source)
                if player and event.id in player.transmissions:
                    player.record_response(event.id, event.text)
