"""Values to and from text: PostgreSQL's own output must read back unchanged, and so must what people type."""

import json
import random
import struct

import pytest

from .probe import ask, expect_same, quoted, referee


def instant(rng):
    day = rng.choice([rng.randint(-2400000, 100000000), rng.randint(-800000, -700000), rng.randint(-40000, 40000)])
    fraction = rng.choice([0, 500000, rng.randrange(1000000)])
    return f"timestamp '1970-01-01' + interval '{day} days {rng.randrange(86400)} seconds {fraction} microseconds'"


def words(rng):
    parts = ["a", "NULL", "null", " ", ",", '"', "\\", "{", "}", "é", "\n", "🙂", "'", "\t", "\x01"]
    return quoted("".join(rng.choices(parts, k=rng.randint(0, 3))))


def array(element, type):
    return lambda rng: (
        f"array[{', '.join(rng.choice([element(rng)] * 4 + ['null']) for _ in range(rng.randint(0, 4)))}]::{type}[]"
    )


def floating(code, type):
    def make(rng):
        (bits,) = struct.unpack(code, rng.randbytes(struct.calcsize(code)))
        plain = round(rng.uniform(-10, 10), rng.randint(0, 5)) * 10.0 ** rng.randint(-7, 6)
        return f"'{rng.choice([bits, plain, plain, rng.choice(['nan', '-inf', '-0', '1e15', '1e14', '1e6'])])}'::{type}"

    return make


KINDS = {
    "BOOLEAN": lambda rng: rng.choice(["true", "false"]),
    "BIGINT": lambda rng: f"'{rng.choice([-(2**63), 2**63 - 1, rng.randint(-(10**9), 10**9)])}'::bigint",
    "DOUBLE": floating("d", "float8"),
    "FLOAT": floating("f", "float4"),
    "DECIMAL": lambda rng: (
        f"'{rng.randint(-(10**38) + 1, 10**38 - 1) // 10 ** rng.randint(0, 37)}e-{rng.randint(0, 38)}'::numeric"
    ),
    "DECIMAL(12, 3)": lambda rng: f"{rng.uniform(-1000, 1000)}::numeric(12, 3)",
    "BYTES": lambda rng: f"'\\x{rng.randbytes(rng.randint(0, 9)).hex()}'::bytea",
    "DATE": lambda rng: rng.choice([f"({instant(rng)})::date"] * 9 + ["date 'infinity'", "date '-infinity'"]),
    "TIME": lambda rng: rng.choice([f"({instant(rng)})::time"] * 9 + ["time '24:00'"]),
    "TIMESTAMP": lambda rng: rng.choice([instant(rng)] * 9 + ["timestamp 'infinity'"]),
    "TIMESTAMP_LTZ": lambda rng: f"({instant(rng)})::timestamptz",
    "ARRAY<STRING>": array(words, "text"),
    "ARRAY<TIMESTAMP_LTZ>": array(instant, "timestamptz"),
    "ARRAY<BYTES>": array(lambda rng: f"'\\x{rng.randbytes(2).hex()}'", "bytea"),
    "ARRAY<ARRAY<STRING>>": lambda rng: f"array[[{words(rng)}, null], [{words(rng)}, {words(rng)}]]",
}


@pytest.mark.parametrize("type", KINDS)
def test_postgres_output_reads_back_unchanged(source, type):
    rng = random.Random(type)
    texts = referee(source, [KINDS[type](rng) for _ in range(300)])
    assert "ERROR" not in texts
    answers = ask([("text", type, text) for text in texts])
    got = [answer.get("error") or answer["text"] for answer in answers]
    if type in ("DOUBLE", "FLOAT"):
        # On the very edge between two floats, PostgreSQL may spend a digit more than it needs.
        again = referee(source, [f"'{text}'::{'float8' if type == 'DOUBLE' else 'float4'}" for text in got])
        expect_same(texts, again, texts)
        assert all(a == b or len(a) < len(b) for a, b in zip(got, texts, strict=True))
    else:
        expect_same(texts, got, texts)
    # Text that is copied into JSON without being decoded must come out the same.
    expect_same(
        texts,
        [answer["undecoded"] for answer in answers],
        [
            text if type in ("DOUBLE", "FLOAT") and text[-1].isdigit() else answer["json"]
            for text, answer in zip(texts, answers, strict=True)
        ],
    )
    for answer in answers:
        json.loads(answer["json"], parse_constant=pytest.fail)


