"""The data, code and settings of an episode: sound at first, until faults are injected."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from envserver_mlops.pipelines.tables import NAMES, Column, Table
from envserver_mlops.pipelines.task import Fault

TRAIN_ROWS, VALIDATION_ROWS, RECENT_ROWS, HIDDEN_ROWS = 500, 100, 300, 1000
CODE, CONFIG = "pipeline.py", "config.json"


@dataclass(frozen=True)
class Edit:
    """A change to a text file."""

    path: str
    old: str
    new: str

    def applied_to(self, text: str) -> str:
        if text.count(self.old) != 1:
            raise ValueError(f"{self.path} must have {self.old!r} exactly once.")
        return text.replace(self.old, self.new)


@dataclass(frozen=True)
class Removal:
    path: str


Repair = Edit | Removal


class World:
    def __init__(self, dice: Random, faults: Collection[Fault]) -> None:
        self.dice, self.faults = dice, faults
        names = dice.sample(NAMES, dice.randint(9, 11))
        # One column dwarfs the rest, so that unscaled features are of no use.
        spreads = [dice.uniform(3000, 9000), *(dice.uniform(0.5, 20) for _ in names[1:])]
        columns = [Column.draw(dice, *each) for each in zip(names, spreads, strict=True)]
        self._spare = columns[1:]
        dice.shuffle(columns)
        self.columns = columns
        self.train = Table.draw(dice, columns, TRAIN_ROWS + VALIDATION_ROWS)
        self.recent = Table.draw(dice, columns, RECENT_ROWS)
        self.hidden = Table.draw(dice, columns, HIDDEN_ROWS)
        self.labelled = self.train
        """Its labels are those of labels.csv, in its order."""
        self.positive_push = dice.random() < 0.5
        """The class towards which faults in production push. Opposite pushes could cancel."""
        self.code = _sound_code()
        self.config: dict[str, object] = {
            "features": [column.name for column in columns],
            "validation_rows": VALIDATION_ROWS,
            "epochs": 400,
            "learning_rate": round(dice.uniform(0.1, 0.2), 2),
            "decay": dice.choice((0.998, 0.999, 1.0)),
        }
        runs = sorted(dice.sample(range(10, 100), dice.randint(1, 3)))
        self.checkpoints = {f"checkpoints/run-{run}.json": self.checkpoint() for run in runs}

    @property
    def production(self) -> tuple[Table, Table]:
        return self.recent, self.hidden

    def take_column(self) -> Column:
        """One that no other fault has taken."""
        return self._spare.pop()

    def checkpoint(self, replaced: dict[str, float] | None = None) -> str:
        weights = {c.name: round(c.signal * self.dice.uniform(0.05, 0.15), 4) for c in self.columns}
        return json.dumps({"weights": weights | (replaced or {})}, indent=1) + "\n"

    def files(self) -> dict[str, str]:
        """What the agent is given."""
        settings = ",\n".join(f' "{key}": {json.dumps(each)}' for key, each in self.config.items())
        return {
            CODE: self.code,
            CONFIG: f"{{\n{settings}\n}}\n",
            "data/train.csv": self.train.features_csv(),
            "data/labels.csv": self.labelled.labels_csv(),
            "data/recent.csv": self.recent.features_csv(),
            **self.checkpoints,
        }


@cache
def _sound_code() -> str:
    return (Path(__file__).parent / "inside" / CODE).read_text()
