"""TLS, SASL and the ACLs that docs/connectors/kafka.md lists."""

import confluent_kafka
import pytest
from support.confluent import PACKAGES
from support.tools import python_with

from kafka import java
from kafka.broker import PASSWORD, event

pytestmark = pytest.mark.heavy("kafka")

SCRAM_ADVICE = "cannot use SCRAM with Kafka 4" if confluent_kafka.libversion()[1] < 0x02060100 else "refused the login"


def secure(broker, user="app", **keys):
    return {
        "type": "kafka",
        "properties.bootstrap.servers": broker.secure_address,
        "properties.security.protocol": "SASL_SSL",
        "properties.ssl.truststore.type": "PEM",
        "properties.ssl.truststore.location": str(broker.certificate),
        "properties.sasl.mechanism": "PLAIN",
        "properties.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule required\n"
        f'  username = "{user}" password="${{KAFKA_PASSWORD}}";',
        **keys,
    }


def test_tls_and_sasl_with_the_documented_rights(broker, named):
    source, target, locked = broker.topic(2), broker.name(), broker.topic()
    made = named(source=secure(broker, topic=source), sink=secure(broker, topic=target))
    java.run(
        "Acls",
        broker.address,
        "app",
        f"TOPIC {source} READ",
        f"GROUP {made.name} READ",
        f"TOPIC {target} WRITE CREATE DESCRIBE_CONFIGS",
        f"TOPIC {locked} READ DESCRIBE_CONFIGS",
        "TOPIC tailrace.positions READ WRITE CREATE DESCRIBE_CONFIGS",
        f"TRANSACTIONAL_ID tailrace.{made.name} WRITE",
    )
    broker.send(source, event("c", {"id": 1}), partition=1)
    assert PASSWORD not in made.run(env={"KAFKA_PASSWORD": PASSWORD}).stderr
    assert [record.json()["after"] for record in broker.settled(target)] == [{"id": 1}]

    broker.send(source, event("c", {"id": 2}))
    said = made.edit(sink={"topic": locked}).run(exit=78, env={"KAFKA_PASSWORD": PASSWORD}).stderr
    assert locked in said and "ACLs" in said


@pytest.mark.parametrize(
    ("user", "password", "keys", "words"),
    [
        ("app", "wrong one", {}, "refused the login"),
        ("app", PASSWORD, {"properties.sasl.mechanism": "SCRAM-SHA-256"}, SCRAM_ADVICE),
        ("app", PASSWORD, {"properties.ssl.truststore.location": "/etc/ssl/certs"}, "properties.ssl.ca.location"),
        ("stranger", PASSWORD, {}, "ACLs"),
    ],
)
def test_a_refusal_names_its_cause(broker, named, user, password, keys, words):
    made = named(source=secure(broker, user, topic="any", **keys), sink={"type": "stdout"})
    said = made.run(exit=78, env={"KAFKA_PASSWORD": password}).stderr
    assert words in said and password not in said


def test_scram_works_with_a_newer_librdkafka(broker, named, confluent, tmp_path):
    """That is the one in Confluent's wheel."""
    topic = broker.topic()
    confluent.add_scram_user(broker.address, "app", PASSWORD)
    source = secure(broker, topic=topic, **{"properties.sasl.mechanism": "SCRAM-SHA-512"})
    made = named(source=source, sink={"type": "stdout"})
    java.run("Acls", broker.address, "app", f"TOPIC {topic} READ", f"GROUP {made.name} READ")
    broker.send(topic, event("c", {"id": 1}))
    (library,) = (
        python_with("confluent", PACKAGES).parents[1].glob("lib/*/site-packages/confluent_kafka.libs/librdkafka*")
    )
    (tmp_path / "librdkafka.so.1").symlink_to(library)
    newer = {"KAFKA_PASSWORD": PASSWORD, "LD_LIBRARY_PATH": f"{tmp_path}:{library.parent}"}
    assert '"after":{"id":1}' in made.run(env=newer).stdout
    if confluent_kafka.libversion()[1] < 0x02060100:
        assert SCRAM_ADVICE in made.run(exit=78, env={"KAFKA_PASSWORD": PASSWORD}).stderr
