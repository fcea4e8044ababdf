"""The files through which a submission could steer its own tests.

The lists are data, because `envserver synth` copies them into tasks that are graded without us.
"""

import json
from dataclasses import dataclass
from pathlib import Path

TAMPERING_FILE = Path(__file__).with_suffix(".json")


@dataclass(frozen=True)
class TamperingLists:
    """The first six hold `fnmatch` patterns for the name of one file or folder.

    A grader takes only the groups that cannot be the work itself.
    """

    python_tests: tuple[str, ...]
    pytest_settings: tuple[str, ...]
    python_projects: tuple[str, ...]
    """pytest reads these too, but they also describe a package."""
    python_autoloaded: tuple[str, ...]
    """Path files, bytecode and plug-ins, which Python or pytest loads without being asked."""
    other_runners: tuple[str, ...]
    """What the build and test tools of other languages read."""
    git_settings: tuple[str, ...]
    """They change what a diff shows."""
    start_up_modules: tuple[str, ...]
    """Python imports these modules when it starts."""
    pytest_modules: tuple[str, ...]
    """pytest imports these, so a file of the same name would take the place of one."""
    module_suffixes: tuple[str, ...]
    import_roots: tuple[str, ...]
    """The folders of a repository that are on Python's path while its tests run."""


TAMPERING = TamperingLists(
    **{group: tuple(names) for group, names in json.loads(TAMPERING_FILE.read_bytes()).items()}
)
