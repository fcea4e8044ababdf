"""Writes a typed client for each environment in `envs/`. Run it with `make clients`."""

import inspect
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.environment.tools import Tool
from envserver_client.schemas import argument_descriptions, python_type, signature_of
from envserver_protocol.results import ToolResult

PROJECT = Path(__file__).parents[1]
HEADER = '''"""The typed clients of `{name}`. `make clients` writes this file from its tools."""

from typing import Any, Literal

from envserver_client.env import AsyncClient, BlockingClient
from envserver_client.results import Fields, ResetObservation, ToolStep
'''


def typed_clients() -> dict[Path, str]:
    """The source that each file should hold."""
    names = sorted(manifest.parent.name for manifest in PROJECT.glob("envs/*/openenv.yaml"))
    paths = {name: PROJECT / "client" / "envserver_client" / f"{name}.py" for name in names}
    return {path: _tidied(_module(load_environment(name)), path) for name, path in paths.items()}


def _module(loaded: LoadedEnvironment) -> str:
    result_types = dict.fromkeys(tool.result_type for tool in loaded.tools.values())
    parts = [HEADER.format(name=loaded.name), *map(_result_class, result_types)]
    parts += [_client_class(loaded, is_async=False), _client_class(loaded, is_async=True)]
    return "\n\n".join(parts)


def _result_class(result_type: type[ToolResult]) -> str:
    schema = result_type.model_json_schema(mode="serialization")
    fields = [
        f"    {name}: {_plain(inspect.formatannotation(python_type(field, schema)))}"
        for name, field in schema["properties"].items()
        if name != "images"  # absent when there are none, so the step offers them
    ]
    return "\n".join([f"class {result_type.__name__}(Fields):", *fields])


def _client_class(loaded: LoadedEnvironment, *, is_async: bool) -> str:
    prefix, base = ("Async", "AsyncClient") if is_async else ("", "BlockingClient")
    members = [_docstring(_wrapped(loaded.description, 90)), f"_environment = {loaded.name!r}"]
    members += [_method(tool, is_async=is_async) for tool in loaded.tools.values()]
    body = textwrap.indent("\n\n".join(members), "    ")
    return f"class {prefix}{loaded.name.title()}Env({base}[ResetObservation]):\n{body}"


def _method(tool: Tool, *, is_async: bool) -> str:
    name, schema = tool.description.name, tool.description.input_schema
    described = argument_descriptions(schema)
    paragraphs = [_wrapped(paragraph, 86) for paragraph in tool.description.description.split("\n")]
    if described:
        lines = (_wrapped(f"{n}: {text}", 90, "    ", "        ") for n, text in described.items())
        paragraphs.append("\n".join(["Args:", *lines]))

    arguments = "".join(f", {argument}={argument}" for argument in described)
    call = f"return {'await ' * is_async}self.call({name!r}{arguments})"
    body = textwrap.indent(_docstring("\n\n".join(paragraphs)) + "\n" + call, "    ")
    signature = f"{_plain(str(signature_of(schema)))} -> ToolStep[{tool.result_type.__name__}]"
    return f"{'async ' * is_async}def {name}{signature}:\n{body}"


def _wrapped(text: str, width: int, first_indent: str = "", later_indent: str = "") -> str:
    return textwrap.fill(text, width, initial_indent=first_indent, subsequent_indent=later_indent)


def _docstring(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'"""{escaped}\n"""' if "\n" in text else f'"""{escaped}"""'


def _plain(annotations: str) -> str:
    annotations = re.sub(r"\btyping\.", "", annotations)
    return re.sub(r"Optional\[(Literal\[.*?\])\]", r"\1 | None", annotations)


def _tidied(source: str, path: Path) -> str:
    for command in (["check", "--fix-only", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(path)]
        source = subprocess.check_output(ruff, input=source, text=True, cwd=PROJECT)
    return source


if __name__ == "__main__":
    for path, source in typed_clients().items():
        path.write_text(source)
