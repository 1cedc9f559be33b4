"""What every sink must do. A new sink gets these tests from an adapter in adapters/; its types have tests of its own."""

import contextlib
import json
import random
import re
import threading
import time
import urllib.request
import uuid

import pytest
from support.events import declared, event, feed, file_source, insert
from support.postgres import free_port
from support.relay import Relay

BIG = "(select string_agg(md5(n::text), '') from generate_series(1, 300) n)"


@pytest.fixture
def job(end, source, pipeline):
    """Makes the pipeline from `source` into the sink."""

    def make(port=None, settings=(), sink=(), **blocks):
        named = {"name": f"p{uuid.uuid4().hex[:12]}", "retry.max-delay": "200ms", **dict(settings)}
        block = {**end.as_sink(port or getattr(end, "port", None)), **dict(sink)}
        return pipeline(**{"source": source.as_source(), **blocks}, sink=block, pipeline=named)

    return make


def plain(rows, columns=None):
    """Rows as sorted text, with no NULLs."""
    shown = (
        {name: str(value) for name, value in row.items() if value is not None and (not columns or name in columns)}
        for row in rows
    )
    return sorted(sorted(row.items()) for row in shown)


def selected(source, query):
    return [row for (row,) in source.sql(f"select to_json(r_) from ({query}) r_")]


def expect(end, source, table, query=None):
    assert plain(end.rows(table)) == plain(selected(source, query or f"table {table}"))


def test_every_kind_of_change(end, source, job):
    source.sql(f"""create table t(id int primary key, n bigint, note text, big text);
                   create table pairs(a text, b text, n int, primary key (a, b));
                   insert into t values (1, 1, 'é "q" \\ \t\n😀', {BIG}), (2, null, '', {BIG}), (3, 3, 'x', null);
                   insert into pairs values ('a:b', 'c', 1), ('a', 'b:c', 2), ('', '', 3), ('a\\', ':', 4), ('\\N', ' ', 5)""")
    end.keys = {"public.pairs": ["a", "b"]}
    made = job()
    assert "public.t (key: id)" in made.call("check").stdout
    assert not end.rows("public.t")
    steps = [
        "select",
        """update t set n = 9007199254740993 where id = 1; update t set note = null where id = 3;
           update t set id = 20 where id = 2; insert into t values (2, 2), (4, 4); delete from t where id = 4;
           update pairs set b = 'd' where n = 1; delete from pairs where n in (2, 3)""",
        "delete from t where id = 3; insert into t values (3, 30); update t set id = 2 + id where id = 20; update t set n = 5",
        "insert into t values (5); truncate t; insert into t values (6, 6), (1, 1); update t set n = 7 where id = 6",
    ]
    for step in steps:
        source.sql(step)
        made.run()
        expect(end, source, "public.t")
        expect(end, source, "public.pairs")
    assert json.loads(made.call("status", "--json").stdout)["sink"]["has_position"]
    made.call("drop")
    assert not json.loads(made.call("status", "--json").stdout)["sink"]["has_position"]
    expect(end, source, "public.t")


def test_a_dropped_partition_takes_only_its_rows(end, source, job):
    source.sql("""create table t(id int primary key, n int) partition by range (id);
                  create table low partition of t for values from (0) to (5);
                  create table high partition of t for values from (5) to (99);
                  insert into t select n, n from generate_series(1, 9) n""")
    made = job()
    made.run()
    source.sql("update t set id = 20 where id = 2; update t set id = 0 where id = 9; drop table low")
    assert "copied" not in made.run().stderr
    expect(end, source, "public.t")


def test_a_later_copy_takes_away_the_rows_that_are_gone(end, source, job):
    source.sql("create table t(id int primary key, n int); insert into t select n, n from generate_series(1, 2500) n")
    made = job(settings={"on-rule-change": "resnapshot"})
    made.run()
    made.edit(transform=[{"source-table": "public.t", "projection": "id, -n AS n", "filter": "id % 3 = 0"}]).run()
    expect(end, source, "public.t", "select id, -n as n from t where id % 3 = 0")
    source.sql("delete from t where id > 100")
    made.call("resnapshot", "t")
    made.run()
    expect(end, source, "public.t", "select id, -n as n from t where id % 3 = 0")
    if end.holds_rows:
        made.call("drop")
        source.sql("delete from t where id > 50")
        made.run()
        expect(end, source, "public.t", "select id, -n as n from t where id % 3 = 0")


