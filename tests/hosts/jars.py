"""
The jars that the tests use, built by one run of Maven against Apache's own artifacts, and cached by their sources.

A jar for each release of each API holds the folders of java/ that the release can compile.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXAMPLE = HERE.parents[1] / "examples" / "java"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tailrace"

CDC = {
    "3.2.1": ["cdc"],
    "3.3.0": ["cdc", "cdc-context"],
    "3.4.0": ["cdc", "cdc-context"],
    "3.6.0-2.2": ["cdc", "cdc-context", "cdc-newest"],
}
FLINK = {
    "1.17.2": ["flink", "flink-1"],
    "1.20.3": ["flink", "flink-1", "flink-async"],
    "2.3.0": ["flink", "flink-async"],
}
NEWEST_CDC, NEWEST_FLINK = "cdc-3.6.0-2.2", "flink-2.3.0"

PROJECT = """<project><modelVersion>4.0.0</modelVersion>
<groupId>probe</groupId><artifactId>{name}</artifactId><version>1</version>{body}</project>"""
MODULE = """<properties><maven.compiler.release>11</maven.compiler.release>
<project.build.sourceEncoding>UTF-8</project.build.sourceEncoding></properties>
<dependencies><dependency><groupId>org.apache.flink</groupId><artifactId>{artifact}</artifactId>
<version>{version}</version><scope>provided</scope></dependency></dependencies>
<build><finalName>functions</finalName><plugins><plugin><artifactId>maven-compiler-plugin</artifactId>
<version>3.13.0</version></plugin></plugins></build>"""


def build(work):
    shutil.copytree(EXAMPLE, work / "example", ignore=shutil.ignore_patterns("target"))
    shutil.copytree(EXAMPLE / "template", work / "templates", ignore=shutil.ignore_patterns("*.java"))
    for template in EXAMPLE.glob("template/*.java"):
        name = template.stem.title().replace("-", "")
        (work / "templates" / f"{name}.java").write_text(template.read_text().replace("MyFunction", name))
    names = ["example", "templates"]
    for prefix, artifact, releases in (("cdc", "flink-cdc-common", CDC), ("flink", "flink-table-common", FLINK)):
        for version, folders in releases.items():
            names.append(f"{prefix}-{version}")
            module = work / names[-1]
            for folder in folders:
                shutil.copytree(HERE / "java" / folder, module / "src" / "main" / "java", dirs_exist_ok=True)
            body = MODULE.format(artifact=artifact, version=version)
            (module / "pom.xml").write_text(PROJECT.format(name=names[-1], body=body))
    modules = "".join(f"<module>{name}</module>" for name in names)
    (work / "pom.xml").write_text(
        PROJECT.format(name="all", body=f"<packaging>pom</packaging><modules>{modules}</modules>")
    )
    done = subprocess.run(
        ["mvn", "--batch-mode", "--quiet", "compiler:compile", "jar:jar"],
        cwd=work,
        env={**os.environ, "MAVEN_OPTS": os.environ.get("MAVEN_OPTS", "") + " -XX:TieredStopAtLevel=1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-2000:]


def built_jars():
    """Each jar's path, by a name such as "example", "cdc-3.4.0" or "flink-1.20.3"."""
    sources = [Path(__file__), *sorted([*HERE.rglob("*.java"), *EXAMPLE.rglob("*.java")])]
    sources += [EXAMPLE / "pom.xml", EXAMPLE / "template" / "pom.xml"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = CACHE / f"test-jars-{digest}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "test-jars.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            (folder / "complete").touch()
    return {path.parents[1].name: path for path in folder.glob("*/target/*.jar")}


if __name__ == "__main__":
    built_jars()
