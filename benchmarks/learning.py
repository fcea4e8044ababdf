"""Runs the quick start on two seeds, and reads the held-out replies strictly and leniently."""

import argparse
import os
import re
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from transformers import set_seed

from envserver.lake import Lake
from envserver.lake.estimates import paired_interval
from envserver_math.generated import generated_tasks
from examples import quick_start

SEEDS = (0, 1)
DECODINGS = ("sampled", "greedy")
SMOOTHED_STEPS = 5

Replies = Sequence[tuple[str, str]]


def lenient_scores(replies: Replies) -> dict[str, float]:
    """A reply is right if any number in it is, so it needs no format, and length only helps."""
    answers = {task.id: task.answer for task in generated_tasks()}
    found = defaultdict(list)
    for task_id, reply in replies:
        found[task_id].append(answers[task_id] in re.findall(r"\d+", reply))
    return {task_id: statistics.fmean(each) for task_id, each in found.items()}


def lenient_comparison(before: Replies, after: Replies) -> dict[str, float]:
    a, b = lenient_scores(before), lenient_scores(after)
    low, high = paired_interval([b[task_id] - a[task_id] for task_id in a])
    means = {"a": statistics.fmean(a.values()), "b": statistics.fmean(b.values())}
    return {**means, "low": low, "high": high}


def evaluate(model: str, name: str) -> dict[str, Replies]:
    set_seed(0)
    return {
        "sampled": quick_start.evaluate(model, f"{name}-sampled"),
        "greedy": quick_start.evaluate(model, f"{name}-greedy", tries=1, sample=False),
    }


def report(name: str, before: Mapping[str, Replies], after: Mapping[str, Replies]) -> None:
    for decoding in DECODINGS:
        with Lake() as lake:
            strict = lake.compare(f"base-{decoding}", f"{name}-{decoding}")[0]
        lenient = lenient_comparison(before[decoding], after[decoding])
        for reader, found in (("the grader", strict), ("the lenient reader", lenient)):
            figures = "{a:.2f} to {b:.2f}, interval {low:+.3f} to {high:+.3f}".format(**found)
            print(f"{name}, {decoding}, by {reader}: {figures}", flush=True)


def plot(curves: Mapping[str, Sequence[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    for name, rewards in curves.items():
        steps = range(1, len(rewards) + 1)
        means = [statistics.fmean(rewards[max(0, end - SMOOTHED_STEPS) : end]) for end in steps]
        [line] = axes.plot(steps, means, label=name)
        axes.plot(steps, rewards, ".", color=line.get_color(), alpha=0.3)
    axes.set(xlabel="GRPO step", ylabel="Mean reward", ylim=(0, 1.03))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("plot", type=Path, help="The PNG file to write.")
    options = parser.parse_args()
    curves = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ENVSERVER_DATA"] = f"{folder}/data"
        before = evaluate(quick_start.MODEL, "base")
        for seed in SEEDS:
            name = f"seed-{seed}"
            trainer = quick_start.train(quick_start.MODEL, f"{folder}/{name}", seed=seed)
            curves[name] = [log["reward"] for log in trainer.state.log_history if "reward" in log]
            del trainer  # or two optimizers' states are held at once
            report(name, before, evaluate(f"{folder}/{name}", name))
    plot(curves, options.plot)


if __name__ == "__main__":
    main()