def test_names_stay_text(end, source, job):
    name, column = "o'd; --%2f*?é", "a b'\"); drop -- %s {x}"
    table, quoted = f'"{name}"', '"' + column.replace('"', '""') + '"'
    source.sql(
        f"create table {table}(id int primary key, {quoted} text, gone int); insert into {table} values (1, 'x'), (2, 'y')"
    )
    made = job()
    done = made.run(exit=None)
    if done.returncode == 78:
        assert name in done.stderr and "route" in done.stderr
        return
    source.sql(f"alter table {table} drop gone; truncate {table}; insert into {table} values (2, 'z'), (3, '')")
    made.run()
    expect(end, source, f"public.{name}", f"table {table}")


def test_a_table_with_no_key_is_kept_or_refused(end, source, job):
    source.sql(
        "create table t(a int, b text); alter table t replica identity full; insert into t values (1, 'x'), (1, 'x'), (2, null)"
    )
    end.keys = {"public.t": []}
    made = job()
    done = made.run(exit=None)
    if done.returncode == 78:
        assert "public.t" in done.stderr and "primary-keys" in done.stderr and not end.rows("public.t")
        return
    source.sql("delete from t where ctid = '(0,1)'; update t set b = 'y' where a = 2; insert into t values (2, 'y')")
    made.run()
    expect(end, source, "public.t")


@pytest.mark.sinks("holds_rows")
def test_keys_that_are_swapped_in_one_statement(end, source, job):
    source.sql("""create table t(id int primary key deferrable, v text); alter table t replica identity full;
                  insert into t values (1, 'a'), (2, 'a'), (3, 'b')""")
    made = job()
    made.run()
    source.sql("update t set id = id + 1", "update t set id = 6 - id")
    made.run()
    expect(end, source, "public.t")


@pytest.mark.sinks("holds_rows")
def test_a_view_and_a_merged_table(end, source, job):
    source.sql("""create table a(id int primary key, g text); create table b(id int primary key, g text);
                  alter table a replica identity full;
                  insert into a values (1, 'x'), (2, 'x'), (3, null); insert into b values (1, 'y'), (2, 'z')""")
    made = job(
        transform=[
            {
                "source-table": "public.a,public.b",
                "projection": "*, __table_name__ AS origin",
                "primary-keys": "id, origin",
            }
        ],
        route=[{"source-table": "public.[ab]", "sink-table": "public.whole"}],
        view=[{"name": "public.counts", "query": "SELECT g, count(*) AS n FROM public.a GROUP BY g"}],
    )
    for step in (
        "select",
        "update a set g = 'y' where id = 1; truncate b; insert into b values (3, 'w')",
        "delete from a where id > 1",
    ):
        source.sql(step)
        if "delete" in step:
            made.call("resnapshot", "b")
        made.run()
        expect(end, source, "public.whole", "select *, 'a' as origin from a union all select *, 'b' from b")
        expect(end, source, "public.counts", "select g, count(*) as n from a group by g")


@pytest.mark.sinks("holds_rows")
def test_schema_changes_reach_the_rows_that_are_there(end, source, job):
    source.sql(f"""create table t(id int primary key, a int, b text, big text); create table gone(id int primary key);
                   insert into t select n, n, 'b' || n, {BIG} from generate_series(1, 4) n; insert into gone values (1)""")
    made = job(sink={"include.schema.changes": ["column", "table"]})
    made.run()
    steps = [
        """update t set a = 10 where id = 1; alter table t add c int default 7, add d text; update t set d = 'd' where id = 2;
           alter table t rename b to e; update t set c = 8 where id = 3; insert into t values (5, 5, 'e', 'small', null)""",
        "alter table t drop a; alter table t alter c type bigint; update t set c = 1e12 where id = 1; drop table gone",
        "alter table t alter c type text; update t set c = 'text' where id = 2",
        "alter table t drop constraint t_pkey, add primary key (e, id); update t set id = 50 where id = 5; delete from t where id = 1",
    ]
    for step in steps:
        source.sql(step)
        made.run()
        expect(end, source, "public.t")
    assert not end.rows("public.gone")


