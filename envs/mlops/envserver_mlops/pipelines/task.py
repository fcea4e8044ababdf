"""The tasks of pipeline diagnosis. A task names the faults, and the seed gives their form."""

from typing import Literal, get_args

from envserver import Task

Fault = Literal[
    "missing values",
    "leaked labels",
    "shift between splits",
    "wrong scale",
    "shuffled labels",
    "diverging learning rate",
    "corrupt checkpoint",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)
VARIANTS, TRAIN_VARIANTS = 10, 8
NO_REWARD_AT, FULL_REWARD_AT = 0.9, 0.96
LIMIT_S = 10

PROMPT = f"""\
The training pipeline in this folder gives a classifier that fails in production. Find out why, \
and repair it. There may be several causes, in the data, the code, the settings or the checkpoints.

`python pipeline.py INPUT OUTPUT` trains on `data/train.csv` and `data/labels.csv`, prints a log, \
and writes a 0 or a 1 on a line of OUTPUT for each row of the CSV file INPUT. `data/recent.csv` \
has rows from production, without labels. The two classes are equally common everywhere. You may \
change any file. NumPy is installed, and there is no network.

When you submit, that command is run on a copy of your files, for at most {LIMIT_S} seconds, with \
hidden rows from production as INPUT. The reward rises from 0 at an accuracy of {NO_REWARD_AT} to \
1 at {FULL_REWARD_AT}. A run that fails, or writes anything else, earns 0.
"""


class PipelineTask(Task):
    faults: tuple[Fault, ...]


def all_tasks() -> list[PipelineTask]:
    return [
        PipelineTask(
            id=f"pipelines/{level}/{variant}",
            prompt=PROMPT,
            level=level,
            split="train" if variant < TRAIN_VARIANTS else "test",
            packages=("numpy",),
            # Idle threads spin, and would be counted as the pipeline's time.
            variables={"OPENBLAS_NUM_THREADS": "1"},
            faults=_faults(count, variant),
        )
        for level, count in {1: 1, 2: 2, 3: 4}.items()
        for variant in range(VARIANTS)
    ]


def _faults(count: int, variant: int) -> tuple[Fault, ...]:
    """Each fault leads some variant. The stride grows, so the test split has new combinations."""
    stride = 1 + variant // len(FAULTS)
    return tuple(FAULTS[(variant + step * stride) % len(FAULTS)] for step in range(count))
