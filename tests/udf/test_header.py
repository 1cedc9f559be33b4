"""The installed header, and what a library that was built against a released one relies on."""

import re
import subprocess
from pathlib import Path

import pytest
from support.daemon import BUILD

INSTALLED = BUILD / "udf" / "include"
RELEASED = sorted((Path(__file__).parent / "released").iterdir())
FROZEN = ["tr_value", "tr_decimal", "tr_zoned"]


@pytest.mark.parametrize("language", [["c", "-std=c11"], ["c++", "-std=c++17"]])
def test_the_header_stands_alone(language):
    flags = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{INSTALLED}"]
    subprocess.run(["cc", *flags, "-x", *language, "-"], input="#include <tailrace/udf.h>", text=True, check=True)


def code_of(folder):
    return re.sub(r"/\*.*?\*/", "", (folder / "tailrace" / "udf.h").read_text(), flags=re.S)


def members_of(code):
    """The text between the braces of each struct, by its name."""
    found = re.findall(r"^(?:typedef )?struct (\w*) ?\{(.*?)^\} ?(\w*);", code, re.S | re.M)
    return {name or tag: " ".join(members.split()) for tag, members, name in found}


def numbers_of(code):
    return dict(re.findall(r"\b(TR_\w+) = (\d+)", code))


@pytest.mark.parametrize("release", RELEASED, ids=lambda folder: folder.name)
def test_the_header_has_only_grown(release):
    then, now = code_of(release), code_of(INSTALLED)
    old, new = members_of(then), members_of(now)
    assert {*FROZEN, "tr_descriptor", "tr_plugin", "tr_call", "tr_call_services", "tr_ticket"} <= old.keys()
    for name, members in old.items():
        assert new[name] == members if name in FROZEN else new[name].startswith(members), name
    assert numbers_of(then).items() <= numbers_of(now).items()

    if (old, numbers_of(then)) != (new, numbers_of(now)):
        before, after = (int(re.search(r"#define TR_UDF_VERSION (\d+)", code)[1]) for code in (then, now))
        assert after > before
