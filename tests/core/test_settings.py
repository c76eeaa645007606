"""Precedence and validation of settings."""

import pytest

from atcsense import InputError
from atcsense.core.settings import Settings, find_unknown_variables


def test_flags_override_variables_which_override_the_file(tmp_path, monkeypatch):
    path = tmp_path / "a.toml"
    path.write_bytes(
        b"\xef\xbb\xbfMax-Calls = 1\r\nmax_streams = 1\r\nthreads = 1\r\n"
        b'site = "site.toml"\r\nflights = "today.csv"\r\n'
    )
    for name, value in {"MAX_STREAMS": "2", "THREADS": "2", "MAX_CALLS": "", "TOKEN": "secret\n", "TOKN": "x"}.items():
        monkeypatch.setenv(f"ATCSENSE_{name}", value)
    settings = Settings.load(path, {"threads": "3"})
    assert settings.max_calls == 1
    assert settings.max_streams == 2
    assert settings.threads == 3
    assert settings.site == tmp_path / "site.toml"
    assert settings.flights == [str(tmp_path / "today.csv")]
    assert settings.token.get_secret_value() == "secret"
    assert find_unknown_variables() == ["ATCSENSE_TOKN"]


def test_error_names_an_unknown_home_directory(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text('spool = "~nosuchuser/spool"')
    with pytest.raises(InputError, match="no home directory is known for ~nosuchuser"):
        Settings.load(path)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"listen": "50051"}, "listen: an address is HOST:PORT"),
        ({"kafka": "kafka://secret@broker:9092"}, "kafka: an address is HOST:PORT"),
        ({"admin": "a..b:80"}, "admin: each dot-separated label of a host name"),
        ({"max_streams": "0"}, "max_streams"),
        ({"tls_cert": "absent.pem"}, "tls_cert"),
        ({"kafka_password": "secret"}, "both kafka_username and kafka_password"),
        ({"token": "secret ü"}, "printable ASCII"),
        ({"kafka_prefix": "塔台"}, "kafka_prefix"),
        ({"lisen": "a:1"}, "lisen"),
    ],
)
def test_error_names_the_invalid_setting_but_not_its_value(flags, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Settings.load(None, flags)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --listen 0.0.0.0:0", "set ATCSENSE_TOKEN"),
        ("serve gateway", "needs --features"),
        ("worker", "set --kafka"),
        ("ingest --site examples/site.toml", "--kafka or --server"),
    ],
)
def test_a_misconfigured_process_exits_at_startup_with_the_cause(run_command, arguments, cause):
    result = run_command(*arguments.split())
    assert result.returncode == 1, result.stderr
    assert cause in result.stderr
