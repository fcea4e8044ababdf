"""Runs each task's proof once, for all the episodes that wait for it."""

import asyncio
import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.episodes.blame import unscored_ending
from envserver.episodes.limits import OF_AN_EPISODE, Limits
from envserver.episodes.proving.findings import Findings, Flaw
from envserver.episodes.proving.flaws import UnprovenError, find_flaw
from envserver.episodes.proving.trials import Trials
from envserver.episodes.provisioning.graders import Graders
from envserver.episodes.services import Services
from envserver.episodes.spec import EpisodeSpec
from envserver.journal.records import End, Start
from envserver.sandbox import SandboxError
from envserver_protocol.text import encodable

Attempt = asyncio.Task[End | None]
"""Gives the unscored ending that the task's episodes get, or None if the task is sound."""

logger = logging.getLogger("envserver.episodes")


class Proof:
    """One episode's wait for the proof of its task."""

    def __init__(self, begin: Callable[[], Attempt]) -> None:
        self._begin = begin
        self._attempt = begin()

    async def objection(self) -> End | None:
        return await asyncio.shield(self._attempt)

    async def final_objection(self) -> End | None:
        """Call it once the agent has been stopped, since its load may have spoilt the proof."""
        if (ending := await self.objection()) and not ending.broken_task:
            self._attempt = self._begin()
        return await self.objection()


class Proofs:
    """They take no slot, since the episodes that wait for them may hold every one."""

    def __init__(self, services: Services, data: Path) -> None:
        self.found_broken = 0
        self._services = services
        self._findings = functools.cache(functools.partial(Findings, data))
        self._turns = Graders(services.graders.cpus)
        self._running: dict[str, tuple[Attempt, list[Callable[[], bool]]]] = {}

    def begin(self, spec: EpisodeSpec, start: Start, is_open: Callable[[], bool]) -> Proof | None:
        """None if the episode need not wait. `is_open` says whether it still may."""
        if not spec.loaded.choice.needs_proof:
            return None
        key = self._key(
            spec.loaded, spec.task, start.task_version, start.image_digest, spec.server_limits
        )
        if self._findings(spec.loaded).is_sound(key):
            return None

        def attempt() -> Attempt:
            if key not in self._running:
                self._running[key] = asyncio.create_task(self._attempt(spec, start, key)), []
            self._running[key][1].append(is_open)
            return self._running[key][0]

        return Proof(attempt)

    def is_broken(self, loaded: LoadedEnvironment, task: Task) -> bool:
        """Whether that is known, for the settings that a new episode would have."""
        if not loaded.choice.needs_proof or task.id not in self._findings(loaded).suspects():
            return False
        specs = self._services.sandbox_specs
        name, image = task.image or specs.default_image, ""
        with contextlib.suppress(SandboxError):  # its reset says what is wrong
            image = specs.images.get(name).digest if isinstance(name, str) else self._own_image
        key = self._key(loaded, task, loaded.catalog.version_of(task), image, self._services.limits)
        return self._findings(loaded).flaw_of(task.id, key) is not None

    async def close(self) -> None:
        """Call it when no episode waits any more."""
        attempts = [attempt for attempt, _ in self._running.values()]
        for attempt in attempts:
            attempt.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)

    @property
    def _own_image(self) -> str:
        return self._services.sandboxes.backend.image_digest

    def _key(
        self, loaded: LoadedEnvironment, task: Task, version: str, image: str, limits: Limits
    ) -> str:
        # A recipe is part of the task's version, and its digest is not known before it is built.
        is_recipe = not isinstance(task.image, str | None)
        given = [(n, getattr(limits, n)) for n in sorted(limits.model_fields_set & OF_AN_EPISODE)]
        deciding = (
            self._findings(loaded).grader,
            version,
            task.variables,
            self._services.sandboxes.backend.form,
            "" if is_recipe else image,
            given,
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()[:32]

    async def _attempt(self, spec: EpisodeSpec, start: Start, key: str) -> End | None:
        try:
            flaw = await self._flaw_of(spec, start, key)
        except Exception as error:
            cause = error if isinstance(error, UnprovenError) else unscored_ending(error).reason
            reason = f"The task {spec.task.id!r} could not be proven. {cause}"
            return End(status="error", reason=encodable(reason))
        finally:
            del self._running[key]
        if flaw is None:
            return None
        reason = f"The task {spec.task.id!r} is broken. {flaw.summary}"
        return End(status="error", reason=encodable(reason), broken_task=True)

    async def _flaw_of(self, spec: EpisodeSpec, start: Start, key: str) -> Flaw | None:
        findings, task = self._findings(spec.loaded), spec.task
        async with findings.claim(key):
            known = findings.flaw_of(task.id, key)
            if findings.is_sound(key) or (known and not known.may_pass):
                return known
            async with self._turns.turn():
                # Or a client that only resets could queue any amount of work.
                if not any(is_open() for is_open in self._running[key][1]):
                    raise UnprovenError("No episode waits for that.")
                flaw = await find_flaw(Trials(self._services, spec, start))
            if flaw and not known:
                self.found_broken += 1
                logger.warning("The task %r is broken. %s", task.id, flaw)
            if flaw != known or flaw is None:
                with contextlib.suppress(OSError):  # then it is proven again
                    findings.add(task, key, flaw)
            return flaw
