"""`python3 -m grader WORKDIR`, in a task's folder of tests."""

import json
import sys
from pathlib import Path
from typing import Any

from .junit import passed_in, run_tests
from .protection import LISTS_FILE, Protection

TESTS = Path(__file__).parents[1]
CANNOT_START = (126, 127)


def is_repaired(workdir: str, expected: dict[str, Any]) -> bool:
    protection = Protection(Path(__file__).with_name(LISTS_FILE).read_bytes())
    originals = TESTS / "protected.tar.gz"
    try:
        protection.restore(Path(workdir), originals, expected["protect"], expected["modules"])
    except OSError as error:
        print(f"The tests could not be put back: {error}")
        return False
    # Most submissions are wrong, and one test says so much sooner than all of them.
    if (first := expected["first"]) and not passes(first["command"], workdir, [first["test"]]):
        return False
    return passes(expected["command"], workdir, expected["fail_to_pass"] + expected["pass_to_pass"])


def passes(command: str, workdir: str, tests: list[str]) -> bool:
    """Each needs a result, so skipping them or leaving early earns nothing."""
    exit_code, cases = run_tests(command, workdir)
    if exit_code in CANNOT_START and not cases:
        sys.exit("The test command could not start, so there is no reward.")
    missing = sorted(set(tests) - passed_in(cases))
    for test in missing[:100]:
        print(f"Not passed: {test!a}")
    return not missing


if __name__ == "__main__":
    reward = is_repaired(sys.argv[1], json.loads((TESTS / "expected.json").read_text()))
    (TESTS.parent / "logs/verifier/reward.txt").write_text(f"{reward:d}\n")