SPELLINGS = [
    *["2031-04-05", " 2031-4-5 ", "2031/04/05", "2031.04.05", "20310405", "5 Apr 2031", "05-APR-2031", "april 5, 2031"],
    *["Apr 5 2031 6:07 PM", "2031-Apr-05", "Sat, 5 Apr 2031 06:07:08 GMT", "0044-03-15 BC", "2031-04-05 AD", "epoch"],
    *["2031-04-05T06:07", "2031-04-05t06:07:08z", "20310405T060708", "20310405 0607", "2031-04-05 12:00 am"],
    *["2031-04-05 24:00", "2031-04-05 06:07:60", "2031-04-05 06:07:08.123456+02", "2031-04-05 06:07 -0330"],
    *["2031-04-05 06:07:08+05:30:15", "2031-04-05 06:07 europe/paris", "2031-03-30 02:30 Europe/Paris", "-Infinity"],
    *["2031-10-26 02:30 Europe/Paris", "0044-03-15 12:00:00+01 BC", "12031-04-05", "2032-02-29", "2031-04-05\r\n"],
    *["2031-02-29", "2031-13-01", "2031-04-05 25:00", "2031-04-05 06:60", "2031-04", "", "soon", "2031-04-05 13:00 pm"],
    *["2031-04-05 06:07 Mars/Olympus", "2031-04-05x", "2031-04-00"],
]


@pytest.mark.parametrize("type,name", [("DATE", "date"), ("TIMESTAMP", "timestamp"), ("TIMESTAMP_LTZ", "timestamptz")])
def test_typed_dates_mean_what_they_do_in_postgres(source, type, name):
    answers = ask([("text", type, text) for text in SPELLINGS])
    wanted = referee(source, [f"{quoted(text)}::{name}" for text in SPELLINGS])
    expect_same(SPELLINGS, [answer.get("text", "ERROR") for answer in answers], wanted)


# Type, text; then its text form, display form and JSON.
FORMS = [
    ("BOOLEAN", " YES ", "t", "true", "true"),
    ("BOOLEAN", "of", "f", "false", "false"),
    ("TINYINT", " +7", "7", "7", "7"),
    ("DOUBLE", "3", "3", "3.0", "3"),
    ("DOUBLE", "1e7", "10000000", "1.0E7", "10000000"),
    ("DOUBLE", "-.00099", "-0.00099", "-9.9E-4", "-0.00099"),
    ("DOUBLE", "5e-324", "5e-324", "4.9E-324", "5e-324"),
    ("DOUBLE", "inf", "Infinity", "Infinity", '"Infinity"'),
    ("FLOAT", "7.7", "7.7", "7.7", "7.7"),
    ("DECIMAL(5, 2)", "-1.005", "-1.01", "-1.01", "-1.01"),
    ("BYTES", r"a\\\001", r"\x615c01", "YVwB", '"YVwB"'),
    ("DATE", "-0043-03-15", "0044-03-15 BC", "-0043-03-15", '"-0043-03-15"'),
    ("TIME", "6:07", "06:07:00", "06:07", '"06:07:00"'),
    ("TIME", "06:07:08,1234567", "06:07:08.1234567", "06:07:08.123", '"06:07:08.1234567"'),
    ("TIMESTAMP", "2031-04-05 06:07:00.12", "2031-04-05 06:07:00.12", "2031-04-05T06:07:00.120", '"2031-04-05T06:07:00.12"'),
    ("TIMESTAMP_LTZ", "2031-04-05T08:07+02", "2031-04-05 06:07:00+00", "2031-04-05T06:07", '"2031-04-05T06:07:00Z"'),
    ("TIMESTAMP WITH TIME ZONE", "2031-04-05T06:07+02:00[Europe/Paris]", "2031-04-05 06:07:00+02", "2031-04-05T06:07:00+02:00", '"2031-04-05T06:07:00+02:00"'),
    ("INTERVAL YEAR TO MONTH", "-14 months", "-1 years -2 mons", "-1 years -2 mons", '"P-1Y-2M"'),
    ("INTERVAL DAY TO SECOND", "1.5 days 1 ms", "1 day 12:00:00.001", "1 day 12:00:00.001", '"PT36H0.001S"'),
    ("INTERVAL DAY TO SECOND", "-00:00:00.5", "-00:00:00.5", "-00:00:00.5", '"PT-0.5S"'),
    ("ARRAY<STRING>", r'{ a b , "" , null, "null", c\,\ }', '{"a b","",NULL,"null","c, "}', "[a b, , null, null, c, ]", '["a b","",null,"null","c, "]'),
    ("ARRAY<INT>", "[1, null]", "{1,NULL}", "[1, null]", "[1,null]"),
    ("MAP<INT, ARRAY<DATE>>", '{"1": ["2031-4-5"]}', '{"1":["2031-04-05"]}', "{1 -> [2031-04-05]}", '{"1":["2031-04-05"]}'),
    ("MAP<ARRAY<STRING>, INT>", '[[["a"], 1]]', r'{"[\"a\"]":1}', "{[a] -> 1}", r'{"[\"a\"]":1}'),
    ("ROW<a INT, b BYTES>", '{"b": "AP8="}', '{"a":null,"b":"AP8="}', "{a: INT -> null, b: BYTES -> AP8=}", '{"a":null,"b":"AP8="}'),
    ("VARIANT", '{"b": 1.0, "a": "\\u00e9"}', '{"b": 1.0, "a": "\\u00e9"}', '{"a":"é","b":1.0}', '{"b": 1.0, "a": "\\u00e9"}'),
]  # fmt: skip


