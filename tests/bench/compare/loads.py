"""What the source database does. Each load ends with a row in `done`, for a contender to be timed by."""

from dataclasses import dataclass

DONE = "create table done(id int primary key);"
COLUMNS = "customer_id int, status text, amount numeric(12, 2), note text, created_at timestamptz, attrs jsonb"
VALUES = """n % 100000, 'new', n % 99991 / 100.0, md5(n::text) || ' parcel ', now(),
            jsonb_build_object('channel', 'web', 'coupon', n % 977, 'gift', n % 2 = 0)"""
PAY = "set status = 'paid', amount = amount + 1"


@dataclass
class Load:
    work: str
    tables: list
    definition: str
    statements: list
    changes: int

    def create(self, database):
        database.sql(self.definition + DONE)

    def run(self, database):
        database.sql(
            "set synchronous_commit = off",
            *self.statements,
            "set synchronous_commit = on",
            "insert into done values (1)",
            "checkpoint",
        )

    def digest(self, database):
        sums = [
            f"select '{table}', count(*), sum(hashtextextended(t::text, 0)) from {table} t" for table in self.tables
        ]
        return sorted(database.sql(" union all ".join(sums)))


def in_steps(count, step, statement):
    """A transaction for each `step` numbers, which the statement sees as `low` and `high`."""
    return f"""do $$ declare high int; begin for low in 1..{count} by {step} loop
                   high := low + {step} - 1; {statement}; commit;
               end loop; end $$"""


def orders(work, changes, step, key_type="bigint", key="n", columns=COLUMNS, values=VALUES):
    """Of ten changes, six insert, three update and one deletes."""
    unit = max(1, changes // 10 // step) * step
    chosen = (
        "id between low and high" if key == "n" else f"id = any(array(select {key} from generate_series(low, high) n))"
    )
    statements = [
        in_steps(6 * unit, step, f"insert into orders select {key}, {values} from generate_series(low, high) n"),
        in_steps(3 * unit, step, f"update orders {PAY} where {chosen}"),
        in_steps(unit, step, f"delete from orders where {chosen}"),
    ]
    return Load(work, ["orders"], f"create table orders(id {key_type} primary key, {columns});", statements, 10 * unit)


def bulk(changes):
    return orders("transactions of 1,000 changes", changes, 1000)


def oltp(changes):
    return orders("transactions of one change", changes, 1)


def table(rows):
    insert = f"insert into orders select n, {VALUES} from generate_series(1, {rows}) n"
    return Load("a loaded table", ["orders"], bulk(0).definition, [insert], rows)


def random_keys(changes):
    return orders("keys in random order", changes, 1000, key="n * 2654435761 % 4294967296")


def uuid_keys(changes):
    return orders("uuid keys", changes, 1000, key_type="uuid", key="md5(n::text)::uuid")


def wide_rows(changes):
    more = range(93)
    columns = COLUMNS + "".join(f", c{i} {'text' if i % 2 else 'int'}" for i in more)
    values = VALUES + "".join(f", 'v' || n + {i}" if i % 2 else f", n + {i}" for i in more)
    return orders("100 columns", changes, 100, columns=columns, values=values)


def large_values(changes):
    text = "(select string_agg(md5(i::text), '') from generate_series(1, 3200) i) || n"
    return orders("values of 100 KB", changes, 10, columns=COLUMNS + ", body text", values=f"{VALUES}, {text}")


def hot_keys(changes):
    turns = max(1, changes // 10)
    statements = [table(10).statements[0], in_steps(turns, 1, f"update orders {PAY}")]
    return Load("ten hot keys", ["orders"], bulk(0).definition, statements, 10 * turns + 10)


def many_tables(changes):
    tables, turns = [f"orders_{i}" for i in range(200)], max(1, changes // 200)
    definition = "".join(f"create table {name}(id bigint primary key, {COLUMNS});" for name in tables)
    inserts = [f"insert into {name} select n, {VALUES} from (values (low)) v(n)" for name in tables]
    groups = "; commit; ".join("; ".join(inserts[first::4]) for first in range(4))
    return Load(
        "transactions that each touch 50 of 200 tables", tables, definition, [in_steps(turns, 1, groups)], 200 * turns
    )
