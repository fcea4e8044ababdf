"""What a model is told, and how its episode ends, when a restart or a move has lost something."""

from collections.abc import Sequence

from envserver.journal.records import End

LOST_PROCESSES = "[The sandbox was restarted. Your files are kept, but background processes ended.]"


def notice_of(lost_steps: Sequence[int], *, lost_processes: bool) -> str | None:
    if not lost_steps:
        return LOST_PROCESSES if lost_processes else None
    calls = "call" if len(lost_steps) == 1 else f"{len(lost_steps)} calls"
    return (
        f"[The machine failed. All that your {calls} before this one changed is undone, and "
        "background processes ended.]"
    )


def ending_after_loss(lost_steps: Sequence[int]) -> End:
    """Its work would be graded without a part that the agent had no chance to do again."""
    steps = ", ".join(map(str, lost_steps))
    return End(status="error", reason=f"Its node was lost, and with it the work of step {steps}.")
