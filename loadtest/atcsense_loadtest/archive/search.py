"""Measures searches and a restart's reads, on an archive of a tenth of the full size and then of the full size."""

import time
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from atcsense.archive.store import Archive
from atcsense.phraseology.text import join_words
from atcsense.v1.archive_pb2 import SearchEventsRequest
from atcsense.v1.event_pb2 import Event
from atcsense.v1.follow_pb2 import ALERT_KIND_WRONG_VALUE
from atcsense_loadtest.archive.bulk_load import copy_first_period, write_first_period
from atcsense_loadtest.archive.traffic import EVENT_INTERVAL_SECONDS, START_TIME, generate_events, generate_instruction

_PERIOD_COUNT = 100
_QUERY_COUNT = 100
_MAX_PHRASE_WORDS = 5
_SECONDS_PER_HOUR = 3600


def measure_search(location: str, event_count: int) -> dict[str, dict[str, float]]:
    """Fill the new archive at `location`, and return the metrics by event count."""
    events = generate_events(event_count // _PERIOD_COUNT)
    metrics = {}
    with Archive.open(location) as archive:
        write_first_period(archive, events)
        for periods in (range(1, _PERIOD_COUNT // 10), range(_PERIOD_COUNT // 10, _PERIOD_COUNT)):
            copy_first_period(archive, len(events), periods)
            metrics[f"{periods.stop * len(events)}_events"] = measure_queries(location, events, periods.stop)
    return metrics


def measure_queries(location: str, events: Sequence[Event], period_count: int) -> dict[str, float]:
    """Return the time to open the archive and read its journal and flights, and the latency of each type of search."""
    start_time = time.perf_counter()
    with Archive.open(location) as archive:
        for record in archive.iter_journal():
            Event.FromString(record.content)
        list(archive.iter_flights(START_TIME))
        metrics = {"restart_seconds": round(time.perf_counter() - start_time, 2)}
        requests_by_type = {
            "callsign_and_hour": _generate_callsign_requests(events, period_count),
            "words": _generate_word_requests(events),
            "other": _generate_other_requests(events),
        }
        for search_type, requests in requests_by_type.items():
            milliseconds = []
            result_count = 0
            for request in requests:
                start_time = time.perf_counter()
                result_count += len(archive.search(request).results)
                milliseconds.append(1000 * (time.perf_counter() - start_time))
            for percentile in (50, 95):
                metrics[f"{search_type}_p{percentile}_ms"] = round(float(np.percentile(milliseconds, percentile)), 1)
            metrics[f"{search_type}_mean_results"] = round(result_count / len(milliseconds), 1)
    return metrics


def _generate_callsign_requests(events: Sequence[Event], period_count: int) -> Iterator[SearchEventsRequest]:
    random = Random(1)
    for event in random.choices(events[::2], k=_QUERY_COUNT):  # the controllers' calls
        period_start = random.randrange(period_count) * len(events) * EVENT_INTERVAL_SECONDS
        hour = int(event.start_time.seconds + period_start) // _SECONDS_PER_HOUR
        request = SearchEventsRequest(callsign=event.callsign.icao)
        request.start_time.FromSeconds(hour * _SECONDS_PER_HOUR)
        request.end_time.FromSeconds((hour + 1) * _SECONDS_PER_HOUR)
        yield request


def _generate_word_requests(events: Sequence[Event]) -> Iterator[SearchEventsRequest]:
    """Yield searches of the whole archive: half for spoken words, half for typed instructions, which may not occur."""
    random = Random(2)
    for event in random.choices(events, k=_QUERY_COUNT // 2):
        start = random.randrange(len(event.words))
        words = event.words[start : start + random.randint(1, _MAX_PHRASE_WORDS)]
        yield SearchEventsRequest(words=join_words(word.text for word in words), newest_first=True)
        _, text = generate_instruction(random, is_mandarin=random.random() < 0.25)
        yield SearchEventsRequest(words=text)


def _generate_other_requests(events: Sequence[Event]) -> Iterator[SearchEventsRequest]:
    random = Random(3)
    for event in random.choices(events[::2], k=_QUERY_COUNT // 5):
        yield SearchEventsRequest(newest_first=True)
        yield SearchEventsRequest(callsign=event.callsign.icao)
        yield SearchEventsRequest(channels=[event.channel], role=event.role)
        yield SearchEventsRequest(channels=[event.channel], intents=[event.instructions[0].intent])
        yield SearchEventsRequest(alert_kinds=[ALERT_KIND_WRONG_VALUE], newest_first=True)
