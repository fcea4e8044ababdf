"""A wrapped environment's tasks: seeds, or the user's rows."""

import zlib

from pydantic import JsonValue

from envserver.environment.task import Task
from envserver.tasks.rows import ID_FIELDS
from envserver.tasks.source import Row
from envserver.wrappers.play import Start

FIRST_TEST_SEED = 1_000_000
_MOST_SEED = 2**53


class WrappedTask(Task):
    reference_reward: float | None = None
    seed: int
    options: dict[str, JsonValue] = {}  # noqa: RUF012
    preview: str | None = None
    """The first observation, if the prompt has it."""

    @property
    def start(self) -> Start:
        return Start(seed=self.seed, options=self.options)


def seed_tasks(count: int) -> list[WrappedTask]:
    """With a tenth as many for testing. Their prompts are yet to be written."""
    held_out = range(FIRST_TEST_SEED, FIRST_TEST_SEED + max(count // 10, 1))
    return [
        WrappedTask(id=f"seed-{seed}", prompt="", split=split, seed=seed)
        for split, seeds in (("train", range(count)), ("test", held_out))
        for seed in seeds
    ]


def parse_row(row: Row) -> WrappedTask:
    seed = row.number("seed") if "seed" in row else zlib.crc32(row.id.encode())
    if seed != int(seed) or not 0 <= seed < _MOST_SEED:
        raise row.error("seed", f"expected a whole number from 0, found {seed:g}")
    options = row.nested("options") if "options" in row else {}
    if not isinstance(options, dict):
        raise row.error("options", 'expected the arguments of reset, such as {"size": 4}')
    task = WrappedTask(
        id=row.id,
        split=row.split,
        level=row.number("level") if "level" in row else None,
        prompt=row.text("prompt") if "prompt" in row else "",
        seed=int(seed),
        # Parquet fills in the keys that only other rows have.
        options={name: value for name, value in options.items() if value is not None},
    )
    for field in sorted({*row.fields} - {*row.fields_read, *ID_FIELDS, "split"}):
        raise row.error(field, f"is not read; put it into `options`, or give --map ignore={field}")
    return task
