"""Reads the rows of SWE-bench, and of the sets in its layout, such as SWE-Gym and SWE-rebench."""

import re
from pathlib import Path
from typing import Any

from envserver import Row, TaskFormat
from envserver.toolkit import backstop_s
from envserver_coding.archives import digest_of
from envserver_coding.repair.diffs import paths_in
from envserver_coding.repair.images import SWE_BENCH, image_of, named_image
from envserver_coding.repair.sources import SourceError, files_of_folder, is_git, resolve_commit
from envserver_coding.repair.task import DEFAULT_TIME_S, RepairTask, Runner
from envserver_coding.rows import common_fields, optional_text, written_id

HOW_TO_ANSWER = (
    "The repository is in your working directory. Change its source to resolve this. "
    "Hidden tests grade your patch; changes to tests and their settings are not kept."
)
# SWE-bench's images compile extensions and run large test files.
OFFICIAL_LIMITS = {"memory_mb": 4096, "disk_mb": 10240, "command_s": 300}
# After the repository's name come a commit and the way in which the bug was made.
_SWE_SMITH_ID = re.compile(r"\.[0-9a-f]{8}\.[a-z]")
_UNITTEST_ID = re.compile(r"\w+ \([\w.]+\)|\w+(\.\w+){2,}")


def parse_repair(row: Row) -> RepairTask:
    _require_supported(row)
    row.ignore("install_config", "meta")  # SWE-rebench's image is installed, and its tests listed
    if SWE_BENCH.has(row):
        row.ignore("eval_script")  # it only runs the tests that the row lists
    failing = row.texts("FAIL_TO_PASS")
    passing = row.texts("PASS_TO_PASS") if "PASS_TO_PASS" in row else []
    if not failing:
        raise row.error("FAIL_TO_PASS", "names no test, so doing nothing would pass")
    test_patch, patch = optional_text(row, "test_patch") or "", optional_text(row, "patch")
    runner = _runner(row, failing + passing, test_patch)

    fields = common_fields(row)
    fields |= _repository(row)
    if runner == "pytest" and not fields["image"]:
        has_pytest = any(re.match(r"pytest(?![\w-])", each) for each in fields["packages"])
        fields["packages"] = [*fields["packages"], *(() if has_pytest else ("pytest",))]
    # A patch that breaks the run is followed by a run with the task's own.
    grading_s = 3600 + 2 * backstop_s(fields.get("time_limit_s", DEFAULT_TIME_S))
    fields["limits"] = fields.get("limits", {}) | {"grading_s": grading_s}
    return RepairTask(
        prompt=f"{_statement(row)}\n\n{HOW_TO_ANSWER}",
        patch=patch,
        reference_reward=1.0 if patch else None,
        test_patch=test_patch,
        fail_to_pass=failing,
        pass_to_pass=passing,
        runner=runner,
        **fields,
    )


def _require_supported(row: Row) -> None:
    names = f"{optional_text(row, 'repo')} {named_image(row)}"
    if "swesmith" in names or ("__" in (name := written_id(row)) and _SWE_SMITH_ID.search(name)):
        raise row.error("patch", "makes the bug in a SWE-smith row, and those are not supported")
    if (language := optional_text(row, "language")) and "python" not in language.lower():
        raise row.error("language", f"only Python's tests are supported; found {language!r:.60}")


def _statement(row: Row) -> str:
    statement = row.text("problem_statement").strip()
    # SWE-rebench's tests may call names that the report does not give.
    if "interface" in row and "install_config" in row:
        return (
            f"{statement}\n\nThe interface that the tests use:\n\n{row.text('interface').strip()}"
        )
    return statement


def _runner(row: Row, tests: list[str], test_patch: str) -> Runner:
    if any(re.match(r"\S+\.(py|rst|txt|md)::", test) for test in tests):
        return "pytest"
    is_python = any(path.endswith(".py") for path in paths_in(test_patch))
    if (is_python or not test_patch) and any(map(_UNITTEST_ID.fullmatch, tests)):
        return "unittest"
    if is_python:
        # Django's tests may be named by their docstrings alone.
        return "functions" if all(map(str.isidentifier, tests)) else "unittest"
    if any(" (" in test and _UNITTEST_ID.fullmatch(test) for test in tests):
        return "unittest"
    raise row.error(
        "FAIL_TO_PASS",
        f"only Python's tests are supported, named as in pytest (path.py::name) or unittest "
        f"(module.Class.name); found {tests[0]!r:.60}",
    )


def _repository(row: Row) -> dict[str, Any]:
    name, commit = (optional_text(row, field) for field in ("repo", "base_commit"))
    commit = commit and commit.strip()
    if commit and not re.fullmatch(r"\w[\w./^~-]*", commit):
        raise row.error("base_commit", f"expected a commit, found {commit!r:.60}")
    if name and (folder := _local_folder(row, name.strip())):
        try:
            return _local(row, folder, commit)
        except SourceError as error:
            raise row.error("repo", str(error)) from error
    if (recipe := image_of(row)) is None:
        raise row.error(
            "repo",
            f"{name or ''!r:.80} is no folder, and the row has no `image` and is not one of "
            "SWE-bench's or SWE-Gym's. Name an image that has the repository in `image`, or with "
            "--map image=COLUMN; or give the path of a clone as `repo`",
        )
    return {"image": recipe, "commit": commit, "limits": OFFICIAL_LIMITS}


def _local_folder(row: Row, name: str) -> Path | None:
    try:
        return folder.resolve() if (folder := row.folder / name).is_dir() else None
    except (OSError, ValueError):
        return None


def _local(row: Row, folder: Path, commit: str | None) -> dict[str, Any]:
    if is_git(folder):
        return {"repository": folder, "commit": resolve_commit(folder, commit or "HEAD")}
    # Or a row could have any folder of the host copied into its sandbox, or the rows themselves.
    if row.folder.resolve() not in folder.parents:
        raise SourceError(f"{folder} is neither a git repository nor a folder beside the task file")
    return {"repository": folder, "content": digest_of(files_of_folder(folder))}


FORMAT = TaskFormat("SWE-bench", ("problem_statement", "FAIL_TO_PASS"), parse_repair)
