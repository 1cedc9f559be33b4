"""The standard dialect's functions against PostgreSQL's, on random arguments, both constant and varying."""

import base64
import hashlib
import hmac
import random
import re

import pytest

from .probe import evaluate, expect_same, quoted, referee, varying


def text_of(parts, most, least=0):
    return lambda rng: quoted("".join(rng.choices(parts, k=rng.randint(least, most))))


def clock(rng):
    if rng.random() < 0.4:  # about when the clocks change in Paris
        day = rng.choice(["2031-03-29", "2031-03-30", "2031-10-25", "2031-10-26", "2031-09-26", "2031-01-30"])
        return f"{day} 0{rng.randint(0, 3)}:30:00"
    year, month = rng.choice([2000, 2001, 2032, rng.randint(1, 2400)]), rng.choice([1, 12, rng.randint(1, 12)])
    day = rng.choice([1, 28, 28 if month == 2 else 30, rng.randint(1, 28)])
    time = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}.{rng.randrange(10**6):06}"
    return f"{year:04}-{month:02}-{day:02} {time}"


def era(rng):
    return rng.choice([""] * 5 + [" BC"])


def regex(rng):
    """Without alternatives or nested repeats, where PostgreSQL takes the longest match and PCRE2 the first."""
    atoms = rng.choices(["a", "b", "é", ".", r"\d", r"\w", r"\s", "[^a]", "(a)", "(.)"], k=rng.randint(0, 2))
    last = rng.choice(["a*", r"\d+", "b?", "a", "$", "é{2}"])
    return quoted(rng.choice(["", "", "^"]) + "".join(atoms) + last)


UNITS = ["second", "minute", "hour", "day", "week", "month", "quarter", "year", "decade", "century", "millennium"]
ARGUMENTS = {
    "text": text_of(["a", "a", "b", "ab", " ", "é", "É", "🙂", "%", "1", "\n"], 12),
    "part": text_of(["a", "b", " ", "é", "è", "🙂"], 2),
    "word": text_of(["a", "b", "é", "É", "%", "\\"], 3),
    "letters": lambda rng: quoted(
        "".join(chr(rng.randint(32, rng.choice([126, 126, 0x58F]))) for _ in range(rng.randint(0, 20)))
    ),
    "like": lambda rng: text_of(["a", "b", "é", "%", "%", "_", "\\%", "\\\\", "!%", "!!"], 4)(rng),
    "similar": text_of(
        ["a", "b+", "é?", "%", "_", ".", "\\%", "(a|b)", "(é|ab)*", "[a-é]", "[^a]", "[]%]", "[[:alpha:]]", "a{2}"], 3
    ),
    "regex": regex,
    "new": text_of(["x", "é", r"\1", r"\&", "\\\\", r"\2", r"\x"], 2),
    "flags": lambda rng: quoted(rng.choice(["", "g", "i", "gi"])),
    "n": lambda rng: f"({rng.randint(-4, 14)})",
    "int": lambda rng: f"CAST('{rng.choice([-(2**31), 2**31 - 1, 0, rng.randint(-9999, 9999)])}' AS INT)",
    "decimal": lambda rng: f"CAST('{rng.choice([rng.randint(-99999, 99999) * 5, 999995]) / 10000}' AS DECIMAL(6, 4))",
    "double": lambda rng: (
        f"CAST('{rng.choice([rng.randint(-9, 9) / 2, rng.uniform(-50, 50), 'NaN', '-Infinity', 1e300])}' AS DOUBLE PRECISION)"
    ),
    "date": lambda rng: f"CAST('{clock(rng)[:10]}{era(rng)}' AS DATE)",
    "time": lambda rng: f"CAST('{clock(rng)[11:]}' AS TIME(6))",
    "timestamp": lambda rng: f"CAST('{clock(rng)}{era(rng)}' AS TIMESTAMP(6))",
    "instant": lambda rng: f"CAST('{clock(rng)}+00' AS TIMESTAMP_LTZ(6))",
    "array": lambda rng: f"ARRAY[{', '.join(rng.choices(['1', '2', '3', 'CAST(NULL AS INT)'], k=rng.randint(1, 4)))}]",
    "element": lambda rng: rng.choice(["1", "2", "3", "CAST(NULL AS INT)"]),
    "maybe": lambda rng: rng.choice(["'é'", "''", "NULL", "7", "1.50", "TRUE", "DATE '2031-04-05'"]),
    # In capitals: a keyword, which is always constant.
    "UNIT": lambda rng: rng.choice(UNITS[:6] + ["year"]),
    "PART": lambda rng: rng.choice([unit for unit in UNITS if unit != "week"] + ["epoch"]),
    "SPAN": lambda rng: rng.choice(UNITS + ["millisecond"]),
    "FIELD": lambda rng: rng.choice(UNITS + ["millisecond", "microsecond", "doy", "dow", "isodow", "isoyear", "epoch"]),
    "SIDE": lambda rng: rng.choice(["both", "leading", "trailing"]),
}

