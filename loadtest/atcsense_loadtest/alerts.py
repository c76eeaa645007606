"""Measures readback alerts on whole recordings: the injected errors that are detected, and the false alerts."""

from collections import Counter
from pathlib import Path

from atcsense.audio.transmissions import Recording, find_transmissions
from atcsense.cli.terminal import track_progress
from atcsense.core.types import to_seconds
from atcsense.follow.follower import Follower
from atcsense.pipeline.engine import Engine
from atcsense.pipeline.input_manifest import ManifestRow, read_rows
from atcsense.v1.follow_pb2 import AlertKind


class _AlertRow(ManifestRow):
    alert: str = ""


def measure_alerts(engine: Engine, manifest: Path) -> dict[str, float]:
    """Return the counts of expected, detected and false alerts in the manifest's recordings.

    A row's `alert` is the `AlertKind` that its recording should raise once. Every other alert counts as false.
    Raises InputError if the manifest or a recording cannot be read.
    """
    rows = read_rows(manifest, _AlertRow, ["audio"])
    rows_by_path = {row.audio: row for row in rows if row.audio}
    expected_alerts = {row.audio: row.alert for row in rows if row.alert}
    detected_count = 0
    alert_count = 0
    speech_seconds = 0.0
    for path, row in track_progress(rows_by_path.items(), "Following recordings"):
        follower = Follower()
        counts_by_kind = Counter[str]()
        for transmission in find_transmissions(Recording(path, row.time)):
            event = engine.process_audio(transmission, row.build_context())
            if event.words:
                speech_seconds += to_seconds(event.duration)
            alerts = [update.alert for update in follower.follow(event) if update.HasField("alert")]
            counts_by_kind.update(AlertKind.Name(alert.kind).removeprefix("ALERT_KIND_") for alert in alerts)
        alert_count += counts_by_kind.total()
        if expected_alerts.get(path) in counts_by_kind:
            detected_count += 1
    false_alert_count = alert_count - detected_count
    return {
        "recordings": len(rows_by_path),
        "speech_minutes": round(speech_seconds / 60, 1),
        "planted": len(expected_alerts),
        "found": detected_count,
        "false_alerts": false_alert_count,
        "false_alerts_per_hour_of_speech": round(3600 * false_alert_count / max(speech_seconds, 1), 1),
    }
