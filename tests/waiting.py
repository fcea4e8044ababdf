import asyncio


async def eventually(condition, within_s=30):
    """Waits for what happens in the background. The bound only turns a hang into a failure."""
    async with asyncio.timeout(within_s):
        while not condition():
            await asyncio.sleep(0.01)


async def nothing_left(manager):
    await eventually(lambda: not manager.stats()["episodes"] and not manager.stats()["sandboxes"])
