"""The live parts of an episode: its sandbox, its environment object and its files."""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, Self

from envserver.environment.base import Environment
from envserver.environment.task import Task
from envserver.episodes.journal.records import CommandRecord, Content, FileChange
from envserver.episodes.resources import Resources
from envserver.episodes.workspace import Workspace
from envserver.sandbox import CompletedCommand, Sandbox, SandboxBrokenError, SandboxError

MAX_COMMANDS_A_STEP = 20

logger = logging.getLogger(__name__)


class Stage:
    """Its methods raise SandboxError if the host failed, and pass over what the agent broke."""

    def __init__(
        self,
        environment: Environment[Any],
        sandbox: Sandbox,
        commands: list[CompletedCommand],
        resources: Resources,
    ) -> None:
        self.environment = environment
        self._sandbox = sandbox
        self._commands = commands
        self._resources = resources
        self._workspace = Workspace(sandbox)
        self.cpu_s = 0.0
        """Of the fresh sandboxes so far, and of the agent's once it has been stopped."""
        environment.sandbox = sandbox
        environment.fresh_sandbox = self._fresh_sandbox

    @classmethod
    async def build(
        cls, definition: type[Environment[Any]], task: Task, seed: int, resources: Resources
    ) -> Self:
        """Once this returns, `take_down` must follow."""
        environment = definition()
        commands: list[CompletedCommand] = []
        environment.task = task
        environment.seed = seed
        sandbox = await resources.sandboxes.start(commands.append)
        return cls(environment, sandbox, commands, resources)

    async def set_up(self) -> None:
        await self.environment.setup()
        await self._workspace.start_from(self.environment.task.files)
        self._commands.clear()

    def take_commands(self) -> list[CommandRecord]:
        """Those that have ended since the last call."""
        keep = self._resources.journal.blobs.keep
        shared = set(CommandRecord.model_fields) - {"stdout", "stderr"}
        records = [
            CommandRecord(
                stdout=keep(command.stdout),
                stderr=keep(command.stderr),
                **command.model_dump(include=shared),
            )
            for command in self._commands[-MAX_COMMANDS_A_STEP:]
        ]
        self._commands.clear()
        return records

    async def changed_files(self) -> tuple[list[FileChange], bool]:
        with contextlib.suppress(SandboxBrokenError):
            return await self._workspace.changes()
        return [], False

    def saved_state(self) -> dict[str, Any] | None:
        state = self.environment.state
        return None if state is None else state.model_dump(mode="json")

    async def stop_agent(self) -> dict[str, Content]:
        """End the agent's processes, so that none can touch the verdict, and keep its files."""
        with contextlib.suppress(SandboxBrokenError):
            await self._sandbox.kill_all()
            await self._count_cpu(self._sandbox)
            await self._workspace.changes()
            return await self._workspace.submitted(self._resources.journal.blobs)
        return {}

    async def take_down(self) -> None:
        try:
            await self.environment.teardown()
        except Exception:
            logger.exception("The teardown of %s failed.", type(self.environment).__name__)
        finally:
            await self._resources.sandboxes.remove(self._sandbox)

    @contextlib.asynccontextmanager
    async def _fresh_sandbox(self) -> AsyncIterator[Sandbox]:
        async with self._resources.sandboxes.fresh() as sandbox:
            yield sandbox
            await self._count_cpu(sandbox)

    async def _count_cpu(self, sandbox: Sandbox) -> None:
        with contextlib.suppress(SandboxError):  # a missing figure must not change a verdict
            usage = await sandbox.usage()
            self.cpu_s += usage.cpu_s
