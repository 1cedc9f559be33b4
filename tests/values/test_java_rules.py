"""What follows Java's rules, against Java: pattern letters, and text in the flink-cdc dialect."""

import random
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

from .probe import evaluate, expect_same, quoted, varying

PATTERNS = """
G GGGG GGGGG y yy yyyy yyyyy uuuu Y YY w ww W Q QQ QQQ QQQQ M MM MMM MMMM MMMMM LL D DD DDD d dd E EEEE EEEEE e eee a
H HH k K h hh m mm s ss S SSS SSSSSSSSS n A N VV O OOOO X XX XXX XXXX XXXXX x xx xxx Z ZZZZ ZZZZZ 'o''clock' '' [HH]é
""".split()
ZONES = ["Europe/Paris", "America/St_Johns", "Asia/Kolkata", "UTC", "America/Los_Angeles"]


def instants(rng, count):
    """Many lie near a new year, where weeks are hard. None is so late that two zone databases could differ."""
    for _ in range(count):
        time = datetime(rng.randint(1980, 2020), 1, 1) + timedelta(
            seconds=rng.randint(-10, 10) * rng.choice([50021, 1500007])
        )
        yield f"{time.isoformat()}.{rng.randrange(10**9):09}Z"


def cases():
    rng = random.Random(8)
    for instant in instants(rng, 150):
        pattern, zone = " ".join(PATTERNS), rng.choice(ZONES)
        moment = f"to_timestamp_ltz(unix_timestamp('{instant[:19]}', 'yyyy-MM-dd''T''HH:mm:ss') * 1000000000 + {int(instant[20:29])}, 9)"
        yield (
            ("format", pattern, instant, zone),
            "standard",
            f"date_format_tz({moment}, {varying(quoted(pattern))}, '{zone}')",
        )
    for _ in range(500):
        text = "".join(rng.choices("aZ ßŉǰΐﬁİıΣσςéᾳǅ🙂𐐨", k=rng.randint(0, 8)))
        yield ("upper", text), "flink-cdc", f"upper('{text}')"
        text = "".join(rng.choices("aZ İΣσÉẞ𐐀", k=rng.randint(0, 8))).replace("𐐀Σ", "")
        yield ("lower", text), "flink-cdc", f"lower('{text}')"
        text = "".join(rng.choices("aé🙂", k=rng.randint(1, 6)))
        units = len(text.encode("utf-16-le")) // 2
        start, length = rng.randrange(units), rng.randint(0, 6)
        position = rng.choice([start + 1, start - units])
        yield (
            ("substring", text, start, min(start + length, units)),
            "flink-cdc",
            f"substr('{text}', {position}, {length})",
        )
        text = "".join(rng.choices("ab1 é٣^", k=rng.randint(0, 8)))
        pattern = rng.choice(
            [
                "a*",
                "a|ab",
                r"\w+",
                r"\d",
                r"\u00e9",
                r"\p{L}",
                r"\x{e9}",
                "(?i)A",
                "",
                "^|$",
                r"\Qa\E?",
                r"\p{Alpha}+",
                r"[\p{Digit}b]",
                r"\P{Lower}",
                *[
                    r"\p{IsLatin}",
                    r"\p{IsAlphabetic}",
                    r"\P{IsL}",
                    r"\p{javaLowerCase}",
                    r"\p{IsDigit}",
                    "[^]a]",
                    "[a-z&&[^b]]+",
                    "[^1[a]]",
                    r"[\p{L}&&[^a]&&[^é]]",
                    "[[a]^1]{2}",
                    r"[^\w&&[^\d]]",
                    r"[\[a]",
                    "[:a:]",
                ],
            ]
        )
        yield ("replace", text, pattern), "flink-cdc", f"regexp_replace('{text}', '{pattern}', '_')"


def test_agrees_with_java():
    listed = list(cases())
    java = subprocess.run(
        ["java", Path(__file__).with_name("JavaReferee.java")],
        input="".join("\t".join(map(str, request)) + "\n" for request, _, _ in listed),
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    answers = dict(zip(listed, java.stdout.split("\n")[:-1], strict=True))
    for dialect in ("standard", "flink-cdc"):
        chosen = [case for case in answers if case[1] == dialect]
        got = [answer.get("text", answer) for answer in evaluate([case[2] for case in chosen], dialect)]
        expect_same([case[0] for case in chosen], got, [answers[case] for case in chosen])


def test_a_pattern_reads_what_it_wrote():
    rng, expressions, wanted = random.Random(9), [], []
    patterns = [
        "yyyyMMddHHmmssSSSXXX",
        "EEE, d MMM yyyy h:mm:ss.SSS a Z",
        "yyyy-DDD k:m:s.SSS O",
        "MMMM d, yyyy G 'at' A xx",
        "yyyy-MM-dd['T'HH:mm[:ss.SSS]]X'['VV']'",
    ]
    for instant in instants(rng, 300):
        pattern, moment = quoted(rng.choice(patterns)), f"to_timestamp_ltz('{instant[:23]}Z')"
        expressions.append(f"to_timestamp_ltz(date_format_tz({moment}, {pattern}, '{rng.choice(ZONES)}'), {pattern})")
        wanted.append(instant[:23].replace("T", " ").rstrip("0").rstrip(".") + "+00")
    expect_same(expressions, [answer.get("text", answer) for answer in evaluate(expressions)], wanted)
