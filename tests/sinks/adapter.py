"""What the conformance suite needs to know of a sink. Each module in adapters/ lists its own in ADAPTERS."""

import contextlib


class Adapter:
    """One is made for each test, and starts with an empty sink. Tables are named as at the source: "public.t"."""

    name = None
    marks = ()  # for pytest, such as an xdist group
    holds_rows = True  # as against a log of changes
    has_server = True
    speaks_http = False  # the relay can then answer 429 and 500 in its stead
    failpoints = ()  # its own, which every commit passes
    relay_port = 0  # if the relay must listen on a certain port

    def __init__(self, request, folder, shared):
        """`request` is pytest's. `shared(make)` enters the context `make()` once for the whole session."""
        self.port = None  # the server's

    def as_sink(self, port):
        """The sink's block, for a server at this port of 127.0.0.1. Its time limits should be about a second."""
        raise NotImplementedError

    def rows(self, table):
        """The table's rows as dicts, or none if it is not there. Numbers may be text, and a NULL may be left out."""
        raise NotImplementedError

    def remove_row(self, table, id):
        """If it holds rows: removes the row with this `id`, as another writer would."""
        raise NotImplementedError

    def restart(self):
        """Kills the server, and starts it again with its data."""
        raise NotImplementedError

    def refusals(self):
        """Contexts in each of which the server refuses writes for a reason that passes."""
        return []

    @contextlib.contextmanager
    def answering(self, relay, status):
        relay.status = status
        yield
        relay.status = None


class Log(Adapter):
    """A sink that is read as its readers would: by applying each event to a copy of the table."""

    holds_rows = False

    def events(self, table):
        """The table's events in debezium-json, each once, and those of one key in order."""
        raise NotImplementedError

    def rows(self, table):
        return replay(self.events(table), self.keys.get(table, ["id"]))

    keys = {}  # the suite sets it, for the tables whose key is not `id`; empty for a table with none


def of_table(events, table):
    return [each for each in events if f"{each['source']['schema']}.{each['source']['table']}" == table]


def replay(events, key):
    """An event that is lost or repeated fails here, unless it is an update."""
    rows = {}
    for event in events:
        before, after = event["before"], event["after"]
        if event["op"] == "t":
            rows.clear()
            continue

        def name(row):
            return tuple(row[column] for column in key or row)

        if event["op"] in "ud":
            rows[name(before or after)].pop()
        if after:
            rows.setdefault(name(after), []).append(after)
            assert not key or len(rows[name(after)]) == 1, f"a second row for {event}"
    return [row for alike in rows.values() for row in alike]
