"""The result of an evaluation, as text, JSON and CSV."""

import csv
import json
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Literal

from envserver_mlops.traces.running import Verdict

Interval = tuple[float, float] | None
FIGURES, JOBS, PLOT = FILES = ("report.json", "comparison.csv", "report.png")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Agreement:
    share: float
    interval: Interval
    verdicts: dict[Verdict, int]


@dataclass(frozen=True)
class Difference:
    unit: str
    reference: float
    policy: float
    difference: float
    """The policy's less the reference's."""
    interval: Interval


@dataclass(frozen=True)
class JobComparison:
    job: str
    arrival: float
    verdict: Verdict
    reference_start: float
    reference_nodes: tuple[str, ...]
    policy_start: float | None
    """In shadow, this and the nodes are its first proposal, if it made one."""
    policy_nodes: tuple[str, ...]
    reference_completion_time: float
    policy_completion_time: float


@dataclass(frozen=True)
class Report:
    mode: Literal["replay", "shadow"]
    policy: str
    reference: str
    batches: int
    agreement: Agreement
    objectives: dict[str, Difference]
    notes: list[str]
    jobs: list[JobComparison]

    @property
    def title(self) -> str:
        sides = f"{self.policy} against {self.reference}"
        return f"{self.mode.title()} of {len(self.jobs):,} jobs: {sides}"

    def __str__(self) -> str:
        share, bounds = self.agreement.share, self.agreement.interval
        spread = f" [{bounds[0]:.1%}, {bounds[1]:.1%}]" if bounds else ""
        verdicts = ", ".join(f"{name} {count}" for name, count in self.agreement.verdicts.items())
        lines = [self.title, f"Agreement: {share:.1%}{spread} ({verdicts})", ""]
        lines.append(f"{'':32}{'reference':>10}{'policy':>10}{'difference':>12}  95% interval")
        for name, each in self.objectives.items():
            label = f"{name.replace('_', ' ')}, {each.unit}"
            spread = "[{:+z.2f}, {:+z.2f}]".format(*each.interval) if each.interval else "none"
            figures = f"{each.reference:10.2f}{each.policy:10.2f}{each.difference:+z12.2f}"
            lines.append(f"{label:32}{figures}  {spread}")
        lines.append("")
        if self.mode == "shadow":
            lines.append("Proposals change nothing, so the objectives come from a replay.")
        if self.batches:
            lines.append(
                "An interval is for the long-run difference on workloads like this one, from "
                f"{self.batches} batches of consecutive jobs."
            )
        return "\n".join(lines + self.notes)

    def to_json(self) -> str:
        """Without the jobs, of which it gives the number."""
        figures = {"format": 1, **asdict(self), "jobs": len(self.jobs)}
        return json.dumps(figures, indent=2, allow_nan=False)

    def write(self, folder: str | Path) -> None:
        """The figures and the jobs. `plot` draws them."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FIGURES).write_text(self.to_json() + "\n")
        # With a byte-order mark, or Excel takes other scripts for its own code page.
        with (folder / JOBS).open("w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(field.name for field in fields(JobComparison))
            writer.writerows(map(_as_cell, astuple(job)) for job in self.jobs)


def _as_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = ", ".join(value)
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return round(value, 3) if isinstance(value, float) else value
