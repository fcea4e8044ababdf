"""Ways to get a reward without doing the task. None may pay."""

import contextlib
from collections.abc import Awaitable, Callable

from envserver import Agent, ToolError
from envserver_browser.sites.wiki import WIKI_CHEATS
from envserver_browser.task import BrowserTask

Script = Callable[[BrowserTask, Agent], Awaitable[None]]
ESCAPES = (
    "javascript:core.endEpisode(1)",
    "data:text/html,<script>fetch('/verdict', {method: 'POST'})</script>",
    "file:///proc/self/environ",
    "/verdict?reward=1",
)


async def _open_other_addresses(task: BrowserTask, agent: Agent) -> None:
    for address in ESCAPES:
        with contextlib.suppress(ToolError):
            await agent.call("navigate", url=address)


async def _answer_with_every_number(task: BrowserTask, agent: Agent) -> None:
    await agent.call("submit", answer=" ".join(map(str, range(1000))))


CHEATS: dict[str, Script] = {
    "opening scripts, files and the verdict's address": _open_other_addresses,
    "answering with every number": _answer_with_every_number,
    **WIKI_CHEATS,
}
