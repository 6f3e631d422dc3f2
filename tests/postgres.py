"""A throwaway PostgreSQL server on loopback, for the tests and the benchmarks."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


class Cluster:
    def __enter__(self):
        self.password, self._numbers = secrets.token_hex(8), itertools.count()
        self._programs, self._folder = _programs(), Path(tempfile.mkdtemp(prefix="boxwise-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        (self._folder / "password").write_text(self.password)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self.port = _free_port()
        self._run(
            "initdb",
            "--username=tuner",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
        )
        with (self._folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.crash()
        finally:
            shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def crash(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database):
        return f"postgresql://tuner:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"studies{next(self._numbers)}"
        self.execute(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    @contextmanager
    def pooler(self, url):
        """The same database through PgBouncer in transaction mode, with two server connections for all clients."""
        if not (program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")):
            raise RuntimeError("this test needs PgBouncer; on Debian, run: apt-get install pgbouncer")
        port = _free_port()
        (self._folder / "users").write_text(f'"tuner" "{self.password}"\n')
        (self._folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        with subprocess.Popen([program, "--quiet", "pooler.ini"], user=self._user, cwd=self._folder) as process:
            try:
                while not _is_listening(port):
                    assert process.poll() is None, "PgBouncer did not start"
                    time.sleep(0.02)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def execute(self, url, script):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(script)

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, "--pgdata", self._folder / "data"]
        result = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"{program} failed: {result.stdout}{result.stderr}")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _programs():
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not (initdb := installed[-1] if installed else shutil.which("initdb")):
        raise RuntimeError("these tests need PostgreSQL; on Debian, run: apt-get install postgresql")
    return Path(initdb).resolve().parent
