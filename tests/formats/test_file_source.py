import gzip
import subprocess

import pytest
from support.daemon import BINARY, ROOT
from support.stores import edit_values

from formats.events import afters, append, declare, event, insert, parse

ROWS = [{"id": 1, "name": "é"}, {"id": 2, "name": "b"}]
CLEAN = "".join(insert(**row) + "\n" for row in ROWS).encode()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        b"\n \r\n" + CLEAN.replace(b"\n", b"\n\n\t\n"),
        CLEAN.rstrip(),
        CLEAN.replace(b'"c"', b'"C"').replace(b'"name"', b'"Name"'),
    ],
    ids=["bom", "crlf", "blank lines", "no last break", "letter case"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(reading, saved):
    pipeline = reading(source={"schema": declare(id="INT", name="STRING")})
    (pipeline.folder / "in.jsonl").write_bytes(saved)
    assert afters(pipeline.run()) == ROWS


@pytest.mark.parametrize(
    "contents, cause",
    [
        (CLEAN.decode().encode("utf-16"), "UTF-16"),
        (CLEAN.decode().encode("latin-1"), "UTF-8"),
        (gzip.compress(CLEAN, mtime=0), "gzip"),
        (b"\x00\x00\x00\x00\x07\x02\x06abc\n", "Avro"),
        (b'{\n  "op": "c"\n}\n', "one line"),
        (b'[{"op":"c"}]\n', "one a line"),
        (CLEAN.replace(b"\n", b"\r"), "CR alone"),
        (b'{"op":"c","after":{"a":NaN}}\n', "JSON has no NaN"),
        (b'{"op":"c","after":{"a":yes}}\n', "a value is not a string in double quotes"),
        (b"```json\n" + CLEAN, "Markdown"),
        (b"// exported today\n" + CLEAN, "no comments"),
        (b'{"id":1}\n', "set the format to json"),
        (b'{"data":[{"id":1}],"type":"INSERT"}\n', "canal-json"),
        (b'{"op":"x","after":{}}\n', "c, r, u, d or t"),
        (b'{"op":"c","after":null}\n', "needs a row"),
        (b'{"op":"d","before":null}\n', "needs the row"),
        (b'{"op":"c","after":{"a":' + b"[" * 5000 + b"]" * 5000 + b"}}\n", "128"),
        (insert(**{f"c{i}": i for i in range(1601)}).encode(), "1600 columns"),
        (b'{"op":"c","after":{"a":1e999999999}}', "too many digits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(reading, contents, cause):
    pipeline = reading()
    (pipeline.folder / "in.jsonl").write_bytes(contents)
    stderr = pipeline.run(exit=65).stderr
    assert "in.jsonl line 1" in stderr and cause in stderr


def test_a_mended_file_goes_on_from_its_bad_line(reading):
    pipeline = reading(insert(id=1), "", '{"op":"c","after":{"id":', insert(id=3))
    stopped = pipeline.run(exit=65)
    assert "in.jsonl line 3" in stopped.stderr
    assert afters(stopped) == [{"id": 1}]

    (pipeline.folder / "in.jsonl").unlink()
    append(pipeline, insert(id=1), "", insert(id=2), insert(id=3), "oops")
    stopped = pipeline.run(exit=65)
    assert "line 5" in stopped.stderr
    assert afters(stopped) == [{"id": 2}, {"id": 3}]


def test_only_new_lines_are_read_again(reading):
    pipeline = reading(insert(id=1))
    assert afters(pipeline.run()) == [{"id": 1}]
    assert afters(pipeline.run()) == []
    assert afters(append(pipeline, insert(id=2)).run()) == [{"id": 2}]


def test_a_replaced_file_is_refused_and_a_new_name_is_read(reading):
    pipeline = reading(insert(id=1))
    pipeline.run()
    (pipeline.folder / "in.jsonl").unlink()
    append(pipeline, insert(id=7), insert(id=8))
    assert "was replaced" in pipeline.run(exit=78).stderr

    (pipeline.folder / "in.jsonl").rename(pipeline.folder / "next.jsonl")
    assert afters(pipeline.edit(source={"path": "next.jsonl"}).run()) == [{"id": 7}, {"id": 8}]


def test_a_missing_file_is_a_configuration_error(reading):
    assert "nowhere.jsonl" in reading(source={"path": "nowhere.jsonl"}).run(exit=78).stderr


def test_stdin_is_read_whole_each_time(reading):
    pipeline = reading(source={"path": "-"})
    for _ in range(2):
        assert afters(pipeline.run(input=CLEAN.decode())) == ROWS


@pytest.mark.threads
def test_an_event_on_stdin_comes_out_at_once_and_a_stop_is_heard(reading):
    pipeline = reading(source={"path": "-"})
    command = [BINARY, *pipeline.arguments("run")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as daemon:
        print(insert(id=1), file=daemon.stdin, flush=True)
        assert parse(daemon.stdout.readline())[0]["after"] == {"id": 1}
        daemon.terminate()
        assert daemon.wait(60) == 0


def test_a_line_longer_than_a_read_is_whole(reading):
    row = {"id": 1, "text": 'é"\n' * 300_000}
    assert afters(reading(insert(**row)).run()) == [row]


def test_a_bad_message_is_a_dead_letter_and_teaches_nothing(reading):
    pipeline = reading(
        insert(id=1),
        insert(id="x", stray=1),
        event("d", before={"id": 1}),
        source={"schema": declare(id="INT")},
        pipeline={"on-error": "dead-letter"},
    )
    assert [(r["op"], r["after"] or r["before"]) for r in parse(pipeline.run().stdout)] == [
        ("c", {"id": 1}),
        ("d", {"id": 1}),
    ]


@pytest.mark.parametrize(
    "key, old, new",
    [("position/file", "1 ", "2 "), ("position/table:s.t", '"version":2', '"version":3'), ("file", "\x01", "\x02")],
)
def test_newer_stored_formats_are_refused(reading, key, old, new):
    pipeline = reading(insert(id=1), sink={"type": "file", "path": "out.jsonl"})
    pipeline.run()
    (path,) = [path for path in pipeline.state.rglob("output*") if path.read_bytes().startswith(b"SQLite format")]

    def make_newer(found, value):
        return (
            value.replace(old.encode(), new.encode(), -1 if "version" in old else 1) if found == key.encode() else value
        )

    assert edit_values(path, make_newer) == 1
    assert "newer tailrace" in pipeline.run(exit=78).stderr


def test_the_example_prints_what_its_rule_says(monkeypatch):
    monkeypatch.setenv("TAILRACE", str(BINARY))
    lines = subprocess.check_output([ROOT / "examples/sample-events/run.sh"], encoding="utf-8").splitlines()
    assert lines[1:] == [
        "DataChangeEvent{tableId=public.orders, before=[], after=[2, BJÖRN, 500.00], op=INSERT, meta=()}",
        "DataChangeEvent{tableId=public.orders, before=[], after=[1, ADA, 39.80], op=INSERT, meta=()}",
        "DataChangeEvent{tableId=public.orders, before=[2, BJÖRN, 500.00], after=[], op=DELETE, meta=()}",
    ]
