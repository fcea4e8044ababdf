"""Counts and logs endings."""

import logging

from envserver.journal.records import End

logger = logging.getLogger("envserver.episodes")


class Counters:
    def __init__(self) -> None:
        self.ended = dict.fromkeys(("submitted", "truncated", "error", "abandoned"), 0)
        self.reward = 0.0
        self.grading_s = 0.0
        self.resumes = 0
        self.on_broken_tasks = 0

    def totals(self) -> dict[str, float]:
        return {
            "reward": self.reward,
            "grading_seconds": self.grading_s,
            "resumes": self.resumes,
            "broken_task_episodes": self.on_broken_tasks,
        }

    def count(self, end: End, trajectory_id: str | None = None) -> None:
        self.ended[end.status] += 1
        self.on_broken_tasks += end.broken_task
        reward = end.score.reward if end.score else None
        self.reward += reward or 0
        self.grading_s += end.grading_seconds
        fields = {"trajectory_id": trajectory_id, "status": end.status, "reward": reward}
        level = logging.WARNING if end.status == "error" else logging.INFO
        message = f"An episode ended: {end.status}. {end.reason or ''}".strip()
        logger.log(level, "%s", message, extra={"fields": fields})
