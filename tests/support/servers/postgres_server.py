"""A PostgreSQL server on loopback, with password authentication."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
import psycopg

from support.servers.processes import Process, get_install_directory, reserve_port

USER = "atcsense"
PASSWORD = "postgres-secret"

# PostgreSQL refuses to run as root, so under root it runs as an unprivileged user.
_UNPRIVILEGED_ID = 65534
_DROP_PRIVILEGES = ["setpriv", f"--reuid={_UNPRIVILEGED_ID}", f"--regid={_UNPRIVILEGED_ID}", "--clear-groups"]


class PostgresServer(Process):
    """A server that logs to `log_directory`. `kill` and `start` keep its data, and leaving the `with` block deletes it.

    The data is in `data_directory`, a temporary directory that the server's user can access, unlike pytest's.
    """

    def __init__(self, log_directory):
        install_directory = get_install_directory("postgres")
        self.data_directory = Path(tempfile.mkdtemp(prefix="atcsense-postgres-"))
        self.port = reserve_port()
        prefix = []
        if os.geteuid() == 0:
            prefix = _DROP_PRIVILEGES
            os.chown(self.data_directory, _UNPRIVILEGED_ID, _UNPRIVILEGED_ID)
            if not all(parent.stat().st_mode & stat.S_IXOTH for parent in install_directory.parents):
                install_directory = shutil.copytree(install_directory, self.data_directory / "install", symlinks=True)
        cluster_directory = self.data_directory / "cluster"
        password_path = self.data_directory / "password"
        password_path.write_text(PASSWORD)
        password_path.chmod(0o644)
        options = [f"--username={USER}", f"--pwfile={password_path}", "--auth=scram-sha-256", "--encoding=UTF8"]
        initdb = [*prefix, install_directory / "bin" / "initdb", *options, "--no-locale", "--no-sync"]
        result = subprocess.run([*initdb, cluster_directory], capture_output=True, text=True, cwd=self.data_directory)
        assert result.returncode == 0, result.stderr
        command = [*prefix, install_directory / "bin" / "postgres", "-D", cluster_directory, f"--port={self.port}"]
        command += ["--listen-addresses=127.0.0.1", "--unix-socket-directories="]
        super().__init__(command, Path(log_directory) / f"postgres-{self.port}.log", self._accepts_queries)

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)  # unlike SIGKILL, it releases the shared memory
        self.process.wait()
        shutil.rmtree(self.data_directory)

    def kill(self):
        """Send SIGKILL to the server and to its child processes, which are not in its process group."""
        children = psutil.Process(self.process.pid).children() if self.process.poll() is None else []
        super().kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=10)

    def get_url(self, database="postgres"):
        """Return the URL of `database`, with the credentials."""
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Create an empty database, and return its URL."""
        name = f"test_{uuid4().hex[:8]}"
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)

    def _accepts_queries(self):
        try:
            psycopg.connect(self.get_url()).close()
        except psycopg.OperationalError:
            return False
        return True
