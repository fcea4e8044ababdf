"""Trains the tiny model with GRPO on three seeds, and plots its mean reward."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from trl import GRPOConfig, GRPOTrainer

from benchmarks import tiny_model
from envserver_client import trl

SEEDS = (0, 1, 2)
STEPS = 40
GENERATIONS = 16
COMPARED_STEPS = 5


def rewards_by_step(model: Path, tasks: Path, seed: int, folder: Path) -> list[float]:
    config = GRPOConfig(
        output_dir=str(folder / f"seed-{seed}"),
        seed=seed,
        max_steps=STEPS,
        learning_rate=1e-3,
        lr_scheduler_type="constant",
        num_generations=GENERATIONS,
        per_device_train_batch_size=GENERATIONS,
        **tiny_model.ON_A_CPU,
    )
    trainer = GRPOTrainer(
        model=str(model),
        args=config,
        environment_factory=trl.environment("coding", tasks=tasks, max_observation_bytes=200),
        train_dataset=trl.dataset("coding", tasks=tasks, size=STEPS, seed=seed),
    )
    trainer.train()
    return [log["reward"] for log in trainer.state.log_history if "reward" in log]


def plot(curves: dict[int, list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    for seed, rewards in curves.items():
        axes.plot(range(1, STEPS + 1), rewards, label=f"seed {seed}")
    axes.set(xlabel="GRPO step", ylabel=f"Mean reward of {GENERATIONS} episodes", ylim=(0, 1.03))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learning", description=__doc__)
    parser.add_argument("plot", type=Path, help="The PNG file to write.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["ENVSERVER_DATA"] = f"{name}/data"
        model, tasks = tiny_model.build(Path(name))
        curves = {seed: rewards_by_step(model, tasks, seed, Path(name)) for seed in SEEDS}
    for seed, rewards in curves.items():
        first, last = map(statistics.fmean, (rewards[:COMPARED_STEPS], rewards[-COMPARED_STEPS:]))
        print(
            f"Seed {seed}: {first:.2f} in the first {COMPARED_STEPS} steps, {last:.2f} in the last"
        )
    plot(curves, options.plot)


if __name__ == "__main__":
    main()
