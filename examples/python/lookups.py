"""An `async def` is an async function: many rows wait at once. A delay stands for the server."""

import asyncio


class Lookup:
    def open(self, options: dict[str, str]) -> None:
        self.delay = int(options.get("delay-ms", "20")) / 1000

    async def eval(self, key: int) -> str:
        await asyncio.sleep(self.delay)
        return f"customer {key}"
