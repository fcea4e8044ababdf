"""A Space's card and its client package, both made from the environment."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import jinja2
import yaml

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.tools import SUBMIT
from envserver_client.schemas import signature_of
from envserver_protocol.addresses import MANIFEST

SHORT_DESCRIPTION = 60  # the Hub refuses a longer one
_MARKUP = re.compile(r"([\\`*_\[\]<>|#&!~])")


def _as_text(text: str) -> str:
    """For one line or cell of Markdown."""
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("envserver_hub"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters |= {"text": _as_text, "repr": repr, "signature": signature_of}


def render(name: str, **values: object) -> str:
    return _templates.get_template(f"{name}.jinja").render(values)


def task_counts(loaded: LoadedEnvironment) -> dict[str, int]:
    return {split: len(loaded.catalog.tasks(split)) for split in loaded.catalog.splits}


def write_card(
    loaded: LoadedEnvironment,
    space: Path,
    repository: str,
    system_packages: Sequence[str],
    *,
    public: bool,
) -> None:
    summary = loaded.description
    if len(summary) > SHORT_DESCRIPTION:
        summary = summary[: SHORT_DESCRIPTION - 1].rsplit(" ", 1)[0] + "…"
    settings = {
        "title": loaded.name,
        "short_description": summary,
        "emoji": "🧪",
        "colorFrom": "indigo",
        "colorTo": "green",
        "sdk": "docker",
        "app_port": 8000,
        "base_path": "/web",
        "pinned": False,
        "tags": ["openenv", "reinforcement-learning"],
    }
    card = render(
        "README.md",
        settings=yaml.safe_dump(settings, sort_keys=False, allow_unicode=True),
        loaded=loaded,
        counts=task_counts(loaded),
        tasks=len(loaded.catalog.across_splits()),
        reward=loaded.definition.verify.__doc__,
        can_submit=SUBMIT in loaded.tools,
        public=public,
        system_packages=system_packages,
        **_names(loaded, repository),
    )
    (space / "README.md").write_text(card, encoding="utf-8")


def write_client(
    loaded: LoadedEnvironment,
    space: Path,
    repository: str,
    arguments: Sequence[str],
    requirements: Sequence[str],
) -> None:
    """It can also start the server, with those arguments of `serve` and those packages."""
    names = _names(loaded, repository)
    carried = [line for line in requirements if line.startswith("./")]
    is_compiled = any(not wheel.stem.endswith("-any") for wheel in space.rglob("*.whl"))
    server = {
        "arguments": arguments,
        "by_name": [line for line in requirements if line not in carried],
        "wheels": {Path(line).name.partition("-")[0]: line for line in carried},
        "pythons": "=={}.{}.*".format(*sys.version_info) if is_compiled else ">=3.11",
    }
    (app := space / "local/server/app.py").parent.mkdir(parents=True)
    (app.parent / "__init__.py").touch()
    package = space / "client" / names["module"]
    package.mkdir(parents=True)
    tools = [
        tool
        for tool in loaded.tool_descriptions
        # The others would hide a method of `EnvClient`. `call` reaches them.
        if tool.name not in ("call", "connect", "disconnect", "new_session", "sync", "base_url")
    ]
    for file in (space / "pyproject.toml", package / "__init__.py", package / "client.py", app):
        text = render(file.name, loaded=loaded, tools=tools, **names, **server)
        file.write_text(text, encoding="utf-8")
    (package / MANIFEST).write_bytes((space / MANIFEST).read_bytes())


def _names(loaded: LoadedEnvironment, repository: str) -> dict[str, str]:
    """Those that OpenEnv's `AutoEnv` looks for."""
    module = loaded.name.lower().replace("-", "_").removesuffix("_env") + "_env"
    stem = "".join(word.capitalize() for word in module.replace("_env", "").split("_"))
    host = re.sub("[^a-z0-9]+", "-", repository.lower())
    return {"module": module, "stem": stem, "repository": repository, "host": host}