def test_each_form():
    answers = ask([("text", type, text) for type, text, *_ in FORMS])
    got = [answer.get("error") or (answer["text"], answer["display"], answer["json"]) for answer in answers]
    expect_same(FORMS, got, [form[2:] for form in FORMS])


REFUSED = [
    ("DATE", "04/05/2031", "ambiguous"),
    ("DATE", "5 Apr 31", "four digits"),
    ("DATE", "2031-02-29", "no such day"),
    ("DATE", "06:07", "no date"),
    ("TIMESTAMP", "2031-04-05 06:07 ../../etc/passwd", "follows"),
    ("TIMESTAMP WITH TIME ZONE", "infinity", "infinite"),
    ("TINYINT", "128", "out of range"),
    ("BIGINT", "1.0", "'1.0' is not a valid BIGINT"),
    ("BIGINT", "+-1", "not a valid"),
    ("FLOAT", "1e39", "out of range"),
    ("DECIMAL", "NaN", "'NaN' is not a valid DECIMAL"),
    ("DECIMAL", "1" * 39, "38 digits"),
    ("DECIMAL(3, 2)", "9.995", "out of range"),
    ("BOOLEAN", "o", "not a valid"),
    ("BYTES", r"\x0", "write bytes as"),
    ("INT", "x" * 500 + "\n", "x...' is not"),
    ("INTERVAL DAY TO SECOND", "1 month", "either"),
    ("ARRAY<INT>", "{{1},{2}}", "dimensions"),
    ("ARRAY<INT>", "[0:1]={1,2}", "subscripts"),
    ("ARRAY<INT>", "{1,}", "missing"),
    ("ARRAY<STRING>", '{"a}', "partner"),
    ("VARIANT", "{", "malformed JSON"),
]


def test_a_refusal_names_the_cause():
    for (_, text, cause), answer in zip(REFUSED, ask([("text", type, text) for type, text, _ in REFUSED]), strict=True):
        assert cause in answer.get("error", ""), (text, answer)


def test_text_that_cannot_be_held_still_reaches_json_whole():
    cases = [("DECIMAL", "NaN"), ("DECIMAL", "1" * 50), ("ARRAY<INT>", "{{1},{2}}"), ("ARRAY<INT>", "[0:0]={1}")]
    assert [json.loads(answer["undecoded"]) for answer in ask([("text", *case) for case in cases])] == [
        "NaN",
        int("1" * 50),
        "{{1},{2}}",
        "[0:0]={1}",
    ]


def test_damaged_text_is_read_or_refused():
    """The probe fails a value whose JSON does not read back, and the sanitizers watch the rest."""
    rng, requests = random.Random(4), []
    samples = [form[:2] for form in FORMS if form[0] != "VARIANT"] + [("TIMESTAMP_LTZ", text) for text in SPELLINGS]
    for _ in range(8000):
        type, text = rng.choice(samples)
        at = rng.randint(0, len(text))
        insert = rng.choice(["", "9" * rng.randint(1, 30), *'-+:.,/ "\\{}[]eTZ\0é'])
        requests.append(("text", type, text[:at] + insert + text[at + rng.choice([0, 1, 99]) :]))
    for request, answer in zip(requests, ask(requests), strict=True):
        assert "text" not in answer or "error" not in answer, (request, answer)
