"""Reading the pipeline file and the command line."""

import json

import pytest
from support.daemon import tailrace

CLEAN = """\
source:
  type: file
  path: in.jsonl
  schema:
    - table: s.t
      columns: {id: INT NOT NULL, name: STRING}
      primary-keys: id
transform:
  - source-table: s.t
    projection: >
      id,
      UPPER(name) AS größe
sink:
  type: values
pipeline:
  schema.change.behavior: try_evolve
"""
SCHEMA = "s.t (key: id)\n  id       INT NOT NULL\n  größe  STRING\n"


@pytest.fixture
def check(tmp_path):
    (tmp_path / "in.jsonl").touch()

    def run(text, exit=78, **options):
        (tmp_path / "p.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tailrace("check", "p.yaml", "--state-dir", "state", cwd=tmp_path, exit=exit, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        "---\n\n" + CLEAN + "\n\n---\n",
        CLEAN.rstrip(),
        CLEAN.replace("try_evolve", "TRY-EVOLVE").replace("type: values", "type: Values"),
        CLEAN + "route:\nview:\n",
        CLEAN.replace("  type: values", "  <<: {type: values}"),
    ],
    ids="clean crlf bom utf16 markers no-newline case empty-blocks merge-key".split(),
)
def test_a_file_reads_alike_however_it_is_saved(check, text):
    assert check(text, exit=0).stdout.split() == SCHEMA.split()


@pytest.mark.parametrize(
    "old, new, said",
    [
        ("  path:", "  pth:", "p.yaml:3:3: the file source has no key pth; did you mean path?"),
        ("transform:", "transforms:", "p.yaml:8:1: a pipeline file has no key transforms; did you mean transform?"),
        ("type: values", "type: valeus", "did you mean values?"),
        ("try_evolve", "evolv", "p.yaml:16:27: schema.change.behavior must be evolve, try_evolve, lenient, ignore or"),
        ("UPPER(name)", "UPPER(nmae)", "p.yaml:12:13: "),
        ("projection: >\n      id,\n     ", "projection: *,", "put a value that starts with * in quotes"),
        ("  path:", "\tpath:", "indent with spaces"),
        ("type: file", "type:\u00a0file", "has a no-break space"),
        ("sink:", "sink: {type: stdout}\nsink:", "p.yaml:14:1: sink is already set on line 13"),
        ("  - source-table: s.t", "    source-table: s.t", "transform must be a list"),
        ("source-table: s.t", "source-table: s.*", r"\.* matches any part"),
        ("source-table: s.t", r'source-table: "s.\.*"', "use single quotes"),
        ("path: in.jsonl", "path: ${NO_SUCH_NAME}", "p.yaml:3:9: path: NO_SUCH_NAME is not set"),
        ("  schema.change", "  parallelism: 0\n  schema.change", "parallelism must be a whole number from 1 to 256"),
        ("  schema.change", "  local-time-zone: Mars/Olympus\n  schema.change", "Mars/Olympus"),
        ("  schema.change", "  retry.max-delay: soon\n  schema.change", "must be a duration"),
        (
            "  schema.change",
            "  model: [{class-name: x}]\n  schema.change",
            "class-name is not supported: give the model",
        ),
        ("type: values", "type: values\n  exclude.schema.changes: [drop.colum]", "did you mean drop.column?"),
        ("sink:", "---\nsink:", "a second document"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(check, old, new, said):
    assert said in check(CLEAN.replace(old, new)).stderr


def test_a_place_inside_an_expression_is_right_with_a_bom_and_crlf(check):
    text = "\ufeff" + CLEAN.replace("AS größe", "AS größe, 'é' || nmae AS x").replace("\n", "\r\n")
    assert "p.yaml:12:36: " in check(text).stderr


def test_every_problem_is_reported_at_once(check):
    said = check(
        CLEAN.replace("  path:", "  pth:").replace("try_evolve", "x").replace("type: values", "type: y")
    ).stderr
    assert all(word in said for word in ("pth", "schema.change.behavior", "no sink of type y"))


def test_a_harmless_flink_key_gives_one_warning(check):
    assert check(CLEAN + "  operator.uid.prefix: a\n", exit=0).stderr.count("operator.uid.prefix has no effect") == 1


@pytest.mark.parametrize(
    "text, said",
    [
        ("", "is empty"),
        (CLEAN.encode("latin-1"), "save the file as UTF-8"),
        (CLEAN + "#" * (1 << 20), "limit of 1 MiB"),
        ("a: " + "[" * 100000, "nested more than 32 deep"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)), "nested more than 32 deep"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20)),
            "aliases are expanded",
        ),
        ("a: &a [*a]", "names no anchor"),
    ],
    ids="empty latin1 size depth alias-depth aliases cycle".split(),
)
def test_a_file_past_a_limit_is_refused(check, text, said):
    assert said in check(text).stderr


def test_a_secret_is_never_shown(check):
    done = check(CLEAN.replace("in.jsonl", "${HIDDEN}"), env={"HIDDEN": "hunter2-hunter2"})
    assert "hunter2" not in done.stderr + done.stdout and "${HIDDEN}" in done.stderr


def test_a_credential_comes_before_the_environment(check, tmp_path):
    (tmp_path / "INPUT").write_text("in.jsonl\n")
    done = check(CLEAN.replace("in.jsonl", "${INPUT}"), 0, env={"CREDENTIALS_DIRECTORY": str(tmp_path), "INPUT": "no"})
    assert done.stdout.split() == SCHEMA.split()


def test_check_changes_nothing(check, tmp_path):
    check(CLEAN, exit=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "p.yaml"]


@pytest.mark.parametrize(
    "words, said",
    [
        ([], "Usage: tailrace"),
        (["rnu"], "did you mean run?"),
        (["run"], "needs a pipeline file"),
        (["run", "p.yaml", "--until-caught"], "did you mean --until-caught-up?"),
        (["run", "p.yaml", "--state-dir"], "--state-dir takes DIR"),
        (["eval", "1", "+", "2"], "put the expression in quotes"),
        (["resnapshot", "p.yaml"], "needs TABLE"),
    ],
)
def test_wrong_usage_exits_with_64(words, said):
    done = tailrace(*words, exit=64)
    assert said in done.stderr and not done.stdout


def test_help_and_version():
    assert "resnapshot" in tailrace("--help").stdout
    assert "--until-caught-up" in tailrace("run", "--help").stdout
    assert tailrace("--version").stdout.startswith("tailrace 0.")


def test_eval():
    assert tailrace("eval", "-1 + 3").stdout == "2\n"
    assert json.loads(tailrace("eval", "1.50 * 2", "--json").stdout)["value"] == "3.00"
    assert "zero" in tailrace("eval", "1 / 0", exit=65).stderr


def test_logs_can_be_json():
    line = json.loads(tailrace("check", "no\nfile.yaml", "--log-format", "json", exit=78).stderr)
    assert line["level"] == "error" and "no\nfile.yaml" in line["message"]


def test_a_rule_that_matches_no_declared_table_gets_a_warning(check):
    assert "did you mean s.t?" in check(CLEAN.replace("source-table: s.t", "source-table: s.tt"), exit=0).stderr
