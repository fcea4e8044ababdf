"""The typed clients of `reasoning`. `make clients` writes this file from its tools."""

from envserver_client.env import AsyncClient, BlockingClient
from envserver_client.results import Fields, ResetObservation, ToolStep


class ToolResult(Fields):
    text: str
    truncated: bool


class ReasoningEnv(BlockingClient[ResetObservation]):
    """Solve one of reasoning-gym's puzzles in one reply. A wholly right answer earns 1, and any
    other 0.
    """

    _environment = "reasoning"

    def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: The final answer.
        """
        return self.call("submit", answer=answer)


class AsyncReasoningEnv(AsyncClient[ResetObservation]):
    """Solve one of reasoning-gym's puzzles in one reply. A wholly right answer earns 1, and any
    other 0.
    """

    _environment = "reasoning"

    async def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: The final answer.
        """
        return await self.call("submit", answer=answer)
