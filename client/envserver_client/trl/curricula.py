"""Rows that a curriculum fills in as the trainer reads them, and their way back to it.

A draw depends only on the row and on the curriculum's state, and every rank learns from the whole
batch. So a group shares its task also where it spans ranks.
"""

import random
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from envserver_client.background import blocking
from envserver_client.errors import RequestError
from envserver_client.results import Fields
from envserver_client.training.messages import TaskPrompt
from envserver_client.training.on_demand import Fetching
from envserver_client.training.playing import Ending
from envserver_client.training.targets import name_in
from envserver_client.training.tasks import digest_of
from envserver_client.trl.trainer import Caller

if TYPE_CHECKING:
    from envserver_protocol.curriculum import Curriculum

# Batches, which a trainer reads again for each step that it takes on them.
UNANSWERED_READS_TO_WARN = 500


class Played(NamedTuple):
    environment: str
    start: Mapping[str, Any]
    """The arguments of its reset."""
    ending: Ending


class Drawing:
    """A dataset's transform."""

    def __init__(
        self,
        curricula: "Mapping[str, Curriculum]",
        offered: Mapping[str, Sequence[Fields]],
        fetching: Fetching,
    ) -> None:
        self.curricula = curricula
        self.unanswered_reads = 0
        self._fetching = fetching
        self._listed: dict[str, dict[str, dict[str, Any]]] = {}
        for name, curriculum in curricula.items():
            if large := fetching.sources.get(name):
                curriculum.offer(blocking(large.split.levels()))
            else:
                self._listed[name] = {t["task_id"]: dict(t) for t in offered[name]}
                curriculum.offer({t["task_id"]: t.get("level") for t in offered[name]})
            curriculum.save()

    def __call__(self, columns: Mapping[str, list[Any]]) -> Mapping[str, list[Any]]:
        if not {"environment", "seed", "prompt"} <= columns.keys():
            raise RequestError("A curriculum draws whole rows. Read `dataset[0]`, not a column.")
        self._warn_if_unanswered()
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        rows = list(map(self._drawn, rows))
        return self._fetching({name: [row[name] for row in rows] for name in columns})

    def _drawn(self, row: dict[str, Any]) -> dict[str, Any]:
        name = name_in(row["environment"])
        if (curriculum := self.curricula.get(name)) is None:
            return row
        task: dict[str, Any]
        if large := self._fetching.sources.get(name):
            task = blocking(large.split.drawn_by(curriculum, row["seed"]))
            task["prompt"] = TaskPrompt.of(task)
        else:
            task = self._listed[name][curriculum.draw(row["seed"])]
        return row | {
            "prompt": [*row["prompt"][:-1], {"role": "user", "content": task["prompt"]}],
            "task_id": task["task_id"],
            "task_digest": digest_of(task),
            "seed": random.Random(f"{row['seed']} after {curriculum.groups}").getrandbits(31),
        }

    def _warn_if_unanswered(self) -> None:
        self.unanswered_reads += 1
        if self.unanswered_reads == UNANSWERED_READS_TO_WARN:
            warnings.warn(
                "The curriculum gets no rewards, so it stays where it is. It learns only as the "
                "train_dataset of GRPOTrainer, AsyncGRPOTrainer or DistillationTrainer.",
                stacklevel=2,
            )


def teach_curricula(caller: Caller, batch: Sequence[Played]) -> None:
    """Every rank must call it once for each batch, which for AsyncGRPOTrainer is a group."""
    drawing = caller.dataset_transform
    if not isinstance(drawing, Drawing) or caller.labels().get("phase") == "eval":
        return
    if caller.setting("dataloader_num_workers") and not caller.is_async_loop:
        raise RequestError("A curriculum needs dataloader_num_workers=0: workers would copy it.")
    from accelerate.utils import gather_object

    groups: defaultdict[tuple[str, str, int], list[Ending]] = defaultdict(list)
    for name, start, ending in gather_object(list(batch)):
        if name in drawing.curricula:
            groups[name, start["task_id"], start["seed"]].append(ending)
    for (name, task_id, _), endings in groups.items():
        rewards = [each.reward for each in endings if each.reward is not None]
        drawing.curricula[name].record(task_id, rewards, sum(each.success for each in endings))
        if any(each.broken_task for each in endings):
            drawing.curricula[name].withdraw(task_id)
    for name in {name for name, _, _ in groups}:
        drawing.curricula[name].save()
    drawing.unanswered_reads = 0
