"""The project of an episode, generated from its task and seed."""

from collections.abc import Collection, Sequence
from functools import reduce

from envserver_mlops.dependencies.breaking import breaking_release
from envserver_mlops.dependencies.conflicts import Base, conflict
from envserver_mlops.dependencies.native import missing_library
from envserver_mlops.dependencies.parts import MODULUS, Dice, Part
from envserver_mlops.dependencies.task import DependencyTask, Fault
from envserver_mlops.dependencies.wheels import wheels_of

REQUIREMENTS, SETTINGS = "requirements.txt", "settings.ini"
EXAMPLES, HIDDEN_INPUTS = 3, 20

INSTALL = (
    "python -m pip install --isolated --disable-pip-version-check --no-cache-dir --no-compile "
    "--no-index --find-links wheels --target site -r requirements.txt"
)
CHECK = f"""\
set -e
rm -rf site
{INSTALL} >pip.log 2>&1 ||
    {{ grep -v ^Processing pip.log; exit 1; }}
ls site | sed -n 's/.dist-info$//p' | xargs echo Installed:
python run.py <examples/input.txt >output.txt
diff examples/expected.txt output.txt
echo "The example passes."
"""
LAUNCHER = '''\
"""Starts app.py with the installed packages and the library path of settings.ini."""

import configparser
import os
import sys

settings = configparser.ConfigParser(interpolation=None)
settings.read("settings.ini", encoding="utf-8-sig")
folders = settings.get("runtime", "library_path", fallback=""), os.getenv("LD_LIBRARY_PATH")
os.environ.update(PYTHONPATH="site", LD_LIBRARY_PATH=":".join(filter(None, folders)))
# With -S it finds only what is in site, and not what was installed elsewhere.
os.execv(sys.executable, [sys.executable, "-B", "-S", "app.py"])
'''
APP = '''\
"""Prints the features of each number on standard input."""

import sys

{imports}
for line in sys.stdin:
    value = int(line)
{prints}'''


def settings_with(library_path: str) -> str:
    return f"[runtime]\nlibrary_path = {library_path}\n"


class Project:
    """It has the libraries of every fault, so that their presence tells nothing."""

    def __init__(self, task: DependencyTask, seed: int) -> None:
        dice = Dice(f"{task.id}/{seed}")
        base = Base.draw(dice, task.has_traps)
        is_entangled = {"conflict", "missing library"} <= set(task.faults)
        self._faults = task.faults
        self.parts: dict[Fault, Part] = {
            "conflict": conflict(dice, base, task.has_traps),
            "breaking release": breaking_release(dice, task.has_traps),
            "missing library": missing_library(
                dice, base if is_entangled else None, task.has_traps
            ),
        }
        self.releases = [release for part in self.parts.values() for release in part.releases]
        self.calls = dict(sorted(c for part in self.parts.values() for c in part.calls.items()))
        inputs = dice.sample(range(MODULUS), EXAMPLES + HIDDEN_INPUTS)
        self.examples, self.hidden = inputs[:EXAMPLES], inputs[EXAMPLES:]

    def fixed_files(self) -> dict[str, str | bytes]:
        """Those that are put back for grading."""
        imports = "".join(f"import {call.partition('.')[0]}\n" for call in self.calls)
        prints = "".join(f'    print("{call}", {call}(value))\n' for call in self.calls)
        return {
            "app.py": APP.format(imports=imports, prints=prints),
            "run.py": LAUNCHER,
            "check.sh": CHECK,
            "examples/input.txt": input_of(self.examples),
            "examples/expected.txt": self.output_for(self.examples),
            **{f"wheels/{name}": wheel for name, wheel in wheels_of(self.releases).items()},
            **{path: data for part in self.parts.values() for path, data in part.files.items()},
        }

    def editable_files(self, repaired: Collection[Fault] = ()) -> dict[str, str]:
        choices = [
            part.broken if fault in self._faults and fault not in repaired else part.sound
            for fault, part in self.parts.items()
        ]
        lines = sorted(line for choice in choices for line in choice.requirements)
        return {
            REQUIREMENTS: "".join(f"{line}\n" for line in lines),
            SETTINGS: settings_with("".join(choice.library_path for choice in choices)),
        }

    def output_for(self, inputs: Sequence[int]) -> str:
        return "".join(
            f"{call} {reduce(lambda value, step: step(value), steps, number)}\n"
            for number in inputs
            for call, steps in self.calls.items()
        )


def input_of(numbers: Sequence[int]) -> str:
    return "".join(f"{number}\n" for number in numbers)
