"""Logs, traces and metrics. None of them contains audio, transcripts or secrets."""
