"""The live parts of an episode: its sandbox, its environment object and its files."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from envserver.environment.task import Task
from envserver.episodes.errors import StorageError
from envserver.episodes.execution.environment_state import (
    attributes_digest,
    dump_state,
    load_state,
    state_type_of,
)
from envserver.episodes.execution.workspace import Workspace
from envserver.episodes.host.faults import DISK_FULL, STALLED, Faults
from envserver.episodes.services import Services
from envserver.episodes.spec import EpisodeSpec
from envserver.episodes.users.journalled import JournalledUser
from envserver.journal import Trajectory
from envserver.journal.images import keep_images, without_images
from envserver.journal.records import CommandRecord, Content, FileChange, Ready, Result
from envserver.sandbox import (
    CompletedCommand,
    Disk,
    Sandbox,
    SandboxBrokenError,
    SandboxError,
    SandboxSpec,
)
from envserver.sandbox.calls import Call, PythonProgram
from envserver.sandbox.stalls import stalled_s
from envserver.sandbox.usage import IDLE, Usage
from envserver_protocol.replies import StepObservation

MAX_COMMANDS_A_STEP = 20
_COMMAND_FIELDS = CommandRecord.model_fields.keys() - {"stdout", "stderr"}

logger = logging.getLogger(__name__)


class LiveEnvironment:
    """Its methods raise SandboxError if the host failed, and pass over what the agent broke."""

    def __init__(
        self,
        spec: EpisodeSpec,
        sandbox_spec: SandboxSpec,
        shared: object,
        services: Services,
        faults: Faults,
        user: JournalledUser,
    ) -> None:
        self.faults = faults
        self.processes = 0
        """In the background, after the last step."""
        self.environment = spec.definition()
        self.environment.task = spec.task
        self.environment.seed = spec.seed
        self.environment.shared = shared
        self.environment.fresh_sandbox = self._fresh_sandbox
        self.environment.fresh_call = self._fresh_call
        if not hasattr(self.environment, "user_model"):  # or the name is one of its own
            self.environment.user_model = user
        self._first_attributes = attributes_digest(self.environment)
        self.cpu_s = 0.0
        """Of the fresh sandboxes so far, and of the agent's once it has been stopped."""
        self._spec = spec
        self._sandbox_spec = sandbox_spec
        self._services = services
        self._commands: list[CompletedCommand] = []
        self._fresh_timed_out = False
        self._sandbox: Sandbox | None = None
        self._cpu_at_last_step_s: float | None = None
        self._stalled_before_step_s = 0.0
        self._still: tuple[object, Usage] | None = None
        """The activity and the usage at the last survey, if it found no process and all files."""

    @property
    def never_ran(self) -> bool:
        """Whether its sandbox was never needed, and so was not started."""
        sandbox = getattr(self.environment, "sandbox", None)
        return sandbox is not None and sandbox.connection is None

    @property
    def has_timed_out(self) -> bool:
        """Whether a command has: in a fresh sandbox, or in the agent's since the last result."""
        return self._fresh_timed_out or any(each.timed_out for each in self._commands)

    def has_changed_attributes(self) -> bool:
        """Whether a new instance, given only the files and `state`, would lack something."""
        return attributes_digest(self.environment) != self._first_attributes

    async def start(self, disk: Disk) -> None:
        self._disk, self._still = disk, None
        self._sandbox = await self._services.sandboxes.start_when_needed(self._sandbox_spec, disk)
        self.faults.sandboxes.add(self._sandbox)
        self.faults.watch_disk(True)
        self._sandbox.on_command = self._commands.append
        self.environment.sandbox = self._sandbox
        self._workspace = Workspace(self._sandbox)

    async def set_up(self) -> Ready:
        environment = self.environment
        await environment.setup()
        await self._workspace.start_from(environment.task.files)
        had_trouble = await self.faults.check_disk(*(each.text for each in self._commands))
        if self.faults.reason or (had_trouble and self.faults.agent_filled_disk):
            raise StorageError(self.faults.reason or DISK_FULL)
        self._commands.clear()
        usage = await self._usage()
        self._rest(usage.processes)
        self._cpu_at_last_step_s = usage.cpu_s
        # Neither attributes nor services come back with files and `state`.
        keeps_more = self.has_changed_attributes() or usage.processes
        return Ready(
            restore="replay" if keeps_more else environment.restore,
            state=dump_state(environment),
            state_type=state_type_of(environment),
        )

    def restore(self, trajectory: Trajectory) -> None:
        """In place of `set_up`, on a disk that has the files already."""
        load_state(self.environment, trajectory)
        self._rest(self.environment.sandbox.restored_memory)
        changes = (
            file
            for step in trajectory.steps
            if step.result and not step.is_lost
            for file in step.result.files
        )
        self._workspace.go_on_from(self.environment.task.files, {file.path for file in changes})

    def correct_state(self, trajectory: Trajectory) -> None:
        """After a replay, which may have drawn other values than those that the model has seen."""
        if dump_state(self.environment) != trajectory.checkpoint.state:
            load_state(self.environment, trajectory)

    async def before_step(self) -> None:
        self.faults.watch_disk(True)
        self._stalled_before_step_s = stalled_s()
        if self._cpu_at_last_step_s is None:
            self._cpu_at_last_step_s = (await self._usage()).cpu_s
        with contextlib.suppress(SandboxBrokenError):
            await self._workspace.catch_up()

    async def result_of(
        self, step: int, observation: StepObservation, seconds: float, keeps_outputs: bool
    ) -> Result:
        """With all that has happened since the last one."""
        usage, files, files_complete = await self._survey()
        await self._check_host(observation)
        self._rest(usage.processes)
        cpu_s = max(usage.cpu_s - (self._cpu_at_last_step_s or 0), 0)
        self._cpu_at_last_step_s = usage.cpu_s
        return Result(
            step=step,
            observation=without_images(observation),
            images=keep_images(observation, self._services.journal.blobs),
            seconds=seconds,
            cpu_s=cpu_s,
            commands=self._take_commands(keeps_outputs),
            files=files,
            files_complete=files_complete,
            state=dump_state(self.environment),
            state_type=state_type_of(self.environment),
            processes=usage.processes,
        )

    async def forget_changes(self) -> None:
        """Those of steps that the journal has already."""
        self._commands.clear()
        self._cpu_at_last_step_s = None
        await self._changed_files()

    async def has_only_files(self) -> bool:
        """Whether it would lose nothing by being stopped."""
        if (sandbox := self._sandbox) is None or sandbox.connection is None:
            return True
        if (await sandbox.usage()).processes:
            return False
        with contextlib.suppress(OSError):  # the agent has put it out of its own reach
            return not (await sandbox.list_files("/dev/shm")).files
        return True

    async def stop_agent(self) -> dict[str, Content]:
        """End the agent's processes, and keep its files."""
        await self.end_processes()
        with contextlib.suppress(SandboxBrokenError):
            await self._workspace.catch_up()
            if not self._is_still():
                await self._workspace.changes()
            return await self._workspace.submitted(self._services.journal.blobs)
        return {}

    async def end_processes(self) -> None:
        """The agent's, so that none can touch the verdict."""
        try:
            if self.environment.task.services:
                await self.environment.sandbox.usage()  # fails if it is broken
            else:
                await self.environment.sandbox.kill_all()
            await self._count_cpu(self.environment.sandbox)
        except SandboxBrokenError:
            # Its files are still there, and they are what is graded.
            touched = self._workspace.touched
            await self.stop()
            await self.start(self._disk)
            self._workspace.go_on_from({}, touched)

    async def stop(self) -> None:
        """End the sandbox. Its files stay."""
        sandbox, self._sandbox = self._sandbox, None
        self.faults.watch_disk(False)
        if sandbox is not None:
            self.faults.sandboxes.discard(sandbox)
            await asyncio.shield(self._services.sandboxes.remove(sandbox))

    async def take_down(self) -> None:
        try:
            if self._sandbox is not None:
                await self.environment.teardown()
        except Exception:
            logger.exception("The teardown of %s failed.", type(self.environment).__name__)
        finally:
            await self.stop()

    def _rest(self, processes: int) -> None:
        """Until the next step, only a background process can meet a full disk."""
        self.processes = processes
        self.faults.watch_disk(processes > 0)

    async def _check_host(self, observation: StepObservation) -> None:
        result, error = observation.result, observation.error
        shown = (result.text if result else "", error.message if error else "")
        await self.faults.check_disk(*shown, *(each.text for each in self._commands))
        timed_out = any(each.timed_out for each in self._commands)
        if timed_out and stalled_s() > self._stalled_before_step_s:
            self.faults.note(STALLED)

    def _take_commands(self, keeps_outputs: bool) -> list[CommandRecord]:
        """Those that have ended since the last call."""
        keep = self._services.journal.blobs.keep if keeps_outputs else _size_only
        records = [
            CommandRecord(
                stdout=keep(command.stdout),
                stderr=keep(command.stderr),
                **{name: getattr(command, name) for name in _COMMAND_FIELDS},
            )
            for command in self._commands[-MAX_COMMANDS_A_STEP:]
        ]
        self._commands.clear()
        self.faults.recorded_bytes += sum(each.stdout.size + each.stderr.size for each in records)
        return records

    async def _survey(self) -> tuple[Usage, list[FileChange], bool]:
        """A step that has left the sandbox alone costs no question to it."""
        if self._still is not None and self._is_still():
            return self._still[1], [], True
        activity = self.environment.sandbox.activity
        # In this order: files that are listed after the last process has ended are final.
        usage, (files, is_complete) = await asyncio.gather(self._usage(), self._changed_files())
        self._still = (activity, usage) if is_complete and not usage.processes else None
        return usage, files, is_complete

    def _is_still(self) -> bool:
        return self._still is not None and self._still[0] == self.environment.sandbox.activity

    async def _changed_files(self) -> tuple[list[FileChange], bool]:
        with contextlib.suppress(SandboxBrokenError):
            return await self._workspace.changes()
        return [], False

    async def _usage(self) -> Usage:
        with contextlib.suppress(SandboxBrokenError):
            return await self.environment.sandbox.usage()
        return IDLE

    @contextlib.asynccontextmanager
    async def _fresh_sandbox(
        self, like: Task | None = None, *, fork: bool = False
    ) -> AsyncIterator[Sandbox]:
        sandboxes, sandbox_spec = self._services.sandboxes, self._sandbox_spec
        if like is not None:
            sandbox_spec = await self._services.sandbox_specs.spec_like(
                like, self._spec, sandbox_spec
            )
        if fork:
            opening = sandboxes.fork(sandbox_spec, self._disk, self.environment.sandbox)
        else:
            opening = sandboxes.fresh(sandbox_spec, scratch=like is None)
        async with opening as sandbox:
            self.faults.sandboxes.add(sandbox)
            sandbox.on_command = self._note_fresh_command
            try:
                yield sandbox
                await self._count_cpu(sandbox)
            finally:
                await self.faults.check_disk()  # while its files are there to be measured
                self.faults.sandboxes.discard(sandbox)

    @contextlib.asynccontextmanager
    async def _fresh_call(
        self, program: PythonProgram, *, restricted: bool = True
    ) -> AsyncIterator[Call]:
        sandboxes = self._services.sandboxes
        async with sandboxes.call(self._sandbox_spec, program, restricted=restricted) as call:
            yield call
            if not call.is_shared:
                await self._count_cpu(call)

    def _note_fresh_command(self, command: CompletedCommand) -> None:
        self._fresh_timed_out |= command.timed_out

    async def _count_cpu(self, sandbox: Sandbox | Call) -> None:
        with contextlib.suppress(SandboxError):  # a missing figure must not change a verdict
            usage = await sandbox.usage()
            self.cpu_s += usage.cpu_s


def _size_only(data: bytes) -> Content:
    return Content(size=len(data))
