"""Open scalar and table functions, and what every open function shares."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, islice, repeat
from typing import Any

from tailrace_host.columns import Column, Unreadable, column_for, emitted_column_for
from tailrace_host.errors import Refusal, explain
from tailrace_host.loader import EMITTING, Definition
from tailrace_host.wire import Failures, Reader, SqlType, Writer

EMIT_LIMIT = 1_000_000
EXPAND_ROWS = 65536
TOO_MANY_ROWS = f"it emitted more than {EMIT_LIMIT} rows for one input"

Row = Sequence[Any]


def limited(rows: Iterable[Any]) -> list[Any]:
    taken = list(islice(rows, EMIT_LIMIT + 1))
    if len(taken) > EMIT_LIMIT:
        raise Refusal(TOO_MANY_ROWS)
    return taken


class Inputs:
    """A request's argument rows. `idle` are those that a NULL settles, and `failures` those that cannot be read."""

    def __init__(self, reader: Reader, columns: list[Column], required: list[int]) -> None:
        self.count = reader.u32()
        values = [column.read(reader, self.count) for column in columns]
        self.rows: Iterable[Row] = zip(*values) if values else repeat((), self.count)
        self.idle = {index for each in required for index, value in enumerate(values[each]) if value is None}
        self.failures: Failures = {}
        for column in values if reader.has_unreadable else []:
            self.failures.update((i, value.reason) for i, value in enumerate(column) if isinstance(value, Unreadable))


class Function:
    def __init__(self, definition: Definition, parameters: list[SqlType], result: SqlType, progress: memoryview):
        self.definition, self.progress = definition, progress
        declared = [definition.parameter_at(index) for index in range(len(parameters))]
        self.columns = [column_for(sql_type, each.annotation) for sql_type, each in zip(parameters, declared)]
        self.result = emitted_column_for(result) if definition.kind in EMITTING else column_for(result)
        # Where no parameter takes a NULL, the daemon has left such rows out.
        sees_nulls = any(map(definition.takes_null, definition.parameters))
        self.required = [i for i, each in enumerate(declared) if sees_nulls and not definition.takes_null(each)]

    def open(self) -> None:
        method = getattr(self.definition.subject, "open", None)
        if callable(method):
            takes_options = inspect.signature(method).parameters
            self.finish(method(dict(self.definition.entry.options)) if takes_options else method())

    def close(self) -> None:
        method = getattr(self.definition.subject, "close", None)
        if callable(method):
            self.finish(method())

    def finish(self, outcome: Any) -> None:
        """Takes what `open` or `close` returned."""
        if inspect.iscoroutine(outcome):
            outcome.close()
            raise Refusal("its `open` and `close` may be async only if its `eval` is")

    def read_inputs(self, reader: Reader) -> Inputs:
        inputs = Inputs(reader, self.columns, self.required)
        inputs.failures.update(reader.failures())
        return inputs

    def call(self, reader: Reader, out: Writer) -> None:
        inputs = self.read_inputs(reader)
        results = self.evaluate(inputs)
        self.progress[0] = -1
        start = len(out)
        try:
            self.result.write(out, results)
        except Exception:
            del out[start:]
            for index, result in enumerate(results):
                if fault := self.result.fault([result]):
                    inputs.failures[index], results[index] = fault, None
            self.result.write(out, results)
        out.failures(inputs.failures)

    def evaluate(self, inputs: Inputs) -> list[Any]:
        body, progress, skipped = self.definition.body, self.progress, inputs.idle.union(inputs.failures)
        results: list[Any] = [None] * inputs.count
        for index, row in enumerate(inputs.rows):
            if index not in skipped:
                progress[0] = index
                try:
                    results[index] = body(*row)
                except BaseException as error:
                    inputs.failures[index] = explain(error)
        return results

    def expand(self, reader: Reader, out: Writer) -> None:
        inputs = self.read_inputs(reader)
        groups = self.generate(inputs)
        self.write_emitted(out, groups, inputs.failures)
        out.failures({index: message for index, message in inputs.failures.items() if index < len(groups)})

    def generate(self, inputs: Inputs) -> list[list[Any]]:
        body, skipped = self.definition.body, inputs.idle.union(inputs.failures)
        groups: list[list[Any]] = []
        total = 0
        for index, row in enumerate(inputs.rows):
            self.progress[0] = index
            try:
                groups.append([] if index in skipped else limited(body(*row)))
            except BaseException as error:
                groups.append([])
                inputs.failures[index] = explain(error)
            total += len(groups[-1])
            if total >= EXPAND_ROWS:
                break
        return groups

    def write_emitted(self, out: Writer, groups: list[list[Any]], failures: Failures) -> None:
        def write() -> None:
            out.u32(len(groups))
            out.numbers("I", accumulate(map(len, groups)))
            self.result.write(out, list(chain.from_iterable(groups)))

        self.progress[0] = -1
        start = len(out)
        try:
            write()
        except Exception:
            del out[start:]
            for index, rows in enumerate(groups):
                if fault := self.result.fault(rows):
                    failures[index], groups[index] = fault, []
            write()
