"""Async functions. One event loop serves the worker, and runs only while a batch or `open` or `close` does."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from tailrace_host.errors import Refusal, explain
from tailrace_host.functions import EMIT_LIMIT, TOO_MANY_ROWS, Function, Inputs, Row

FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 50, 5000

loop = asyncio.new_event_loop()
asyncio.set_event_loop(loop)


class Lookup(Function):
    def open(self) -> None:
        # Clients that are made in a plain `open` look for a running loop too.
        async def open_in_loop() -> None:
            super(Lookup, self).open()

        self.pending: list[Awaitable[Any]] = []
        loop.run_until_complete(open_in_loop())
        self.await_pending()

    def close(self) -> None:
        super().close()
        self.await_pending()

    def finish(self, outcome: Any) -> None:
        if inspect.isawaitable(outcome):
            self.pending.append(outcome)

    def await_pending(self) -> None:
        while self.pending:
            loop.run_until_complete(self.pending.pop())

    def evaluate(self, inputs: Inputs) -> list[Any]:
        return loop.run_until_complete(self.run_all(inputs, lambda row: self.definition.body(*row)))

    def generate(self, inputs: Inputs) -> list[list[Any]]:
        return [rows or [] for rows in loop.run_until_complete(self.run_all(inputs, self.collect))]

    async def collect(self, row: Row) -> list[Any]:
        rows = []
        async for emitted in self.definition.body(*row):
            rows.append(emitted)
            if len(rows) > EMIT_LIMIT:
                raise Refusal(TOO_MANY_ROWS)
        return rows

    async def run_all(self, inputs: Inputs, start: Callable[[Row], Awaitable[Any]]) -> list[Any]:
        skipped = inputs.idle.union(inputs.failures)
        waiting = ((index, row) for index, row in enumerate(inputs.rows) if index not in skipped)
        results: list[Any] = [None] * inputs.count

        async def lane() -> None:
            for index, row in waiting:
                try:
                    results[index] = await self.attempt(start, row)
                except (Exception, asyncio.CancelledError) as error:
                    inputs.failures[index] = explain(error)

        await asyncio.gather(*(lane() for _ in range(min(self.definition.entry.capacity, inputs.count))))
        return results

    async def attempt(self, start: Callable[[Row], Awaitable[Any]], row: Row) -> Any:
        for tries in range(self.definition.entry.retries):
            try:
                return await self.in_time(start(row))
            except Exception:
                await asyncio.sleep(min(FIRST_PAUSE_MS << tries, LONGEST_PAUSE_MS) / 1000)
                self.tick()
        return await self.in_time(start(row))

    def tick(self) -> None:
        self.progress[1] = (self.progress[1] + 1) & 0x3FFFFFFF

    async def in_time(self, work: Awaitable[Any]) -> Any:
        timeout_ms = self.definition.entry.timeout_ms
        task = asyncio.ensure_future(work)
        done, _ = await asyncio.wait([task], timeout=timeout_ms / 1000)
        self.tick()
        if not done:
            task.cancel()
            raise Refusal(f"it timed out after {timeout_ms} ms (see async.timeout)")
        return task.result()
