"""Decides from a task's trials whether it is broken."""

import contextlib

from envserver.episodes.proving.findings import Flaw
from envserver.episodes.proving.trials import Trial, Trials
from envserver.episodes.scripts import do_nothing

MORE_TRIES_WITH_A_USER = 4
TOO_BUSY = "The host was too busy to tell whether the task or the host is slow."


class UnprovenError(Exception):
    """The trials show nothing about the task."""


async def find_flaw(trials: Trials) -> Flaw | None:
    """Raises UnprovenError."""
    task, is_solved = trials.spec.task, False
    if task.reference_reward is not None:
        with contextlib.suppress(NotImplementedError):
            if flaw := await _flaw_of_reference(trials):
                return flaw
            is_solved = True

    idle = await trials.play(do_nothing)
    if not idle.succeeds and (idle.reward is None or idle.fault or _is_cut_short(idle)):
        idle = await trials.play(do_nothing, alone=idle.timed_out)
    if idle.succeeds:
        return Flaw(summary=f"Doing nothing earns {idle.reward:g}, which is a success.")
    # A reference that was in time shows that the host is fast enough.
    if idle.fault or (_is_cut_short(idle) and not is_solved):
        raise UnprovenError(idle.fault or TOO_BUSY)
    if idle.reward is None and not idle.crashed:
        if idle.was_starved:
            raise UnprovenError(TOO_BUSY)
        return Flaw(summary=f"Doing nothing cannot be graded. {idle.explanation}", may_pass=True)
    return None


async def _flaw_of_reference(trials: Trials) -> Flaw | None:
    solve = trials.spec.definition.solve
    trial = await trials.play(solve)
    if not trial.succeeds:
        trial = await trials.play(solve, alone=trial.timed_out or trial.was_starved)
    for _ in range(MORE_TRIES_WITH_A_USER):
        if trial.had_user and not trial.succeeds:
            trial = await trials.play(solve)
    if trial.succeeds:
        return None
    if trial.fault or trial.crashed:
        raise UnprovenError(trial.fault or trial.explanation)
    if trial.was_starved:
        raise UnprovenError(TOO_BUSY)
    if trial.reward is None:
        summary = f"Its reference solution cannot be graded. {trial.explanation}"
        return Flaw(summary=summary, may_pass=True)
    wanted = trials.spec.success_at
    summary = f"Its reference solution earns {trial.reward:g}, not {wanted:g}."
    return Flaw(summary=summary, details=trial.explanation, may_pass=trial.had_user)


def _is_cut_short(trial: Trial) -> bool:
    return trial.timed_out and trial.was_starved
