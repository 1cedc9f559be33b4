"""Aggregates and table aggregates. A saved accumulator is a version byte and a pickle."""

from __future__ import annotations

import pickle
from itertools import islice
from typing import Any

from tailrace_host.columns import PLAIN_COLUMNS
from tailrace_host.errors import Refusal, explain
from tailrace_host.functions import Function, Inputs, limited
from tailrace_host.loader import FunctionKind
from tailrace_host.wire import Kind, Reader, Writer

STATE_FORMAT = 1
PICKLE_PROTOCOL = 5
STATES = PLAIN_COLUMNS[Kind.BYTES]


class Aggregate(Function):
    def open(self) -> None:
        definition = self.definition
        before = dict(getattr(definition.subject, "__dict__", {}))
        super().open()
        # Where the object is itself the accumulator, every group shares what `open` set, and none saves it.
        after = {} if definition.has_own_accumulator else getattr(definition.subject, "__dict__", {})
        self.shared = {name: value for name, value in after.items() if name not in before or before[name] is not value}
        self.methods = definition.subject if definition.has_own_accumulator else definition.target

    def load(self, state: bytes | None) -> Any:
        definition = self.definition
        if state is None:
            accumulator = (
                self.methods.create_accumulator() if definition.has_own_accumulator else definition.construct()
            )
        elif state[0] == STATE_FORMAT:
            accumulator = pickle.loads(state[1:])
        else:
            raise Refusal("its accumulator was saved by a newer release of tailrace")
        if self.shared:
            vars(accumulator).update(self.shared)
        return accumulator

    def save(self, accumulator: Any) -> bytes:
        for name in self.shared:
            delattr(accumulator, name)
        try:
            return bytes([STATE_FORMAT]) + pickle.dumps(accumulator, PICKLE_PROTOCOL)
        except Exception as error:
            raise Refusal(f"its accumulator cannot be saved: {error}") from None
        finally:
            if self.shared:
                vars(accumulator).update(self.shared)

    def merge(self, accumulator: Any, partials: list[bytes]) -> None:
        others = [self.load(partial) for partial in partials]
        for other in [others] if self.definition.has_own_accumulator else others:
            self.methods.merge(accumulator, other)

    def rows_of(self, accumulator: Any) -> list[Any]:
        value = getattr(self.methods, self.definition.value_name)(accumulator)
        return [value] if self.definition.kind == FunctionKind.AGGREGATE else limited(value)

    def fold(self, reader: Reader, out: Writer) -> None:
        count, wants_values = reader.u32(), reader.byte()
        states = STATES.read(reader, count)
        partial_counts = reader.numbers("I", count)
        partials = iter(STATES.read(reader, sum(partial_counts)))
        step_counts = reader.numbers("I", count)
        inputs = Inputs(reader, self.columns, self.required)
        steps = zip(range(inputs.count), reader.take(inputs.count), inputs.rows)
        failures = reader.failures()

        progress, skipped = self.progress, inputs.idle.union(inputs.failures)
        actions = (self.methods.accumulate, getattr(self.methods, "retract", None))
        groups: list[list[Any]] = [[] for _ in range(count)]
        for group in range(count):
            own_partials = list(islice(partials, partial_counts[group]))
            own_steps = list(islice(steps, step_counts[group]))
            if group in failures:
                continue
            progress[0] = group
            try:
                accumulator = self.load(states[group])
                if own_partials:
                    self.merge(accumulator, own_partials)
                for step, retracts, row in own_steps:
                    progress[1] = step
                    if step not in skipped:
                        actions[retracts](accumulator, *row)  # type: ignore[misc]
                    elif step in inputs.failures:
                        raise Refusal(inputs.failures[step])
                states[group] = self.save(accumulator)
                if wants_values:
                    groups[group] = self.rows_of(accumulator)
            except BaseException as error:
                failures[group] = explain(error)

        progress[0] = -1
        STATES.write(out, states)
        if wants_values:
            self.write_emitted(out, groups, failures)
        out.failures(failures)
