"""The built-ins that Flink SQL also has, against Flink itself, on the expressions of flink_sql.txt."""

import json
import subprocess
from pathlib import Path

from kafka.java import HERE as KAFKA_TESTS
from kafka.java import QUICK
from support.flink import FLINK

from .probe import evaluate, expect_same, quoted

HERE = Path(__file__).parent
DOC = {
    "n": 1,
    "f": 2.5,
    "s": "x",
    "t": True,
    "z": None,
    "o": {"a": 1, "b": [2]},
    "list": [{"k": "p"}, {"k": "q"}],
    "empty": [],
}


def ask_flink(expressions):
    fetch = [KAFKA_TESTS / "jars.sh", *FLINK, "org.slf4j:slf4j-simple:1.7.36"]
    jars = subprocess.run(fetch, check=True, stdout=subprocess.PIPE, text=True).stdout.strip() + "/*"
    properties = ["-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"]
    command = ["java", *QUICK, *properties, "-cp", jars, HERE / "FlinkReferee.java"]
    done = subprocess.run(command, input="\n".join(expressions), capture_output=True, encoding="utf-8")
    assert done.returncode == 0, [line for line in done.stderr.splitlines() if not line.startswith("\t")]
    return done.stdout.split("\n")[:-1]


def meaning(text):
    """Neither the order of an object's members counts, nor a float's last digit."""
    try:
        return json.loads(text, parse_float=lambda number: float(f"{float(number):.14g}"))
    except ValueError:
        return text


def test_functions_agree_with_flink():
    cases = []
    for line in (HERE / "flink_sql.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            cases += [line.split(" => ")] if " => " in line else [[each] for each in line.split("; ")]
    expressions = [case[0].replace("DOC", quoted(json.dumps(DOC))) for case in cases]
    ours = [meaning(answer.get("display", answer.get("error"))) for answer in evaluate(expressions)]
    theirs = list(map(meaning, ask_flink(expressions)))
    wanted = [tuple(map(meaning, case[1:])) or (flink, flink) for case, flink in zip(cases, theirs, strict=True)]
    expect_same([case[0] for case in cases], list(zip(ours, theirs, strict=True)), wanted)
    assert len(cases) > 240
