"""Compares predictions with the hidden labels, which stay in the server."""

from collections.abc import Sequence

from envserver import Score
from envserver_mlops.pipelines.task import FULL_REWARD_AT, NO_REWARD_AT


def score_of(output: bytes, labels: Sequence[int]) -> Score:
    lines = output.split()
    if len(lines) != len(labels):
        return Score(0, explanation=f"There are {len(lines)} predictions for {len(labels)} rows.")
    predictions = list(map(_prediction, lines))
    if None in predictions:
        return Score(0, explanation=f"Prediction {predictions.index(None) + 1} is not 0 or 1.")
    accuracy = sum(a == b for a, b in zip(predictions, labels, strict=True)) / len(labels)
    reward = (accuracy - NO_REWARD_AT) / (FULL_REWARD_AT - NO_REWARD_AT)
    explanation = f"The accuracy on hidden rows is {accuracy:.3f}."
    return Score(min(max(reward, 0), 1), {"accuracy": accuracy}, explanation)


def _prediction(text: bytes) -> float | None:
    """In any notation, since NumPy's default for 1 is 1.000000000000000000e+00."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if number in (0, 1) else None
