"""Sound data: two classes, which each of several noisy columns tells apart a little."""

from dataclasses import dataclass
from random import Random

_SUBJECTS = ("account", "basket", "device", "invoice", "order", "route", "session", "ticket")
_MEASURES = ("age", "count", "index", "load", "rate", "score", "size", "total")
NAMES = tuple(f"{subject}_{measure}" for subject in _SUBJECTS for measure in _MEASURES)


@dataclass(frozen=True)
class Column:
    name: str
    mean: float
    spread: float
    """Within a class."""
    signal: float
    """How many spreads the mean of class 1 lies above `mean`, and that of class 0 below."""

    @classmethod
    def draw(cls, dice: Random, name: str, spread: float) -> "Column":
        signal = dice.choice((-1, 1)) * dice.uniform(0.8, 1)
        return cls(name, spread * dice.uniform(15, 25), spread, signal)

    def sample(self, dice: Random, label: int) -> float:
        return dice.gauss(self.mean + self.spread * self.signal * (2 * label - 1), self.spread)


@dataclass
class Table:
    ids: list[int]
    labels: list[int]
    cells: dict[str, list[float | str]]
    """By column. A text stands for a missing value."""

    @classmethod
    def draw(cls, dice: Random, columns: list[Column], rows: int) -> "Table":
        labels = [row % 2 for row in range(rows)]
        dice.shuffle(labels)
        ids = sorted(dice.sample(range(100_000, 1_000_000), rows))
        return cls(ids, labels, {c.name: [c.sample(dice, y) for y in labels] for c in columns})

    def transform(self, name: str, factor: float = 1, offset: float = 0) -> None:
        self.cells[name] = [
            cell if isinstance(cell, str) else cell * factor + offset for cell in self.cells[name]
        ]

    def reordered(self, order: list[int]) -> "Table":
        return Table(
            [self.ids[row] for row in order],
            [self.labels[row] for row in order],
            {name: [cells[row] for row in order] for name, cells in self.cells.items()},
        )

    def features_csv(self) -> str:
        texts = [
            [cell if isinstance(cell, str) else f"{cell:.6g}" for cell in cells]
            for cells in self.cells.values()
        ]
        rows = zip(map(str, self.ids), *texts, strict=True)
        return "".join(",".join(row) + "\n" for row in [("id", *self.cells), *rows])

    def labels_csv(self) -> str:
        rows = zip(self.ids, self.labels, strict=True)
        return "id,label\n" + "".join(f"{key},{label}\n" for key, label in rows)
