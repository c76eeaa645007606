"""Defines every metric. Recording a value does nothing until an exporter is started."""

from collections.abc import Callable, Iterator, Mapping

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, Histogram, Observation

_meter = metrics.get_meter("atcsense")
_DURATION_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600]
_REAL_TIME_FACTOR_BUCKETS = [0.001, 0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.147, 0.25, 0.5, 1, 3, 10]
_CONFIDENCE_BUCKETS = [tenths / 10 for tenths in range(1, 10)]


class Gauge:
    """An observable gauge with one label. Its sources are called at each export."""

    def __init__(self, name: str, unit: str, label: str, description: str) -> None:
        self._label = label
        self._sources: list[Callable[[], Mapping[str, float]]] = []
        _meter.create_observable_gauge(f"atcsense.{name}", [self._collect_observations], unit, description)

    def add_source(self, source: Callable[[], Mapping[str, float]]) -> None:
        """Register `source`, which returns a measurement for each value of the label."""
        self._sources.append(source)

    def _collect_observations(self, _: CallbackOptions) -> Iterator[Observation]:
        for source in self._sources:
            for label_value, measurement in source().items():
                yield Observation(measurement, {self._label: label_value})


def _create_histogram(name: str, unit: str, buckets: list[float], description: str) -> Histogram:
    return _meter.create_histogram(f"atcsense.{name}", unit, description, explicit_bucket_boundaries_advisory=buckets)


stage_duration = _create_histogram(
    "stage.duration", "s", _DURATION_BUCKETS, "Time in each stage, and in all stages (total)"
)
real_time_factor = _create_histogram(
    "real_time_factor", "", _REAL_TIME_FACTOR_BUCKETS, "Time in each stage divided by the audio's duration"
)
lag = _create_histogram(
    "lag", "s", _DURATION_BUCKETS, "Wall-clock time from the end of a followed transmission to its event"
)
confidence = _create_histogram("confidence", "", _CONFIDENCE_BUCKETS, "Mean word confidence of each event")
call_duration = _create_histogram(
    "call.duration", "s", _DURATION_BUCKETS, "Duration of each unary gRPC call, by method"
)

calls = _meter.create_counter("atcsense.calls", "", "gRPC calls and streams that have ended, by method and status")
events = _meter.create_counter("atcsense.events", "", "Transmissions processed: corrected, uncorrected or no_words")
skewed_events = _meter.create_counter("atcsense.skewed_events", "", "Events with clock skew, by direction")
dead_letters = _meter.create_counter("atcsense.dead_letters", "", "Records that could not be processed")
lost_audio = _meter.create_counter("atcsense.lost_audio", "s", "Audio lost in transit or over capacity, by channel")
lost_reports = _meter.create_counter("atcsense.lost_reports", "", "Flight reports dropped over capacity, by feed")
radio_failovers = _meter.create_counter(
    "atcsense.radio_failovers", "", "Transmissions that a standby radio supplied for a failed main radio, by channel"
)
duplicate_transmissions = _meter.create_counter(
    "atcsense.duplicate_transmissions", "", "Copies of a transmission that were dropped before recognition, by channel"
)

queue_depth = Gauge("queue.depth", "", "queue", "Items in each queue, and open streams")
kafka_lag = Gauge("kafka.lag", "", "topic", "Unprocessed records in this process's partitions")
follow_active = Gauge("follow.active", "", "topic", "1 on the follow replica that publishes, and 0 on a standby")
feed_age = Gauge("feed.age", "s", "feed", "Time since each surveillance feed was last available")
radio_age = Gauge("radio.age", "s", "channel", "Time since any radio of each channel last sent data")
receiver_age = Gauge("receiver.age", "s", "receiver", "Time since each of a channel's several radios last sent data")
