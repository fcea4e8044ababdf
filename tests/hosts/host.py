"""What every kind of host gives to a test."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[2]
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# What all hosts need of this machine, beside its system folders.
NEEDED = tuple(dict.fromkeys([PROJECT, Path(sys.prefix), Path(sys.base_prefix)]))


@dataclass(frozen=True)
class Host:
    prefix: list
    """Runs the words that follow it on the host."""
    home: Path
    """As commands see it. What they write there may be gone when they end."""
    python: str = sys.executable

    def command(self, *words, **variables):
        """`python`, `pytest` and `envserver` are the host's. It has none of our own settings."""
        first, *rest = map(str, words)
        program = {
            "python": [self.python],
            "pytest": [self.python, "-m", "pytest", "-p", "no:cacheprovider"],
            "envserver": [self.python, "-P", "-m", "envserver"],
        }.get(first, [first])
        variables = {
            **{name: value for name, value in os.environ.items() if _is_passed_on(name)},
            "HOME": self.home,
            "PATH": f"{Path(self.python).parent}:{SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "PYTEST_DEBUG_TEMPROOT": self.home,  # so that tests' data lies where a user's would
            **variables,
        }
        settings = [f"{name}={value}" for name, value in variables.items()]
        return [*map(str, self.prefix), "env", "--ignore-environment", *settings, *program, *rest]

    def run(self, *words, **variables):
        command = self.command(*words, **variables)
        return subprocess.run(
            command, cwd=PROJECT, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )


def _is_passed_on(name):
    return name in ("CI", "TERM", "SSL_CERT_FILE") or name.startswith("PIP_")


def under_filter(name):
    return [sys.executable, "-IS", Path(__file__).with_name("filters.py"), name]
