"""A `math` episode beside a direct call of math-verify, which has no sandbox and no journal.

    python -m benchmarks.maths FILE...

Each episode is a reset and a reply over a WebSocket, one at a time. The target is twice the direct
call and 2 ms.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import uvloop
from math_verify import parse, verify

from benchmarks.server import connected, served
from envserver import TaskSource
from envserver_math import MathTask

REPLY = "We work through the problem step by step.\n\nThe final answer is $\\boxed{%s}$."
Cases = Sequence[tuple[MathTask, str]]


async def _compared(url: str, cases: Cases, rounds: int) -> str:
    """Each case counts with its quickest round, so that the host's other work does not."""
    ours, peer = [math.inf] * len(cases), [math.inf] * len(cases)
    async with connected(url) as client:
        for _ in range(rounds):
            for number, (task, reply) in enumerate(cases):
                started = time.perf_counter()
                await client.reset(task_id=task.id)
                end = await client.ask("step", {"type": "message", "content": reply})
                ours[number] = min(ours[number], time.perf_counter() - started)
                if end["reward"] is None:
                    raise RuntimeError(f"{task.id} was not scored.")
            for number, (task, reply) in enumerate(cases):
                started = time.perf_counter()
                verify(parse(f"${task.answer}$"), parse(reply))
                peer[number] = min(peer[number], time.perf_counter() - started)
    ours_ms, peer_ms = 1000 * statistics.mean(ours), 1000 * statistics.mean(peer)
    return f"{ours_ms:.2f} ms against {peer_ms:.2f}; the target is {2 * peer_ms + 2:.2f}"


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
            rewritten = [(task, REPLY % f"{task.answer} + 0") for task in tasks]
            images = [f"--images={options.images}"] if options.images else []
            print(file, flush=True)
            with served(Path(folder), f"--tasks={file}", *images, environment="math") as url:
                for name, cases in [
                    ("Right answers", right),
                    ("Other rows' answers", wrong),
                    ("Answers that only the library can judge", rewritten),
                ]:
                    print(f"  {name}: {await _compared(url, cases, options.rounds)}", flush=True)


if __name__ == "__main__":
    uvloop.run(main())
