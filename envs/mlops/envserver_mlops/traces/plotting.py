"""Draws a report."""

import warnings
from pathlib import Path
from typing import Any

from envserver_mlops.traces.report import Difference, Report

_BETTER, _WORSE, _NEUTRAL, _POLICY = "#0072b2", "#d55e00", "#777777", "#009e73"


def plot(report: Report, path: str | Path) -> None:
    """Raises ModuleNotFoundError, with the command to run, if matplotlib is missing."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ModuleNotFoundError as error:
        message = "the plot needs matplotlib. In envserver's folder, run: pip install '.[plots]'"
        raise ModuleNotFoundError(message, name=error.name) from error

    # Names are the user's: `$` must not start a formula, and the font may lack their script.
    with rc_context({"text.parse_math": False, "text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure: Any = Figure(figsize=(12, 6.5), layout="constrained")
        figure.suptitle(report.title)
        top, bottom = figure.subfigures(2, 1, height_ratios=(1, 2))
        panels = top.subplots(1, len(report.objectives))
        for axes, (name, difference) in zip(panels, report.objectives.items(), strict=True):
            _draw_difference(axes, name, difference)
        completions, agreement = bottom.subplots(1, 2, width_ratios=(3, 1))
        _draw_completions(completions, report)
        _draw_agreement(agreement, report)
        figure.savefig(path, dpi=110)


def _draw_difference(axes: Any, name: str, each: Difference) -> None:
    low, high = each.interval or (each.difference, each.difference)
    colour, finding = _NEUTRAL, "no clear difference" if each.interval else "no interval"
    if each.interval and not low <= 0 <= high:
        is_better = (low > 0) == (name == "utilisation")
        colour, finding = (_BETTER, "better") if is_better else (_WORSE, "worse")
    axes.axvline(0, color="black", linewidth=0.8)
    errors = [[each.difference - low], [high - each.difference]]
    axes.errorbar([each.difference], [0], xerr=errors, fmt="o", color=colour, capsize=5)
    reach = 1.2 * max(abs(low), abs(high), 0.01)
    axes.set(xlim=(-reach, reach), yticks=[], xlabel=f"difference and 95% interval,\n{each.unit}")
    change = f"{each.reference:.2f} to {each.policy:.2f}: {finding}"
    axes.set_title(f"{name.replace('_', ' ').capitalize()}\n{change}", fontsize=10)


def _draw_completions(axes: Any, report: Report) -> None:
    hours = [job.arrival / 60 for job in report.jobs]
    changes = [job.policy_completion_time - job.reference_completion_time for job in report.jobs]
    axes.axhline(0, color="black", linewidth=0.8)
    colours = [_NEUTRAL if abs(each) < 0.1 else _WORSE if each > 0 else _BETTER for each in changes]
    axes.scatter(hours, changes, s=14, c=colours)
    worst = changes.index(max(changes))
    if changes[worst] >= 0.1:
        axes.annotate(
            f"{report.jobs[worst].job:.40}",
            (hours[worst], changes[worst]),
            xytext=(0, 6),
            textcoords="offset points",
            ha="left" if hours[worst] < hours[-1] / 2 else "right",
        )
    axes.margins(y=0.12)
    axes.set(xlabel="arrival, hours", ylabel="minutes later under the policy")
    axes.set_title("Each job's completion", fontsize=10)


def _draw_agreement(axes: Any, report: Report) -> None:
    verdicts = report.agreement.verdicts
    colours = [_POLICY if name == "same" else _NEUTRAL for name in verdicts]
    axes.bar_label(axes.barh(list(verdicts), list(verdicts.values()), color=colours), padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.set_xlabel("jobs")
    axes.set_title(f"The policy's choice: {report.agreement.share:.0%} agree", fontsize=10)
