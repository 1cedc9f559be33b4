"""An edit of one view rebuilds only that view, though its table is copied again."""

import json
import threading

SETUP = """
create table t(id int primary key, g int, n int, spare text);
create table log(id int, n int, spare text);
alter table log replica identity full;
insert into t select i, i % 7, i, repeat('x', 100) from generate_series(1, {rows}) i;
insert into log select i, i % 5, 'x' from generate_series(1, 50) i;
"""
OTHERS = {
    "plain": "SELECT id, n FROM t WHERE id % 100 = 1",
    "grouped": "SELECT g, count(*) AS rows, max(n) AS most FROM t GROUP BY g",
    "keyless": "SELECT n, count(*) AS rows FROM log GROUP BY n",
    "joined": "SELECT t.id, log.n FROM t JOIN log ON log.id = t.n",
}
BEFORE = "SELECT t.id, log.n FROM t JOIN log USING (id)"
AFTER = "SELECT t.id, log.spare, t.spare AS other FROM t JOIN log USING (id)"


def views(edited):
    return [{"name": f"public.{name}", "query": query} for name, query in {**OTHERS, "edited": edited}.items()]


def test_a_log_gets_nothing_of_the_other_views_but_their_changes(pipeline, source):
    source.sql(SETUP.format(rows=50))
    closing = {
        "name": "public.closing",
        "query": "SELECT window_end, count(*) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(at), INTERVAL '1' DAY)) GROUP BY 1",
        "emit": "final",
        "watermark": "at",
    }
    source.sql("create table clicks(at timestamp); insert into clicks values ('2031-01-01'), ('2031-01-02')")
    source.sql("alter table clicks replica identity full")
    made = pipeline(
        source=source.as_source(),
        sink={"type": "file", "path": "out.jsonl"},
        view=[*views(BEFORE), closing],
    )
    made.run()
    known = len((made.folder / "out.jsonl").read_text().splitlines())
    source.sql("update t set n = 100 where id = 1; insert into log values (0, 9, 'x')")
    added = {"name": "public.added", "query": "SELECT count(*) AS n FROM clicks"}
    said = made.edit(view=[*views(AFTER), closing, added]).run().stderr
    assert all(f"copied public.{table}" in said for table in ("t", "log", "clicks"))
    sent = [json.loads(line) for line in (made.folder / "out.jsonl").read_text().splitlines()[known:]]
    ops = sorted((change["source"]["table"], change["op"]) for change in sent)
    assert [op for op in ops if op[0] in (*OTHERS, "closing")] == [
        ("grouped", "u"),
        ("joined", "d"),
        ("keyless", "c"),
        ("plain", "u"),
    ]
    assert ops.count(("edited", "r")) == 50


def test_the_other_views_follow_the_stream_through_a_copy_in_slices_and_a_kill(pipeline, source, sink):
    source.sql(SETUP.format(rows=12000))
    made = pipeline(
        source=source.as_source(), sink=sink.as_sink(**{"tables.exclude": "public.(t|log)"}), view=views(BEFORE)
    )
    made.run()
    sink.sql("insert into grouped values (-1, 0, 0); insert into plain values (-1, 0)")  # a rebuild would remove these
    made.edit(view=views(BEFORE.replace("log.n", "t.spare")))
    done = threading.Event()

    def write():
        for step in range(1, 100000):
            source.sql(
                f"update t set n = n + 1, g = {step % 7} where id in (1, 6001, 11901);"
                f"delete from t where id = 12000 - {step} * 100 - 50; insert into t values (20000 + {step}, 1, 1)"
            )
            if done.wait(0.02):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        made.start(env={"TAILRACE_FAILPOINT": "after-slice:1"}).wait(exit=-9)
        daemon = made.start()
        daemon.wait_for(lambda: sink.value("select count(*) from edited e where to_jsonb(e) ->> 'spare' > ''"))
    finally:
        done.set()
        writer.join()
    daemon.stop()
    made.run()
    assert sink.sql("delete from grouped where g = -1 returning g") == [(-1,)]
    assert sink.sql("delete from plain where id = -1 returning id") == [(-1,)]
    for view in made.blocks["view"]:
        assert sink.rows(f"table {view['name']}") == source.rows(view["query"])
