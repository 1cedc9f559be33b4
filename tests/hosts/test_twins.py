"""The examples in Java and Python give the same rows as those in C."""

import os
import random
import shutil
import sqlite3
import subprocess

import pytest
from support.daemon import BUILD, ROOT, tailrace

TWINS = {
    "inc": ("AddOne", "scalars.add_one"),
    "format": ("Format", "scalars.format_value"),
    "mapkey": ("MapKeys", "scalars.map_keys"),
    "split": ("Split", "table_functions.split"),
    "weighted_avg": ("WeightedAvg", "aggregates.WeightedAvg"),
    "top_n": ("TopN", "table_aggregates.TopN"),
}
LANGUAGES = ["c", "java", "python"]


def classpaths(language):
    package = {"c": "tailrace.examples", "java": "com.acme"}.get(language)
    return {name: f"{package}.{kind}" if package else python for name, (kind, python) in TWINS.items()}


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_same_rule_gives_the_same_rows(table, jars, language):
    functions = {name: path for name, path in classpaths(language).items() if name in ("inc", "format")}
    t = table({"name": "STRING"}, functions, jars=[jars["example"]]).insert(*([f"n{i}"] for i in range(1, 121)))
    t.project("*, inc(inc(inc(id))) as inc_id, format(id, 'id -> %d') as formatted_id", filter="inc(id) < 100")
    assert t.run() == [{"id": i, "name": f"n{i}", "inc_id": i + 3, "formatted_id": f"id -> {i}"} for i in range(1, 99)]


def random_row(rng, key):
    def maybe(value):
        return None if rng.random() < 0.1 else value

    return {
        "id": key,
        "shelf": rng.randrange(5),
        "price": maybe(rng.randrange(-20, 50)),
        "stock": maybe(rng.randrange(4)),
        "tags": maybe(",".join(rng.choices(["", "a", "é", "😀 b"], k=rng.randrange(4)))),
        "sizes": maybe({name: maybe(1) for name in rng.sample(["s", "m", "l", "ü"], rng.randrange(4))}),
    }


@pytest.mark.threads
def test_every_kind_matches_its_c_twin_across_restarts(table, jars):
    functions = {f"{name}_{each}": path for each in LANGUAGES for name, path in classpaths(each).items()}
    columns = {"shelf": "INT", "price": "INT", "stock": "BIGINT", "tags": "STRING", "sizes": "MAP<STRING, INT>"}
    sink = {"type": "sqlite", "path": "out.db"}
    t = table(columns, functions, jars=[jars["example"]], settings={"parallelism": 2}, sink=sink)
    queries = {
        "keys": "SELECT id, mapkey_{}(sizes) AS names FROM s.t",
        "parts": "SELECT t.id, p.pos, p.part FROM s.t AS t, LATERAL TABLE(split_{}(t.tags, ',')) AS p(pos, part)",
        "average": "SELECT shelf, weighted_avg_{}(price, stock) AS price FROM s.t GROUP BY shelf",
        "top": "SELECT shelf, top_n_{}(price, 3) AS (place, price) FROM s.t GROUP BY shelf",
    }
    t.view(**{f"{name}_{each}": query.format(each) for name, query in queries.items() for each in LANGUAGES})

    rng, rows = random.Random(7), {}
    for _ in range(3):
        for _ in range(400):
            key = rng.randrange(120)
            before = rows.pop(key, None)
            after = None if before and rng.random() < 0.4 else rows.setdefault(key, random_row(rng, key))
            t.change("c" if not before else "u" if after else "d", before, after)
        t.run()
        database = sqlite3.connect(t.pipeline.folder / "out.db")
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]

        def read(view, width, database=database, tables=tables):
            (name,) = [name for name in tables if name.endswith(view)]
            return sorted((row[:width] for row in database.execute(f'SELECT * FROM "{name}"')), key=repr)

        for name, width in (("keys", 2), ("parts", 3), ("average", 2), ("top", 3)):
            expected = read(f"{name}_c", width)
            assert len(expected) >= 5
            assert read(f"{name}_java", width) == expected, name
            assert read(f"{name}_python", width) == expected, name
        database.close()


def test_the_example_pipelines_agree_once_installed(jars, tmp_path, monkeypatch):
    install = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet"]
    subprocess.run(install, env={**os.environ, "DESTDIR": str(tmp_path / "root")}, check=True)
    (binary,) = (tmp_path / "root").rglob("bin/tailrace")
    monkeypatch.setattr("support.daemon.BINARY", binary)
    assert "Apache Flink" in (binary.parents[1] / "share/tailrace/hosts/java/NOTICE").read_text()

    outputs = []
    for language, place in (("java", ["--jar", jars["example"]]), ("python", ["--udf-path", "."])):
        folder = ROOT / "examples" / language
        done = tailrace("run", "pipeline.yaml", *place, "--state-dir", tmp_path / language, cwd=folder)
        lines = [line for line in done.stdout.splitlines() if line.startswith("DataChangeEvent")]
        outputs.append(sorted(line for line in lines if "shop.items" in line or "shop.tags" in line))
        assert all(any(view in line for line in lines) for view in ("shop.prices", "shop.dearest"))
    assert outputs[0] == outputs[1]
    assert "after=[6, 8, id -> 6, customer 6]" in outputs[0][5]


@pytest.mark.parametrize("language", ["java", "python"])
def test_the_templates_of_each_kind(table, jars, tmp_path, language):
    kinds = {kind.replace("-", "_"): kind for kind in ("scalar", "table", "aggregate", "table-aggregate", "async")}
    functions = {f"my_{name}": kind.title().replace("-", "") for name, kind in kinds.items()}
    if language == "python":
        for name, kind in kinds.items():
            shutil.copy(ROOT / "examples" / "python" / "template" / f"{kind}.py", tmp_path / f"my_{name}.py")
        functions = {name: {"classpath": f"{name}.my_function", "python-files": [str(tmp_path)]} for name in functions}
    t = table({}, functions, jars=[jars["templates"]]).insert([], [], [])
    t.view(
        append_only=True,
        doubled="SELECT my_scalar(id) AS a, my_async(id) AS b, id FROM s.t",
        counted="SELECT n FROM s.t, LATERAL TABLE(my_table(id)) AS f WHERE id = 3",
        squares="SELECT my_aggregate(id) AS n FROM s.t",
        digits="SELECT my_table_aggregate(id * 5) FROM s.t",
    ).run()
    assert t.viewed("doubled") == [(2, 2, 1), (4, 4, 2), (6, 6, 3)]
    assert [row[0] for row in t.viewed("counted")] == [1, 2, 3]
    assert t.viewed("squares")[-1][0] == 14
    assert dict(row[:2] for row in t.viewed("digits")) == {0: 1, 5: 2}
