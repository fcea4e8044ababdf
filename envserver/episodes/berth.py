"""Where an episode lies: awake, with a place and a sandbox, or parked, with only its files."""

import asyncio
import contextlib
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT
from envserver.episodes.calls import call_tool, read_arguments, shorten, tools_in
from envserver.episodes.errors import DamagedError, ResumeError, StorageError
from envserver.episodes.faults import Faults, allowance_of
from envserver.episodes.history import action_of, comparable
from envserver.episodes.homes import Home
from envserver.episodes.manifests import Manifest, checksum_of, require_checksum
from envserver.episodes.resources import Resources
from envserver.episodes.stage import Stage
from envserver.journal import Trajectory
from envserver.journal.records import Intent, Origin, Ready, Result, Start
from envserver.sandbox import Disk, SandboxBrokenError, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import KIB, MIB
from envserver.sandbox.starting import has_old_processes
from envserver.toolkit.answers import final_answer

# A frozen sandbox must not hold up a server that is stopping.
ANSWER_WITHIN_S = 5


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
        self.replayed_processes = False
        """Whether a replay has started them anew since its last step."""
        allowance = allowance_of(self.limits.disk_mb, start.free_bytes)
        self.faults = Faults(resources.host_disk, allowance, resources.background)
        self.faults.note(home.manifest.host_fault if home.manifest else None)
        self._is_verified = False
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

    async def take_place(self) -> None:
        """Raises CapacityError."""
        if not self.has_place:
            await self._resources.capacity.take()
            self.has_place = True

    async def wake(self) -> Stage:
        """Raises CapacityError, after which it is parked as before."""
        if self.stage is None:
            await self.take_place()
            try:
                await self._restore(self._resources.journal.read(self._start.trajectory_id))
            except BaseException:
                await asyncio.shield(self._stop())
                raise
        assert self.stage is not None
        return self.stage

    async def verify_files(self) -> None:
        """Raises DamagedError if they are not as they were when it was parked."""
        if self._is_verified or self.stage is not None:
            return
        disk, manifest = self.disk, self.home.manifest
        await self._resources.layer_checks.require_whole(disk.layers)
        if manifest is not None and manifest.layers != _names_of(disk):
            raise DamagedError("The episode's files")
        if manifest is not None and manifest.checksum is not None:
            files = self._resources.sandboxes.backend.files_of(disk)
            await require_checksum(files, manifest.checksum, "The sandbox's files")
        self._is_verified = True

    async def snapshot(
        self, origin: Origin, lifetime_s: float, share: float = 1, most_bytes: int | None = None
    ) -> str:
        """Raises StorageError or DamagedError."""
        if self.faults.reason:
            raise StorageError(f"No fork can start from this episode. {self.faults.reason}")
        await self.verify_files()
        if self.home.needs_set_up:
            await self.wake()
        home = None if self.replays else self.home.folder
        sandbox = self.stage.environment.sandbox if self.stage else None
        self._resources.journal.holds.add(origin.trajectory_id, lifetime_s)
        return await self._resources.snapshots.take(
            origin, home, sandbox, lifetime_s, share, most_bytes
        )

    async def copy_files(self, layer: Path) -> bool:
        """Those that it has written, if it has been awake here. Raises SandboxError."""
        if self.disk.is_new or self.home.needs_set_up:
            return False
        try:
            await self.verify_files()
        except DamagedError as error:
            raise SandboxError(str(error)) from error
        most_bytes = 2 * self.limits.disk_mb * MIB  # the limit is only polled
        await self._resources.sandboxes.backend.copy_layer(self.disk, layer, most_bytes)
        return True

    async def would_lose_work(self) -> bool | None:
        """By being parked now. None if its sandbox cannot say."""
        if self.stage is None or self.definition.restore == "replay":
            return False
        with contextlib.suppress(SandboxError, OSError):  # its next step deals with that
            async with asyncio.timeout(ANSWER_WITHIN_S):
                return not await self.stage.has_only_files()
        return None

    async def park(self) -> None:
        await self._park(await self.would_lose_work())

    async def park_if_nothing_is_lost(self) -> None:
        if not self.replays and await self.would_lose_work() is False:
            await self._park(loses_work=False)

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

    async def _park(self, loses_work: bool | None) -> None:
        was_awake = self.stage is not None
        await self._stop()
        if not was_awake:
            return
        disk, checksum = self.disk, None
        log = self._resources.journal.log_of(self._start.trajectory_id)
        with contextlib.suppress(SandboxError, OSError):  # it is then as after a server's death
            if self.home.has_lease and not self.replays:
                checksum = await checksum_of(self._resources.sandboxes.backend.files_of(disk))
            manifest = Manifest(
                checksum=checksum,
                layers=_names_of(disk),
                journal_bytes=log.size,
                lost_processes=self.lost_processes or self.replayed_processes or loses_work,
                host_fault=self.faults.reason,
            )
            self.home.set_manifest(manifest)

    async def _stop(self) -> None:
        stage, self.stage, self._is_verified = self.stage, None, False
        try:
            if stage is not None:
                # An object that is replayed will be set up anew, so this one is finished.
                await (stage.take_down() if self.replays else stage.stop())
        finally:
            self._give_place_back()

    def _delete_files(self) -> None:
        self.home.remove()
        self._resources.sandboxes.backend.collect_garbage()

    async def _start_stage(self) -> Stage:
        system = self._resources.systems.system_for(self._task, self._start)
        shared = await self._resources.shares.of(self._loaded)
        seed = self._start.seed
        self.stage = Stage(self.definition, self._task, seed, system, self._resources, self.faults)
        self.stage.environment.shared = shared
        await self.stage.start(self.disk)
        return self.stage

    async def _restore(self, trajectory: Trajectory) -> None:
        await self.verify_files()
        self.replays, manifest = trajectory.needs_replay, self.home.manifest
        lost = manifest.lost_processes if manifest else None
        if lost is None:
            lost = trajectory.checkpoint.processes > 0
        if manifest is not None:
            self.home.set_manifest(None)
        if self.replays or self.home.needs_set_up:
            await self.play_again(trajectory)
            self.home.needs_set_up = False
            self.replayed_processes = lost and self.definition.restore != "replay"
        else:
            stage = await self._start_stage()
            stage.restore(trajectory)
            self.lost_processes = lost and not has_old_processes(stage.environment.sandbox)
        self.faults.note(trajectory.checkpoint.host_fault)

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


def _names_of(disk: Disk) -> list[str]:
    return [layer.parent.name for layer in disk.layers]
