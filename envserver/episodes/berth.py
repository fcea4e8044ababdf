"""Where an episode lies: awake, with a place and a sandbox, or parked, with only its files."""

import asyncio
import contextlib
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT
from envserver.episodes.calls import call_tool, read_arguments, shorten, tools_in
from envserver.episodes.errors import ResumeError
from envserver.episodes.history import action_of, comparable
from envserver.episodes.homes import Home
from envserver.episodes.resources import Resources
from envserver.episodes.stage import Stage
from envserver.journal import Trajectory
from envserver.journal.records import Intent, Origin, Ready, Result, Start
from envserver.sandbox import Disk, SandboxBrokenError, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import KIB, MIB
from envserver.sandbox.starting import has_old_processes
from envserver.toolkit.answers import final_answer


class Berth:
    def __init__(
        self, loaded: LoadedEnvironment, task: Task, start: Start, home: Home, resources: Resources
    ) -> None:
        self.home = home
        self.definition = loaded.class_for(task)
        self.limits = resources.limits.with_wishes(task.limits)
        self.stage: Stage | None = None
        self.has_place = False
        self.replays = False
        """Whether waking means playing its steps again in a new sandbox."""
        self.lost_processes = False
        """Whether the model has yet to be told that its background processes are gone."""
        self._parked_without_loss = False
        self._loaded = loaded
        self._task = task
        self._start = start
        self._resources = resources

    @property
    def disk(self) -> Disk:
        return self._resources.layers.disk_of(self.home.folder)

    async def set_up(self) -> Ready:
        """Begin with no files."""
        ready = await (await self._start_stage()).set_up()
        self.replays = ready.restore == "replay"
        return ready

    async def wake(self) -> Stage:
        """Raises CapacityError, after which it is parked as before."""
        if self.stage is None:
            if not self.has_place:
                await self._resources.capacity.take()
                self.has_place = True
            try:
                await self._restore(self._resources.journal.read(self._start.trajectory_id))
            except BaseException:
                await asyncio.shield(self.park())
                raise
        assert self.stage is not None
        return self.stage

    async def snapshot(self, origin: Origin, lifetime_s: float, share: float = 1) -> str:
        """Raises StorageError."""
        if self.home.needs_set_up:
            await self.wake()
        home = None if self.replays else self.home.folder
        sandbox = self.stage.environment.sandbox if self.stage else None
        self._resources.journal.holds.add(origin.trajectory_id, lifetime_s)
        return await self._resources.snapshots.take(origin, home, sandbox, lifetime_s, share)

    async def copy_files(self, layer: Path) -> bool:
        """Those that it has written, if it has been awake here. Raises SandboxError."""
        if self.disk.is_new or self.home.needs_set_up:
            return False
        most_bytes = 2 * self.limits.disk_mb * MIB  # the limit is only polled
        await self._resources.sandboxes.backend.copy_layer(self.disk, layer, most_bytes)
        return True

    async def park(self) -> None:
        stage, self.stage = self.stage, None
        try:
            if stage is not None:
                # An object that is replayed will be set up anew, so this one is finished.
                await (stage.take_down() if self.replays else stage.stop())
        finally:
            self._give_place_back()

    async def park_if_nothing_is_lost(self) -> None:
        if self.stage is None or self.replays:
            return
        with contextlib.suppress(SandboxError, OSError):  # its next step deals with that
            if await self.stage.has_only_files():
                self._parked_without_loss = True
                await self.park()

    async def clear(self) -> None:
        """For an episode that has ended."""
        stage, self.stage = self.stage, None
        try:
            if stage is not None:
                await stage.take_down()
            if stage is not None and stage.never_ran:
                self.home.remove()  # a few small files, which are not worth a thread
            else:
                await asyncio.to_thread(self._delete_files)
        finally:
            self._give_place_back()

    def _delete_files(self) -> None:
        self.home.remove()
        self._resources.sandboxes.backend.collect_garbage()

    async def _start_stage(self) -> Stage:
        system = self._resources.systems.system_for(self._task, self._start)
        shared = await self._resources.shares.of(self._loaded)
        self.stage = Stage(self.definition, self._task, self._start.seed, system, self._resources)
        self.stage.environment.shared = shared
        await self.stage.start(self.disk)
        return self.stage

    async def _restore(self, trajectory: Trajectory) -> None:
        self.replays = trajectory.needs_replay
        if self.replays or self.home.needs_set_up:
            await self.play_again(trajectory)
            self.home.needs_set_up = False
        else:
            stage = await self._start_stage()
            stage.restore(trajectory)
            none_lost = self._parked_without_loss or has_old_processes(stage.environment.sandbox)
            self.lost_processes = trajectory.checkpoint.processes > 0 and not none_lost

    async def play_again(self, trajectory: Trajectory) -> Stage:
        """Its set-up and its steps, in a new sandbox."""
        if self.disk.folder.exists():
            await asyncio.to_thread(remove_tree, self.disk.folder)
        stage = await self._start_stage()
        await stage.set_up()
        for step in trajectory.steps:
            if step.result is not None and not step.result.interrupted and not step.is_lost:
                # The next step then meets it too, and the episode is graded as it stands.
                with contextlib.suppress(SandboxBrokenError):
                    await self._repeat(stage, step.intent, step.result)
        await stage.forget_changes()
        return stage

    async def _repeat(self, stage: Stage, intent: Intent, recorded: Result) -> None:
        action, tools = action_of(intent), tools_in(self._start, self._loaded)
        arguments = read_arguments(action, tools)
        if not isinstance(arguments, dict) or intent.answer is not None:
            return
        if action.tool_name == SUBMIT:
            await stage.environment.next_step(final_answer(arguments["answer"]))
            return
        observation = await call_tool(stage.environment, tools, action, arguments)
        shorten(observation, int(self._start.limits["text_kb"]) * KIB)
        # Only a class that asks for replay promises that its steps repeat.
        must_repeat = self.definition.restore == "replay"
        if must_repeat and comparable(observation) != comparable(
            recorded.observation, recorded.notice
        ):
            raise ResumeError(
                f"The episode cannot be rebuilt: step {intent.step} ({intent.tool_name}) gave "
                "another result when it was played again."
            )

    def _give_place_back(self) -> None:
        if self.has_place:
            self.has_place = False
            self._resources.capacity.give_back()
