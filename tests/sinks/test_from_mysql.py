"""Every sink takes the MySQL source's cells, which unlike PostgreSQL's come decoded and with no native type."""

import uuid

from support.mysql import Server

from sinks.test_conformance import plain


def test_a_copy_its_changes_and_a_second_copy(end, shared, pipeline):
    server = shared(Server, "mariadb")
    server.sql("drop database if exists public")
    db = server.database("public")
    db.sql(
        "create table t (id int primary key, n int unsigned, note varchar(9) character set latin1, at datetime(3),"
        " amount decimal(6, 2), flag boolean, raw binary(2))",
        "insert into t values (1, 4294967295, 'é', now(3), 1.5, true, 'a'), (2, 2, null, null, null, null, null)",
    )
    name = f"p{uuid.uuid4().hex[:12]}"
    made = pipeline(source=db.as_source(), sink=end.as_sink(getattr(end, "port", None)), pipeline={"name": name})
    columns = ("id", "n", "note")
    for step in (
        "do 1",
        "update t set id = 3 where id = 1; delete from t where id = 2; insert into t (id) values (4)",
        None,
    ):
        db.sql(step) if step else made.call("resnapshot", "public.t")
        made.run()
        wanted = [dict(zip(columns, row, strict=True)) for row in db.sql("select id, n, note from t")]
        assert plain(end.rows("public.t"), columns) == plain(wanted)
