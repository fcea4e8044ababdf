"""What `envserver check` prints and writes."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from envserver.check.audit import Finding
from envserver.check.soundness import SoundnessReport
from envserver.cli.output import counted, printable, say
from envserver.environment.loading import LoadedEnvironment

REPORT, SOUND = "report.md", "sound.json"
MOST_WARNINGS_PRINTED = 10


def as_json(report: SoundnessReport, out: Path) -> dict[str, object]:
    return {
        "tasks": report.tasks,
        "valid": report.valid,
        "rejected": report.rejected,
        "warnings": report.warnings,
        "without_reference": report.without_reference,
        "report": str(out / REPORT),
        "sound": str(out / SOUND),
    }


def print_report(report: SoundnessReport) -> None:
    for rejection in report.rejected:
        say(f"{rejection.task_id}: {rejection.reason}")
        if rejection.trajectory_id:
            say(f"    envserver show {rejection.trajectory_id}")
    for warning in report.warnings[:MOST_WARNINGS_PRINTED]:
        say(f"Warning: {warning.task_id}: {warning.reason}")
    for line in _summary(report):
        say(line)


def write_report(report: SoundnessReport, loaded: LoadedEnvironment, out: Path) -> None:
    versions = {audit.task_id: audit.version for audit in report.sound}
    loaded.choice.write_list(out / SOUND, versions)
    passed = Counter(trial for audit in report.audits for trial in audit.trials)
    lines = [
        f"# Check of {_plain(loaded.name)}, {_plain(loaded.choice.source or 'its own tasks')}",
        "",
        *_summary(report),
        f"`--tasks {SOUND}` serves the valid ones.",
        *_findings("Rejected", report.rejected),
        *_findings("Warnings", report.warnings),
        *_table("Trials", ("Trial", "Tasks that passed it"), list(passed.items())),
    ]
    (out / REPORT).touch(mode=0o600)  # its findings quote the tests
    (out / REPORT).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _summary(report: SoundnessReport) -> list[str]:
    checked = counted(report.tasks, "task")
    lines = [f"{checked} checked: {report.valid} valid, {len(report.rejected)} rejected."]
    if warned := len({warning.task_id for warning in report.warnings}):
        lines.append(f"There are warnings on {counted(warned, 'valid task')}; see --strict.")
    if report.without_reference:
        unproven = counted(report.without_reference, "valid task")
        lines.append(f"With no reference solution, {unproven} could not be shown to be solvable.")
    return lines


def _findings(title: str, findings: Sequence[Finding]) -> list[str]:
    rows = [(each.task_id, each.reason, each.trajectory_id or "") for each in findings]
    return _table(title, ("Task", "Why", "For `envserver show`"), rows)


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    if not rows:
        return []
    lines = [heads, ["---"] * len(heads), *([_plain(str(cell)) for cell in row] for row in rows)]
    return ["", f"## {title}", "", *(f"| {' | '.join(line)} |" for line in lines)]


def _plain(text: str) -> str:
    """So that a task's words are not read as Markdown or HTML."""
    return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", printable(" ".join(text.split())))
