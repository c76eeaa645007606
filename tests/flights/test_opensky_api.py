"""Quota pacing and OAuth2 for OpenSky's live API, against a loopback server."""

import gzip
import logging
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atcsense import InputError
from atcsense.core.site import Feed
from atcsense.flights.oauth2 import create_auth
from atcsense.flights.quota import QuotaPacer
from atcsense.flights.surveillance import Surveillance
from support.servers.opensky_server import CLIENT_ID, CLIENT_SECRET, TOKEN_PREFIX, OpenSkyServer
from support.servers.processes import wait_until

DAY_SECONDS = 86_400


@pytest.fixture
def credentials(monkeypatch):
    monkeypatch.setenv("OPENSKY_CLIENT_ID", CLIENT_ID)
    monkeypatch.setenv("OPENSKY_CLIENT_SECRET", CLIENT_SECRET)


def poll_feed(server, **feed_options):
    return closing(Surveillance(feeds=[Feed(source=server.url, poll_seconds=0.05, **feed_options)]))


@given(st.sampled_from([400, 4000]), st.integers(1, 4), st.integers(1, DAY_SECONDS))
def test_paced_polls_never_exhaust_the_quota_at_any_refill_time(daily_credits, poll_cost, refill_time):
    pacer = QuotaPacer()
    remaining_credits = daily_credits
    now = 0
    while now < 2 * DAY_SECONDS:
        if now >= refill_time - 1e-6:
            remaining_credits = daily_credits
            refill_time += DAY_SECONDS
        remaining_credits -= poll_cost
        assert remaining_credits >= 0
        pacer.record_response(remaining_credits, now)
        assert pacer.interval <= 1.05 * DAY_SECONDS * poll_cost / daily_credits
        now += pacer.interval


def test_polls_are_paced_and_an_old_snapshot_marks_the_pool_incomplete(monkeypatch, caplog):
    monkeypatch.setattr("atcsense.flights.polling._SNAPSHOT_VALID_SECONDS", 0)
    monkeypatch.setattr("atcsense.flights.polling.HEARTBEAT_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr("atcsense.flights.live.HEARTBEAT_INTERVAL_SECONDS", 0.05)
    monkeypatch.setattr("atcsense.flights.uptime.GRACE_SECONDS", 1)
    with OpenSkyServer(credits=400) as server, poll_feed(server) as surveillance:
        wait_until(surveillance.get_flights)
        wait_until(lambda: surveillance.is_incomplete(None))
        assert [flight.callsign for flight in surveillance.get_flights()] == ["DLH4A"]
    assert server.snapshot_count == 1
    assert "399 API credits allow one poll every 216 s" in caplog.text


def test_invalid_snapshot_is_not_retried_faster_than_the_quota_allows(caplog):
    with OpenSkyServer(credits=400) as server:
        server.snapshot = {"states": 1}
        with poll_feed(server):
            wait_until(lambda: "retrying" in caplog.text)
    assert float(caplog.text.rpartition("retrying in ")[2].split()[0]) > 120


def test_last_credit_is_followed_by_the_delay_in_the_retry_header(caplog):
    with OpenSkyServer(credits=1) as server, poll_feed(server) as surveillance:
        wait_until(lambda: "HTTP 429; retrying in 7000 s" in caplog.text)
        assert len(surveillance.get_flights()) == 1


def test_another_services_rate_limit_header_is_not_read_as_a_daily_quota():
    with OpenSkyServer(credits=6000) as server:
        server.snapshot = gzip.compress(b'{"ac": null}')
        with poll_feed(server) as surveillance:
            wait_until(lambda: server.snapshot_count > 10)
            assert (surveillance.get_flights(), surveillance.is_incomplete(None)) == ([], False)


def test_token_is_reused_until_it_is_rejected_or_expires(credentials, caplog):
    caplog.set_level(logging.DEBUG)
    with OpenSkyServer(requires_token=True) as server, poll_feed(server, token_url=server.token_url) as surveillance:
        wait_until(lambda: server.snapshot_count > 2)
        assert (server.token_count, len(surveillance.get_flights())) == (1, 1)
        server.token_lifetime = 1
        server.valid_token = None
        wait_until(lambda: server.token_count > 3)
    assert "retrying" not in caplog.text
    assert "hunter2" not in caplog.text
    assert TOKEN_PREFIX not in caplog.text


@pytest.mark.parametrize(
    ("token_response", "expected_message"),
    [
        ((401, {"error": CLIENT_SECRET}), "HTTP 401 from the token endpoint; check `token_url`, OPENSKY_CLIENT_ID"),
        ((307, {}, {"Location": "/other"}), "HTTP 307 from the token endpoint"),
        ((200, {"access_token": f"{CLIENT_SECRET}\n"}), "no valid `access_token`"),
    ],
)
def test_failed_token_request_is_retried_and_leaks_no_secret(credentials, caplog, token_response, expected_message):
    with OpenSkyServer(requires_token=True) as server:
        server.token_response = token_response
        with poll_feed(server, token_url=server.token_url) as surveillance:
            wait_until(lambda: expected_message in caplog.text)
            assert surveillance.is_incomplete(None)
            server.token_response = None
            wait_until(surveillance.get_flights)
    assert set(server.posted_paths) == {"/token"}
    assert "hunter2" not in caplog.text


def test_credentials_are_used_only_for_opensky_or_a_feed_with_a_token_url(credentials):
    # create_auth opens no connection.
    assert create_auth(Feed(source="https://example.invalid/api/states/all")) is None
    auth = create_auth(Feed(source="https://opensky-network.org/api/states/all"))
    assert auth.token_url.startswith("https://auth.opensky-network.org/")


@pytest.mark.parametrize(("source_scheme", "token_scheme"), [("http", "https"), ("https", "http")])
def test_credentials_are_never_sent_unencrypted(credentials, source_scheme, token_scheme):
    feed = Feed(source=f"{source_scheme}://example.invalid/states", token_url=f"{token_scheme}://example.invalid/token")
    with pytest.raises(InputError, match="OAuth2 needs an https"):
        create_auth(feed)


def test_missing_credential_is_rejected(credentials, monkeypatch):
    monkeypatch.delenv("OPENSKY_CLIENT_SECRET")
    with pytest.raises(InputError, match="set both OPENSKY_CLIENT_ID and OPENSKY_CLIENT_SECRET"):
        create_auth(Feed(source="http://127.0.0.1/states", token_url="http://127.0.0.1/token"))
