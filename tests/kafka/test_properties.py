"""Options are judged with no broker."""

import pytest
from support.daemon import ROOT, UDF_PATH, tailrace
from support.postgres import free_port

BASE = {"type": "kafka", "properties.bootstrap.servers": "127.0.0.1:9"}
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"


def check(pipeline, exit, source=None, sink=None):
    made = pipeline(source={**BASE, "topic": "in", **(source or {})}, sink={**BASE, **(sink or {})})
    return made.call("check", "--offline", exit=exit).stderr


def properties(pairs):
    return {f"properties.{key}": value for key, value in pairs.items()}


def test_java_properties_are_translated_in_silence(pipeline):
    java = {
        "max.request.size": 5000000,
        "buffer.memory": 33554432,
        "send.buffer.bytes": -1,
        "fetch.max.wait.ms": 200,
        "linger.ms": 5,
        "compression.type": "zstd",
        "partition.assignment.strategy": "org.apache.kafka.clients.consumer.RangeAssignor",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "PLAIN",
        "sasl.jaas.config": f"{PLAIN} required username='a' password=b;",
        "ssl.endpoint.identification.algorithm": "",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "/etc/ca.pem",
    }
    assert "properties." not in check(pipeline, 0, properties(java), properties(java))


def test_harmless_properties_get_one_warning_each(pipeline):
    harmless = {
        "acks": 1,
        "max.poll.records": 500,
        "enable.auto.commit": True,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        "value.deserializer": "org.apache.kafka.common.serialization.ByteArrayDeserializer",
    }
    said = check(pipeline, 0, properties(harmless))
    assert [said.count(f"properties.{key} has no effect") for key in harmless] == [1] * len(harmless)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"ssl.truststore.location": "/a/trust.jks", "security.protocol": "SSL"}, "keytool -list -rfc"),
        ({"ssl.keystore.location": "/a/client.jks", "security.protocol": "SSL"}, "keytool -importkeystore"),
        ({"ssl.enabled.protocols": "TLSv1.3", "security.protocol": "SSL"}, "OPENSSL_CONF"),
        ({"ssl.ca.location": "/a/ca.pem"}, "properties.security.protocol"),
        ({"sasl.jaas.config": 'com.sun.Krb5LoginModule required password="hunter2";'}, "sasl.kerberos"),
        ({"value.serializer": "io.confluent.kafka.serializers.KafkaAvroSerializer"}, "value.format"),
        ({"isolation.level": "read_uncommitted"}, "only committed records"),
        ({"auto.offset.reset": "latest"}, "scan.startup.mode"),
        ({"transactional.id": "mine"}, "sink.transactional-id-prefix"),
        ({"partitioner.class": "com.example.Mine"}, "partition.strategy"),
        ({"compresion.type": "lz4"}, "did you mean compression.type?"),
        ({"linger.ms": "soon"}, "properties.linger.ms: "),
        ({"bootstrap.servers": " "}, "host:port"),
    ],
)
def test_other_properties_are_refused_with_a_way_out(pipeline, given, advice):
    said = check(pipeline, 78, sink=properties(given))
    assert advice in said and "pipeline.yaml:" in said and "hunter2" not in said


def test_every_problem_of_the_options_is_listed(pipeline):
    said = check(
        pipeline,
        78,
        {"topic": "shop.*", "topic-pattern": "(", "scan.startup.mode": "timestamp"},
        {"topic": "a b", "sink.tableId-to-topic.mapping": "public.t", "sink.custom-header": "lonely"},
    )
    for words in (
        "use topic-pattern",
        "not a regular expression",
        "scan.startup.timestamp-millis",
        '"a b" cannot name a topic',
        "pattern:topic",
        "name:value",
    ):
        assert words in said


def test_a_dead_letter_topic_needs_brokers_and_must_not_be_read_back(pipeline):
    letters = {"on-error": "dead-letter", "dead-letter.topic": "shop.letters"}
    made = pipeline(source={"type": "file", "path": "-"}, sink={"type": "stdout"}, pipeline=letters)
    assert "needs dead-letter.properties.bootstrap.servers" in made.call("check", "--offline", exit=78).stderr
    made = pipeline(source={**BASE, "topic-pattern": "shop.*"}, sink={"type": "stdout"}, pipeline=letters)
    assert "its own dead letters" in made.call("check", "--offline", exit=78).stderr
    made.edit(pipeline={"dead-letter.properties.bootstrap.servers": "127.0.0.1:10"}).call("check", "--offline")


def test_an_unreachable_broker_is_named(pipeline):
    address = f"127.0.0.1:{free_port()}"
    source = {**BASE, "properties.bootstrap.servers": address, "topic": "in", "connect.max-retries": 0}
    said = pipeline(source=source, sink={"type": "stdout"}).run(exit=75).stderr
    assert f"cannot reach Kafka at {address}" in said and "refused" in said and "properties.bootstrap.servers" in said


@pytest.mark.parametrize("example", sorted((ROOT / "examples" / "kafka").glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(example, tmp_path):
    places = ["--udf-path", UDF_PATH, "--state-dir", tmp_path]
    assert "warning" not in tailrace("check", example, "--offline", *places, env={"PGPORT": "5432"}).stderr
