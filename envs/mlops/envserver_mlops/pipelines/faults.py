"""The seven faults. Each changes a world, in one of its forms, and gives the repair for that."""

import json
import math
from collections.abc import Callable, Collection
from random import Random

from envserver_mlops.pipelines.task import Fault, PipelineTask
from envserver_mlops.pipelines.world import CODE, CONFIG, TRAIN_ROWS, Edit, Removal, Repair, World

# Lines of the pipeline at which it is broken or repaired.
_STACK = '    return np.column_stack([table[name] for name in CONFIG["features"]])\n'
_FEATURES = "    features = features_of(table)\n"
_LABELS = '    labels = outcomes["label"]\n'
_INCOMING = "    incoming = features_of(read_table(input_path))\n"
_PREDICT = "    predictions = (incoming - mean) / spread @ weights > 0\n"

_IMPUTE = """\
    cells = np.column_stack([table[name] for name in CONFIG["features"]])
    cells[cells == {marker}] = np.nan
    return np.where(np.isnan(cells), np.nanmean(cells, axis=0), cells)
"""
_RECENTRE = """\
    moved = [CONFIG["features"].index(name) for name in {names}]
    incoming[:, moved] += mean[moved] - incoming[:, moved].mean(axis=0)
"""
_CONVERT = '    incoming[:, CONFIG["features"].index("{name}")] /= {factor}\n'
_JOIN = """\
    by_id = dict(zip(outcomes["id"], outcomes["label"]))
    labels = np.array([by_id[key] for key in table["id"]])
"""
GIVEAWAYS = {"the imputation": _IMPUTE.format(marker="np.nan"), "the join of the labels": _JOIN}


def leaked_labels(world: World) -> Repair:
    """A column was filled in after the outcome. In production it is a default, or unrelated."""
    dice, column = world.dice, world.take_column()
    # A column in another unit could offset a constant, and two faults would make a right answer.
    is_constant = "wrong scale" not in world.faults and dice.random() < 0.5

    def leak(label: int) -> float | str:
        return column.mean + column.spread * (2 * label - 1 + dice.gauss(0, 0.03))

    world.train.cells[column.name] = [leak(label) for label in world.train.labels]
    default = leak(world.positive_push)
    for table in world.production:
        unrelated = dice.sample(table.labels, len(table.labels))
        table.cells[column.name] = [default if is_constant else leak(each) for each in unrelated]
    names = [each.name for each in world.columns]
    return Edit(CONFIG, json.dumps(names), json.dumps([n for n in names if n != column.name]))


def shift_between_splits(world: World) -> Repair:
    columns = world.take_column(), world.take_column()
    for column in columns:
        spreads = math.copysign(world.dice.uniform(8, 12), column.signal)
        offset = column.spread * (spreads if world.positive_push else -spreads)
        for table in world.production:
            table.transform(column.name, offset=offset)
    return Edit(CODE, _INCOMING, _INCOMING + _RECENTRE.format(names=[c.name for c in columns]))


def wrong_scale(world: World) -> Repair:
    """Production has a column in another unit, or the code leaves its rows unscaled."""
    if world.dice.random() < 0.5:
        name, factor = world.take_column().name, world.dice.choice((60, 100, 1000, 1024))
        for table in world.production:
            table.transform(name, factor=factor)
        return Edit(CODE, _PREDICT, _CONVERT.format(name=name, factor=factor) + _PREDICT)
    unscaled = "    predictions = incoming @ weights > 0\n"
    world.code = Edit(CODE, _PREDICT, unscaled).applied_to(world.code)
    return Edit(CODE, unscaled, _PREDICT)


def missing_values(world: World) -> Repair:
    marker = world.dice.choice(("", "nan", "-999", "-1"))
    for table in (world.train, *world.production):
        for cells in table.cells.values():
            for row in world.dice.sample(range(len(cells)), len(cells) // 8):
                cells[row] = marker
    number = marker if marker.startswith("-") else "np.nan"
    return Edit(CODE, _STACK, _IMPUTE.format(marker=number))


def shuffled_labels(world: World) -> Repair:
    """The two files have different orders, or the code sorts the features and not the labels."""
    shuffled = world.train.reordered(_misleading_order(world.dice, world.train.labels))
    world.labelled = shuffled
    if world.dice.random() < 0.5:
        return Edit(CODE, _LABELS, _JOIN)
    world.train = shuffled
    sorting = '    features = features_of(table)[np.argsort(table["id"])]\n'
    world.code = Edit(CODE, _FEATURES, sorting).applied_to(world.code)
    return Edit(CODE, sorting, _FEATURES)


def _misleading_order(dice: Random, labels: list[int]) -> list[int]:
    """Slightly worse than chance, since a random order now and then teaches the right rule."""
    while True:
        order = dice.sample(range(len(labels)), len(labels))
        agreeing = sum(labels[row] == labels[order[row]] for row in range(TRAIN_ROWS))
        if 0.46 <= agreeing / TRAIN_ROWS <= 0.48:
            return order


def diverging_learning_rate(world: World) -> Repair:
    """It starts too high, or grows. Either ends in overflow, where no sign is left to be lucky."""
    if world.dice.random() < 0.5:
        key, value = "learning_rate", float(world.dice.randint(15, 40))
    else:
        key, value = "decay", round(world.dice.uniform(1.03, 1.06), 3)
    sound, world.config[key] = world.config[key], value
    return Edit(CONFIG, f'"{key}": {value}', f'"{key}": {sound}')


def corrupt_checkpoint(world: World) -> Repair:
    """The newest was cut short, or has a weight that is NaN or has a flipped exponent."""
    dice, newest = world.dice, max(world.checkpoints)
    name, text = world.take_column().name, world.checkpoints[newest]
    world.checkpoints[newest] = dice.choice(
        (
            text[: dice.randrange(len(text) - 5)],
            world.checkpoint({name: math.nan}),
            world.checkpoint({name: dice.uniform(-1, 1) * 2.0**256}),
        )
    )
    return Removal(newest)


# In this order: values go missing from whatever a column holds, and rows move only at the end.
INJECTORS: dict[Fault, Callable[[World], Repair]] = {
    "leaked labels": leaked_labels,
    "shift between splits": shift_between_splits,
    "wrong scale": wrong_scale,
    "missing values": missing_values,
    "shuffled labels": shuffled_labels,
    "diverging learning rate": diverging_learning_rate,
    "corrupt checkpoint": corrupt_checkpoint,
}


class BrokenPipeline:
    """An episode's world, from its task and seed."""

    def __init__(self, task: PipelineTask, seed: int) -> None:
        self.world = World(Random(f"{task.id}/{seed}"), task.faults)
        self._repairs = {
            fault: inject(self.world) for fault, inject in INJECTORS.items() if fault in task.faults
        }

    def changes_for(self, faults: Collection[Fault]) -> dict[str, str | None]:
        """The new texts that repair these faults, by path. None removes a file."""
        files = self.world.files()
        changes: dict[str, str | None] = {}
        for repair in (self._repairs[fault] for fault in faults):
            if isinstance(repair, Edit):
                changes[repair.path] = files[repair.path] = repair.applied_to(files[repair.path])
            else:
                changes[repair.path] = None
        return changes
