"""Makes a tool take its calls under the names that a model was shown."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, create_model

from envserver.environment.tools import ARGUMENT, Tool
from envserver_protocol.replies import ShownTool

_QUOTED_NAME = re.compile(r"`(\w+)`")


def shown_as(tool: Tool, shown: ShownTool) -> Tool:
    arguments_type = _with_aliases(tool.arguments_type, tuple(sorted(shown.arguments.items())))
    return dataclasses.replace(tool, description=shown.description, arguments_type=arguments_type)


def reworded(text: str, names: Mapping[str, str]) -> str:
    return _QUOTED_NAME.sub(lambda quoted: f"`{names.get(quoted[1], quoted[1])}`", text)


def with_note_on_names(prompt: str, shown: Iterable[ShownTool]) -> str:
    """The prompt itself is left alone, since a name in it may also be that of a function."""
    quoted = set(_QUOTED_NAME.findall(prompt))
    notes = [
        f"The tool `{each.tool}` is called `{each.description.name}` here."
        for each in shown
        if each.tool in quoted and each.tool != each.description.name
    ]
    return f"{prompt}\n\n{' '.join(notes)}" if notes else prompt


@functools.lru_cache(1024)
def _with_aliases(base: type[BaseModel], aliases: tuple[tuple[str, str], ...]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, alias in aliases:
        field = base.model_fields[ARGUMENT + name]
        annotation = Annotated[field.rebuild_annotation(), Field(alias=alias)]  # type: ignore[valid-type]
        fields[ARGUMENT + name] = (annotation, ... if field.is_required() else field.default)
    return create_model("Arguments", __base__=base, **fields)
