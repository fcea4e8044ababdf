"""A `math` episode beside a direct call of math-verify, which has no sandbox and no journal.

    python -m benchmarks.maths FILE...

Each episode is a reset and a reply over a WebSocket, one at a time. The target is twice the direct
call and 2 ms.
"""

import argparse
import functools
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uvloop
from math_verify import parse, verify

from benchmarks.comparison import Comparison, compare
from benchmarks.server import connected, served
from envserver import TaskSource
from envserver_math import MathTask

REPLY = "We work through the problem step by step.\n\nThe final answer is $\\boxed{%s}$."
Cases = Sequence[tuple[MathTask, str]]


async def _episodes(url: str, cases: Cases, proofs: Path | None) -> int:
    if proofs is not None:
        shutil.rmtree(proofs, ignore_errors=True)
    async with connected(url) as client:
        for task, reply in cases:
            await client.reset(task_id=task.id)
            if (await client.ask("step", {"type": "message", "content": reply}))["reward"] is None:
                raise RuntimeError(f"{task.id} was not scored.")
    return len(cases)


async def _direct_calls(cases: Cases) -> int:
    for task, reply in cases:
        verify(parse(f"${task.answer}$"), parse(reply))
    return len(cases)


def _line(name: str, times: Comparison) -> str:
    target_ms = 2000 * statistics.median(times.peer) + 2
    return f"  {name}: {times.summary(as_rate=False)}; the target is {target_ms:.2f} ms"


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.maths", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--images", help="An image store that has math-verify already.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        for file in options.files:
            tasks = TaskSource(file).load_formats("math", MathTask)
            right = [(task, REPLY % task.answer) for task in tasks]
            wrong = [(task, reply) for task, (_, reply) in zip(tasks, right[1:], strict=False)]
            images = [f"--images={options.images}"] if options.images else []
            print(file, flush=True)
            with served(Path(folder), f"--tasks={file}", *images, environment="math") as url:
                for name, cases, proofs in [
                    ("Right answers", right, None),
                    ("Other rows' answers", wrong, None),
                    ("Right answers, each with its task's proof", right, Path(folder, "proofs")),
                ]:
                    ours = functools.partial(_episodes, url, cases, proofs)
                    peer = functools.partial(_direct_calls, cases)
                    print(_line(name, await compare(ours, peer, options.rounds)), flush=True)


if __name__ == "__main__":
    uvloop.run(main())
