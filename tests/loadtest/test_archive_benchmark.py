"""The archive's benchmark finds its generated events on both databases, and leaves nothing behind."""

import json

import psycopg
from typer.testing import CliRunner

from atcsense_loadtest.archive import search
from atcsense_loadtest.cli import commands
from support.recordings import write_manifest
from support.traffic import INSTRUCTION_PATH


def test_both_databases_give_the_same_results(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(search, "_QUERY_COUNT", 10)
    manifest = write_manifest(tmp_path / "manifest.jsonl", [{"audio": str(INSTRUCTION_PATH)}])
    arguments = ["archive", str(manifest), "--events", "1000", "--postgres", postgres]
    metrics = json.loads(CliRunner().invoke(commands, arguments, catch_exceptions=False).stdout)
    for name in ("callsign_and_hour_mean_results", "words_mean_results", "other_mean_results"):
        assert metrics["sqlite"]["1000_events"][name] == metrics["postgres"]["1000_events"][name]
        assert metrics["sqlite"]["1000_events"][name] > metrics["sqlite"]["100_events"][name] > 0
    with psycopg.connect(postgres) as connection:
        assert connection.execute("SELECT * FROM pg_tables WHERE tablename LIKE 'archive%'").fetchall() == []
