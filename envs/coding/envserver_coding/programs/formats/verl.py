"""verl's layout, for its rows of code. The tests are in `reward_model.ground_truth`."""

import json
import re
from typing import Any

from envserver import Row, TaskFormat
from envserver_coding.programs.formats.calls import checked_task
from envserver_coding.programs.formats.deepcoder import time_limit_s
from envserver_coding.programs.formats.either import task_of
from envserver_coding.programs.formats.published import Published
from envserver_coding.rows import optional_text

FIELD = "reward_model"
_TESTS = re.compile(
    r'"(?:inputs?|outputs?|functional|test_code|import_prefix|assert_case|fn_name)":'
)


def is_code(row: Row) -> bool:
    if (optional_text(row, "ability") or "").strip().lower() in ("code", "coding"):
        return True
    truth = _ground_truth(row)
    return bool(_TESTS.search(truth if isinstance(truth, str) else json.dumps(truth), 0, 200))


def parse(row: Row) -> object:
    tests = _ground_truth(row)
    try:
        tests = json.loads(tests) if isinstance(tests, str) else tests
    except ValueError as error:
        raise row.error(FIELD, f"its ground_truth is not JSON: {error}") from error
    reference = _extra_info(row).get("reference")
    given = Published(
        statement=_statement(row),
        statement_field="prompt",
        tests=tests,
        tests_field=FIELD,
        time_limit_s=time_limit_s(tests),
        solutions=[reference] if isinstance(reference, str) else [],
    )
    # The first two are Skywork-OR1's.
    match tests:
        case {"test_code": str(code), "entry_point": str(function), "import_prefix": str(setup)}:
            return checked_task(row, given, f"{code}\ncheck({function})\n", setup)
        case {"assert_case": list(asserts)}:
            return {"prompt": given.statement, "tests": asserts}
        case {"inputs": _} | {"input": _} | {"functional": _} | list():
            return task_of(row, given)
    raise row.error(FIELD, f"its ground_truth holds no cases in a known shape: {tests!r:.60}")


def identify(row: Row) -> dict[str, object]:
    extra = _extra_info(row)
    if extra.get("split") == "dummy":  # some sets give every row the same placeholders
        return {}
    index, source = extra.get("index"), row.text("data_source").strip()
    # Each source counts from 0.
    return {"id": None if index is None else f"{source}/{index}", "split": extra.get("split")}


def _ground_truth(row: Row) -> object:
    match row.nested(FIELD):
        case {"ground_truth": truth}:
            return truth
    raise row.error(FIELD, "has no ground_truth")


def _statement(row: Row) -> str:
    """All of the messages, since a task has one prompt."""
    messages = row.nested("prompt")
    texts = []
    for message in messages if isinstance(messages, list) else [{"content": messages}]:
        match message:
            case {"content": str(text)}:
                texts.append(text.strip())
            case _:
                raise row.error("prompt", f"expected a chat message, found {message!r:.60}")
    return row.restated({"prompt": "\n\n".join(texts)}, FORMAT.name, keep_unread=False).text(
        "prompt"
    )


def _extra_info(row: Row) -> dict[str, Any]:
    extra = row.nested("extra_info") if "extra_info" in row else None
    return extra if isinstance(extra, dict) else {}


FORMAT = TaskFormat(
    "verl's layout for code", ("prompt", "data_source", FIELD), parse, is_code, identify
)
