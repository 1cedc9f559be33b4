"""The Java programs in peers/, built on the real Debezium, Kafka Connect and Flink."""

import functools
import subprocess
import tempfile
from pathlib import Path

from support.daemon import wait_for

HERE = Path(__file__).parent
DEBEZIUM = ("io.debezium:debezium-embedded:3.4.3.Final", "io.debezium:debezium-connector-postgres:3.4.3.Final")
FLINK = tuple(f"org.apache.flink:flink-{part}:2.1.1" for part in ("json", "table-common", "core", "table-runtime"))
PEERS = {DEBEZIUM: ("Debezium", "ConnectReader", "Acls"), FLINK: ("FlinkReader",)}
CLASSES = tempfile.TemporaryDirectory(prefix="tailrace-peers-")
QUICK = ["-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


@functools.cache
def classpath(artifacts):
    fetch = [HERE / "jars.sh", *artifacts, "org.slf4j:slf4j-simple:1.7.36"]
    jars = subprocess.run(fetch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip() + "/*"
    sources = [HERE / "peers" / f"{name}.java" for name in PEERS[artifacts]]
    # `path` warns of what the peers' own manifests name.
    javac = ["javac", *(f"-J{flag}" for flag in QUICK), "-Xlint:all,-path", "-Werror", "-proc:none"]
    subprocess.run([*javac, "-cp", jars, "-d", CLASSES.name, *sources], check=True)
    return f"{jars}:{CLASSES.name}"


def command(peer, *arguments):
    path = next(classpath(artifacts) for artifacts, names in PEERS.items() if peer in names)
    properties = ["-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
    return ["java", *QUICK, *properties, "-cp", path, peer, *arguments]


def run(peer, *arguments, lines=()):
    done = subprocess.run(command(peer, *arguments), input=b"\n".join(lines), capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout.decode().split("\n")[:-1]


class Debezium:
    """Runs one connector for each name, which is also its slot and its topics' prefix, for one `with` block."""

    def __init__(self, broker, database, folder, connectors):
        self.database, self.count, self.log = database, len(connectors), folder / "debezium.log"
        files = []
        for name, settings in connectors.items():
            common = {
                "name": name,
                "topic.prefix": name,
                "slot.name": name,
                "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
                "plugin.name": "pgoutput",
                "publication.autocreate.mode": "disabled",
                "database.hostname": "127.0.0.1",
                "database.port": database.server.port,
                "database.user": "postgres",
                "database.password": "",
                "database.dbname": database.name,
                "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
                "offset.flush.interval.ms": 200,
                "poll.interval.ms": 50,
            }
            files.append(folder / f"{name}.properties")
            files[-1].write_text("".join(f"{key}={value}\n" for key, value in {**common, **settings}.items()))
        self.command = command("Debezium", broker.address, *files)

    def __enter__(self):
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait_for(self, condition, what):
        def met():
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            return condition()

        return wait_for(met, what, timeout=200)

    def wait_until_streaming(self):
        streaming = f"""select count(*) from pg_stat_replication join pg_stat_activity using (pid)
                        where datname = '{self.database.name}' and pg_stat_replication.state = 'streaming'"""
        self.wait_for(lambda: self.database.value(streaming) >= self.count, "Debezium to stream")

    def stop(self):
        self.process.stdin.close()
        self.process.stdin = None
        assert self.process.wait(200) == 0, self.log.read_text()[-3000:]
