"""The typed clients of `math`. `make clients` writes this file from its tools."""

from envserver_client.env import AsyncClient, BlockingClient
from envserver_client.results import Fields, ResetObservation, ToolStep


class ToolResult(Fields):
    text: str
    truncated: bool


class MathEnv(BlockingClient[ResetObservation]):
    """Solve a maths problem in one reply. It earns 1 if its final answer is equivalent to the
    right one, and 0 otherwise.
    """

    _environment = "math"

    def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: The final answer.
        """
        return self.call("submit", answer=answer)


class AsyncMathEnv(AsyncClient[ResetObservation]):
    """Solve a maths problem in one reply. It earns 1 if its final answer is equivalent to the
    right one, and 0 otherwise.
    """

    _environment = "math"

    async def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: The final answer.
        """
        return await self.call("submit", answer=answer)
