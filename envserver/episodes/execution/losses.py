"""What a restart or a move has lost of an episode, and its model has yet to be told."""

from envserver.episodes.history import pending_end_of
from envserver.episodes.host.faults import INTERRUPTED, LOST_PROCESSES
from envserver.journal import Trajectory
from envserver.journal.records import End

RESTARTED = "[The sandbox was restarted. Your files are kept, but background processes ended.]"


class Losses:
    def __init__(self, trajectory: Trajectory) -> None:
        last = trajectory.steps[-1].result if trajectory.steps else None
        self.steps = trajectory.untold_loss
        """Those whose work was lost with a node."""
        self.was_interrupted = last is not None and last.interrupted
        self.processes = False
        self.replayed_processes = False
        """Whether a replay has started them anew since the last step."""
        self._was_ending = pending_end_of(trajectory) is not None
        self._parents_steps = trajectory.shared_steps

    @property
    def notice(self) -> str | None:
        if not self.steps:
            return RESTARTED if self.processes else None
        calls = "call" if len(self.steps) == 1 else f"{len(self.steps)} calls"
        return (
            f"[The machine failed. All that your {calls} before this one changed is undone, and "
            "background processes ended.]"
        )

    def host_fault(self, steps: int, *, has_services: bool) -> str | None:
        """For work that is about to be judged, after so many steps."""
        if self.was_interrupted:
            return INTERRUPTED
        has_lost = self.processes or self.replayed_processes
        # A fork begins without them, which its agent could count on.
        has_own_steps = steps > self._parents_steps
        would_have_ended = self._was_ending and not has_services
        return LOST_PROCESSES if has_lost and has_own_steps and not would_have_ended else None

    def unscored_ending(self) -> End:
        """Its work would be graded without a part that the agent had no chance to do again."""
        steps = ", ".join(map(str, self.steps))
        reason = f"Its node was lost, and with it the work of step {steps}."
        return End(status="error", reason=reason)
