"""The `atcsense site check` command. The chart's tests run it with the arguments of the chart's hook."""

import socket

import pytest
from typer.testing import CliRunner

from atcsense.cli.site import commands
from atcsense.errors import InputError
from support.servers.processes import ROOT


def format_radio(source, name="tower", radio_options=""):
    return f'[[channels]]\nname = "{name}"\n[channels.radio]\nsource = "{source}"\n{radio_options}\n'


def format_feed(source):
    return f'[[feeds]]\nsource = "{source}"\n'


RTP_RADIO = format_radio("rtp://0.0.0.0:5004")
TWO_RADIOS = """[[channels]]
name = "tower"
radios = [{ source = "rtp://0.0.0.0:5004" }, { source = "rtp://0.0.0.0:5006" }]
"""
KAFKA_RADIO = format_radio("kafka://audio", radio_options='encoding = "s16le"\nsample_rate = 8000')


@pytest.fixture
def check_site(tmp_path):
    def run_check(site_toml, *options):
        path = tmp_path / "site.toml"
        path.write_text(site_toml)
        return CliRunner().invoke(commands, [str(path), *options], catch_exceptions=False)

    return run_check


@pytest.mark.parametrize(
    ("site_toml", "options", "expected_message"),
    [
        ("not TOML", [], "site.toml"),
        ('[[channels]]\nnam = "tower"', [], "site.toml:"),
        ('word_list = "absent.txt"', [], "absent.txt"),
        (format_feed("absent.txt"), [], "absent.txt"),
        (format_feed("ftp://127.0.0.1/flights"), [], "scheme"),
        (format_feed("fpl://127.0.0.1"), ["--no-ingest"], "host and port"),
        (format_radio("rtsp://127.0.0.1:5004"), [], "as its source"),
        (format_radio("rtp://0.0.0.0"), [], "as its source"),
        (format_radio("rtp://[::1]:5004"), [], "IPv4"),
        (format_radio("airband://0.0.0.0:5004"), [], "sample_rate"),
        (KAFKA_RADIO, ["--no-kafka"], "needs --kafka"),
        (RTP_RADIO, ["--udp-ports="], "port 5004"),
        (RTP_RADIO, ["--udp-ports=5006,5008"], "port 5004"),
        (format_radio("airband://0.0.0.0:5006", radio_options="sample_rate = 8000"), ["--udp-ports=5004"], "port 5006"),
        (format_feed("asterix://0.0.0.0:8600"), ["--udp-ports=5004"], "port 8600"),
        (RTP_RADIO + format_radio("rtp://127.0.0.1:5004", "ground"), [], "both listen"),
        (TWO_RADIOS, ["--udp-ports=5004"], "radio 2 of 'tower' listens on UDP port 5006"),
        (TWO_RADIOS.replace("0.0.0.0:5006", "127.0.0.1:5004"), [], "radio 1 of 'tower' and radio 2 of 'tower'"),
        (TWO_RADIOS.replace("rtp://0.0.0.0:5006", "airband://0.0.0.0:5006"), [], "radio 2 of 'tower' needs"),
        (TWO_RADIOS.replace("5006", "5004"), [], "the same `source`"),
        (TWO_RADIOS + 'radio = { source = "recordings" }', [], "either `radio` or `radios`"),
    ],
)
def test_invalid_site_is_rejected_with_the_cause(check_site, site_toml, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        check_site(site_toml, *options)


@pytest.mark.parametrize(
    ("site_toml", "options"),
    [
        ("", ["--udp-ports="]),
        (KAFKA_RADIO, []),
        (KAFKA_RADIO, ["--no-kafka", "--no-ingest"]),
        (RTP_RADIO, ["--udp-ports=5004,5006"]),
        (format_radio("rtp://127.0.0.1:5004"), ["--udp-ports="]),
        (format_radio("rtp://239.0.0.1:5004") + format_radio("rtp://239.0.0.2:5004", "ground"), []),
    ],
)
def test_valid_site_is_accepted(check_site, site_toml, options):
    assert "is valid" in check_site(site_toml, *options).stdout


def test_check_connects_to_no_source(check_site):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        assert check_site(format_radio(f"http://{address}/tower") + format_feed(f"sbs://{address}")).exit_code == 0
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_example_site_is_valid(run_command):
    result = run_command("site", "check", ROOT / "examples" / "site.toml")
    assert result.returncode == 0, result.stderr
