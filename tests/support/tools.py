"""Tools that tests fetch for themselves, into the user's cache."""

import fcntl
import os
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tailrace"


def python_with(name, packages):
    """The Python of a virtual environment that has these packages from PyPI."""
    home = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{home}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = home / "installed"
        if not stamp.exists() or stamp.read_text() != packages:
            subprocess.run(["/usr/bin/python3", "-m", "venv", "--clear", home], check=True)
            subprocess.run([home / "bin" / "pip", "install", "--quiet", *packages.split()], check=True)
            stamp.write_text(packages)
    return home / "bin" / "python"


def promtool():
    """Unpacked from Debian's package, since installing that would start a Prometheus server."""
    path = CACHE / "promtool"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            subprocess.run(["apt-get", "-qq", "download", "prometheus"], cwd=folder, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(folder).glob("*.deb"), folder], check=True)
            (Path(folder) / "usr/bin/promtool").rename(path)
    return path
