"""What every player of a script does alike: `check`, the oracle, and the proof of a task."""

import contextlib
from typing import Any

from envserver.environment.agent import Agent, Script
from envserver.environment.errors import ToolError
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT


async def do_nothing(task: Any, agent: Agent) -> None:
    """Leaves only the `submit` that ends every script."""


async def follow(
    script: Script, task: Task, agent: Agent, *, is_conversation: bool = False
) -> str | None:
    """Play the script, and submit if it did not. Gives the error that stopped it, if one did.

    A conversation has no `submit`, so the caller has it graded as it stands.
    """
    stopped_at = None
    try:
        await script(task, agent)
    except ToolError as error:
        stopped_at = f"A call failed: {error}"
    if not is_conversation:
        with contextlib.suppress(ToolError):
            await agent.call(SUBMIT)
    return stopped_at
