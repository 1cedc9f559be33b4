"""Runs the cases in edges.txt: limits, mistakes, warnings and values that no referee gives."""

from pathlib import Path

from .probe import ask


def cases():
    for line in Path(__file__).with_name("edges.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            dialect, zone = line.strip("[]").split()
        elif line and not line.startswith("#"):
            expression, wanted = line.rsplit(" => ", 1)
            yield ("eval", dialect, zone, expression), wanted


def holds(answer, wanted):
    word, _, rest = wanted.partition(" ")
    if word == "ERROR":
        return rest in answer.get("error", "")
    if word == "REFUSED":
        return rest in answer.get("error", "") and answer["kind"] == "config"
    if word == "WARNS":
        return "error" not in answer and rest in (answer["warning"] or "nothing")
    return answer.get("type") == rest if word == "TYPE" else answer.get("display") == wanted


def test_edges():
    listed = list(cases())
    answers = ask([request for request, _ in listed])
    wrong = [
        f"{request[3]}: {str(answer)[:300]}, not {wanted}"
        for (request, wanted), answer in zip(listed, answers, strict=True)
        if not holds(answer, wanted)
    ]
    assert not wrong, "\n".join(wrong)
