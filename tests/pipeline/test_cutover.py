"""`cutover` gives a PostgreSQL sink what an application needs, as far as the rules allow."""

import psycopg2
import pytest

SHOP = """
create sequence codes start 100 increment 10;
create table customers(id serial primary key, email text not null unique default 'hidden@' check (email like '%@%'),
                       "Tier" text default 'free' check ("Tier" <> 'Tier'), code int default nextval('codes'), secret text);
create index on customers(lower(email));
create index on customers(secret);
create table orders(id bigint generated always as identity primary key, customer int references customers on delete cascade,
                    at date, during int4range, twice int generated always as (customer * 2) stored,
                    exclude using gist (during with &&), unique (at, id) deferrable);
create unique index late on orders(at desc) include (customer) where at > '2030-01-01';
insert into customers(email) select n || '@example.com' from generate_series(1, 5) n;
insert into orders(customer) select n from generate_series(1, 5) n"""
OBJECTS = """select conrelid::regclass || conname || pg_get_constraintdef(oid) from pg_constraint where connamespace = 'public'::regnamespace
             union all select indexdef from pg_indexes where schemaname = 'public'
             union all select concat(table_name, column_name, column_default, is_nullable, identity_generation)
             from information_schema.columns where table_schema = 'public'
             union all select concat(sequencename, data_type, increment_by, last_value) from pg_sequences where schemaname = 'public'"""


@pytest.fixture
def start(pipeline, source, sink):
    source.sql(SHOP)
    return lambda **blocks: pipeline(**{"source": source.as_source(), "sink": sink.as_sink(), **blocks})


def left_out(done):
    return [line.split(": ", 1)[1] for line in done.stdout.splitlines() if line.startswith("-- left out")]


def test_a_plain_mirror_gets_all_of_it_and_can_go_on(start, source, sink):
    made = start()
    made.run()
    source.sql("insert into customers(email) values ('late@')")
    assert [line.split(",")[0] for line in left_out(made.call("cutover"))] == ["the expression of column twice"]
    assert sink.rows(OBJECTS) == source.rows(OBJECTS)

    source.sql("insert into orders(customer) values (6)", "delete from customers where id = 1")
    assert sink.value("select nextval('codes')") == 160
    again = made.call("cutover")
    assert "ADD" not in again.stdout and "CREATE UNIQUE INDEX" not in again.stdout
    assert sink.rows("table orders") == source.rows("table orders")
    assert sink.sql("select nextval('codes'), nextval('orders_id_seq')") == [(170, 7)]


def test_it_follows_renames_and_shows_nothing_that_is_withheld(start, sink):
    rules = [
        {"source-table": "public.customers", "projection": 'id AS "No", SHA256(email) AS email, "Tier" AS plan'},
        {"source-table": "public.orders", "projection": "id, customer AS buyer, at AS day"},
    ]
    routes = [{"source-table": "public.customers", "sink-table": "crm.people"}]
    done = start(transform=rules, route=routes).call("cutover")
    assert "hidden@" not in done.stdout and "refused" not in done.stdout
    assert "constraint customers_email_check, since the rule of public.customers computes column email" in left_out(
        done
    )
    assert "index customers_secret_idx, since the rule of public.customers leaves out column secret" in left_out(done)
    assert sink.sql("""insert into crm.people(email) values ('x') returning "No", plan""") == [(6, "free")]
    for wrong in (
        "insert into crm.people(email) values ('x')",
        "insert into crm.people(email, plan) values ('y', 'Tier')",
        "insert into orders(buyer) values (99)",
        "insert into orders(day) values ('2031-01-01'), ('2031-01-01')",
    ):
        with pytest.raises(psycopg2.IntegrityError):
            sink.sql(wrong)


def test_what_the_sink_refuses_is_listed(start):
    done = start(transform=[{"source-table": "public.customers", "filter": "id > 2"}]).call("cutover")
    assert any(line.startswith("constraint orders_customer_fkey, since the sink refused") for line in left_out(done))


def test_sql_only_prints_a_script_that_works(start, source, sink):
    made = start(sink=[{"name": "db", **sink.as_sink()}, {"name": "log", "type": "file", "path": "out.jsonl"}])
    made.run()
    before = sink.rows(OBJECTS)
    script = made.call("cutover", "--sql").stdout
    assert sink.rows(OBJECTS) == before
    sink.sql(script)
    assert sink.rows(OBJECTS) == source.rows(OBJECTS)
