"""Confluent's own serializers, and fastavro, from PyPI. They run in a process of their own, since Debian's older
confluent_kafka is loaded in this one. A call on `Peer` runs the function of that name in confluent_peer.py."""

import pickle
import subprocess
from pathlib import Path

from support.tools import python_with

PACKAGES = (
    "confluent-kafka[avro,schemaregistry,protobuf]==2.16.2 fastavro==1.15.0 cramjam==2.15.1 backports.zstd==1.9.0"
)


class Peer:
    def __enter__(self):
        command = [python_with("confluent", PACKAGES), "-I", Path(__file__).with_name("confluent_peer.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def __getattr__(self, name):
        def call(*arguments, **keys):
            pickle.dump((name, arguments, keys), self.process.stdin)
            self.process.stdin.flush()
            result, failure = pickle.load(self.process.stdout)
            assert not failure, failure
            return result

        return call
