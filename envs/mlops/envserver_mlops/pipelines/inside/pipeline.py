"""Trains a linear classifier, then labels a file's rows: python pipeline.py INPUT OUTPUT"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
CONFIG = json.loads(Path("config.json").read_text())


def read_table(path: str) -> dict[str, Array]:
    with open(path, newline="") as file:
        header, *rows = csv.reader(file)
    cells = np.array([[float(cell or "nan") for cell in row] for row in rows])
    return dict(zip(header, cells.T, strict=True))


def features_of(table: dict[str, Array]) -> Array:
    return np.column_stack([table[name] for name in CONFIG["features"]])


def warm_start() -> Array:
    newest = max(Path("checkpoints").glob("*.json"), default=None)
    print("starting from", newest or "zero")
    weights = json.loads(newest.read_text())["weights"] if newest else {}
    return np.array([weights.get(name, 0.0) for name in CONFIG["features"]])


def fit(inputs: Array, labels: Array) -> Array:
    weights, rate = warm_start(), CONFIG["learning_rate"]
    for epoch in range(CONFIG["epochs"]):
        errors = inputs @ weights - (2 * labels - 1)
        if epoch in (0, 1, 2) or epoch % 100 == 99:
            print(f"epoch {epoch} loss {np.mean(errors**2):.4g}")
        weights = weights - rate * inputs.T @ errors / len(errors)
        rate *= CONFIG["decay"]
    return weights


def main(input_path: str, output_path: str) -> None:
    table, outcomes = read_table("data/train.csv"), read_table("data/labels.csv")
    features = features_of(table)
    labels = outcomes["label"]
    split = len(labels) - CONFIG["validation_rows"]
    mean, spread = features[:split].mean(axis=0), features[:split].std(axis=0)
    inputs = (features - mean) / spread
    weights = fit(inputs[:split], labels[:split])
    accuracy = np.mean((inputs[split:] @ weights > 0) == labels[split:])
    print(f"validation accuracy {accuracy:.3f}")

    incoming = features_of(read_table(input_path))
    predictions = (incoming - mean) / spread @ weights > 0
    print(f"predicted 1 for {predictions.mean():.1%} of {len(predictions)} rows")
    np.savetxt(output_path, predictions, fmt="%d")


if __name__ == "__main__":
    main(*sys.argv[1:])
