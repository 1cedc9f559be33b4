"""The JSON reader against Python's, and JSON read into typed values."""

import json
import random

from .probe import ask, expect_same


def read(documents):
    return ask([("json", "", (each if isinstance(each, bytes) else each.encode()).hex()) for each in documents])


def parsed(document):
    """Numbers stay as their digits, and members as a list. None if it is not JSON."""

    def refuse(_):
        raise ValueError

    def number(digits):
        return {"number": digits}

    try:
        value = json.loads(
            document.decode(),
            parse_int=number,
            parse_float=number,
            parse_constant=refuse,
            object_pairs_hook=lambda pairs: {"pairs": pairs},
        )
        return json.dumps(value, ensure_ascii=False).encode()
    except ValueError:
        return None


def document(rng, depth=0):
    def space():
        return rng.choice(["", "", "", " ", "\r\n\t"])

    def string():
        parts = rng.choices(["a", "é", "🙂", '"', "\\", "\n", "\0", "}", ":", " ", "x" * 40], k=rng.randint(0, 3))
        return json.dumps("".join(parts), ensure_ascii=rng.random() < 0.5)

    kind = rng.randrange(5 if depth < 4 else 3)
    if kind == 0:
        text = rng.choice(["true", "false", "null", "0", "-0", "1.50", "1e400", "-2E-7", "9" * 45])
    elif kind < 3:
        text = string()
    elif kind == 3:
        text = "[" + (",".join(document(rng, depth + 1) for _ in range(rng.randint(0, 3))) or space()) + "]"
    else:
        members = (space() + string() + space() + ":" + document(rng, depth + 1) for _ in range(rng.randint(0, 3)))
        text = "{" + (",".join(members) or space()) + "}"
    return space() + text + space()


def test_it_takes_exactly_what_is_json():
    rng, documents = random.Random(5), []
    for _ in range(20000):
        text = document(rng).encode()
        for _ in range(rng.randint(0, 2)):
            at = rng.randint(0, len(text))
            text = (
                text[:at]
                + bytes(rng.choices(b'{}[],:"\\ 01e.-+tu\0\x1f\xc3\xff', k=rng.randint(0, 2)))
                + text[at + rng.choice([0, 1, 999]) :]
            )
        documents.append(text)
    wanted = [parsed(each) for each in documents]
    assert 5000 < wanted.count(None) < 15000
    got = [parsed(answer["json"].encode()) or "unreadable" if "json" in answer else None for answer in read(documents)]
    expect_same(documents, got, wanted)


def test_nesting_has_a_limit():
    within, past, far = read(["[" * depth + "]" * depth for depth in (128, 129, 1_000_000)])
    assert "error" not in within
    assert "limit of 128 levels" in past["error"] and "limit of 128 levels" in far["error"]


TYPED = [
    ("BIGINT", "9223372036854775807", "9223372036854775807"),
    ("INT", "1.20e2", "120"),
    ("INT", '"12"', "12"),
    ("INT", "1.5", "ERROR not a valid INT"),
    ("INT", "1e10", "ERROR out of range"),
    ("INT", "true", "ERROR not a valid INT"),
    ("INT", "[1]", "ERROR not a valid INT"),
    ("BOOLEAN", "1", "t"),
    ("DOUBLE", '"NaN"', "NaN"),
    ("DECIMAL", "12345678901234567890.123456789012345678", "12345678901234567890.123456789012345678"),
    ("DECIMAL(5, 2)", "1.5000", "1.50"),
    ("DECIMAL(5, 2)", "1500e-3", "1.50"),
    ("DECIMAL(5, 2)", "1.505", "ERROR more digits"),
    ("DECIMAL(5, 2)", "1e-3", "ERROR more digits"),
    ("STRING", '{"a": 1.50}', '{"a": 1.50}'),
    ("VARIANT", '"a\\nb"', '"a\\nb"'),
    ("VARIANT", "null", None),
    ("BYTES", '"AP8="', "\\x00ff"),
    ("BYTES", '"\\\\x00ff"', "\\x00ff"),
    ("BYTES", '"*"', "ERROR base64"),
    ("DATE", "20310405", "ERROR not a string"),
    ("ARRAY<INT>", '"{1,2}"', "{1,2}"),
    ("ARRAY<INT>", "{}", "ERROR an object"),
    ("MAP<INT, INT>", "[1]", "ERROR pairs"),
    ("ROW<a INT>", '{"a": 1, "b": 2}', "ERROR no field 'b'"),
    ("ROW<a INT>", '{"a": "x"}', "ERROR field a: 'x'"),
    ("ROW<a INT>", "[1, 2]", "ERROR more elements"),
]


def test_typed_values_are_exact_or_refused():
    for (type, text, wanted), answer in zip(
        TYPED, ask([("json", t, d.encode().hex()) for t, d, _ in TYPED]), strict=True
    ):
        if wanted and wanted.startswith("ERROR "):
            assert wanted[6:] in answer.get("error", ""), (type, text, answer)
        else:
            assert answer.get("text", answer) == wanted, (type, text)
