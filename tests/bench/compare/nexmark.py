"""Nexmark, an auction site: its three streams, and its queries as the Flink community numbers them.

Left out are 12 and 13, which need processing time, and 6, which Flink cannot run on a stream.
"""

import json
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from string import ascii_lowercase

TIME = "TIMESTAMP(3)"
TABLES = {
    "person": {
        "id": "BIGINT",
        **dict.fromkeys(("name", "email", "credit_card", "city", "state"), "STRING"),
        "date_time": TIME,
        "extra": "STRING",
    },
    "auction": {
        "id": "BIGINT",
        **dict.fromkeys(("item_name", "description"), "STRING"),
        **dict.fromkeys(("initial_bid", "reserve"), "BIGINT"),
        **dict.fromkeys(("date_time", "expires"), TIME),
        **dict.fromkeys(("seller", "category"), "BIGINT"),
        "extra": "STRING",
    },
    "bid": {
        **dict.fromkeys(("auction", "bidder", "price"), "BIGINT"),
        **dict.fromkeys(("channel", "url"), "STRING"),
        "date_time": TIME,
        "extra": "STRING",
    },
}
START = datetime(2031, 4, 5, 19, 55)
OPEN_AUCTIONS, ACTIVE_PEOPLE, HOT_FOR = 100, 1000, 100


