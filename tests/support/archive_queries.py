"""Queries that tests make of a server's archive."""

import io

import soundfile

from atcsense.v1.archive_pb2 import SearchEventsRequest


def search_all(client, **filters):
    """Return the results of every page of a search, whose request has the fields `filters`."""
    request = SearchEventsRequest(**filters)
    results = []
    while True:
        page = client.search(request)
        results += page.results
        if not page.next_cursor:
            return results
        request.cursor = page.next_cursor


def assert_audio_is_archived(client, event):
    """Assert that the archive has decodable audio for `event`, which is as long as the event and is not silent."""
    samples, sample_rate = soundfile.read(io.BytesIO(client.get_audio(event.id)))
    assert abs(len(samples) / sample_rate - event.duration.ToTimedelta().total_seconds()) < 0.1
    assert abs(samples).max() > 0.01
