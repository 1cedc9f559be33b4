"""Decimal arithmetic against Python's, and PostgreSQL's choice of scale."""

import decimal
import operator
import random
from decimal import Decimal

import pytest

from .probe import ask, expect_same, referee

OWN, BEST = -1, -2
ROUNDINGS = [decimal.ROUND_HALF_UP, decimal.ROUND_DOWN, decimal.ROUND_FLOOR, decimal.ROUND_CEILING]
OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": operator.mod}


@pytest.fixture(autouse=True)
def wide_context():
    with decimal.localcontext(prec=400):
        yield


def number(rng):
    digits = rng.choice([1, 2, 5, 18, 19, 20, 37, 38, rng.randint(1, 38)])
    near_a_limb = min(2 ** rng.choice([53, 63, 64, 126]) + rng.randint(-1, 1), 10**38 - 1)
    unscaled = rng.choice([10**digits - 1, 5 * 10 ** (digits - 1), near_a_limb, 0] + [rng.randrange(10**digits)] * 6)
    return Decimal(rng.choice([1, -1]) * unscaled).scaleb(-rng.choice([0, 0, 2, 38, rng.randint(0, 38)]))


def places(value):
    return max(-value.as_tuple().exponent, 0)


def fitted(value, scale, rounding=0):
    """As text, or None if it needs more than 38 digits."""
    rounded = value.quantize(Decimal(1).scaleb(-scale), ROUNDINGS[rounding]).quantize(Decimal(1).scaleb(-max(scale, 0)))
    if scale > 38 or abs(rounded.scaleb(max(scale, 0))) >= 10**38:
        return None
    return f"{abs(rounded) if rounded == 0 else rounded:f}"


def at_scale(value, scale, own, rounding=0):
    if scale == BEST:
        return next(filter(None, (fitted(value, tried, rounding) for tried in range(own, -1, -1))), None)
    return fitted(value, own if scale == OWN else scale, rounding)


def check(cases):
    requests = [("decimal", *request) for request, _ in cases]
    answers = ask(requests)
    expect_same(requests, [answer.get("text") for answer in answers], [wanted for _, wanted in cases])
    exact = [answer for answer in answers if "text" in answer]
    assert len(exact) > len(cases) / 4
    expect_same(exact, [float.fromhex(a["double"]) for a in exact], [float(a["text"]) for a in exact])


@pytest.mark.parametrize("name", OPERATIONS)
def test_arithmetic(name):
    rng, cases = random.Random(name), []
    while len(cases) < 4000:
        a, b = number(rng), number(rng)
        if name in "/%" and b == 0:
            continue
        own = places(a) + places(b) if name == "*" else max(places(a), places(b))
        scale = OWN if name == "%" else rng.choice([rng.randint(0, 38), 2] + ([] if name == "/" else [OWN, BEST]))
        rounding = rng.randrange(4) if name == "/" else 0
        wanted = at_scale(OPERATIONS[name](a, b), scale, own, rounding)
        cases.append(((name, f"{a:f}", f"{b:f}", scale, rounding), wanted))
    check(cases)


def test_rounding_and_order():
    rng, cases = random.Random(1), []
    for _ in range(4000):
        a, b, scale, rounding = number(rng), number(rng), rng.randint(-42, 40), rng.randrange(4)
        cases.append((("r", f"{a:f}", 0, scale, rounding), fitted(a, scale, rounding)))
        cases.append((("<", f"{a:f}", f"{b:f}"), str(a.compare(b))))
    check(cases)


def test_parsing():
    rng, cases = random.Random(2), []
    for _ in range(6000):
        whole, fraction = (
            "".join(rng.choices(rng.choice(["0123456789", "9", "09"]), k=rng.randint(0, 42))) for _ in "ab"
        )
        text = rng.choice(["", "-", "+"]) + (whole or "0") + rng.choice(["", "." + fraction])
        text += rng.choice(["", f"e{rng.randint(-50, 20)}", f"E+{rng.randint(0, 5)}"])
        scale = rng.choice([OWN, BEST, rng.randint(0, 38)])
        cases.append((("p", text, 0, scale), at_scale(Decimal(text), scale, places(Decimal(text)))))
    cases += [
        (("p", text, 0, OWN), None) for text in ["", "-", ".", "1e", "1.2.3", "e5", " 1", "1e99999999999999999999"]
    ]
    cases += [(("p", ".5", 0, OWN), "0.5"), (("p", "0e999999999", 0, OWN), "0"), (("p", "1e-999999999", 0, 1), "0.0")]
    check(cases)


def test_a_quotient_has_the_scale_that_postgres_gives(source):
    rng = random.Random(3)
    pairs = [(f"{a:f}", f"{b:f}") for a, b in ((number(rng), number(rng)) for _ in range(1500)) if b]
    answers = referee(source, [f"'{a}'::numeric / '{b}'::numeric" for a, b in pairs])
    check(
        [(("/", a, b, OWN), fitted(Decimal(q), places(Decimal(q)))) for (a, b), q in zip(pairs, answers, strict=True)]
    )
