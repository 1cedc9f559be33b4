import asyncio


async def my_function(number: int) -> int:
    """Doubles a number after a wait, which stands for a request. Many rows wait at once."""
    await asyncio.sleep(0.01)
    return number * 2
