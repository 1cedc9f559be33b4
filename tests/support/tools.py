"""Tools that tests fetch for themselves, into the user's cache."""

import os
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tailrace"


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
