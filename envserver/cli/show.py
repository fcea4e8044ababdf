"""`envserver show`"""

import json
import os
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from envserver.cli import options
from envserver.cli.options import DEFAULT_DATA
from envserver.cli.output import print_json, say
from envserver.journal import Trajectory
from envserver.journal.records import Content, End
from envserver.journal.trajectory import Step
from envserver.lake.location import open_journal
from envserver.sandbox.limits import KIB, MIB
from envserver_protocol.text import head_and_tail

MOST_SHOWN_BYTES = 16 * KIB

TrajectoryId = Annotated[
    str, typer.Argument(metavar="TRAJECTORY", help="An id, the start of one, or `last`.")
]


def show(
    trajectory_id: TrajectoryId = "last",
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
) -> None:
    """Show one episode, with its submission and the grader's output."""
    journal = open_journal(Path(os.path.expanduser(data)), lake)
    trajectory = journal.read(trajectory_id)
    if end := trajectory.end:
        for content in filter(None, [end.grader_output, *end.submitted_files.values()]):
            content.text = journal.blobs.read_text(content)
    if as_json:
        print_json(trajectory)
        return
    _print_start(trajectory)
    for step in trajectory.steps:
        _print_step(step)
    if end:
        _print_end(end)
        _print_later_versions(trajectory)
    else:
        say("\nIt has not ended: it is running, or waiting to be resumed.")


def _print_start(trajectory: Trajectory) -> None:
    start = trajectory.start
    say(f"Trajectory {start.trajectory_id}, {start.time.astimezone():%Y-%m-%d %H:%M:%S %Z}")
    say(f"{start.environment}, task {start.task_id}, seed {start.seed}, backend {start.backend}")
    if start.parent:
        say(f"Forked from {start.parent.trajectory_id} after step {start.parent.steps}")
    if trajectory.labels:
        say(f"Labels: {json.dumps(trajectory.labels, ensure_ascii=False)}")
    _print_block("\nPrompt", start.prompt)


def _print_step(step: Step) -> None:
    result = step.result
    costs = [f"{result.seconds:.2f} s"] if result else ["no result was recorded"]
    if result and result.commands:
        costs.append(f"{sum(command.cpu_s for command in result.commands):.2f} s of CPU")
        costs.append(f"{max(c.peak_memory_bytes for c in result.commands) / MIB:.0f} MiB")
    if result and result.reward:
        costs.append(f"reward {result.reward:g}")
    name, arguments = step.intent.tool_name, step.intent.arguments
    if (message := step.intent.message) is not None:
        name, arguments = "message", {"said": message}
    say(f"\nStep {step.intent.step}: {name} ({', '.join(costs)})")
    for name, value in (
        {"as written": arguments} if isinstance(arguments, str) else arguments
    ).items():
        _print_block(f"  {name}", _as_text(value))
    if result is None:
        return
    if error := result.observation.error:
        _print_block(f"  -> {error.error_type}", error.message)
    if shown := result.observation.result:
        _print_block("  -> result" if message is None else "  -> reply", shown.text)
    for image in result.images:
        _print_block(f"  -> {image.media_type}", _describe(image.content))
    for file in result.files:
        _print_block(f"  -> {file.change} {file.path}", file.diff or "")


def _print_end(end: End) -> None:
    if end.answer:
        _print_block("\nSubmitted answer", end.answer)
    for path, content in end.submitted_files.items():
        _print_block(f"\nSubmitted file {path}", _describe(content))
    if end.grader_output and end.grader_output.size:
        _print_block("\nGrader's output", _describe(end.grader_output))
    say(f"\nStatus: {end.status}. {end.reason or ''}".rstrip())
    if score := end.score:
        say(f"Reward: {score.reward:g} ({score.integrity}). {score.explanation}".rstrip())
        shaped = {} if score.outcome is None else {"outcome": score.outcome}
        for name, value in (shaped | score.parts | score.judged).items():
            weight = f" (weight {score.weights[name]:.3g})" if name in score.weights else ""
            say(f"  {name}: {value:g}{weight}")
    else:
        say("Reward: none.")


def _print_later_versions(trajectory: Trajectory) -> None:
    for regrade in trajectory.regrades:
        score, day = regrade.score, f"{regrade.time:%Y-%m-%d}"
        say(f"Regraded by the {regrade.by} on {day}: {score.reward:g}. {score.explanation}".strip())
    for relabel in trajectory.relabels:
        say(f"Weight under {relabel.model}: {relabel.weight:.3g}")


def _print_block(title: str, text: str) -> None:
    text = head_and_tail(text, MOST_SHOWN_BYTES).rstrip("\n")
    if "\n" in text:
        say(f"{title}:\n{textwrap.indent(text, '    ')}")
    else:
        say(f"{title}: {text}" if text else title)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _describe(content: Content) -> str:
    if content.text is not None:
        return content.text
    kept = f"in the blob {content.sha256}" if content.sha256 else "not kept"
    return f"[{content.size} bytes, {kept}]"
