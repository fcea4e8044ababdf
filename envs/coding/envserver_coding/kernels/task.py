"""A kernel task, and its rows."""

import math
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from envserver import Row, Task, TaskFormat
from envserver_coding.rows import common_fields, optional_text

INSIDE = Path(__file__).parent / "inside"
FILES = {"c": "kernel.c", "triton": "kernel.py"}
# `tensors.py` replaces two private methods of the interpreter, so the version is fixed.
TRITON_PACKAGES = ("triton==3.9.0", "numpy")
FLAGS = "-std=gnu11 -O3 -march=native"
CORRECT = 0.5
MOST_VALUES = 8 * 1024 * 1024

Name = Annotated[str, Field(pattern="^[A-Za-z][A-Za-z0-9_]*$")]
Shape = tuple[Name, ...]


class KernelTask(Task):
    former_wording: ClassVar = {
        "If you cannot edit files, answer with the code.": "Then call `submit`.",
    }

    language: Literal["c", "triton"]
    inputs: dict[Name, Shape] = Field(min_length=1, max_length=7)
    """Arrays of float32, row-major."""
    output: Shape
    sizes: dict[Name, Annotated[int, Field(ge=1)]] = Field(min_length=1, max_length=8)
    """The largest, at which it is timed."""
    reference: str
    """C that defines `kernel`."""
    solution: str | None = None
    spread: float = Field(default=1.0, gt=0)
    """Inputs are uniform between its negative and it."""
    tolerance: float = Field(default=1e-4, gt=0)
    full_speedup: float = Field(default=4.0, gt=1.5)
    time_limit_s: float = Field(default=30.0, gt=0, le=600)

    @property
    def file(self) -> str:
        return FILES[self.language]

    @property
    def c_signature(self) -> str:
        arrays = [*(f"const float *{name}" for name in self.inputs), "float *out"]
        return f"void kernel({', '.join([*arrays, *(f'int {name}' for name in self.sizes)])})"

    def counts(self, sizes: dict[str, int]) -> list[int]:
        """How many values each input has, and then the output."""
        shapes = [*self.inputs.values(), self.output]
        return [math.prod(sizes[name] for name in shape) for shape in shapes]

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for name in {each for shape in (*self.inputs.values(), self.output) for each in shape}:
            if name not in self.sizes:
                raise ValueError(f"a shape has {name!r}, which is not among the sizes")
        if len({*self.inputs, *self.sizes, "out"}) != len(self.inputs) + len(self.sizes) + 1:
            raise ValueError("inputs, sizes and `out` need different names")
        if sum(self.counts(self.sizes)) > MOST_VALUES:
            raise ValueError(f"the arrays may have {MOST_VALUES} values in all")
        return self


def parse_kernel(row: Row) -> KernelTask:
    numbers = ("spread", "tolerance", "full_speedup")
    task = KernelTask.model_validate(
        {
            "prompt": row.text("prompt").strip(),
            "language": (optional_text(row, "language") or "c").strip().lower(),
            "reference": row.text("reference"),
            "solution": optional_text(row, "solution"),
            **{field: _without_nulls(row.nested(field)) for field in ("inputs", "output", "sizes")},
            **{field: row.number(field) for field in numbers if field in row},
            **common_fields(row),
        }
    )
    return _for_c(task) if task.language == "c" else _for_triton(task)


def _without_nulls(value: object) -> object:
    """Parquet gives every row the keys of all rows."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if item is not None}
    return value


def _for_c(task: KernelTask) -> KernelTask:
    how = (
        f"Write it in `kernel.c` as `{task.c_signature}`. It is compiled with `cc {FLAGS}` and "
        f"runs on one thread. A right result earns {CORRECT:g}, and being {task.full_speedup:g} "
        "times as fast as plain loops at the largest sizes earns 1."
    )
    changes = {
        "prompt": _prompt(task, how),
        "files": {task.file: f"#include <math.h>\n\n{task.c_signature} {{\n}}\n"},
        "reference_reward": CORRECT,
    }
    return task.model_copy(update=changes)


def _for_triton(task: KernelTask) -> KernelTask:
    signature = f"launch({', '.join([*task.inputs, 'out', *task.sizes])})"
    how = (
        f"Write `{signature}` in `kernel.py`. It must do the work in `@triton.jit` kernels, which "
        "run under Triton's interpreter. There is no GPU and no torch: the arrays are the "
        "`Tensor`s of `tensors.py`, with which you can try your code. A right result earns 1."
    )
    starter = f"import triton\nimport triton.language as tl\n\n\ndef {signature}:\n    pass\n"
    changes = {
        "prompt": _prompt(task, how),
        "files": {task.file: starter, "tensors.py": (INSIDE / "tensors.py").read_text()},
        "packages": task.packages or (() if task.image else TRITON_PACKAGES),
        "reference_reward": 1.0 if task.solution else None,
    }
    return task.model_copy(update=changes)


def _prompt(task: KernelTask, how: str) -> str:
    shapes = {**task.inputs, "out": task.output}
    arrays = ", ".join(f"`{name}[{']['.join(shape) or 1}]`" for name, shape in shapes.items())
    sizes = ", ".join(f"{name} = {size}" for name, size in task.sizes.items())
    return (
        f"{task.prompt}\n\nThe arrays are float32 and row-major: {arrays}. Sizes go from 1 up to "
        f"{sizes}. Inputs are random within \u00b1{task.spread:g}, and the tolerance is "
        f"{task.tolerance:g}.\n\n{how} If you cannot edit files, answer with the code."
    )


FORMAT = TaskFormat("a kernel", ("reference", "inputs"), parse_kernel)
