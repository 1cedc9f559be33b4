"""`meson install` of the build under test, and the man pages and completion against the program's own --help."""

import json
import re
import subprocess

import pytest
import yaml
from support.daemon import BINARY, BUILD, ROOT, tailrace


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def commands():
    """Each command, with its options."""
    names = re.findall(r"^  ([a-z]+) ", tailrace("--help").stdout, re.M)
    assert "run" in names
    return {name: re.findall(r"^  (--\S+)", tailrace(name, "--help").stdout, re.M) for name in names}


def test_an_installed_copy_has_every_part_and_runs(tmp_path):
    """Installing the jars is slow, and tests/hosts does it. Here only the programs are copied."""
    output("meson", "install", "-C", BUILD, "--no-rebuild", "--tags", "runtime", "--destdir", tmp_path / "root")
    planned = json.loads(output("meson", "introspect", "--installed", BUILD).stdout).values()

    def installed(pattern):
        (path,) = (tmp_path / "root").rglob(pattern)
        return path

    for part in [
        *["include/tailrace/udf.h", "pkgconfig/tailrace.pc", "man1/tailrace.1", "man5/tailrace.yaml.5"],
        *["systemd/system/tailrace@.service", "sysusers.d/tailrace.conf", "completions/tailrace", "doc/tailrace/docs"],
        *["tailrace/alerts.yaml", "tailrace/dashboard.json"],
    ]:
        assert any(path.rstrip("/").endswith(part) for path in planned), part

    program = installed("bin/tailrace")
    text = output(
        program, "init", "datagen?number-of-rows=1&fields.id.min=41&fields.id.max=41", "values", "--output", "-"
    ).stdout
    assert re.search(r"\$schema=(\S+)", text)[1] in planned
    pipeline = yaml.safe_load(text) | {"transform": [{"source-table": "public.orders", "projection": "inc(id) AS n"}]}
    pipeline["pipeline"]["user-defined-function"] = [{"name": "inc", "classpath": "tailrace.examples.AddOne"}]
    (tmp_path / "pipeline.yaml").write_text(yaml.safe_dump(pipeline))
    functions = installed("tailrace.examples.so").parent
    done = output(program, "run", "pipeline.yaml", "--state-dir", "state", "--udf-path", functions, cwd=tmp_path)
    assert "after=[42]" in done.stdout


def test_the_package_has_the_programs_version_and_libraries():
    version = tailrace("--version").stdout.split()[1]
    assert (ROOT / "debian/changelog").read_text().startswith(f"tailrace ({version})")
    libraries = r"\blib[\w.-]+-dev\b"
    needed = re.search(r"BUILD_PACKAGES=\((.*?)\)", (ROOT / "scripts/packages.sh").read_text(), re.S)[1]
    assert set(re.findall(libraries, needed)) == set(re.findall(libraries, (ROOT / "debian/control").read_text()))


def rendered(page):
    done = output("man", "--warnings", "-l", ROOT / "packaging" / page, env={"PATH": "/usr/bin", "LC_ALL": "C.UTF-8"})
    assert not done.stderr
    return done.stdout


def test_the_man_page_has_every_command_and_option(commands):
    page = rendered("tailrace.1")
    for name, options in commands.items():
        assert re.search(rf"^ +{name} ", page, re.M), name
        assert [option for option in options if option not in page] == []


def test_the_man_pages_pipeline_is_good(tmp_path):
    example = re.search(r"^EXAMPLE\n(.*?)^FILES", rendered("tailrace.yaml.5"), re.M | re.S)[1]
    (tmp_path / "example.yaml").write_text(example)
    tailrace(
        "check", "--offline", "example.yaml", "--state-dir", "state", cwd=tmp_path, env={"SOURCE_PASSWORD": "secret"}
    )


def completions(*words, env=None):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tailrace "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"'
    return output("bash", "-c", script, ROOT / "packaging/tailrace.bash", BINARY, *words, env=env).stdout.split()


def test_completion(commands, tmp_path):
    assert completions("") == [*commands, "--help", "--version"]
    assert completions("run", "--") == [*commands["run"], "--help"]
    assert completions("run", "--log-level", "=", "d") == ["debug"]
    (tmp_path / "etc/tailrace").mkdir(parents=True)
    (tmp_path / "etc/tailrace/orders.yaml").touch()
    assert completions("status", "--service", "", env={"TAILRACE_SERVICE_ROOT": str(tmp_path)}) == ["orders"]