# An expression, then PostgreSQL's spelling after => if that differs. A digit tells arguments of one kind apart.
CASES = """
abs({int})
abs({decimal})
abs({double})
sign({decimal})
ceil({decimal})
ceil({double})
floor({decimal})
floor({double})
round({decimal})
round({double})
round({decimal}, {n})
round({int}, {n}) => round({int}, least({n}, 0))::int
trunc({decimal}, {n})
trunc({double})
power({double}, {double2})
sqrt({double})
ln({double})
log10({double})
exp({double} / 2)
sin({double})
cot({double})
asin({double})
atan2({double}, {double2})
cosh({double})
degrees({double})
radians({double})
ascii({text})
chr(abs({n}) * 3000 + 1)
reverse({text})
initcap({text})
translate({text}, {word}, {part})
split_part({text}, {part}, {n})
string_to_array({text}, {part})
array_append({array}, {element})
array_prepend({element}, {array})
array_remove({array}, {element})
array_to_string({array}, {part})
array_to_string({array}, {part}, {word})
convert_tz({timestamp}, 'Europe/Paris', 'America/Lima') => timezone('America/Lima', timezone('Europe/Paris', {timestamp}))
to_json({instant})
to_json({timestamp})
to_json({date})
to_json({double})
to_json(cast({text} as text))
to_json({array})
to_json({array}) -> {n}
to_json({array}) ->> {n}
json_build_object({part}, {text}, 'b', {decimal}) ->> {part2}
json_typeof(json_build_array({maybe}) -> 0)
char_length({text})
octet_length({text})
upper({letters})
lower({letters})
concat({maybe}, {maybe2}, {text})
concat_ws({part}, {maybe}, {maybe2}, {text})
substring({text} from {n})
substring({text} from {n} for {n2})
left({text}, {n})
right({text}, {n})
position({part} in {text})
instr({text}, {part}) => strpos({text}, {part})
startswith({text}, {part}) => starts_with({text}, {part})
endswith({text}, {part}) => starts_with(reverse({text}), reverse({part}))
split_index({text}, {part}, {n}) => case when {text} = '' and {n} = 0 then '' else (string_to_array({text}, {part}))[{n} + 1] end
trim({SIDE} {part} from {text})
btrim({text}, {part})
ltrim({text})
rtrim({text}, {part})
lpad({text}, {n}, {part})
rpad({text}, {n}, {part})
lpad({part}, {n})
repeat({part}, {n})
replace({text}, {part}, {part2})
overlay({text} placing {part} from {n})
overlay({text} placing {part} from {n} for {n2})
{word} like {like}
{text} like {like} escape '!'
{word} like {like} escape ''
{word} ilike {like}
{word} similar to {similar}
regexp_like({text}, {regex})
regexp_count({text}, {regex})
regexp_instr({text}, {regex})
regexp_substr({text}, {regex})
regexp_replace({text}, {regex}, {new})
regexp_replace({text}, {regex}, {new}, {flags})
regexp_extract_all({text}, {regex}) => array(select m[1] from regexp_matches({text}, {regex}, 'g') m)
extract({FIELD} from {timestamp})
extract({FIELD} from {instant})
extract(epoch from {date})
extract(epoch from {time})
extract(second from {time})
extract({PART} from interval '1' month * {int}) => extract({PART} from make_interval(months => {int}))
extract({PART} from interval '1' second * {int}) => extract({PART} from justify_hours(make_interval(secs => {int})))
dayofweek({date}) => extract(dow from {date}) + 1
week({date}) => extract(week from {date})
date_trunc('{SPAN}', {timestamp})
date_trunc('{SPAN}', {instant})
timestampadd({UNIT}, {n}, {timestamp}) => {timestamp} + {n} * interval '1 {UNIT}'
timestampadd({UNIT}, {n}, {instant}) => {instant} + {n} * interval '1 {UNIT}'
timestampadd(minute, {int}, {time}) => {time} + {int} % 1440 * interval '1 minute'
timestampdiff(hour, {instant}, {timestamp}) => div(extract(epoch from {timestamp}::timestamptz) - extract(epoch from {instant}), 3600)
timestampdiff(day, {date}, {timestamp}) => div(extract(epoch from {timestamp}) - extract(epoch from {date}), 86400)
timestampdiff(year, {timestamp}, {timestamp2}) => extract(year from age({timestamp2}, {timestamp}))
unix_timestamp({timestamp}) => floor(extract(epoch from {timestamp}::timestamptz))
to_date({instant}) => {instant}::date
date_add({date}, {n}) => {date} + {n}
date_format({instant}, 'yyyy-MM-dd HH:mm:ss.SSSSSS') => to_char({instant}, 'YYYY-MM-DD HH24:MI:SS.US')
from_unixtime({int}) => to_char(to_timestamp({int}), 'YYYY-MM-DD HH24:MI:SS')
to_timestamp_ltz({decimal}, 0) => to_timestamp({decimal})
cardinality({array})
array_position({array}, {element})
md5({text})
""".strip().split("\n")


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.database()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.split(" => ")[0])
def test_agrees_with_postgres(database, case):
    rng = random.Random(case)
    ours, _, theirs = case.partition(" => ")
    constants, variables, questions = [], [], []
    for _ in range(120):
        values = {name: ARGUMENTS[name.rstrip("2")](rng) for name in re.findall(r"\{(\w+)\}", ours)}
        constants.append(ours.format(**values))
        variables.append(
            ours.format(**{name: v if name.isupper() or v == "NULL" else varying(v) for name, v in values.items()})
        )
        questions.append((theirs or ours).format(**values).replace("TIMESTAMP_LTZ", "TIMESTAMPTZ"))
    wanted = referee(database, questions, "Europe/Paris")
    assert wanted.count("ERROR") < 100 and len(set(wanted)) > 1
    got = [answer.get("text", "ERROR") for answer in evaluate(constants + variables, zone="Europe/Paris")]
    expect_same(constants + variables, got, wanted * 2)


def test_hashes_and_base64_agree_with_python():
    rng, expressions, wanted = random.Random(7), [], []
    for size in range(0, 140, 3):
        data, key = rng.randbytes(rng.randint(0, 200)), "ké" * (size // 3) + "y" * rng.randint(0, 2)
        encoded = base64.b64encode(data).decode()
        binary, keyed = f"from_base64_binary('{encoded}')", hmac.new(key.encode(), data, "sha256").hexdigest()
        expressions += [f"hmac_sha256({binary}, '{key}')", f"hmac_sha256({binary}, {varying(quoted(key))})"]
        expressions += [f"sha256({binary})", f"md5({binary})", f"to_base64({binary})"]
        wanted += [keyed, keyed, hashlib.sha256(data).hexdigest(), hashlib.md5(data).hexdigest(), encoded]
    expect_same(expressions, [answer.get("text") for answer in evaluate(expressions)], wanted)


def test_uuids_are_version_4_and_differ():
    (answer,) = evaluate(["concat_ws(' ', " + ", ".join(["uuid()"] * 20) + ")"])
    ids = answer["text"].split()
    assert len(set(ids)) == 20
    assert all(re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", id) for id in ids)
