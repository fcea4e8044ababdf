"""`envserver run`"""

from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import counted, print_json, progress_bar, say
from envserver.cli.running import run_until_stopped, warn_of_weak_limits
from envserver.episodes.runtime import open_runtime
from envserver.rollout.batch import BatchReport, play_batch, scripted_policy
from envserver.rollout.selection import Selection

MOST_LISTED = 10

Policy = Annotated[
    str, option("--policy", "`oracle` plays the reference solution, and `noop` only submits.")
]


def run(
    name: options.EnvironmentName,
    policy: Policy = "oracle",
    count: options.Count = None,
    group: Annotated[int, option("--group", "Episodes for each task.", min=1)] = 1,
    task_ids: options.TaskIds = None,
    split: options.Split = None,
    level: options.Level = None,
    seed: options.Seed = 0,
    tasks: options.Tasks = None,
    columns: options.Columns = None,
    holdout: options.Holdout = 0,
    limit: options.LimitSettings = None,
    backend: options.Backend = "auto",
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Play episodes, and sum up their rewards. Exits with 1 if any is left unscored."""
    limits = options.read_limits(limit)
    loaded = options.load_with_tasks(name, tasks, columns, holdout)
    script = scripted_policy(policy, loaded)
    selection = Selection(task_ids or (), split, level, count, seed)
    resets = [
        reset.model_copy(update={"labels": {"policy": policy}})
        for reset in selection.resets(loaded.catalog, all_splits=False)
        for _ in range(group)
    ]

    async def play_all() -> BatchReport:
        async with open_runtime([loaded], data, backend, limits) as runtime:
            warn_of_weak_limits(runtime.backend)
            with progress_bar("Playing", len(resets)) as advance:
                return await play_batch(runtime, loaded, resets, script, advance)

    report = run_until_stopped(play_all())
    if as_json:
        print_json(report)
    else:
        _print_summary(report)
    raise typer.Exit(1 if report.unscored else 0)


def _print_summary(report: BatchReport) -> None:
    # Those that went worst are the ones to look at.
    outcomes = sorted(report.outcomes, key=lambda each: -1 if each.reward is None else each.reward)
    listed = outcomes[:MOST_LISTED]
    width = max(len("Task"), *(len(outcome.task_id) for outcome in listed))
    say(f"{'Task':{width}}  {'Reward':8}  Trajectory")
    for outcome in listed:
        reward = "unscored" if outcome.reward is None else f"{outcome.reward:.3g}"
        why = "" if outcome.reward == 1 else outcome.explanation
        trajectory = outcome.trajectory_id or "-"
        say(f"{outcome.task_id:{width}}  {reward:8}  {trajectory}  {why}".rstrip())
    if len(outcomes) > len(listed):
        say(f"... and {len(outcomes) - len(listed)} more, none of them lower")

    mean = "none" if report.mean_reward is None else f"{report.mean_reward:.3f}"
    say(
        f"\n{counted(report.episodes, 'episode')} in {report.seconds:.1f} s on the "
        f"{report.backend} backend: mean reward {mean}, {report.unscored} unscored."
    )
    say("`envserver show TRAJECTORY` shows one.")
