"""Builds a submission and the reference in one sandbox, and has the driver run both."""

import json
import math
import random
import shlex
import statistics

from envserver import GradingError, Sandbox, Score, SetupError
from envserver.toolkit import TimedRun, run_within
from envserver_coding.kernels.task import CORRECT, FLAGS, INSIDE, KernelTask

COMPILE_S = 60
MOST_PROGRAM_KB = 8192
TIMED_RUNS, SMALL_RUNS, LARGEST_SMALL_SIZE = 9, 4, 70
# Less than this is within the noise of a busy host.
LEAST_SPEEDUP = 1.25
# gVisor's CPU clocks move in such steps.
COARSEST_TICK_NS = 10_000_000
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


async def measure(sandbox: Sandbox, task: KernelTask, code: str, seed: int) -> Score:
    # First, so that nothing about the submission, such as its size, can keep it from building.
    await _build_harness(sandbox, task)
    if task.language == "c":
        # Out of reach meanwhile, or the submission could have the assembler include it.
        reference = await sandbox.read_file("reference")
        await sandbox.write_file("reference", b"")
        built = await _compile(sandbox, _link_command("submission"), code)
        if built.result.exit_code or built.timed_out:
            return Score(0, explanation="The kernel does not compile.", output=built.stderr_tail)
        await sandbox.write_file("reference", reference)
        command = ["./submission"]
    else:
        command = await _prepare_triton(sandbox, task, code)

    runs = _sizes_to_run(task, seed)
    driven = await run_within(
        sandbox,
        ["./driver", "./reference", *command],
        task.time_limit_s,
        stdin=_describe(task, runs).encode(),
        env=ONE_THREAD,
    )
    return _score(task, driven, len(runs))


def _score(task: KernelTask, driven: TimedRun, runs: int) -> Score:
    lines = [line.split() for line in driven.output.decode(errors="replace").splitlines()]
    if lines[:1] != [["ready"]]:
        raise GradingError(
            "The reference crashes, is too slow or leaves a NaN.", driven.stderr_tail
        )
    times = [(int(line[1]), int(line[2])) for line in lines if line[0] == "right"]
    parts = {"tests_passed": len(times) / runs}
    if len(times) < runs or driven.timed_out:
        explanation = "Wrong result." if lines[-1] == ["wrong"] else "The kernel crashed or exited."
        if driven.timed_out:
            explanation = f"The kernel ran past the time limit of {task.time_limit_s:g} s."
        return Score(0, parts, explanation, output=driven.stderr_tail)
    if task.language == "triton":
        return Score(1, parts, "All results are right.")

    reference_ns, own_ns = zip(*times[-TIMED_RUNS:], strict=True)
    if statistics.median(own_ns) > 0:
        speedup = statistics.median(reference_ns) / statistics.median(own_ns)
    else:
        speedup = sum(reference_ns) / max(sum(own_ns), COARSEST_TICK_NS)
    share = math.log(max(speedup / LEAST_SPEEDUP, 1), task.full_speedup / LEAST_SPEEDUP)
    explanation = f"All results are right, at {speedup:.2f} times the reference's speed."
    return Score(CORRECT + (1 - CORRECT) * min(share, 1), parts | {"speedup": speedup}, explanation)


def _sizes_to_run(task: KernelTask, seed: int) -> list[dict[str, int]]:
    """The first warms both up, and the last are timed."""
    dice = random.Random(seed)
    small = [
        {name: dice.randint(1, min(most, LARGEST_SMALL_SIZE)) for name, most in task.sizes.items()}
        for _ in range(SMALL_RUNS)
    ]
    timed = [task.sizes] * TIMED_RUNS if task.language == "c" else []
    return [task.sizes, dict.fromkeys(task.sizes, 1), *small, *timed]


def _describe(task: KernelTask, runs: list[dict[str, int]]) -> str:
    is_timed = int(task.language == "c")
    words = [
        is_timed,
        task.spread,
        task.tolerance,
        len(task.sizes),
        len(task.inputs) + 1,
        len(runs),
    ]
    for sizes in runs:
        words += [*sizes.values(), *task.counts(sizes)]
    return " ".join(map(str, words))


def _worker_command(task: KernelTask) -> str:
    arguments = [f"ARRAY({number})" for number in range(len(task.inputs) + 1)]
    arguments += [f"SIZE({number})" for number in range(len(task.sizes))]
    macros = [f"-DSIGNATURE={task.c_signature}", f"-DARGUMENTS={', '.join(arguments)}"]
    return f"cc -O2 -c -o worker.o {shlex.join(macros)} -x c -"


def _link_command(program: str) -> str:
    """A bound on its size leaves the driver room for its arrays."""
    return (
        f"ulimit -f {MOST_PROGRAM_KB}; cc {FLAGS} -Dmain=own_main -o {program} worker.o -x c - -lm"
    )


async def _prepare_triton(sandbox: Sandbox, task: KernelTask, code: str) -> list[str]:
    for name in ("tensors.py", "triton_worker.py"):
        await sandbox.write_file(name, (INSIDE / name).read_text())
    tried = await run_within(sandbox, ["python3", "tensors.py"], COMPILE_S, env=ONE_THREAD)
    if tried.result.exit_code:
        raise SetupError(
            f"The sandbox needs Python with triton and numpy: {tried.stderr_tail[-200:]}"
        )
    await sandbox.write_file(task.file, code)
    sizes = list(task.sizes)
    shapes = [list(map(sizes.index, shape)) for shape in (*task.inputs.values(), task.output)]
    return ["python3", "triton_worker.py", json.dumps([shapes, len(sizes)])]


async def _compile(sandbox: Sandbox, command: str, source: str) -> TimedRun:
    """From standard input, so that no source is left on the disk."""
    return await run_within(sandbox, command, COMPILE_S, stdin=source.encode())


async def _build_harness(sandbox: Sandbox, task: KernelTask) -> None:
    built = await _compile(
        sandbox, "cc -O2 -o driver -x c - -lm", (INSIDE / "driver.c").read_text()
    )
    if built.result.exit_code:
        raise SetupError(f"The sandbox has no working `cc`: {built.stderr_tail[-200:]}")
    worker = (INSIDE / "worker.c").read_text()
    for command, source in (
        (_worker_command(task), worker),
        (_link_command("reference"), task.reference),
    ):
        if (built := await _compile(sandbox, command, source)).result.exit_code:
            raise GradingError("The task's reference does not compile.", built.stderr_tail)
