"""Audits many tasks, and sums up what was found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from envserver.check.audit import Audit, Auditor, Finding
from envserver.environment.errors import UnknownTaskError
from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.rollout.pool import map_concurrently
from envserver_protocol.requests import Reset


@dataclass
class SoundnessReport:
    audits: list[Audit]
    not_loaded: list[Finding] = field(default_factory=list)

    @property
    def tasks(self) -> int:
        return len(self.audits) + len(self.not_loaded)

    @property
    def sound(self) -> list[Audit]:
        return [audit for audit in self.audits if audit.rejection is None]

    @property
    def valid(self) -> int:
        return len(self.sound)

    @property
    def rejected(self) -> list[Finding]:
        return self.not_loaded + [audit.rejection for audit in self.audits if audit.rejection]

    @property
    def warnings(self) -> list[Finding]:
        return [warning for audit in self.sound for warning in audit.warnings]

    @property
    def without_reference(self) -> int:
        """Of the sound ones. Nothing shows that they can be solved."""
        return sum(not audit.has_reference for audit in self.sound)


async def check_tasks(
    manager: EpisodeManager,
    loaded: LoadedEnvironment,
    resets: Sequence[Reset],
    on_progress: Callable[[], None] = lambda: None,
    *,
    repeats: int = 2,
    strict: bool = False,
) -> SoundnessReport:
    """The reference is played `repeats` times. If `strict`, a warning rejects its task."""

    async def check_one(reset: Reset) -> Audit | None:
        try:
            auditor = await loaded.catalog.off_loop(lambda: Auditor(manager, loaded, reset))
        except UnknownTaskError:  # a large source's row, which the catalog now names as left out
            if not loaded.catalog.is_on_demand:
                raise
            on_progress()
            return None
        audit = await auditor.audit(repeats)
        if strict and audit.warnings:
            audit.rejection = audit.rejection or audit.warnings[0]
        on_progress()
        return audit

    # Enough that a grader never waits for a script, which takes no time to think.
    at_once = min(2 * manager.services.graders.cpus + 2, manager.limits.max_episodes)
    return SoundnessReport(list(filter(None, await map_concurrently(check_one, resets, at_once))))
