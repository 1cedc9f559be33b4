"""Tables whose topics, keys or values Debezium gives in a way of its own, beside the real Debezium."""

from pathlib import Path

import pytest
from support.daemon import Pipeline

from kafka import java
from kafka.test_peers import ASIDE, comparable, differences

pytestmark = pytest.mark.heavy("kafka")

TABLES = (Path(__file__).parent / "takeover.sql").read_text()
DEBEZIUM = {"compatibility": "debezium"}
TYPED = ["rare", "required"]
KEYED = ["by_index", "only_index", "only_unique", "null_unique", "many_unique", "part_unique"]
PARTITIONS = ["parted", "parted_low", "parted_high"]
CHANGES = [
    "select add_rows(10)",
    "update large set n = 1 where id = 11",
    *(
        statement
        for table in [*KEYED, "parted"]
        for statement in (
            f"update {table} set n = 1 where id = 11",
            f"update {table} set code = 'new' where id = 12",
            f"update {table} set id = 14 where id = 11",
            f"delete from {table} where id = 13",
        )
    ),
    "insert into null_unique values (20, null, 0)",
    "delete from rare where id = 13",
    "delete from required where id = 11",
    "insert into last values (1)",
]
# The name of a publication and of its topics' prefix, and its options.
PUBLICATIONS = {"leaves": "", "root": "with (publish_via_partition_root)"}
PUBLISHED = ", ".join([*TYPED, *KEYED, "parted", "large", "last"])


@pytest.fixture(scope="module")
def streamed(broker, postgres, tmp_path_factory):
    """The same changes from Debezium, and from tailrace on a slot that it has taken over."""
    database, folder = postgres.database(), tmp_path_factory.mktemp("takeover")
    database.sql(TABLES, "create table last(id int primary key)", "select add_rows(0)")
    ours, connectors = [], {}
    for name, options in PUBLICATIONS.items():
        database.sql(
            f"create publication {name} for table {PUBLISHED} {options}",
            f"select pg_create_logical_replication_slot('ours_{name}', 'pgoutput')",
        )
        for table in [*TYPED, *KEYED, *PARTITIONS, "large", "last"]:
            broker.topic(3, f"real.{name}.public.{table}")
        connectors[name] = {"publication.name": name, "snapshot.mode": "no_data", **ASIDE}
        source = {"slot.name": f"ours_{name}", "publication.name": name, "scan.startup.mode": "committed-offset"}
        source["tables.exclude"] = "public.spatial_ref_sys"
        sink = {"topic.prefix": name, "topic.creation.partitions": 3, "debezium-json.include-schema.enabled": True}
        settings = {"name": broker.name(), "compatibility": "debezium"}
        ours.append(
            Pipeline(
                folder / name, source=database.as_source(**source), sink=broker.endpoint(**sink), pipeline=settings
            )
        )

    with java.Debezium(broker, database, folder, connectors) as debezium:
        debezium.wait_until_streaming()
        database.sql(*CHANGES)
        for name in PUBLICATIONS:
            debezium.wait_for(lambda name=name: broker.read(f"real.{name}.public.last"), name)
    yield {name: made.run().stderr for name, made in zip(PUBLICATIONS, ours, strict=True)}
    database.release()


def expect_debeziums(broker, topic):
    ours, theirs = (list(map(comparable, broker.settled(f"{side}{topic}"))) for side in ("", "real."))
    assert len(ours) == len(theirs)
    assert not (found := differences(ours, theirs)), "\n".join(found)
    return len(theirs)


@pytest.mark.parametrize("table", TYPED)
def test_values_are_debeziums(broker, streamed, table):
    assert expect_debeziums(broker, f"leaves.public.{table}") >= 3


@pytest.mark.parametrize("table", KEYED)
def test_keys_are_debeziums(broker, streamed, table):
    assert expect_debeziums(broker, f"leaves.public.{table}") >= 10
    assert (f"Debezium keys public.{table} by id" in streamed["leaves"]) == table.endswith("_index")


@pytest.mark.parametrize("name, used", [("leaves", PARTITIONS[1:]), ("root", PARTITIONS[:1])])
def test_the_topics_of_partitions_are_debeziums(broker, streamed, name, used):
    assert [table for table in PARTITIONS if broker.partitions(f"{name}.public.{table}")] == used
    assert [table for table in PARTITIONS if broker.read(f"real.{name}.public.{table}")] == used
    for table in used:
        expect_debeziums(broker, f"{name}.public.{table}")


def test_a_large_value_that_debezium_loses_is_read_back(broker, streamed):
    ours, theirs = (
        [record.json()["payload"]["after"] for record in broker.settled(f"{side}leaves.public.large")]
        for side in ("", "real.")
    )
    assert ours[0] == theirs[0] and theirs[1]["c_geometry"] is None
    assert ours[1] == {**theirs[0], "n": 1, "c_tsvector": "__debezium_unavailable_value"}


def test_a_rule_keeps_debeziums_key_unless_it_chooses_one(broker, named, source):
    for table in "kept", "chosen":
        source.sql(
            f"create table {table}(secret text, id int, code text unique); alter table {table} replica identity full",
            f"insert into {table} values ('s', 1, 'a')",
        )
    rules = [
        {"source-table": "public.kept", "projection": "code AS label, id"},
        {"source-table": "public.chosen", "primary-keys": "id"},
    ]
    made = named(source=source.as_source(), sink=broker.endpoint(), transform=rules, settings=DEBEZIUM)
    made.run()
    keys = [broker.settled(f"{made.name}.public.{table}")[0].key for table in ("kept", "chosen")]
    assert keys == [b'{"label":"a"}', b'{"id":1}']
