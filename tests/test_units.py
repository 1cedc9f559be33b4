"""Runs the C unit tests: every executable named test_* under the build's tests folder."""

import os
import subprocess

import pytest
from support.daemon import BUILD, ROOT

PROGRAMS = sorted(p for p in (BUILD / "tests").glob("*/test_*") if p.is_file() and os.access(p, os.X_OK))


def test_the_build_has_unit_tests():
    assert PROGRAMS, "configure the build with -Dtests=true"


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda p: f"{p.parent.name}/{p.name}")
def test_unit(program):
    done = subprocess.run([program], cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
