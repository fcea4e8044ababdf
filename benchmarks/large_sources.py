"""The time from `serve` to the first reset on a large source, and the memory that it takes."""

import argparse
import asyncio
import contextlib
import json
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.server import connected, running_server

ROWS, FEW_ROWS, ROWS_OF_CASES = 450_000, 50, 4000
RESETS = 20
Rows = Iterable[dict[str, object]]


def functions(count: int) -> Rows:
    """With about as many columns as KodCode's, and 2 KB each."""
    for n in range(count):
        yield {
            "id": f"task-{n}",
            "level": n % 3 + 1,
            "prompt": f"Add {n} to a number. " + "The statement goes on for a while. " * 25,
            "solution": f"def add(x):\n    total = x\n    total += {n}\n    return total\n",
            "tests": "".join(f"assert add({x}) == {x + n}\n" for x in range(35)),
            **{f"label_{x}": f"value {n % (x + 2)}" for x in range(8)},
        }


def without_ids(count: int) -> Rows:
    """Each must be hashed."""
    return ({name: cell for name, cell in row.items() if name != "id"} for row in functions(count))


def programs(count: int) -> Rows:
    """Each has 500 KB of cases."""
    dice = random.Random(0)
    for n in range(count):
        texts = (dice.randbytes(5000).hex() + "\n" for _ in range(25))
        cases = [{"input": text, "output": text} for text in texts]
        yield {"id": n, "prompt": "Echo a line.", "cases": cases, "solution": "print(input())"}


def write_lines(path: Path, rows: Rows) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_array(path: Path, rows: Rows) -> None:
    with path.open("w") as file:
        file.writelines(("," if n else "[") + json.dumps(row) for n, row in enumerate(rows))
        file.write("]")


def write_parquet(path: Path, rows: Rows) -> None:
    """As one row group."""
    import pyarrow.parquet

    remaining = iter(rows)
    parts = iter(lambda: list(islice(remaining, 10_000)), [])
    table = pyarrow.concat_tables(map(pyarrow.Table.from_pylist, parts))
    pyarrow.parquet.write_table(table, path, row_group_size=len(table))


SOURCES: dict[str, tuple[Callable[[Path, Rows], None], Callable[[int], Rows], int]] = {
    "rows.jsonl": (write_lines, functions, ROWS),
    "no-ids.jsonl": (write_lines, without_ids, ROWS),
    "rows.parquet": (write_parquet, functions, ROWS),
    "cases.json": (write_array, programs, ROWS_OF_CASES),
}


@contextlib.contextmanager
def peak_mb() -> Iterator[list[float]]:
    """Of all the processes below this one together, with shared pages counted once."""
    peak, stop = [0.0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.5):
            with contextlib.suppress(psutil.Error):
                below = psutil.Process().children(recursive=True)
                peak[0] = max(peak[0], sum(each.memory_full_info().pss for each in below) / 1e6)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()


class Start(NamedTuple):
    seconds: float
    """Until the first reset has been answered."""
    cpu_s: float
    """That the first process has used by then, which other work on the host changes less."""
    peak_mb: float


async def start(source: Path, data: Path, workers: int = 1, resets: int = 0) -> Start:
    started = time.perf_counter()
    options = (f"--tasks={source}", f"--workers={workers}")
    with peak_mb() as peak, running_server(data, *options) as server:
        async with connected(server.socket_url) as client:
            await client.reset(seed=0)
        seconds = time.perf_counter() - started
        cpu_s = sum(psutil.Process(server.pid).cpu_times()[:2])
        for seed in range(1, resets):
            async with connected(server.socket_url) as client:
                await client.reset(seed=seed * 7919)
    return Start(seconds, cpu_s, peak[0])


async def measure(name: str, folder: Path, rounds: int, workers: int) -> None:
    write, rows, count = SOURCES[name]
    large, small, data = folder / name, folder / "few.jsonl", folder / "data"
    write(large, rows(count))
    write_lines(small, functions(FEW_ROWS))
    first = await start(large, data, resets=RESETS)
    print(f"{name}: {count:,} rows, {large.stat().st_size / 1e6:,.0f} MB")
    print(f"  first: {first.seconds:.1f} s, {first.cpu_s:.1f} s of CPU, {first.peak_mb:.0f} MB")
    pairs = [(await start(large, data), await start(small, data)) for _ in range(rounds)]
    for unit in ("seconds", "cpu_s"):
        ratios = [getattr(ours, unit) / getattr(peer, unit) for ours, peer in pairs]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"  later, beside {FEW_ROWS} rows, in {unit}: {spread}")
    shared = await start(large, data, workers, RESETS)
    print(f"  {workers} workers and their gateway: {shared.peak_mb:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_sources", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=SOURCES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=3)
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            asyncio.run(measure(name, Path(folder), options.rounds, options.workers))


if __name__ == "__main__":
    main()