def events(count: int) -> Iterator[str]:
    """Of 50 events, 1 is a person, 3 are auctions and 46 are bids. One comes each millisecond, so no two times tie.

    Half of the bids go to one hot auction, and one hot person makes three of four bids and auctions.
    """
    r = random.Random(1)
    letters = "".join(r.choices(ascii_lowercase, k=1 << 16))

    def text(length: int) -> str:
        start = r.getrandbits(15)
        return letters[start : start + length]

    def time(milliseconds: int) -> str:
        return (START + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds")

    def price() -> int:
        return round(100 * 10 ** (6 * r.random()))

    def one_of(last: int, recent: int, hot_share: float) -> int:
        return last // HOT_FOR * HOT_FOR if r.random() < hot_share else r.randint(max(last - recent, 0), last)

    channels = [
        (name, f"https://www.nexmark.com/{text(5)}/{text(5)}/{text(5)}/item.htm?query=1")
        for name in ("Google", "Facebook", "Baidu", "Apple")
    ]
    channels += [
        (
            f"channel-{n}",
            f"https://www.nexmark.com/{text(5)}/{text(5)}/{text(5)}/item.htm?query=1"
            + (f"&channel_id={n}" if n % 10 else ""),
        )
        for n in range(10_000)
    ]
    for n in range(count):
        people, place = divmod(n, 50)
        row: tuple[object, ...]
        if place == 0:
            city, state = (
                r.choice(("Phoenix", "Portland", "Boise", "Seattle")),
                r.choice(("AZ", "CA", "ID", "OR", "WA", "WY")),
            )
            table, row = (
                "person",
                (
                    people,
                    f"{text(5)} {text(7)}",
                    f"{text(7)}@{text(5)}.com",
                    f"{r.getrandbits(53):016}",
                    city,
                    state,
                    time(n),
                    text(120),
                ),
            )
        elif place <= 3:
            first, ends, seller = (
                price(),
                time(n + r.randint(1, 2 * OPEN_AUCTIONS * 50 // 3)),
                one_of(people, ACTIVE_PEOPLE, 0.75),
            )
            table, row = (
                "auction",
                (
                    3 * people + place - 1,
                    text(20),
                    text(100),
                    first,
                    first + price(),
                    time(n),
                    ends,
                    seller,
                    r.randint(10, 14),
                    text(330),
                ),
            )
        else:
            auction, bidder = one_of(3 * people + 2, OPEN_AUCTIONS, 0.5), one_of(people, ACTIVE_PEOPLE, 0.75)
            table, row = (
                "bid",
                (
                    auction,
                    bidder,
                    price(),
                    *channels[r.randrange(4 if r.random() < 0.5 else len(channels))],
                    time(n),
                    text(68),
                ),
            )
        after = json.dumps(dict(zip(TABLES[table], row, strict=True)), separators=(",", ":"))
        yield f'{{"before":null,"after":{after},"op":"c","source":{{"schema":"s","table":"{table}"}}}}\n'


def by_price(function: str, name: str) -> str:
    """An aggregate over all bids, and over the low, middle and high ones."""
    ranges = ("price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000")
    return ", ".join(
        [
            f"{function} AS {name}",
            *(f"{function} FILTER (WHERE {each}) AS {name}{n}" for n, each in enumerate(ranges, 1)),
        ]
    )


def tumbling(table: str) -> str:
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(date_time), INTERVAL '10' SECOND))"


DAY = "DATE_FORMAT(date_time, 'yyyy-MM-dd')"
BIDS = by_price("COUNT(*)", "bids")
COUNTS = f"{BIDS}, {by_price('COUNT(DISTINCT bidder)', 'bidders')}, {by_price('COUNT(DISTINCT auction)', 'auctions')}"
HOPPING_COUNTS = """SELECT auction, COUNT(*) AS num, window_start AS starts, window_end AS ends
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY auction, window_start, window_end"""
IN_TIME = "a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires"

# Averages are written as a whole quotient, since that is what Flink's AVG of integers is.
QUERIES = {
    0: "SELECT auction, bidder, price, date_time, extra FROM bid",
    1: "SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid",
    2: "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
    3: """SELECT p.name, p.city, p.state, a.id FROM auction a JOIN person p ON a.seller = p.id
        WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA')""",
    4: f"""SELECT category, CAST(SUM(best) AS BIGINT) / COUNT(*) AS mean
        FROM (SELECT MAX(b.price) AS best, a.category FROM auction a, bid b WHERE {IN_TIME} GROUP BY a.id, a.category) q
        GROUP BY category""",
    5: f"""SELECT counts.auction, counts.num FROM ({HOPPING_COUNTS}) counts
        JOIN (SELECT MAX(num) AS most, starts, ends FROM ({HOPPING_COUNTS}) c GROUP BY starts, ends) best
        ON counts.starts = best.starts AND counts.ends = best.ends AND counts.num >= best.most""",
    7: f"""SELECT b.auction, b.price, b.bidder, b.date_time, b.extra FROM bid b
        JOIN (SELECT MAX(price) AS best, window_end AS ends FROM {tumbling("bid")} GROUP BY window_start, window_end) w
        ON b.price = w.best WHERE b.date_time BETWEEN w.ends - INTERVAL '10' SECOND AND w.ends""",
    8: f"""SELECT p.id, p.name, p.starts
        FROM (SELECT id, name, window_start AS starts, window_end AS ends FROM {tumbling("person")}
            GROUP BY id, name, window_start, window_end) p
        JOIN (SELECT seller, window_start AS starts, window_end AS ends FROM {tumbling("auction")}
            GROUP BY seller, window_start, window_end) a
        ON p.id = a.seller AND p.starts = a.starts AND p.ends = a.ends""",
    9: f"""SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
            auction, bidder, price, bid_time, bid_extra
        FROM (SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_time, b.extra AS bid_extra,
                ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time ASC) AS place
            FROM auction a, bid b WHERE {IN_TIME}) ranked
        WHERE place <= 1""",
    10: f"""SELECT auction, bidder, price, date_time, extra, {DAY} AS bid_day, DATE_FORMAT(date_time, 'HH:mm') AS bid_minute
        FROM bid""",
    11: """SELECT bidder, COUNT(*) AS bids, window_start AS starts, window_end AS ends
        FROM TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(date_time), INTERVAL '10' SECOND))
        GROUP BY bidder, window_start, window_end""",
    14: """SELECT auction, bidder, 0.908 * price AS price,
            CASE WHEN HOUR(date_time) BETWEEN 8 AND 18 THEN 'light'
                WHEN HOUR(date_time) <= 6 OR HOUR(date_time) >= 20 THEN 'night' ELSE 'other' END AS time_of_day,
            date_time, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters
        FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
    15: f"SELECT {DAY} AS bid_day, {COUNTS} FROM bid GROUP BY {DAY}",
    16: f"""SELECT channel, {DAY} AS bid_day, MAX(DATE_FORMAT(date_time, 'HH:mm')) AS bid_minute, {COUNTS}
        FROM bid GROUP BY channel, {DAY}""",
    17: f"""SELECT auction, {DAY} AS bid_day, {BIDS}, MIN(price) AS lowest, MAX(price) AS highest,
            CAST(SUM(price) AS BIGINT) / COUNT(*) AS mean, SUM(price) AS total
        FROM bid GROUP BY auction, {DAY}""",
    18: """SELECT auction, bidder, price, channel, url, date_time, extra
        FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY date_time DESC) AS place FROM bid) ranked
        WHERE place <= 1""",
    19: """SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, date_time ASC) AS place
        FROM bid) ranked WHERE place <= 10""",
    20: """SELECT auction, bidder, price, channel, url, b.date_time, b.extra, item_name, description, initial_bid, reserve,
            a.date_time AS opened, expires, seller, category, a.extra AS auction_extra
        FROM bid b JOIN auction a ON b.auction = a.id WHERE a.category = 10""",
    21: """SELECT auction, bidder, price, channel,
            CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) END AS channel_id
        FROM bid WHERE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) IS NOT NULL
            OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu')""",
    22: """SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3) AS folder1, SPLIT_INDEX(url, '/', 4) AS folder2,
        SPLIT_INDEX(url, '/', 5) AS folder3 FROM bid""",
}
