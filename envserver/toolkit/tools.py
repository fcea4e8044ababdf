"""The tools with which a model works in its sandbox."""

import asyncio
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

from envserver import CommandResult, Environment, Task, tool
from envserver.toolkit.editing import MAX_FILE_BYTES, TextFile
from envserver.toolkit.patching import apply_diff
from envserver.toolkit.shell import run_in_shell

if TYPE_CHECKING:
    from envserver.toolkit.terminal import Terminal

TaskT = TypeVar("TaskT", bound=Task)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Cannot hold a NUL character")
    return text


FilePath = Annotated[str, Field(min_length=1), AfterValidator(_without_nul)]
Command = Annotated[str, AfterValidator(_without_nul)]
Seconds = Annotated[float, Field(gt=0)]


class StandardTools(Environment[TaskT]):
    """Extend it in place of `Environment` to offer a shell, file tools and a terminal.

    The tools set no plain attribute, which would force every restored episode to be replayed.
    """

    tool_sets = (
        ("bash", "read_file", "write_file", "edit_file", "terminal"),
        ("bash", "read_file", "write_file", "edit_file"),
        ("bash", "apply_patch"),
        ("bash",),
    )
    _tools_on_a_terminal = frozenset({"terminal"})

    @classmethod
    def stand_in(cls, tool: str, arguments: Mapping[str, Any]) -> tuple[str, Mapping[str, Any]]:
        if tool != "write_file":
            return super().stand_in(tool, arguments)
        path, content = shlex.quote(arguments["path"]), shlex.quote(arguments["content"])
        return "bash", {"command": f'mkdir -p "$(dirname {path})" && printf %s {content} >{path}'}

    @tool
    async def bash(self, command: Command, timeout_s: Seconds | None = None) -> CommandResult:
        """Run a bash command, with no input. Most tasks have no network.

        The current folder, variables, functions and options carry over, except `set -e`.

        Args:
            command: The command. It may have several lines.
            timeout_s: Seconds after which it is killed, if sooner than the usual limit.
        """
        limit_s = self.sandbox.limits.command_s
        return await run_in_shell(self.sandbox, command, min(timeout_s or limit_s, limit_s))

    @tool
    async def read_file(self, path: FilePath) -> str:
        """Read a text file.

        Args:
            path: Absolute, or relative to the folder that you started in.
        """
        content = await self.sandbox.read_file(path, max_bytes=MAX_FILE_BYTES)
        return await asyncio.to_thread(lambda: TextFile(content).readable())

    @tool
    async def write_file(self, path: FilePath, content: str) -> str:
        """Create or replace a file, and the folders above it.

        Args:
            path: Absolute, or relative to the folder that you started in.
            content: The file's whole text.
        """
        data = content.encode()
        await self.sandbox.write_file(path, data)
        return f"Wrote {len(data)} bytes to {path}."

    @tool
    async def edit_file(
        self, path: FilePath, old: Annotated[str, Field(min_length=1)], new: str
    ) -> str:
        """Replace one piece of text in a file.

        Args:
            path: Absolute, or relative to the folder that you started in.
            old: The exact text to replace. It must occur exactly once.
            new: What takes its place.
        """
        content = await self.sandbox.read_file(path, max_bytes=MAX_FILE_BYTES)
        edited, line = await asyncio.to_thread(
            lambda: TextFile(content).replace_once(old, new, path)
        )
        await self.sandbox.write_file(path, edited)
        return f"Edited {path} at line {line}."

    @tool
    async def apply_patch(self, patch: Annotated[str, Field(min_length=1)]) -> str:
        """Change, add or delete files with a unified diff.

        Args:
            patch: As `git diff` writes it, relative to the folder that you started in.
        """
        return await apply_diff(self.sandbox, patch)

    @tool
    async def terminal(self, input: str = "", wait_s: Seconds = 2) -> str:
        r"""Type into an interactive shell that stays open, for interactive or full-screen programs.

        Args:
            input: What to type. Enter follows, unless it ends in a control key such as \u0003
                (Ctrl-C). Leave it empty to see more output.
            wait_s: Seconds to wait if the shell's prompt does not come back sooner.
        """
        return await self._terminal.type(input, min(wait_s, self.sandbox.limits.command_s))

    @cached_property
    def _terminal(self) -> "Terminal":
        from envserver.toolkit.terminal import Terminal  # pyte is slow to import

        return Terminal(self.sandbox)
