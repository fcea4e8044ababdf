import asyncio


async def eventually(condition, within_s=30):
    """Waits until `condition`, which may be asynchronous, gives something true.

    The bound only turns a hang into a failure.
    """
    async with asyncio.timeout(within_s):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.01)


async def nothing_left(manager):
    await eventually(lambda: not manager.stats()["episodes"] and not manager.stats()["sandboxes"])
