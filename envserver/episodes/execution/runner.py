"""Runs an episode's sandbox. Parking stops it and frees its slot, and its files stay on disk."""

import asyncio
import contextlib
from pathlib import Path

from envserver.episodes.errors import DamagedError, ResumeError, StorageError
from envserver.episodes.execution.calls import call, read_arguments, shorten
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.losses import Losses
from envserver.episodes.history import action_of, comparable
from envserver.episodes.host.faults import Faults, allowance_of
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.recovery.manifests import Manifest, checksum_of, require_checksum
from envserver.episodes.rewards import RewardTracker
from envserver.episodes.services import Services
from envserver.episodes.spec import EpisodeSpec
from envserver.episodes.users.journalled import SET_UP, JournalledUser
from envserver.journal import Trajectory
from envserver.journal.records import Intent, Origin, Ready, Result
from envserver.sandbox import Disk, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.limits import KIB, MIB

# A frozen sandbox must not hold up a server that is stopping.
ANSWER_WITHIN_S = 5


class EpisodeRunner:
    def __init__(
        self,
        spec: EpisodeSpec,
        trajectory: Trajectory,
        directory: EpisodeDirectory,
        services: Services,
        *,
        has_slot: bool = False,
    ) -> None:
        self.spec = spec
        self.directory = directory
        self.services = services
        self.tools = spec.tools_by_name()
        self.live: LiveEnvironment | None = None
        self.replays = trajectory.needs_replay
        """Whether restoring it means playing its steps again in a new sandbox."""
        self.losses = Losses(trajectory)
        self.rewards = RewardTracker(spec.rewards, services.journal, trajectory)
        self.user = JournalledUser(services.user_models.of(spec.loaded), trajectory, spec.original)
        allowance = allowance_of(spec.limits.disk_mb, trajectory.start.free_bytes)
        self.faults = Faults(services.host_disk, allowance, services.background)
        self.faults.note(directory.manifest.host_fault if directory.manifest else None)
        self._start = trajectory.start
        self._has_slot = has_slot
        self._is_verified = False

    @property
    def disk(self) -> Disk:
        return self.services.layers.disk_of(self.directory.folder)

    async def take_slot(self) -> None:
        """Raises CapacityError."""
        await self.services.capacity.take()
        self._has_slot = True

    async def set_up(self) -> Ready:
        """Begin with no files."""
        with self.user.setting_up() as replies:
            ready = await (await self._start_environment()).set_up()
        ready.user_replies = replies
        self.replays = ready.restore == "replay"
        return ready

    async def restore(self, trajectory: Trajectory) -> None:
        """Go on from its last step. Call `stop` if it raises."""
        await self.verify_files()
        self.replays, manifest = trajectory.needs_replay, self.directory.manifest
        lost = manifest.lost_processes if manifest else None
        if lost is None:
            lost = trajectory.checkpoint.processes > 0
        if manifest is not None:
            self.directory.set_manifest(None)
        if self.replays or self.directory.needs_set_up:
            (await self.replay(trajectory)).correct_state(trajectory)
            self.directory.needs_set_up = False
            self.losses.replayed_processes = lost and self.spec.definition.restore != "replay"
        else:
            live = await self._start_environment()
            live.restore(trajectory)
            self.losses.processes = lost and not live.environment.sandbox.restored_memory
        self.faults.note(trajectory.checkpoint.host_fault)

    async def replay(self, trajectory: Trajectory) -> LiveEnvironment:
        """Its set-up and its steps, in a new sandbox."""
        if self.disk.folder.exists():
            await asyncio.to_thread(remove_tree, self.disk.folder)
        self.services.layers.drop(self.directory.folder)  # they hold the work of those steps
        live = await self._start_environment()
        with self.user.repeating(SET_UP, trajectory):
            await live.set_up()
        for step in trajectory.steps:
            if step.result is not None and not step.result.interrupted and not step.is_lost:
                with self.user.repeating(step.intent.step, trajectory):
                    await self._repeat(live, step.intent, step.result)
        await live.forget_changes()
        return live

    async def verify_files(self) -> None:
        """Raises DamagedError if they are not as they were when it was parked."""
        if self._is_verified or self.live is not None:
            return
        disk, manifest = self.disk, self.directory.manifest
        await self.services.layer_checks.require_whole(disk.layers)
        if manifest is not None and manifest.layers != _names_of(disk):
            raise DamagedError("The episode's files")
        if manifest is not None and manifest.checksum is not None:
            files = self.services.sandboxes.backend.files_of(disk)
            await require_checksum(files, manifest.checksum, "The sandbox's files")
        self._is_verified = True

    def note_untold_losses(self, steps: int) -> None:
        """For work that is about to be judged, after so many steps."""
        self.faults.note(self.losses.host_fault(steps, has_services=self.spec.task.services))

    async def snapshot(
        self, origin: Origin, lifetime_s: float, share: float = 1, most_bytes: int | None = None
    ) -> str:
        """Raises StorageError or DamagedError."""
        if self.faults.reason:
            raise StorageError(f"No fork can start from this episode. {self.faults.reason}")
        await self.verify_files()
        folder = None if self.replays else self.directory.folder
        sandbox = self.live.environment.sandbox if self.live else None
        self.services.journal.holds.add(origin.trajectory_id, lifetime_s)
        return await self.services.snapshots.take(
            origin, folder, sandbox, lifetime_s, share, most_bytes
        )

    async def copy_files(self, layer: Path) -> bool:
        """Those that it has written, if it has been awake here. Raises SandboxError."""
        if self.disk.is_new or self.directory.needs_set_up:
            return False
        try:
            await self.verify_files()
        except DamagedError as error:
            raise SandboxError(str(error)) from error
        most_bytes = 2 * self.spec.limits.disk_mb * MIB  # the limit is only polled
        await self.services.sandboxes.backend.copy_layer(self.disk, layer, most_bytes)
        return True

    async def would_lose_work(self) -> bool | None:
        """By being parked now. None if its sandbox cannot say."""
        if self.live is None or self.spec.definition.restore == "replay":
            return False
        with contextlib.suppress(SandboxError, OSError):  # its next step deals with that
            async with asyncio.timeout(ANSWER_WITHIN_S):
                return not await self.live.has_only_files()
        return None

    async def park(self, loses_work: bool | None) -> None:
        """Stop it, and note what its files are like, so that damage to them will be noticed."""
        await self.stop()
        disk, checksum, losses = self.disk, None, self.losses
        with contextlib.suppress(SandboxError, OSError):  # it is then as after a server's death
            if self.directory.has_lease and not self.replays:
                checksum = await checksum_of(self.services.sandboxes.backend.files_of(disk))
            manifest = Manifest(
                checksum=checksum,
                layers=_names_of(disk),
                journal_bytes=self.services.journal.log_of(self._start.trajectory_id).size,
                lost_processes=losses.processes or losses.replayed_processes or loses_work,
                host_fault=self.faults.reason,
            )
            self.directory.set_manifest(manifest)

    async def stop(self) -> None:
        live, self.live, self._is_verified = self.live, None, False
        try:
            if live is not None:
                # An object that is replayed will be set up anew, so this one is finished.
                await (live.take_down() if self.replays else live.stop())
        finally:
            self._free_slot()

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
            self._free_slot()

    def _delete_files(self) -> None:
        self.directory.remove()
        self.services.sandboxes.backend.collect_garbage()

    async def _start_environment(self) -> LiveEnvironment:
        sandbox_spec = self.services.sandbox_specs.spec_for(self.spec, self._start)
        shared = await self.services.shared.of(self.spec.loaded)
        self.live = LiveEnvironment(
            self.spec, sandbox_spec, shared, self.services, self.faults, self.user
        )
        await self.live.start(self.disk)
        return self.live

    async def _repeat(self, live: LiveEnvironment, intent: Intent, recorded: Result) -> None:
        if intent.answer is not None:
            return
        action = action_of(intent)
        outcome = await call(
            live.environment, self.tools, action, read_arguments(action, self.tools)
        )
        shorten(outcome.observation, self.spec.limits.text_kb * KIB)
        # Only a class that asks for replay promises that its steps repeat. If this one broke the
        # sandbox, the next step meets that too, and the episode is graded as it stands.
        if self.spec.definition.restore != "replay" or outcome.ending or recorded.ending:
            return
        if comparable(outcome.observation) != comparable(recorded.observation, recorded.notice):
            raise ResumeError(
                f"The episode cannot be rebuilt: step {intent.step} ({intent.tool_name}) gave "
                "another result when it was played again."
            )

    def _free_slot(self) -> None:
        if self._has_slot:
            self._has_slot = False
            self.services.capacity.give_back()


def _names_of(disk: Disk) -> list[str]:
    return [layer.parent.name for layer in disk.layers]
