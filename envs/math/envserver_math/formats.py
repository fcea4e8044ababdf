"""Reads GSM8K, MATH, verl's layout, and plain rows of a prompt and an answer."""

import contextlib
import json
import re
from typing import Any

from envserver import Row, TaskFileError, TaskFormat
from envserver_math.reading import boxes_in
from envserver_math.task import HOW_TO_ANSWER, MathTask

# The answer to such a row depends on more than its question.
_OTHER_KIND = re.compile(r"paragraphs|context|choices|options|(?:.*_)?tests?(?:_.*)?|input_output")
_TESTS = re.compile(r'\s*(?:\[\s*)?\{\s*"')


def _task(row: Row, prompt: str, answer: str, field: str) -> MathTask:
    if not answer.strip():
        raise row.error(field, "has no final answer")
    return MathTask(
        id=row.id, prompt=prompt, answer=answer.strip(), split=row.split, level=_level_of(row)
    )


def _asking(row: Row, field: str) -> str:
    question = row.text(field).strip()
    return question if "\\boxed" in question else f"{question}\n\n{HOW_TO_ANSWER}"


def _final(answer: str) -> str:
    """The end of a worked solution, or else all of it."""
    if "####" in answer:
        return answer.rpartition("####")[2]
    return boxes[-1].text if (boxes := boxes_in(answer)) else answer


def _level_of(row: Row) -> int | None:
    """MATH has "Level 3", and for a few problems "Level ?"."""
    for field in ("level", "difficulty"):
        if field in row:
            level = re.fullmatch(r"(?:Level )?([1-9]\d?)(?:\.\d+)?", row.text(field).strip())
            return int(level[1]) if level else None
    return None


def _identify(row: Row) -> dict[str, object]:
    return {"id": row.text("unique_id") if "unique_id" in row else None, "level": _level_of(row)}


def _stands_alone(row: Row) -> bool:
    return not any(map(_OTHER_KIND.fullmatch, row.fields))


def _with_answer(name: str, field: str) -> TaskFormat:
    def parse(row: Row) -> MathTask:
        prompt = _prompt_of(row) if field == "prompt" else _asking(row, field)
        return _task(row, prompt, _final(row.text("answer")), "answer")

    return TaskFormat(name, (field, "answer"), parse, _stands_alone, _identify)


def _has_boxed_solution(row: Row) -> bool:
    return _stands_alone(row) and bool(boxes_in(row.text("solution")))


def _parse_solution(row: Row) -> MathTask:
    return _task(row, _asking(row, "problem"), boxes_in(row.text("solution"))[-1].text, "solution")


def _prompt_of(row: Row) -> str:
    """As it is written. Chat messages are joined, since a task has one prompt."""
    with contextlib.suppress(TaskFileError):
        if not re.match(r"\s*\[\s*\{", text := row.text("prompt")):
            return text
    messages, texts = row.nested("prompt"), []
    for message in messages if isinstance(messages, list) else [messages]:
        match message:
            case {"content": str(text)}:
                texts.append(text.strip())
            case _:
                raise row.error("prompt", f"expected a chat message, found {message!r:.60}")
    return row.restated({"prompt": "\n\n".join(texts)}, VERL.name, keep_unread=False).text("prompt")


def _ground_truth(row: Row) -> object:
    """Skywork-OR1 has a JSON list of one text."""
    match row.nested("reward_model"):
        case {"ground_truth": truth}:
            if isinstance(truth, str) and truth.startswith('["'):
                with contextlib.suppress(ValueError):
                    truth = json.loads(truth)
            return truth[0] if isinstance(truth, list) and len(truth) == 1 else truth
    return None


def _is_maths(row: Row) -> bool:
    truth, ability = _ground_truth(row), row.text("ability") if "ability" in row else ""
    is_code = ability.strip().lower() in ("code", "coding") or _TESTS.match(str(truth))
    return isinstance(truth, str | int | float) and not is_code


def _parse_verl(row: Row) -> MathTask:
    return _task(row, _prompt_of(row), _final(str(_ground_truth(row))), "reward_model")


def _identify_verl(row: Row) -> dict[str, object]:
    extra: Any = row.nested("extra_info") if "extra_info" in row else None
    if not isinstance(extra, dict) or extra.get("split") == "dummy":  # a placeholder in every row
        return {}
    index, source = extra.get("index"), row.text("data_source").strip()
    return {"id": None if index is None else f"{source}/{index}", "split": extra.get("split")}


VERL = TaskFormat(
    "verl's layout for maths",
    ("prompt", "data_source", "reward_model"),
    _parse_verl,
    _is_maths,
    _identify_verl,
)
FORMATS = (
    VERL,
    _with_answer("A prompt and its answer", "prompt"),
    _with_answer("MATH-500", "problem"),
    TaskFormat("MATH", ("problem", "solution"), _parse_solution, _has_boxed_solution, _identify),
    _with_answer("GSM8K", "question"),
)
