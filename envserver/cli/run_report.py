"""How `envserver run` prints its summary."""

from envserver.cli.output import counted, say
from envserver.rollout.summary import Outcome, Summary

MOST_LISTED = 10


def print_summary(summary: Summary) -> None:
    _print_lowest(summary.outcomes)
    mean = "none" if summary.mean_reward is None else f"{summary.mean_reward:.3f}"
    where = f" on the {summary.backend} backend" if summary.backend else ""
    say(
        f"\n{counted(summary.episodes, 'episode')} in {summary.seconds:.1f} s{where}: "
        f"mean reward {mean}, {summary.unscored} unscored."
    )
    if broken := summary.broken_tasks:
        more = ", ..." * (len(broken) > MOST_LISTED)
        names = ", ".join(broken[:MOST_LISTED]) + more
        say(f"{counted(len(broken), 'broken task')}, which later runs skip: {names}")
    for rate in summary.pass_at_k:
        say(f"pass@{rate.k}: {rate.value:.3f} (95% interval {rate.low:.3f} to {rate.high:.3f})")
    if summary.prompt_tokens or summary.completion_tokens:
        say(f"Tokens: {summary.prompt_tokens:,} read, {summary.completion_tokens:,} written.")
    say(f"CPU in sandboxes: {summary.cpu_s:.1f} s.")
    for hint in summary.hints:
        say(hint)
    split = f", on the split {summary.split}" if summary.split else ""
    say(f"This is the run {summary.run}{split}.")
    say("`envserver show TRAJECTORY` shows an episode.")


def _print_lowest(outcomes: list[Outcome]) -> None:
    """Those that went worst are the ones to look at."""
    ranked = sorted(outcomes, key=lambda each: -1 if each.reward is None else each.reward)
    listed = ranked[:MOST_LISTED]
    width = max(len("Task"), *(len(outcome.task_id) for outcome in listed))
    say(f"{'Task':{width}}  {'Reward':8}  Trajectory")
    for outcome in listed:
        reward = "unscored" if outcome.reward is None else f"{outcome.reward:.3g}"
        why = "" if outcome.success else outcome.explanation
        trajectory = outcome.trajectory_id or "-"
        say(f"{outcome.task_id:{width}}  {reward:8}  {trajectory}  {why}".rstrip())
    if len(ranked) > len(listed):
        say(f"... and {len(ranked) - len(listed)} more, none of them lower")
