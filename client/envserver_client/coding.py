"""The typed clients of `coding`. `make clients` writes this file from its tools."""

from envserver_client.env import AsyncClient, BlockingClient
from envserver_client.results import Fields, ResetObservation, ToolStep


class CommandResult(Fields):
    text: str
    truncated: bool
    exit_code: int
    timed_out: bool
    out_of_memory: bool


class ToolResult(Fields):
    text: str
    truncated: bool


class CodingEnv(BlockingClient[ResetObservation]):
    """Write and repair code in a Linux sandbox with a shell and file tools. Hidden tests grade
    the work.
    """

    _environment = "coding"

    def bash(self, command: str, timeout_s: float | None = None) -> ToolStep[CommandResult]:
        """Run a bash command, with no input. Most tasks have no network.

        The current folder, variables, functions and options carry over, except `set -e`.

        Args:
            command: The command. It may have several lines.
            timeout_s: Seconds after which it is killed, if sooner than the usual limit.
        """
        return self.call("bash", command=command, timeout_s=timeout_s)

    def read_file(self, path: str) -> ToolStep[ToolResult]:
        """Read a text file.

        Args:
            path: Absolute, or relative to the folder that you started in.
        """
        return self.call("read_file", path=path)

    def write_file(self, path: str, content: str) -> ToolStep[ToolResult]:
        """Create or replace a file, and the folders above it.

        Args:
            path: Absolute, or relative to the folder that you started in.
            content: The file's whole text.
        """
        return self.call("write_file", path=path, content=content)

    def edit_file(self, path: str, old: str, new: str) -> ToolStep[ToolResult]:
        """Replace one piece of text in a file.

        Args:
            path: Absolute, or relative to the folder that you started in.
            old: The exact text to replace. It must occur exactly once.
            new: What takes its place.
        """
        return self.call("edit_file", path=path, old=old, new=new)

    def terminal(self, input: str = "", wait_s: float = 2) -> ToolStep[ToolResult]:
        """Type into an interactive shell that stays open, for interactive or full-screen
        programs.

        Args:
            input: What to type. Enter follows, unless it ends in a control key such as \\u0003
                (Ctrl-C). Leave it empty to see more output.
            wait_s: Seconds to wait if the shell's prompt does not come back sooner.
        """
        return self.call("terminal", input=input, wait_s=wait_s)

    def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: Code to grade in place of your file. Leave it empty to submit your work.
        """
        return self.call("submit", answer=answer)


class AsyncCodingEnv(AsyncClient[ResetObservation]):
    """Write and repair code in a Linux sandbox with a shell and file tools. Hidden tests grade
    the work.
    """

    _environment = "coding"

    async def bash(self, command: str, timeout_s: float | None = None) -> ToolStep[CommandResult]:
        """Run a bash command, with no input. Most tasks have no network.

        The current folder, variables, functions and options carry over, except `set -e`.

        Args:
            command: The command. It may have several lines.
            timeout_s: Seconds after which it is killed, if sooner than the usual limit.
        """
        return await self.call("bash", command=command, timeout_s=timeout_s)

    async def read_file(self, path: str) -> ToolStep[ToolResult]:
        """Read a text file.

        Args:
            path: Absolute, or relative to the folder that you started in.
        """
        return await self.call("read_file", path=path)

    async def write_file(self, path: str, content: str) -> ToolStep[ToolResult]:
        """Create or replace a file, and the folders above it.

        Args:
            path: Absolute, or relative to the folder that you started in.
            content: The file's whole text.
        """
        return await self.call("write_file", path=path, content=content)

    async def edit_file(self, path: str, old: str, new: str) -> ToolStep[ToolResult]:
        """Replace one piece of text in a file.

        Args:
            path: Absolute, or relative to the folder that you started in.
            old: The exact text to replace. It must occur exactly once.
            new: What takes its place.
        """
        return await self.call("edit_file", path=path, old=old, new=new)

    async def terminal(self, input: str = "", wait_s: float = 2) -> ToolStep[ToolResult]:
        """Type into an interactive shell that stays open, for interactive or full-screen
        programs.

        Args:
            input: What to type. Enter follows, unless it ends in a control key such as \\u0003
                (Ctrl-C). Leave it empty to see more output.
            wait_s: Seconds to wait if the shell's prompt does not come back sooner.
        """
        return await self.call("terminal", input=input, wait_s=wait_s)

    async def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: Code to grade in place of your file. Leave it empty to submit your work.
        """
        return await self.call("submit", answer=answer)
