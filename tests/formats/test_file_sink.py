import fcntl
import os
import shutil
import signal
import subprocess

import pytest
from support.daemon import BINARY

from formats.events import append, declare, event, insert, parse


@pytest.fixture
def writing(reading):
    return reading(insert(id=1), sink={"type": "file", "path": "out.jsonl"})


def ids(pipeline, name="out.jsonl"):
    return [record["after"]["id"] for record in parse((pipeline.folder / name).read_text())]


def crash(pipeline):
    pipeline.run(exit=-signal.SIGKILL, env={"TAILRACE_FAILPOINT": "file-synced:1"})


@pytest.mark.threads
def test_lines_that_were_not_committed_are_cut_and_written_once(writing):
    crash(writing)
    assert ids(writing) == [1]
    writing.run()
    crash(append(writing, insert(id=2)))
    with open(writing.folder / "out.jsonl", "a") as file:
        file.write('{"before":nu')
    append(writing, insert(id=3)).run()
    assert ids(writing) == [1, 2, 3]


def test_an_unknown_file_is_left_alone(writing):
    (writing.folder / "out.jsonl").write_text("precious\n")
    assert "not empty" in writing.call("check", exit=78).stderr
    assert "not empty" in writing.run(exit=78).stderr
    assert (writing.folder / "out.jsonl").read_text() == "precious\n"


@pytest.mark.parametrize(
    "harm, cause",
    [
        (lambda path: os.truncate(path, 10), "shorter"),
        (lambda path: path.unlink(), "gone"),
        (lambda path: path.write_text("x" * 1000), "replaced"),
    ],
)
def test_a_file_that_lost_committed_lines_is_refused(writing, harm, cause):
    writing.run()
    harm(writing.folder / "out.jsonl")
    assert cause in append(writing, insert(id=2)).run(exit=78).stderr


def test_a_faithful_copy_of_the_file_will_do(writing):
    writing.run()
    shutil.copy(writing.folder / "out.jsonl", writing.folder / "copy")
    os.replace(writing.folder / "copy", writing.folder / "out.jsonl")
    append(writing, insert(id=2)).run()
    assert ids(writing) == [1, 2]


def test_a_new_path_goes_on_where_the_old_file_was_committed(writing):
    writing.run()
    crash(append(writing, insert(id=2)))
    writing.edit(sink={"path": "next.jsonl"}).run()
    assert (ids(writing), ids(writing, "next.jsonl")) == ([1], [2])


def test_two_pipelines_cannot_share_a_file(writing):
    with open(writing.folder / "out.jsonl", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert "another pipeline" in writing.run(exit=78).stderr


def test_a_missing_folder_is_a_configuration_error(writing):
    assert "no/such" in writing.edit(sink={"path": "no/such/out.jsonl"}).run(exit=78).stderr


def test_a_reader_that_stalls_cannot_hold_up_a_stop(reading):
    pipeline = reading(*(insert(id=i, text="x" * 1000) for i in range(1000)))
    with subprocess.Popen([BINARY, *pipeline.arguments("run")], cwd=pipeline.folder, stdout=subprocess.PIPE) as daemon:
        daemon.stdout.read(1)
        daemon.terminate()
        assert daemon.wait(60) == 0
    assert parse(pipeline.run().stdout)[-1]["after"]["id"] == 999


def test_the_values_sink_prints_flink_cdc_lines(reading):
    schema = declare(id="INT", name="VARCHAR(9)")
    schema[0].update(comments={"name": "it's"}, defaults={"name": "x"})
    pipeline = reading(
        insert(id=1, name=None),
        insert(id=2, name="b", n=5),
        event("u", {"id": 2, "name": "b", "n": 5}, {"id": 2, "name": "b", "n": 5.5}),
        event("t"),
        source={"schema": schema},
        sink={"type": "values"},
    )
    assert pipeline.run().stdout.splitlines() == [
        "CreateTableEvent{tableId=s.t, schema=columns={`id` INT NOT NULL,`name` VARCHAR(9) 'it''s' 'x'}, primaryKeys=id, options=()}",
        "DataChangeEvent{tableId=s.t, before=[], after=[1, null], op=INSERT, meta=()}",
        "AddColumnEvent{tableId=s.t, addedColumns=[ColumnWithPosition{column=`n` BIGINT, position=LAST, existedColumnName=null}]}",
        "DataChangeEvent{tableId=s.t, before=[], after=[2, b, 5], op=INSERT, meta=()}",
        "AlterColumnTypeEvent{tableId=s.t, typeMapping={n=DECIMAL}, oldTypeMapping={n=BIGINT}, comments={}}",
        "DataChangeEvent{tableId=s.t, before=[2, b, 5], after=[2, b, 5.5], op=UPDATE, meta=()}",
        "TruncateTableEvent{tableId=s.t}",
    ]


def test_the_values_sink_can_discard_and_refuse(reading):
    lines = [insert(id=1), insert(id=2, more=1)]
    assert reading(*lines, sink={"type": "values", "print.enabled": False}).run().stdout == ""
    refusing = reading(*lines, sink={"type": "values", "error.on.schema.change": True})
    assert "error.on.schema.change" in refusing.run(exit=65).stderr
