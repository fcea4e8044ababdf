"""Makes reasoning-gym's entries. As a script, it answers each line `[NAME, INDEX]` with one."""

import functools
import json
import os
import random
import sys
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a fork would lack its threads

import numpy
import reasoning_gym

SEED, SIZE = 0, 1100


@functools.cache
def dataset_of(name: str) -> Any:
    return reasoning_gym.create_dataset(name, size=SIZE, seed=SEED)


def entry_of(name: str, index: int) -> Any:
    """The same in every process whose PYTHONHASHSEED is 0, since some generators walk sets."""
    dataset = dataset_of(name)
    random.seed(index)
    numpy.random.seed(index)
    return dataset[index]


def _reference_of(entry: Any) -> str:
    """A puzzle with many solutions may keep one of them elsewhere."""
    if entry["answer"] is not None:
        return str(entry["answer"])
    example = entry["metadata"].get("possible_answer")
    return json.dumps(example) if example else entry["metadata"]["example_correct_answer"].strip()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115  (some generators print)
    for line in sys.stdin:
        try:
            entry = entry_of(*json.loads(line))
            reply = [entry["question"], _reference_of(entry)]
        except Exception:  # a generator gives up on a few seeds
            reply = []
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve()
