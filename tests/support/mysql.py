"""Throwaway MySQL and MariaDB servers on loopback. MYSQL_TEST_VERSION names another version of MySQL."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql
import pytest
from pymysql.constants import CLIENT

from support.daemon import ROOT, wait_for
from support.postgres import free_port

MYSQL = os.environ.get("MYSQL_TEST_VERSION", "8.4")
DEBEZIUM = ("io.debezium:debezium-embedded:3.4.1.Final", "io.debezium:debezium-connector-mysql:3.4.1.Final")
both_servers = pytest.mark.servers("mariadb", "mysql")
mysql_only = pytest.mark.servers("mysql")


def programs(version):
    found = subprocess.run([ROOT / "tests/mysql/programs.sh", version], check=True, stdout=subprocess.PIPE, text=True)
    return Path(found.stdout.strip())


class Server:
    """Lasts for one `with` block. `flavor` is "mysql" or "mariadb", and `options` go to the server."""

    def __init__(self, flavor, *options):
        self.is_mariadb = flavor == "mariadb"
        self.version = flavor if self.is_mariadb else MYSQL
        self.port, self.options, self.process = free_port(), options, None
        in_memory = shutil.disk_usage("/dev/shm").free > 8 << 30
        self.folder = Path(tempfile.mkdtemp(prefix="tailrace-test-", dir="/dev/shm" if in_memory else None))
        self.numbers = itertools.count()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [ROOT / "tests/mysql-server.sh", str(self.port), *self.options],
                env={**os.environ, "MYSQL_VERSION": self.version, "MYSQL_DATA": str(self.folder)},
                stdout=log,
                stderr=log,
            )

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text(errors="replace")[-3000:]
            try:
                return self.sql("select 1")
            except pymysql.OperationalError:
                return False

        wait_for(answers, "the server", timeout=280)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def connect(self, database=None, **options):
        options = {"charset": "utf8mb4", "autocommit": True, "init_command": "set time_zone = '+00:00'", **options}
        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user="root",
            database=database,
            client_flag=CLIENT.MULTI_STATEMENTS,
            **options,
        )

    def sql(self, *scripts, database=None, **options):
        """Runs the scripts in one session, and returns the rows of the last statement."""
        with self.connect(database, **options) as connection:
            return run(connection, *scripts)

    def database(self, name=None):
        name = name or f"db_{next(self.numbers)}"
        self.sql(f"create database {name} character set utf8mb4")
        return Database(self, name)

    def log_status(self):
        """The log's file and offset."""
        old = self.is_mariadb or self.version == "8.0"
        return self.sql("show master status" if old else "show binary log status")[0][:2]

    def gtids(self):
        return self.sql(f"select @@global.{'gtid_binlog_pos' if self.is_mariadb else 'gtid_executed'}")[0][0]

    def purge_log(self):
        """MariaDB keeps a file until its transactions are on disk."""
        self.sql("flush binary logs")
        purge = f"flush engine logs; purge binary logs to '{self.log_status()[0]}'; show binary logs"
        wait_for(lambda: len(self.sql(purge)) == 1, "the log to be purged")

    def reset_log(self):
        self.sql("reset master" if self.is_mariadb or self.version == "8.0" else "reset binary logs and gtids")

    def follow(self, primary):
        if self.is_mariadb:
            where = f"master_host = '127.0.0.1', master_port = {primary.port}, master_user = 'root'"
            self.sql(f"change master to {where}, master_use_gtid = slave_pos", "start replica")
        else:
            where = f"source_host = '127.0.0.1', source_port = {primary.port}, source_user = 'root'"
            self.sql(f"change replication source to {where}, source_auto_position = 1", "start replica")

    def catch_up(self, primary):
        wait = "master_gtid_wait" if self.is_mariadb else "wait_for_executed_gtid_set"
        assert self.sql(f"select {wait}('{primary.gtids()}', 60)") == [(0,)]


def run(connection, *scripts):
    with connection.cursor() as cursor:
        for script in scripts:
            cursor.execute(script)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
        return list(rows)


class Database:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def connect(self, **options):
        return self.server.connect(self.name, **options)

    def sql(self, *scripts, **options):
        return self.server.sql(*scripts, database=self.name, **options)

    def value(self, query):
        return self.sql(query)[0][0]

    def numbers(self, count):
        """A table expression with the column n, from 1 to `count`."""
        digits = "(select 0 d" + "".join(f" union all select {digit}" for digit in range(1, 10)) + ")"
        places = range(len(str(count - 1)))
        number = " + ".join(f"d{place}.d * {10**place}" for place in places)
        tables = ", ".join(f"{digits} d{place}" for place in places)
        return f"(select n from (select 1 + {number} n from {tables}) all_ where n <= {count}) numbers"

    def debezium_settings(self, more):
        """Arguments for DebeziumToFile.java."""
        settings = {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.port": self.server.port,
            "database.user": "root",
            "database.server.id": 77,
            "database.ssl.mode": "disabled",
            "database.include.list": self.name,
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        }
        return [f"{key}={value}" for key, value in (settings | more).items()]

    def as_source(self, **keys):
        where = {"hostname": "127.0.0.1", "port": self.server.port, "username": "root"}
        return {"type": "mysql", **where, "tables": rf"{self.name}.\.*", **keys}
