"""Turns observations and docstrings into what a model reads."""

import inspect
import json
import re
from typing import Any

ACT = "act"
LONGEST_DESCRIPTION = 4000
# These are written for programmers.
_SECTIONS = r"arguments|args|attributes|examples?|information|references?|usage|vector|version"
_MARKDOWN_SECTION = re.compile(rf"(?ims)^ *## *({_SECTIONS}).*?(?=^ *## |\Z)")
_INDENTED_SECTION = re.compile(rf"(?im)^({_SECTIONS})[^\n]*:\n([ \t][^\n]*\n?|\n)*")


def description_of(kind: type) -> str:
    text = inspect.cleandoc(vars(kind).get("__doc__") or "")
    text = _INDENTED_SECTION.sub("", _MARKDOWN_SECTION.sub("", text))
    return text.strip()[:LONGEST_DESCRIPTION]


def text_of(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_plain)
    )


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "value", str(value))
