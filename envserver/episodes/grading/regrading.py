"""Scores an episode again: with the present verifier, or only with new weights."""

import asyncio
import contextlib
import secrets
from dataclasses import replace

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task, former_prompt
from envserver.episodes.errors import ResumeError
from envserver.episodes.execution.environment_state import load_state
from envserver.episodes.execution.live import LiveEnvironment
from envserver.episodes.execution.runner import EpisodeRunner
from envserver.episodes.grading.verifying import graded
from envserver.episodes.history import pending_end_of
from envserver.episodes.recovery.directories import EpisodeDirectory
from envserver.episodes.rewards import PLAIN, RewardSettings, RewardTracker
from envserver.episodes.rewards.tracker import unshaped
from envserver.episodes.services import Services
from envserver.episodes.spec import recorded_spec
from envserver.journal import Journal, Trajectory
from envserver.journal.records import End, Regrade, Start
from envserver.sandbox import SandboxBrokenError


async def weigh_again(
    settings: RewardSettings, journal: Journal, trajectory: Trajectory
) -> Regrade:
    """It must have a score. Raises JudgeError."""
    last = trajectory.grades[-1]
    score = await RewardTracker(settings, journal, trajectory).shape(
        unshaped(last.score), last.success_at
    )
    kept = {name: value for name, value in last._asdict().items() if name != "time"}
    return Regrade(**kept | {"by": "weights", "score": score})


async def verify_again(
    services: Services, loaded: LoadedEnvironment, trajectory: Trajectory
) -> Regrade:
    """Raises an EnvserverError that says why there is no new score."""
    end = trajectory.end
    if end is None or (end.grader_output is None and not end.broken_task):
        raise ResumeError("It ended before it was graded, so its submission was not kept.")
    was_shaped = trajectory.grades and trajectory.grades[-1].score.outcome is not None
    if was_shaped and services.rewards is PLAIN:
        raise ResumeError(
            "Its reward was shaped. Give --rewards, with `format = 1` alone for none."
        )
    task = _task_now(loaded, trajectory.start)
    if end.broken_task and loaded.catalog.has_version(task, trajectory.start.task_version):
        raise ResumeError("Its task is broken, and has not changed since.")
    start = await _start_now(services, loaded, task, trajectory.start)
    spec = replace(
        recorded_spec(loaded, task, start, services.limits, services.rewards),
        limits=services.limits.with_requested(task.limits),
        server_limits=services.limits,
    )
    directory = EpisodeDirectory.create(services.directories / f"regrade-{secrets.token_hex(8)}")
    runner = EpisodeRunner(
        spec, trajectory.model_copy(update={"start": start}), directory, services
    )
    forfeit = pending.score if (pending := pending_end_of(trajectory)) else None
    try:
        # The steps are played again, since a verdict may rest on more than the files that are kept.
        async with asyncio.timeout(spec.limits.episode_s):
            live = await runner.replay(trajectory)
            await _put_back_submission(live, trajectory, end, services)
        ending = await graded(
            runner, live, End(status="submitted", answer=end.answer, score=forfeit)
        )
    except TimeoutError:
        raise ResumeError("Playing its steps again took too long (episode_s).") from None
    finally:
        await asyncio.shield(services.background.start(runner.clear()))
    if ending.score is None:
        raise ResumeError(ending.reason)
    return Regrade(
        by="verifier",
        environment_version=loaded.definition.version,
        task_version=loaded.catalog.version_of(task),
        success_at=spec.success_at,
        score=ending.score,
        grader_output=ending.grader_output,
    )


def _task_now(loaded: LoadedEnvironment, start: Start) -> Task:
    """Its tests may have changed. With another prompt, it is another task under the same id."""
    for task in loaded.catalog.candidates(start.task_id, start.split, start.level):
        if start.prompt in (task.prompt, former_prompt(task)):
            return task
    raise ResumeError("Its task is not offered, or has another prompt. Give the same --tasks.")


async def _start_now(
    services: Services, loaded: LoadedEnvironment, task: Task, start: Start
) -> Start:
    image, digest = await services.sandbox_specs.image_for(task)
    if image is None and start.image is not None:  # it was its server's --image
        image, digest = start.image, start.image_digest
    packages = await services.sandbox_specs.packages_for(loaded, task)
    now = {"image": image, "image_digest": digest, "packages": packages, "rewards": None}
    return start.model_copy(update=now)


async def _put_back_submission(
    live: LiveEnvironment, trajectory: Trajectory, end: End, services: Services
) -> None:
    """A command that drew a random number has written something else this time."""
    sandbox = live.environment.sandbox
    if not trajectory.needs_replay:
        load_state(live.environment, trajectory)
    with contextlib.suppress(SandboxBrokenError):  # the agent's doing, which grading deals with
        if not live.environment.task.services:
            await sandbox.kill_all()
        for path, kept in end.submitted_files.items():
            content, present = services.journal.blobs.read(kept), None
            with contextlib.suppress(OSError):
                present = await sandbox.read_file(path)
            if content is not None and content != present:
                try:
                    await sandbox.write_file(path, content)
                except OSError as error:
                    raise ResumeError(f"A submitted file cannot be put back: {error}.") from error
