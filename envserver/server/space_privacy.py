"""Finds out whether this Space is private on the Hub. Its owner can change that at any time."""

import asyncio
import contextlib
from collections.abc import Callable

ASK_EVERY_S = 30
ANSWER_WITHIN_S = 10
REFUSALS = (401, 403, 404)


async def watch_privacy(host: str, report: Callable[[bool], None]) -> None:
    """Calls the Space with no token, and reports whether that was refused."""
    import httpx  # here, since no other server needs it

    url = f"{host}/health" if "://" in host else f"https://{host}/health"
    async with httpx.AsyncClient(timeout=ANSWER_WITHIN_S) as anonymous:
        while True:
            pause_s = 1  # until there is an answer, as while the Space starts
            with contextlib.suppress(httpx.HTTPError):
                response = await anonymous.get(url)
                if not response.is_server_error:
                    report(response.status_code in REFUSALS)
                    pause_s = ASK_EVERY_S
            await asyncio.sleep(pause_s)
