"""PostgreSQL servers on loopback, in temporary folders."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import install
from processes import free_ports, wait_until

PASSWORD = "a-secret-word"


@cache
def programs() -> Path:
    """The folder that SQS_BROKER_TEST_POSTGRES names, or Debian's, or one from conda-forge."""
    if chosen := os.environ.get("SQS_BROKER_TEST_POSTGRES"):
        return Path(chosen)
    debian = [it.parent for it in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return max(debian) if debian else install.conda("postgresql") / "bin"


def _as_owner() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@dataclass
class Postgres:
    """One server. Its ordinary role `app` has a password, and owns the database `app`."""

    folder: Path
    port: int
    process: subprocess.Popen[bytes] | None = None

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def url(self, *others: "Postgres", password: str = PASSWORD, user: str = "app") -> str:
        hosts = ",".join(f"127.0.0.1:{it.port}" for it in (self, *others))
        return f"postgres://{user}:{password}@{hosts}/app"

    def socket_url(self) -> str:
        return f"postgres:///app?user=app&host={self.data}&port={self.port}"

    def restrict(self, database: str) -> None:
        """Publishes all tables, and leaves the role `node` only an empty schema of its own."""
        self.sql(
            "SET client_min_messages = error; CREATE PUBLICATION everything FOR ALL TABLES; "
            "CREATE SCHEMA sqs_broker AUTHORIZATION node; REVOKE ALL ON SCHEMA public FROM PUBLIC; "
            "SELECT format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', oid::regprocedure) "
            "FROM pg_proc WHERE proname = 'pg_logical_emit_message' \\gexec",
            database,
        )

    def command(self, program: str, *arguments: str) -> list[str]:
        """One of PostgreSQL's clients, as the superuser."""
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        return [str(programs() / program), *where, *arguments]

    def sql(self, text: str, database: str = "app") -> str:
        psql = self.command("psql", "-XAtq", "-vON_ERROR_STOP=1", database)
        return subprocess.check_output(psql, input=text, text=True, timeout=600).strip()

    def own(self, *command: str | Path) -> None:
        """Runs a command as the owner of the server's files."""
        options = {"cwd": self.folder, "stdout": subprocess.DEVNULL, **_as_owner()}
        subprocess.run(command, check=True, timeout=120, **options)

    def configure(self, *settings: str) -> None:
        with (self.data / "postgresql.conf").open("a") as file:
            file.write("".join(f"{setting}\n" for setting in settings))

    def start(self) -> None:
        command: list[str | Path] = [programs() / "postgres", "-D", self.data, "-p", str(self.port)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log, **_as_owner())
        process, ready = self.process, self.command("pg_isready", "-q")

        def has_ended_or_is_ready() -> bool:
            return process.poll() is not None or subprocess.run(ready).returncode == 0

        wait_until(has_ended_or_is_ready, "PostgreSQL is ready", 120)
        if process.poll() is not None:
            # After a crash, a child can still be inside a system call.
            last_words = (self.folder / "log").read_text()[-400:]
            assert "shared memory block" in last_words, last_words
            self.start()

    def signal(self, number: int) -> None:
        """Signals the server and its children, each of which leads a process group of its own."""
        assert self.process is not None
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
        for process in [*map(int, children), pid]:
            with suppress(ProcessLookupError):
                os.kill(process, number)

    def crash(self) -> None:
        if self.process is not None:
            self.signal(signal.SIGKILL)
            self.process.wait()
            self.process = None

    def follow(self, primary: "Postgres") -> None:
        """Starts afresh as the synchronous standby of `primary`."""
        shutil.rmtree(self.data, ignore_errors=True)
        self.own(*primary.command("pg_basebackup", "-D", "data", "-R", "-N", "--checkpoint=fast"))
        self.start()
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()")
        state = "SELECT sync_state FROM pg_stat_replication"
        wait_until(lambda: primary.sql(state) == "sync", "the standby is synchronous")


@contextmanager
def place() -> Iterator[Postgres]:
    """A folder and a port for a server."""
    with tempfile.TemporaryDirectory(prefix="sqs-broker-") as folder:
        if owner := _as_owner():
            os.chown(folder, owner["user"], owner["group"])
        server = Postgres(Path(folder), free_ports(1)[0])
        try:
            yield server
        finally:
            if server.process is not None:
                # Unlike a kill, this frees the shared memory.
                server.signal(signal.SIGCONT)
                server.process.send_signal(signal.SIGQUIT)
                server.process.wait()


@contextmanager
def running(*settings: str) -> Iterator[Postgres]:
    with place() as server:
        server.own(
            programs() / "initdb", "-D", "data", "-U", "postgres", "-EUTF8", "--no-sync", "-Atrust"
        )
        rules = server.data / "pg_hba.conf"
        rules.write_text(f"host all app,node 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        server.configure(
            "listen_addresses = '127.0.0.1'", "unix_socket_directories = '.'", *settings
        )
        server.start()
        login = f"LOGIN PASSWORD '{PASSWORD}'"
        roles = f"CREATE ROLE app CREATEDB {login}; CREATE ROLE node {login}"
        server.sql(f"{roles}; CREATE DATABASE app OWNER app", "postgres")
        yield server


@contextmanager
def pooler(server: Postgres) -> Iterator[Postgres]:
    """PgBouncer in transaction mode. Only the addresses of what it gives are of use."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install pgbouncer, as .ci/run does"
    front = Postgres(server.folder, free_ports(1)[0])
    (server.folder / "users").write_text(f'"app" "{PASSWORD}"\n"node" "{PASSWORD}"\n')
    (server.folder / "pooler.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {front.port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\nlogfile = pooler.log\n"
        "pool_mode = transaction\ndefault_pool_size = 4\nmax_client_conn = 300\n"
        # Each transaction then gets another connection than the one before.
        "server_round_robin = 1\n"
    )
    command = [program, "--quiet", "pooler.ini"]
    with subprocess.Popen(command, cwd=server.folder, **_as_owner()) as process:
        try:
            ready = front.command("pg_isready", "-q")
            wait_until(lambda: subprocess.run(ready).returncode == 0, "PgBouncer is ready")
            yield front
        finally:
            process.kill()
