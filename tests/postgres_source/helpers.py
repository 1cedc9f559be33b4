import json
import signal
from collections import Counter

import psycopg2

AGAIN = "will be copied again"


def columns(database, table):
    query = f"""select quote_ident(attname) from pg_attribute
                where attrelid = $t${table}$t$::regclass and attnum > 0 and not attisdropped order by 1"""
    return [name for (name,) in database.sql(query)]


def contents(database, table):
    """A table's column names and rows, whatever the order of either."""
    names = columns(database, table)
    return names, database.rows(f"select {', '.join(names)} from {table}")


def expect_same(source, sink, *tables):
    for table in tables:
        assert contents(sink, table) == contents(source, table), table


def are_same(source, sink, *tables):
    try:
        return all(contents(sink, table) == contents(source, table) for table in tables)
    except (psycopg2.errors.UndefinedTable, psycopg2.errors.UndefinedColumn, psycopg2.errors.InvalidSchemaName):
        return False


def await_same(daemon, source, sink, *tables):
    daemon.wait_for(lambda: are_same(source, sink, *tables), f"{tables} to arrive")


def await_log(daemon, text):
    daemon.wait_for(lambda: text in daemon.log(), repr(text))


def events(pipeline):
    return [json.loads(line) for line in (pipeline.folder / "out.jsonl").read_text().splitlines()]


def replay(pipeline, key=lambda row: row["id"]):
    """The rows by key that a log leaves. Each event must fit those before it, so none is there twice."""
    rows = {}
    for event in events(pipeline):
        operation, before, after = event["op"], event["before"], event["after"]
        if operation == "t":
            rows.clear()
        if operation in "ud":
            assert rows.pop(key(before or after), None), event
        if operation in "cru":
            assert key(after) not in rows, event
            rows[key(after)] = after
    return rows


def play_without_key(events):
    """How often each row is left. No event may take away a row that is not there, and none may start the table over."""
    rows = Counter()
    for event in events:
        assert event["op"] != "t"
        if before := event["before"]:
            assert rows[tuple(before.values())] > 0, event
            rows[tuple(before.values())] -= 1
        if after := event["after"]:
            rows[tuple(after.values())] += 1
    return +rows


def kill_at(pipeline, failpoint):
    pipeline.run(env={"TAILRACE_FAILPOINT": failpoint}, exit=-signal.SIGKILL)


def version(database):
    return int(database.value("show server_version_num")) // 10000
