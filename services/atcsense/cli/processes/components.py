"""Builds the components of one process. A stage is remote if the settings give its address, and otherwise local."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from atcsense.audio.features import SAMPLE_RATE
from atcsense.bundle.locate import open_bundle
from atcsense.bundle.manifest import Bundle
from atcsense.bundle.runner import RunnerFactory
from atcsense.cli.processes.archive import open_archive
from atcsense.cli.processes.lifecycle import Lifecycle
from atcsense.core.site import Feed, Site
from atcsense.errors import UnavailableError
from atcsense.flights.surveillance import Surveillance
from atcsense.pipeline.factory import build_pipeline, load_recogniser
from atcsense.recognition.front_end import FrontEnd
from atcsense.recognition.protocol import FeatureStage, RecognitionStage
from atcsense.serving.archive_reader import ArchiveReader, MissingArchive
from atcsense.serving.archived_flights import ArchivedSurveillance
from atcsense.serving.archived_follow import ArchivedFollowStage
from atcsense.serving.concurrency import ConcurrencyLimiter, get_usable_core_count
from atcsense.serving.correction_service import CorrectionStage, LocalCorrectionStage
from atcsense.serving.delivery_queue import DeliveryQueue, WriteThroughQueue
from atcsense.serving.follow_service import EventWithAudio, FollowStage, LocalFollowStage
from atcsense.serving.instrumented_pipeline import InstrumentedPipeline
from atcsense.serving.isolation import PROBE_TEXT
from atcsense.serving.journal import Journal
from atcsense.serving.site_watcher import SiteWatcher
from atcsense.serving.telemetry.stages import instrument_stage
from atcsense.serving.telemetry.traces import Headers, start_span
from atcsense.transport.kafka.archive_consumer import ArchiveConsumer
from atcsense.transport.kafka.cluster import Cluster
from atcsense.transport.kafka.event_consumer import EventConsumer
from atcsense.transport.kafka.flight_consumer import FlightConsumer
from atcsense.transport.kafka.publisher import Publisher
from atcsense.transport.rpc import stage_clients
from atcsense.transport.rpc.connection import Connection
from atcsense.understanding.understander import Understander, UnderstandingStage
from atcsense.v1.flight_pb2 import Context
from atcsense.v1.recognition_pb2 import Word

if TYPE_CHECKING:
    from atcsense.archive.store import Archive

_TRITON_CONCURRENCY_PER_CORE = 4  # a recognition call then spends most of its time waiting for Triton


class ProcessComponents:
    """Creates each component on first use, and registers it with `lifecycle` for shutdown.

    `served_stage` is the stage that this process serves. It is local even if the settings give its address.
    """

    def __init__(self, lifecycle: Lifecycle, served_stage: str = "") -> None:
        self._lifecycle = lifecycle
        self._settings = lifecycle.settings
        self._served_stage = served_stage
        self._caught_up_events: list[threading.Event] = []

    def wait_for_restored_state(self) -> bool:
        """Block until the stages have restored their state from Kafka. Return False if shutdown begins first."""
        return all(map(self._lifecycle.wait_for_event, self._caught_up_events))

    @cached_property
    def site_watcher(self) -> SiteWatcher:
        """The running watcher of the site file."""
        site_watcher = SiteWatcher(self._settings.site, self._settings.flights)
        self._lifecycle.start_background_task("site", site_watcher.watch)
        return site_watcher

    @cached_property
    def bundle(self) -> Bundle:
        """The model bundle."""
        return open_bundle(self._settings.model)

    @cached_property
    def cluster(self) -> Cluster:
        """The Kafka cluster."""
        return Cluster(self._settings)

    @cached_property
    def publisher(self) -> Publisher:
        """The Kafka publisher."""
        publisher = Publisher(self.cluster)
        self._lifecycle.add_exit_callback(publisher.close)
        return publisher

    @cached_property
    def embedded_archive(self) -> Archive | None:
        """The archive of a gateway that follows its own events. With Kafka, the archive is a separate service."""
        settings = self._settings
        if self._served_stage != "gateway" or settings.kafka or settings.follow or not settings.archive_days:
            return None
        return open_archive(self._lifecycle, is_exclusive=True)

    @cached_property
    def archive_reader(self) -> ArchiveReader:
        """The archive that answers the gateway's queries."""
        if self.embedded_archive:
            return self.embedded_archive
        connection = self._connect_to_stage("archive")
        return stage_clients.RemoteArchive(connection) if connection else MissingArchive()

    @property
    def archives_audio(self) -> bool:
        """Whether an archive stores the audio of the gateway's calls."""
        has_archive = bool(self.embedded_archive or (self._settings.kafka and self._settings.archive))
        return has_archive and self._settings.archive_audio

    def start_archive_consumer(self) -> Archive:
        """Open the archive, start copying the Kafka topics to it, and return it."""
        archive = open_archive(self._lifecycle, is_exclusive=False)
        consumer = ArchiveConsumer(self.cluster, archive, self.site_watcher, self._settings.archive_audio)
        self._lifecycle.start_background_task("archive", consumer.run)
        return archive

    @cached_property
    def features(self) -> FeatureStage:
        """The feature extraction stage."""
        if connection := self._connect_to_stage("features", self.bundle.label):
            return stage_clients.RemoteFeatureStage(connection)
        return FrontEnd(self.bundle)

    @cached_property
    def recognition(self) -> RecognitionStage:
        """The recognition stage. A local one is warmed up, and has a concurrency limit."""
        if connection := self._connect_to_stage("recognition", self.bundle.label):
            return stage_clients.RemoteRecognitionStage(connection)
        recogniser = load_recogniser(self.bundle, self._create_runner_factory)
        with suppress(UnavailableError):  # Triton may start later
            recogniser.warm_up()
            probe_recognition(FrontEnd(self.bundle), recogniser)
        concurrency_per_core = _TRITON_CONCURRENCY_PER_CORE if self._settings.triton else 1
        return ConcurrencyLimiter(recogniser, self._settings.threads or concurrency_per_core * get_usable_core_count())

    @cached_property
    def understanding(self) -> UnderstandingStage:
        """The understanding stage. A local one is warmed up."""
        if connection := self._connect_to_stage("understanding", self.bundle.label):
            return stage_clients.RemoteUnderstandingStage(connection)
        runner_factory = self._create_runner_factory(self.bundle)
        understander = Understander.load(self.bundle, runner_factory, self._settings.min_confidence)
        with suppress(UnavailableError):  # Triton may start later
            probe_understanding(understander)  # loads the phraseology tables
        return understander

    @cached_property
    def correction(self) -> CorrectionStage:
        """The correction stage. With Kafka, a local one shares its flight pool with the other replicas."""
        # Events do not wait for correction, so failed calls are not retried.
        if connection := self._connect_to_stage("correction", enable_retries=False):
            return stage_clients.RemoteCorrectionStage(connection)
        surveillance = ArchivedSurveillance(self.embedded_archive) if self.embedded_archive else Surveillance()
        self._lifecycle.add_exit_callback(surveillance.close)
        flight_queue = None
        if self._settings.kafka:
            flight_queue = self._create_delivery_queue("flights", self.publisher.publish_flights)
        stage = LocalCorrectionStage(surveillance, flight_queue, self._select_local_feeds)
        self.site_watcher.add_listener(stage.use_site)
        if isinstance(surveillance, ArchivedSurveillance):
            surveillance.restore()
        if self._settings.kafka:
            self._start_consumer("flights", FlightConsumer(self.cluster, surveillance))
        return stage

    @cached_property
    def follow(self) -> FollowStage:
        """The follow stage. With Kafka, a local one consumes the events topic."""
        if connection := self._connect_to_stage("follow"):
            return stage_clients.RemoteFollowStage(connection)
        stage: LocalFollowStage
        if self.embedded_archive:
            stage = ArchivedFollowStage(self.embedded_archive)
        else:
            stage = LocalFollowStage(Journal(is_rebuilt=bool(self._settings.kafka)))
        self.site_watcher.add_listener(stage.use_site)
        if self._settings.kafka:
            self._start_consumer("events", EventConsumer(self.cluster, stage, self.publisher))
        else:
            self._lifecycle.start_background_task("clock", stage.run_clock_loop)
        return stage

    @cached_property
    def pipeline(self) -> InstrumentedPipeline:
        """The pipeline from a transmission to an event, with metrics and traces."""
        pipeline = build_pipeline(
            self.bundle,
            features=self.features,
            understanding=self.understanding,
            correction=self.correction,
            wrap_stage=instrument_stage,
        )
        return InstrumentedPipeline(pipeline, self.recognition, self.site_watcher)

    @cached_property
    def event_queue(self) -> DeliveryQueue[EventWithAudio]:
        """The queue that delivers events to Kafka if it is configured, and otherwise to the follow stage."""
        follow_stage = self.follow
        if isinstance(follow_stage, ArchivedFollowStage):
            queue = WriteThroughQueue("events", follow_stage.store_events)
            self._lifecycle.add_exit_callback(queue.close)
            return queue

        def send_to_follow_stage(messages: Sequence[tuple[EventWithAudio, Headers]]) -> None:
            _, trace_headers = messages[0]
            with start_span("deliver", trace_headers):
                follow_stage.follow([item.event for item, _ in messages])

        deliver = self.publisher.publish_events if self._settings.kafka else send_to_follow_stage
        return self._create_delivery_queue("events", deliver)

    def _create_delivery_queue[Item](
        self, name: str, deliver: Callable[[Sequence[tuple[Item, Headers]]], None]
    ) -> DeliveryQueue[Item]:
        queue = DeliveryQueue(name, deliver)
        self._lifecycle.add_exit_callback(queue.close)
        return queue

    def _select_local_feeds(self, site: Site) -> list[Feed]:
        """Return the feeds that this process connects to. Exactly one process must read each feed.

        Kafka or a radio implies an ingest process, which reads the feeds of the site file.
        """
        connects_to_site_feeds = self._settings.dial_feeds
        if connects_to_site_feeds is None:
            connects_to_site_feeds = not (self._settings.kafka or any(channel.all_radios for channel in site.channels))
        return [feed for feed in site.feeds if connects_to_site_feeds or feed.source in self._settings.flights]

    def _connect_to_stage(
        self, stage_name: str, bundle_label: str | None = None, enable_retries: bool = True
    ) -> Connection | None:
        """Return a connection to the stage, or None if it runs in this process."""
        address = getattr(self._settings, stage_name)
        if not address or stage_name == self._served_stage:
            return None
        return Connection(stage_name, address, self._lifecycle.credentials, bundle_label, enable_retries)

    def _create_runner_factory(self, bundle: Bundle) -> RunnerFactory:
        if not self._settings.triton:
            return bundle.create_runner_factory()
        from atcsense.transport.triton.runner import create_triton_runner_factory, get_triton_credentials

        return create_triton_runner_factory(bundle, self._settings.triton, get_triton_credentials(self._settings))

    def _start_consumer(self, name: str, consumer: FlightConsumer | EventConsumer) -> None:
        self._lifecycle.start_background_task(name, consumer.run)
        self._caught_up_events.append(consumer.caught_up)


def probe_recognition(features: FeatureStage, recognition: RecognitionStage) -> None:
    """Recognise one second of silence. Raises the error of the stage that fails."""
    recognition.recognise(features.extract(np.zeros(SAMPLE_RATE, np.float32)), Context())


def probe_understanding(understanding: UnderstandingStage) -> None:
    """Understand a known valid instruction. Raises the stage's error if it fails."""
    understanding.understand([Word(text=word) for word in PROBE_TEXT.split()])
