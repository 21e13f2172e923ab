"""A private PostgreSQL server on loopback. Import both fixtures where they are needed."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

PROGRAMS = Path(__file__).parents[2] / ".tools" / "postgres" / "bin"


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(int(process), number)


class Server:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.password = secrets.token_hex(8)
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def _run(self, program, *arguments):
        command = [PROGRAMS.resolve() / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(
            command, user=self._user, cwd=self.folder, env={"LC_ALL": "C"}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def create(self):
        assert (PROGRAMS / "initdb").exists(), "PostgreSQL is missing; run .ci/tools/postgres.sh"
        (self.folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self.folder, self._user)
            shutil.chown(self.folder / "password", self._user)
        self._run("initdb", "-U", "tester", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        """Without a clean shutdown, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    @contextmanager
    def frozen(self):
        """Its sockets stay open and nothing answers, as when its machine is paused."""
        first = (self.folder / "data" / "postmaster.pid").read_text().split()[0]
        os.kill(int(first), signal.SIGSTOP)
        listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True).stdout
        children = [child for child, parent in map(str.split, listed.splitlines()) if parent == first]
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, first], signal.SIGCONT)

    def url(self, database):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = "test_" + secrets.token_hex(6)
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def running_server():
    # pytest's own folders are closed to the server's user.
    with tempfile.TemporaryDirectory(prefix="elbowroom-postgres-") as folder:
        server = Server(folder)
        server.create()
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with running_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    return postgres_server.new_database()
