"""Throwaway PostgreSQL servers on loopback. PG_BIN names the folder of another version's programs."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg2

# Values print alike on every connection that a test makes, whatever a database's own settings.
SESSION = "-c DateStyle=ISO,MDY -c IntervalStyle=postgres -c TimeZone=UTC -c extra_float_digits=1 -c bytea_output=hex"


def program(name):
    if folder := os.environ.get("PG_BIN"):
        return str(Path(folder) / name)
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: int(path.parts[-3]))
    assert versions, "PostgreSQL is not installed"
    return str(versions[-1].with_name(name))


def free_port():
    """A port below the range that the kernel hands to clients, so that a stopped server can have it again."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 22000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


class Server:
    """A cluster that lasts for one `with` block. Keyword arguments are settings."""

    def __init__(self, **settings):
        self.port = free_port()
        # A cluster that does not sync needs no disk, and removing its many files from one can take a minute.
        in_memory = settings.get("fsync", "off") == "off" and shutil.disk_usage("/dev/shm").free > 8 << 30
        self.folder = Path(tempfile.mkdtemp(prefix="tailrace-test-", dir="/dev/shm" if in_memory else None))
        self.data = self.folder / "data"
        self.running = False
        self.numbers = itertools.count()
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "wal_level": "logical",
            "max_replication_slots": 40,
            "max_wal_senders": 40,
            "max_prepared_transactions": 4,
            "fsync": "off",
            "full_page_writes": "off",
            **settings,
        }
        if os.geteuid() == 0:
            shutil.chown(self.folder, "postgres")

    def __enter__(self):
        self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N")
        self.configure(**self.settings)
        self.start()
        return self

    def __exit__(self, *_):
        if self.running:
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def run(self, name, *arguments):
        """Runs one of the server's programs as the user who owns the cluster."""
        user = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        subprocess.run([program(name), *arguments], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **user)

    def configure(self, **settings):
        with open(self.data / "postgresql.conf", "a") as file:
            file.writelines(f"{key} = '{value}'\n" for key, value in settings.items())

    def start(self):
        self.run("pg_ctl", "-D", self.data, "-l", "log", "-w", "-t", "120", "start")
        self.running = True

    def stop(self, mode="fast"):
        self.run("pg_ctl", "-D", self.data, "-m", mode, "-w", "-t", "120", "stop")
        self.running = False

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def database(self, name=None, options=""):
        name = name or f"db_{next(self.numbers)}"
        # The default strategy writes the whole template to the WAL, which every slot then has to read.
        quick = "strategy file_copy" if int((self.data / "PG_VERSION").read_text()) >= 15 else ""
        Database(self, "postgres").sql(f"create database {name} {options} {quick}")
        return Database(self, name)


class Database:
    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.url = f"postgresql://postgres@127.0.0.1:{server.port}/{name}"

    def connect(self, autocommit=True):
        connection = psycopg2.connect(self.url, options=SESSION, client_encoding="UTF8")
        connection.autocommit = autocommit
        return connection

    def sql(self, *scripts):
        """Runs each script as a transaction of its own, and returns the rows of the last statement."""
        connection = self.connect()
        try:
            with connection.cursor() as cursor:
                for script in scripts:
                    cursor.execute(script)
                return cursor.fetchall() if cursor.description else None
        finally:
            connection.close()

    def value(self, query):
        return self.sql(query)[0][0]

    def rows(self, query):
        """A query's rows as sorted text, for comparing two databases exactly."""
        return sorted(row for (row,) in self.sql(f"select r_::text from ({query}) r_"))

    def release(self):
        """Ends the database's sessions and drops its slots, of which a server has few."""
        admin = Database(self.server, "postgres")
        admin.sql(
            f"select pg_terminate_backend(pid, 30000) from pg_stat_activity where datname = '{self.name}'",
            f"select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = '{self.name}' and not active",
        )

    def endpoint(self):
        return {"type": "postgres", "hostname": "127.0.0.1", "port": self.server.port, "username": "postgres"}

    def as_source(self, **keys):
        return {**self.endpoint(), "tables": rf"{self.name}.public.\.*", "slot.name": self.name, **keys}

    def as_sink(self, **keys):
        return {**self.endpoint(), "database": self.name, **keys}
