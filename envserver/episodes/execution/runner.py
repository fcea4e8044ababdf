"""Where an episode lies: awake, with a place and a sandbox, or parked, with only its files."""

import asyncio
import contextlib
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT
from envserver.episodes.errors import DamagedError, ResumeError, StorageError
from envserver.episodes.execution.calls import call_tool, read_arguments, shorten, tools_in
from envserver.episodes.execution.history import action_of, comparable
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.host.faults import Faults, allowance_of
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.recovery.manifests import Manifest, checksum_of, require_checksum
from envserver.episodes.services import Services
from envserver.journal import Trajectory
from envserver.journal.records import Intent, Origin, Ready, Result, Start
from envserver.sandbox import Disk, SandboxBrokenError, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import KIB, MIB
from envserver.sandbox.starting import has_old_processes
from envserver.toolkit.answers import final_answer

# A frozen sandbox must not hold up a server that is stopping.
ANSWER_WITHIN_S = 5


class EpisodeRunner:
    def __init__(
        self,
        loaded: LoadedEnvironment,
        task: Task,
        start: Start,
        directory: EpisodeDirectory,
        services: Services,
    ) -> None:
        self.directory = directory
        self.definition = loaded.class_for(task)
        self.limits = services.limits.with_requested(task.limits)
        self.live: LiveEnvironment | None = None
        self.has_slot = False
        self.replays = False
        """Whether waking means playing its steps again in a new sandbox."""
        self.lost_processes = False
        """Whether the model has yet to be told that its background processes are gone."""
        self.replayed_processes = False
        """Whether a replay has started them anew since its last step."""
        allowance = allowance_of(self.limits.disk_mb, start.free_bytes)
        self.faults = Faults(services.host_disk, allowance, services.background)
        self.faults.note(directory.manifest.host_fault if directory.manifest else None)
        self._is_verified = False
        self._loaded = loaded
        self._task = task
        self._start = start
        self._services = services

    @property
    def disk(self) -> Disk:
        return self._services.layers.disk_of(self.directory.folder)

    async def set_up(self) -> Ready:
        """Begin with no files."""
        ready = await (await self._start_environment()).set_up()
        self.replays = ready.restore == "replay"
        return ready

    async def take_slot(self) -> None:
        """Raises CapacityError."""
        if not self.has_slot:
            await self._services.capacity.take()
            self.has_slot = True

    async def wake(self) -> LiveEnvironment:
        """Raises CapacityError, after which it is parked as before."""
        if self.live is None:
            await self.take_slot()
            try:
                await self._restore(self._services.journal.read(self._start.trajectory_id))
            except BaseException:
                await asyncio.shield(self._stop())
                raise
        assert self.live is not None
        return self.live

    async def verify_files(self) -> None:
        """Raises DamagedError if they are not as they were when it was parked."""
        if self._is_verified or self.live is not None:
            return
        disk, manifest = self.disk, self.directory.manifest
        await self._services.layer_checks.require_whole(disk.layers)
        if manifest is not None and manifest.layers != _names_of(disk):
            raise DamagedError("The episode's files")
        if manifest is not None and manifest.checksum is not None:
            files = self._services.sandboxes.backend.files_of(disk)
            await require_checksum(files, manifest.checksum, "The sandbox's files")
        self._is_verified = True

    async def snapshot(
        self, origin: Origin, lifetime_s: float, share: float = 1, most_bytes: int | None = None
    ) -> str:
        """Raises StorageError or DamagedError."""
        if self.faults.reason:
            raise StorageError(f"No fork can start from this episode. {self.faults.reason}")
        await self.verify_files()
        if self.directory.needs_set_up:
            await self.wake()
        directory = None if self.replays else self.directory.folder
        sandbox = self.live.environment.sandbox if self.live else None
        self._services.journal.holds.add(origin.trajectory_id, lifetime_s)
        return await self._services.snapshots.take(
            origin, directory, sandbox, lifetime_s, share, most_bytes
        )

    async def copy_files(self, layer: Path) -> bool:
        """Those that it has written, if it has been awake here. Raises SandboxError."""
        if self.disk.is_new or self.directory.needs_set_up:
            return False
        try:
            await self.verify_files()
        except DamagedError as error:
            raise SandboxError(str(error)) from error
        most_bytes = 2 * self.limits.disk_mb * MIB  # the limit is only polled
        await self._services.sandboxes.backend.copy_layer(self.disk, layer, most_bytes)
        return True

    async def would_lose_work(self) -> bool | None:
        """By being parked now. None if its sandbox cannot say."""
        if self.live is None or self.definition.restore == "replay":
            return False
        with contextlib.suppress(SandboxError, OSError):  # its next step deals with that
            async with asyncio.timeout(ANSWER_WITHIN_S):
                return not await self.live.has_only_files()
        return None

    async def park(self) -> None:
        await self._park(await self.would_lose_work())

    async def park_if_nothing_is_lost(self) -> None:
        if not self.replays and await self.would_lose_work() is False:
            await self._park(loses_work=False)

    async def clear(self) -> None:
        """For an episode that has ended."""
        live, self.live = self.live, None
        try:
            if live is not None:
                await live.take_down()
            if live is not None and live.never_ran:
                self.directory.remove()  # a few small files, which are not worth a thread
            else:
                await asyncio.to_thread(self._delete_files)
        finally:
            self._give_place_back()

    async def _park(self, loses_work: bool | None) -> None:
        was_awake = self.live is not None
        await self._stop()
        if not was_awake:
            return
        disk, checksum = self.disk, None
        log = self._services.journal.log_of(self._start.trajectory_id)
        with contextlib.suppress(SandboxError, OSError):  # it is then as after a server's death
            if self.directory.has_lease and not self.replays:
                checksum = await checksum_of(self._services.sandboxes.backend.files_of(disk))
            manifest = Manifest(
                checksum=checksum,
                layers=_names_of(disk),
                journal_bytes=log.size,
                lost_processes=self.lost_processes or self.replayed_processes or loses_work,
                host_fault=self.faults.reason,
            )
            self.directory.set_manifest(manifest)

    async def _stop(self) -> None:
        live, self.live, self._is_verified = self.live, None, False
        try:
            if live is not None:
                # An object that is replayed will be set up anew, so this one is finished.
                await (live.take_down() if self.replays else live.stop())
        finally:
            self._give_place_back()

    def _delete_files(self) -> None:
        self.directory.remove()
        self._services.sandboxes.backend.collect_garbage()

    async def _start_environment(self) -> LiveEnvironment:
        system = self._services.sandbox_specs.spec_for(self._task, self._start)
        shared = await self._services.shares.of(self._loaded)
        seed = self._start.seed
        self.live = LiveEnvironment(
            self.definition, self._task, seed, system, self._services, self.faults
        )
        self.live.environment.shared = shared
        await self.live.start(self.disk)
        return self.live

    async def _restore(self, trajectory: Trajectory) -> None:
        await self.verify_files()
        self.replays, manifest = trajectory.needs_replay, self.directory.manifest
        lost = manifest.lost_processes if manifest else None
        if lost is None:
            lost = trajectory.checkpoint.processes > 0
        if manifest is not None:
            self.directory.set_manifest(None)
        if self.replays or self.directory.needs_set_up:
            await self.play_again(trajectory)
            self.directory.needs_set_up = False
            self.replayed_processes = lost and self.definition.restore != "replay"
        else:
            live = await self._start_environment()
            live.restore(trajectory)
            self.lost_processes = lost and not has_old_processes(live.environment.sandbox)
        self.faults.note(trajectory.checkpoint.host_fault)

    async def play_again(self, trajectory: Trajectory) -> LiveEnvironment:
        """Its set-up and its steps, in a new sandbox."""
        if self.disk.folder.exists():
            await asyncio.to_thread(remove_tree, self.disk.folder)
        live = await self._start_environment()
        await live.set_up()
        for step in trajectory.steps:
            if step.result is not None and not step.result.interrupted and not step.is_lost:
                # The next step then meets it too, and the episode is graded as it stands.
                with contextlib.suppress(SandboxBrokenError):
                    await self._repeat(live, step.intent, step.result)
        await live.forget_changes()
        return live

    async def _repeat(self, live: LiveEnvironment, intent: Intent, recorded: Result) -> None:
        action, tools = action_of(intent), tools_in(self._start, self._loaded)
        arguments = read_arguments(action, tools)
        if not isinstance(arguments, dict) or intent.answer is not None:
            return
        if action.tool_name == SUBMIT:
            await live.environment.next_step(final_answer(arguments["answer"]))
            return
        observation = await call_tool(live.environment, tools, action, arguments)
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
        if self.has_slot:
            self.has_slot = False
            self._services.capacity.give_back()


def _names_of(disk: Disk) -> list[str]:
    return [layer.parent.name for layer in disk.layers]