@pytest.mark.sinks("holds_rows")
@pytest.mark.parametrize("behavior", ["lenient", "ignore", "exception"])
def test_schema_change_behaviors(end, source, job, behavior):
    source.sql("create table t(id int primary key, a int, b int); insert into t values (1, 1, 1)")
    made = job(settings={"schema.change.behavior": behavior})
    made.run()
    source.sql("alter table t drop a, add c int; insert into t values (2, 2, 2)")
    made.run(exit=65 if behavior == "exception" else 0)
    added = {"lenient": [{"id": 2, "b": 2, "c": 2}], "ignore": [{"id": 2, "b": 2}], "exception": []}[behavior]
    assert plain(end.rows("public.t")) == plain([{"id": 1, "a": 1, "b": 1}, *added])


@pytest.mark.sinks("holds_rows")
def test_rows_that_only_the_sink_has_outlive_a_later_copy(end, source, job):
    source.sql(
        f"create table t(id int primary key, big text); insert into t select n, {BIG} from generate_series(1, 3) n"
    )
    made = job(transform=[{"source-table": "public.t", "write-mode": "soft-delete"}])

    def deleted():
        rows = end.rows("public.t")
        assert [len(row["big"]) for row in rows] == [9600] * 3
        return {int(row["id"]): row["_deleted_at"] for row in rows if row.get("_deleted_at")}

    made.run()
    source.sql("delete from t where id = 1")
    made.run()
    first = deleted()
    made.call("resnapshot", "t")
    made.run()
    assert deleted() == first and list(first) == [1]
    source.sql("truncate t")
    made.run()
    assert sorted(deleted()) == [1, 2, 3] and deleted()[1] == first[1]
    made.call("resnapshot", "t", "--replace")
    made.run()
    assert not end.rows("public.t")


@pytest.mark.sinks("holds_rows")
def test_a_value_that_an_update_left_out_is_kept_with_no_source_to_ask(end, job):
    def update(id, v, before=None):
        return event("u", "public.t", before, {"id": id, "v": v, "big": "__debezium_unavailable_value"})

    made = job(source=file_source(declared("public.t", id="INT", v="INT", big="STRING")))
    feed(
        made, insert("public.t", id=1, v=1, big='o"n}e,'), update(1, 2), insert("public.t", id=2, v=1, big="two")
    ).run()
    feed(made, update(1, None), update(3, 3, {"id": 2}), update(3, 4)).run()
    rows = plain([{"id": 1, "big": 'o"n}e,'}, {"id": 3, "v": 4, "big": "two"}])
    assert plain(end.rows("public.t")) == rows
    said = feed(made, update(2, 5)).run(exit=65).stderr
    assert "id=2" in said and "new to the sink" in said
    made.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}).run()
    assert len((made.folder / "letters.jsonl").read_text().splitlines()) == 1
    assert plain(end.rows("public.t")) == rows


# Under load


class Load(threading.Thread):
    """Counts up in the rows of `t`, and adds, moves and removes rows of `churn`, until the `with` block ends."""

    TABLES = """create table t(id int primary key, n int); insert into t select id, 0 from generate_series(1, 20) id;
                create table churn(id int primary key, n int)"""

    def __init__(self, source):
        super().__init__()
        self.source, self.done = source, threading.Event()

    def run(self):
        with contextlib.closing(self.source.connect()) as connection:
            for n in range(1, 10**6):
                connection.cursor().execute(f"""update t set n = n + 1 where id % 5 = {n % 5}; insert into churn values ({n}, 0);
                    update churn set id = -id where id = {n - 3}; delete from churn where id = {10 - n} and id % 4 <> 0""")
                if self.done.wait(0.01):
                    break

    def __enter__(self):
        self.start()

    def __exit__(self, *_):
        self.done.set()
        self.join()


def expect_all_of_the_load(end, source):
    expect(end, source, "public.t")
    expect(end, source, "public.churn")
    if not end.holds_rows:
        counts = {}
        for each in end.events("public.t"):
            counts.setdefault(each["after"]["id"], []).append(each["after"]["n"])
        assert counts == {id: list(range(n + 1)) for id, n in source.sql("table t")}


def start(made):
    port = free_port()
    daemon = made.start("--listen", f"127.0.0.1:{port}")
    daemon.metrics = f"http://127.0.0.1:{port}/metrics"
    return daemon


def count(daemon, metric):
    with contextlib.suppress(OSError), urllib.request.urlopen(daemon.metrics) as page:
        return sum(map(int, re.findall(rf"^tailrace_{metric}_total (\d+)", page.read().decode(), re.MULTILINE)))
    return 0


