import subprocess

from support.daemon import BUILD, UDF_PATH


def test_a_warm_rule_allocates_nothing():
    """The benchmark counts every heap allocation, and fails if a rule makes one."""
    done = subprocess.run([BUILD / "tests/sql/bench_expressions", UDF_PATH, "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "mapkey" in done.stdout
