"""The tasks of dependency repair. A task names the faults, and the seed gives the project."""

from typing import Literal, get_args

from envserver import Task

Fault = Literal["conflict", "breaking release", "missing library"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
VARIANTS, TRAIN_VARIANTS = 10, 8
VARIABLES = {
    # Or a plain `pip install` would spend its time on an index that it cannot reach.
    "PIP_NO_INDEX": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}

PROMPT = """\
The project in this folder no longer installs, or no longer works once installed. Repair its \
dependencies.

`sh check.sh` installs `requirements.txt` afresh with pip from the offline folder `wheels/`, runs \
the project on `examples/input.txt` and compares with `examples/expected.txt`. There is no \
network. A wheel is a zip file, and its METADATA has its requirements and its changelog.

Only two things are taken from you:
- `requirements.txt`, and files of this folder that it includes with -r or -c. Name packages of \
`wheels/`, with any versions, extras, markers or hashes. URLs, other paths and options that change \
how pip installs are refused.
- `library_path` in `settings.ini`: folders of this project, separated by colons, that are \
searched for shared libraries.

Everything else, including the code and the wheels, is put back as it was. When you submit, the \
project is installed in a new sandbox and run on hidden inputs. You earn 1 if every output is \
right, and otherwise 0.
"""


class DependencyTask(Task):
    faults: tuple[Fault, ...]
    has_traps: bool
    """Whether the obvious repairs, such as dropping every pin, lead to a further failure."""


def all_tasks() -> list[DependencyTask]:
    return [
        DependencyTask(
            id=f"dependencies/{level}/{variant}",
            prompt=PROMPT,
            level=level,
            split="train" if variant < TRAIN_VARIANTS else "test",
            packages=("pip",),
            variables=VARIABLES,
            faults=FAULTS if level == 3 else (FAULTS[(variant + level) % len(FAULTS)],),
            has_traps=level > 1,
        )
        for level in (1, 2, 3)
        for variant in range(VARIANTS)
    ]