def await_more(daemon, metric="commits"):
    before = count(daemon, metric)
    daemon.wait_for(lambda: count(daemon, metric) > before + 1, metric)


@pytest.mark.sinks("holds_rows")
def test_verify_finds_and_mends_a_difference_beside_a_running_daemon(end, source, job):
    source.sql(
        Load.TABLES, "create table quiet(id int primary key, v text); insert into quiet values (1, 'a'), (2, null)"
    )
    made = job()
    made.run()
    daemon = start(made)
    with Load(source):
        await_more(daemon)
        made.call("verify")
        end.remove_row("public.quiet", 2)
        assert made.call("verify", "--repair").stdout == "public.quiet\tmissing\tid=2\t\n"
    daemon.stop()
    expect(end, source, "public.quiet")


@pytest.mark.sinks("holds_rows")
def test_a_later_copy_in_slices_with_kills_and_changes_between_them(end, source, job):
    source.sql("""create table t(id int primary key, n int, pad text);
                  insert into t select n, n, repeat('x', 900) from generate_series(1, 4000) n; analyze t""")
    made = job(transform=[{"source-table": "public.t", "projection": "id, n"}])
    made.run()
    made.edit(transform=[{"source-table": "public.t", "projection": "id, -n AS n", "filter": "n % 3 <> 0"}])
    for turn in 1, 2:
        made.start(env={"TAILRACE_FAILPOINT": "after-slice:1"}).wait(exit=-9, timeout=15)
        source.sql(f"""update t set n = n + 1 where id % 97 = {turn}; delete from t where id % 89 = {turn};
                       update t set id = -id where id % 83 = {turn}; update t set id = id + 20000 where id % 79 = {turn}""")
    assert "resuming the copy" in made.run().stderr
    expect(end, source, "public.t", "select id, -n as n from t where n % 3 <> 0")


def test_fifty_kills_under_load(end, source, job):
    """Half of them fall at a step of a commit, and the others at any moment from the start on."""
    source.sql(Load.TABLES)
    made, dice = job(), random.Random(50)
    began = time.monotonic()
    made.run()
    one_run = min(time.monotonic() - began, 0.4)
    with Load(source):
        for number in range(50):
            if number % 2:
                daemon = made.start()
                time.sleep(dice.uniform(0, one_run))
                assert daemon.alive(), daemon.log()
                daemon.kill()
            else:
                point = dice.choice(["before-commit", "after-commit", *end.failpoints])
                made.start(env={"TAILRACE_FAILPOINT": f"{point}:1"}).wait(exit=-9)
            if number == 30 and end.holds_rows:
                made.call("resnapshot", "churn")
    made.run()
    expect_all_of_the_load(end, source)


@pytest.mark.sinks("has_server")
def test_a_server_that_restarts_hangs_and_refuses(end, source, job):
    source.sql(Load.TABLES)
    with Relay(end.port, end.relay_port) as relay:
        made = job(relay.port)
        made.run()
        daemon = start(made)
        with Load(source):
            await_more(daemon)
            end.restart()
            await_more(daemon)
            relay.hang()
            daemon.wait_for(relay.held, "a request")
            time.sleep(1.3)
            relay.release()
            await_more(daemon)
            for status in (429, 500) if end.speaks_http else ():
                with end.answering(relay, status):
                    daemon.wait_for(lambda before=relay.refused: relay.refused >= before + 3, f"HTTP {status}")
            for refusal in end.refusals():
                with refusal:
                    await_more(daemon, "retries")
                await_more(daemon)
            relay.cut()
            await_more(daemon)
        daemon.stop()
        made.run()
    expect_all_of_the_load(end, source)


@pytest.mark.sinks("has_server")
def test_a_request_that_arrives_late_from_a_killed_run_changes_nothing(end, source, job):
    source.sql(Load.TABLES)
    with Relay(end.port, end.relay_port) as relay:
        made = job(relay.port)
        made.run()
        daemon = made.start()
        source.sql("update t set n = 1")
        daemon.wait_for(lambda: all(int(row["n"]) == 1 for row in end.rows("public.t")))
        relay.hold()
        source.sql("update t set n = 2; insert into churn values (1, 1)")
        daemon.wait_for(relay.held, "a request")
        time.sleep(0.1)
        daemon.kill()
        source.sql("update t set n = 3; delete from churn")
        made.run()
        relay.release()
        time.sleep(0.3)
        assert not relay.held()
    expect_all_of_the_load(end, source)
