"""Writers that run beside a test."""

import random
import threading

import pymysql
from support.mysql import run


class Writers:
    """For one `with` block, each thread runs the transactions that `write(dice)` gives, through any outage."""

    def __init__(self, db, write, count=2, pause=0.002):
        self.db, self.write, self.pause = db, write, pause
        self.done, self.commits = threading.Event(), 0
        self.threads = [threading.Thread(target=self.work, args=[random.Random(seed)]) for seed in range(count)]

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()
        assert self.commits

    def work(self, dice):
        while not self.done.wait(0.02):
            try:
                with self.db.connect() as session:
                    while not self.done.wait(self.pause):
                        run(session, f"begin; {self.write(dice)}; commit")
                        self.commits += 1
            except (pymysql.OperationalError, pymysql.InterfaceError, pymysql.IntegrityError):
                continue


ACCOUNTS = 200


def open_bank(db):
    """The ledger has no key, so a change that came twice would show."""
    db.sql(
        "create table accounts (id int primary key, balance int not null)",
        f"insert into accounts select n, 0 from {db.numbers(ACCOUNTS)}",
        "create table ledger (payer int, payee int, amount int)",
    )


def transfer(dice):
    payer, payee = sorted(dice.sample(range(1, ACCOUNTS + 1), 2))
    amount = dice.randrange(1, 100)
    return f"""update accounts set balance = balance - {amount} where id = {payer};
               insert into ledger values ({payer}, {payee}, {amount});
               update accounts set balance = balance + {amount} where id = {payee}"""


def unbalanced(sink, schema):
    """The accounts that disagree with the ledger, under one snapshot of the sink."""
    return sink.sql(f"""select id from {schema}.accounts left join (
        select id, sum(amount) total from (select payer id, -amount amount from {schema}.ledger
            union all select payee, amount from {schema}.ledger) moves group by id) totals using (id)
        where balance <> coalesce(total, 0)""")
