"""Finds out whether the Hub keeps strangers from this Space. Its owner can change that any time."""

import asyncio
import contextlib
from collections.abc import Callable

ASK_EVERY_S = 30
ANSWER_WITHIN_S = 10
REFUSALS = (401, 403, 404)


async def watch_gate(host: str, report: Callable[[bool], None]) -> None:
    """Calls the Space as a stranger would, and reports whether that was refused."""
    import httpx  # here, since no other server needs it

    url = f"{host}/health" if "://" in host else f"https://{host}/health"
    async with httpx.AsyncClient(timeout=ANSWER_WITHIN_S) as stranger:
        while True:
            pause_s = 1  # until there is an answer, as while the Space starts
            with contextlib.suppress(httpx.HTTPError):
                response = await stranger.get(url)
                if not response.is_server_error:
                    report(response.status_code in REFUSALS)
                    pause_s = ASK_EVERY_S
            await asyncio.sleep(pause_s)
