"""What the tables say of an episode. All of it follows from its records."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from envserver.journal import Trajectory
from envserver.journal.records import End
from envserver.journal.trajectory import Step, parse_trajectory
from envserver.lake.filters import ASIDE
from envserver.lake.store.causes import cause_of, error_kind_of, exit_code_of, output_of
from envserver.lake.store.harness_steps import with_harness_steps
from envserver.lake.store.sketches import sketch_of

Row = dict[str, Any]

_FROM_START = (
    *("trajectory_id", "episode_id", "environment", "environment_version"),
    *("task_id", "task_version", "split", "level", "seed", "backend", "variety"),
)


@dataclass(frozen=True)
class Rows:
    trajectory_id: str
    records: bytes
    episode: Row
    steps: list[Row]
    """A fork has only its own."""


def rows_of(records: bytes, source: object) -> Rows | None:
    """None if it has not ended. Raises JournalError, which names `source`."""
    trajectory = with_harness_steps(parse_trajectory(records, source))
    if (end := trajectory.end) is None:
        return None
    start = trajectory.start
    steps = [_step_row(start.trajectory_id, step) for step in trajectory.steps]
    episode = {
        **{name: getattr(start, name) for name in _FROM_START},
        "parent_id": start.parent and start.parent.trajectory_id,
        "parent_steps": start.parent and start.parent.steps,
        "started": start.time,
        "seconds": (end.time - start.time).total_seconds(),
        "task_kind": kind_of(start.task_id),
        "status": end.status,
        "reason": end.reason,
        "revision": records.count(b"\n"),
        "record_bytes": len(records),
        **_labels(trajectory),
        **_scores(trajectory),
        **_play(trajectory, end, steps),
        **_costs(trajectory, end),
    }
    return Rows(start.trajectory_id, records, episode, steps)


def kind_of(task_id: str) -> str:
    """`ticket-label/0` and `sum-3` are of the kinds `ticket-label` and `sum`."""
    return task_id.rpartition("/")[0] or task_id.rstrip("0123456789").rstrip("-_.:# ") or "numbered"


def as_json(value: object) -> str:
    return _ENCODER.encode(value)


def as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else as_json(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False)
_ESCAPED_SPACE = re.compile(r"\\[nrt]")


def _step_row(trajectory_id: str, step: Step) -> Row:
    intent, result = step.intent, step.result
    row = {
        "trajectory_id": trajectory_id,
        "step": intent.step,
        "time": intent.time,
        "tool_name": intent.tool_name,
        "arguments": as_json(intent.arguments),
        "output": output_of(step),
        "error_kind": error_kind_of(step),
        "exit_code": exit_code_of(step),
    }
    if result is None:
        return row
    return row | {
        "reward": result.reward,
        "seconds": result.seconds,
        "cpu_s": result.cpu_s,
        "files": [file.path for file in result.files],
        "images": [image.content.sha256 for image in result.images],
    }


def _labels(trajectory: Trajectory) -> Row:
    labels = trajectory.labels
    called = next((call.model for call in trajectory.model_calls if call.model), None)
    step = labels.get("step")
    return {
        "labels": as_json(labels),
        "model": as_text(labels.get("model") or called or labels.get("policy")),
        "harness": as_text(labels.get("harness")),
        "run": as_text(labels.get("run")),
        "group_id": as_text(labels.get("group")),
        "training_step": step if type(step) is int and abs(step) < 2**63 else None,
        "aside": next((name for name in ASIDE if labels.get(name)), None),
    }


def _scores(trajectory: Trajectory) -> Row:
    grades, relabels = trajectory.grades, trajectory.relabels
    row = {
        "result": "unscored",
        "grades": [
            {
                "time": grade.time,
                "graded_by": grade.by,
                "environment_version": grade.environment_version,
                "task_version": grade.task_version,
                "reward": grade.score.reward,
                "outcome": grade.score.plain,
            }
            for grade in grades
        ],
        "relabels": [relabel.model_dump() for relabel in relabels],
        "weight": trajectory.weight,
    }
    if not grades:
        return row
    score = grades[-1].score
    return row | {
        "result": "passed" if grades[-1].passed else "failed",
        "reward": score.reward,
        "outcome": score.plain,
        "parts": as_json(score.parts | score.judged),
        "explanation": score.explanation,
        "integrity": score.integrity,
    }


def _play(trajectory: Trajectory, end: End, steps: list[Row]) -> Row:
    errors = [step["error_kind"] for step in steps if step["error_kind"]]
    calls = "\n".join(f"{step['tool_name']} {step['arguments']}" for step in steps)
    parent = trajectory.start.parent
    files = {path: kept.sha256 or kept.size for path, kept in sorted(end.submitted_files.items())}
    submission = [end.answer, files, trajectory.checkpoint.state]
    # Then what was graded lies elsewhere, or there is nothing, and only the calls can tell.
    is_elsewhere = parent is not None or not any(submission)
    calls_hash = _hash(f"{parent or ''}{calls}")
    return {
        "steps": len(steps),
        "failed_steps": len(errors),
        "tools_offered": [tool.name for tool in trajectory.start.tools],
        "tools_used": sorted({step["tool_name"] for step in steps}),
        "error_kinds": sorted(set(errors)),
        "cause": cause_of(trajectory, end),
        "submission_hash": calls_hash if is_elsewhere else _hash(as_json(submission)),
        "calls_hash": calls_hash,
        "sketch": sketch_of(_ESCAPED_SPACE.sub(" ", calls)),
    }


def _costs(trajectory: Trajectory, end: End) -> Row:
    results = [step.result for step in trajectory.steps if step.result]
    kept = [end.grader_output, *end.submitted_files.values()]
    for result in results:
        kept += [image.content for image in result.images]
        kept += [stream for each in result.commands for stream in (each.stdout, each.stderr)]
    calls = trajectory.model_calls
    prompts = [call.prompt_tokens or len(call.prompt_token_ids or ()) for call in calls]
    replies = [call.completion_tokens or len(call.completion_token_ids or ()) for call in calls]
    return {
        "cpu_s": sum(result.cpu_s for result in results) if end.cpu_s is None else end.cpu_s,
        "prompt_tokens": sum(prompts) or None,
        "completion_tokens": sum(replies) or None,
        "blob_bytes": sum(
            {each.sha256: each.size for each in kept if each and each.sha256}.values()
        ),
    }


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
