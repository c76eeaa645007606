"""Fixtures that tests in several directories share."""

import os
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import soundfile
import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from hypothesis import settings

from atcsense import Engine
from atcsense.core.site import Channel
from atcsense.transport.ingest.spool import Spool
from atcsense.transport.ingest.spool_writer import SpoolWriter
from atcsense.transport.kafka.topics import create_topics
from support.servers.kafka_broker import Broker, Topics
from support.servers.postgres_server import PostgresServer
from support.servers.processes import ROOT, reserve_address, start_atcsense

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def engine():
    """Yield an Engine with an empty flight pool."""
    with Engine() as engine:
        yield engine


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Yield `atcsense serve` with no site file. Its streams never reach the silence timeout."""
    address = reserve_address()
    directory = tmp_path_factory.mktemp("server")
    with start_atcsense(directory, "serve", listen=address, stopped_clock=True).wait_until_ready() as process:
        process.address = address
        yield process


@pytest.fixture(scope="session")
def certificate_directory(tmp_path_factory):
    """Return a directory with a CA certificate and two certificates for localhost.

    The CA in ca.pem issued "trusted", and another CA issued "untrusted". NAME.both contains NAME.key and NAME.pem.
    """
    directory = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    for name, issuer in (("trusted", authority), ("untrusted", trustme.CA())):
        certificate = issuer.issue_cert("localhost", "127.0.0.1")
        certificate_pem = certificate.cert_chain_pems[0].bytes()
        key = load_pem_private_key(certificate.private_key_pem.bytes(), None)
        key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())  # Java reads only PKCS #8
        (directory / f"{name}.key").write_bytes(key_pem)
        (directory / f"{name}.pem").write_bytes(certificate_pem)
        (directory / f"{name}.both").write_bytes(key_pem + certificate_pem)
    return directory


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificate_directory):
    """Yield a Kafka broker with a plaintext listener and a TLS listener."""
    with Broker(tmp_path_factory.mktemp("kafka"), certificate_directory / "trusted.both").wait_until_ready() as broker:
        yield broker


@pytest.fixture
def kafka(broker):
    """Yield the Topics of a prefix that is unique to the test."""
    topics = Topics(broker.address, f"test-{uuid4().hex[:8]}")
    create_topics(topics.cluster, partition_count=2)
    yield topics
    topics.publisher.close()


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    """Yield a PostgreSQL server that tests share. A test that kills the server starts its own."""
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server.wait_until_ready()


@pytest.fixture
def postgres(postgres_server):
    """Return the URL of an empty PostgreSQL database."""
    return postgres_server.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def archive_location(request, tmp_path):
    """Return the location for a new archive. The test runs once on each database."""
    return request.getfixturevalue("postgres") if request.param == "postgres" else str(tmp_path / "archive")


@pytest.fixture(scope="session")
def real_data_directory():
    """Return the directory of real recordings and feeds, or skip the test if it does not exist."""
    directory = Path(os.environ.get("DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip(f"the real recordings and feeds are not in {directory}; set DATA to their directory")
    return directory


@pytest.fixture(scope="session")
def load_clip():
    """Return a function that reads a synthesised clip from tests/data, as float32 samples at 8 kHz."""
    return lambda name: soundfile.read(ROOT / "tests" / "data" / f"{name}.flac", dtype="float32")[0]


@pytest.fixture
def write_wav(tmp_path):
    """Return a function that concatenates segments into a file. A number stands for that many seconds of silence."""

    def write_segments(*segments, name="clip.wav", rate=8000, subtype="FLOAT"):
        arrays = [
            np.zeros(round(segment * rate), np.float32) if np.isscalar(segment) else segment for segment in segments
        ]
        soundfile.write(tmp_path / name, np.concatenate(arrays), rate, subtype)
        return tmp_path / name

    return write_segments


@pytest.fixture
def spool_writer(tmp_path):
    """Return a SpoolWriter for the channel "tower", with an empty spool."""
    return SpoolWriter(Channel(name="tower"), Spool(tmp_path / "spool", 2**26))


@pytest.fixture(scope="session")
def run_command():
    """Return a function that runs `atcsense` and returns the CompletedProcess. Keywords set environment variables."""

    def run_atcsense(*arguments, input=None, **environment):
        return subprocess.run(
            [sys.executable, "-m", "atcsense", *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            input=input,
            env=os.environ | environment,
            cwd=ROOT,
        )

    return run_atcsense
