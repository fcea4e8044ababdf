"""What the model is asked to write a task about."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from envserver.journal import Journal, Trajectory
from envserver_protocol.errors import EnvserverError
from envserver_protocol.text import head_and_tail

LONGEST_PART, LONGEST_STEPS = 2 * 1024, 24 * 1024
FROM_A_FAILURE = """\
An agent failed at the task below. Work out which skill it lacked, and write a new task that takes
the same skill. Use another setting and other data, since the old task may be used to test it.

{transcript}"""


@dataclass(frozen=True)
class Brief:
    request: str
    provenance: Mapping[str, object]


def from_description(description: str) -> Brief:
    if not description.strip():
        raise EnvserverError("The description is empty.")
    request = f"Write a task that fits this description.\n\n{description}"
    return Brief(request, {"kind": "description", "description": description})


def from_trajectory(journal: Journal, trajectory_id: str) -> Brief:
    trajectory = journal.read(trajectory_id)
    start, grades = trajectory.start, trajectory.grades
    if not grades or grades[-1].passed:
        state = "succeeded" if grades else "has no score"
        raise EnvserverError(f"The episode {start.trajectory_id} {state}. Give one that failed.")
    origin = {
        "trajectory_id": start.trajectory_id,
        "environment": start.environment,
        "task_id": start.task_id,
        "split": start.split,
    }
    request = FROM_A_FAILURE.format(transcript=transcript_of(journal, trajectory))
    return Brief(request, {"kind": "trajectory", "from": origin})


def transcript_of(journal: Journal, trajectory: Trajectory) -> str:
    """Its task, its steps and its last grade, cut to fit a model's context."""
    steps = []
    for step in trajectory.steps:
        arguments = json.dumps(step.intent.arguments, ensure_ascii=False)
        steps.append(f"> {step.intent.tool_name} {head_and_tail(arguments, LONGEST_PART)}")
        if step.result and (reply := step.result.observation.result):
            steps.append(head_and_tail(reply.text, LONGEST_PART))
        elif step.result and (error := step.result.observation.error):
            steps.append(head_and_tail(error.message, LONGEST_PART))
    parts = {
        "Task": head_and_tail(trajectory.start.prompt, 4 * LONGEST_PART),
        "Steps": head_and_tail("\n".join(steps), LONGEST_STEPS),
    }
    for grade in trajectory.grades[-1:]:
        printed = grade.grader_output and journal.blobs.read_text(grade.grader_output)
        verdict = f"Reward: {grade.score.reward:g}. {grade.score.explanation}\n{printed or ''}"
        parts["Verdict"] = head_and_tail(verdict, 2 * LONGEST_PART)
    return "\n\n".join(f"## {title}\n{text.strip()}" for title, text in parts.items())
