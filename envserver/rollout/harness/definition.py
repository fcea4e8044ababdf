"""A harness is a small TOML file."""

import hashlib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from envserver.environment.paths import may_escape
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems

SHIPPED = Path(__file__).with_name("shipped")
ANY_COMMAND, RANDOM = "command", "random"
# Fixed, so that a run with `random` needs the same layers and draws alike in every release.
DRAWN_BY_RANDOM = ("mini-swe-agent", "pi")
PROMPT_FILE = "prompt.txt"


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(check)


def _below_home(path: str) -> str:
    if may_escape(path):
        raise ValueError("expected a relative path without `..`, such as .config/agent.json")
    if path == PROMPT_FILE:
        raise ValueError("the task's prompt is written there")
    return path


Text = Annotated[str, _matching(r"[^\x00]*", "text without a NUL character")]
Command = Annotated[Text, _matching(r"(?s)\s*\S.*", "a command")]
Package = Annotated[Text, _matching(r"[\w@].*", "a package's name, and perhaps its version")]
Variable = Annotated[str, _matching(r"[A-Za-z_]\w*", "a variable's name, such as MY_AGENT_HOME")]
FilePath = Annotated[Text, AfterValidator(_below_home)]


class HarnessError(EnvserverError):
    """No episode can be played with this harness."""


class Harness(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1]
    name: str
    command: Command
    pip: tuple[Package, ...] = ()
    npm: tuple[Package, ...] = ()
    needs: Text = ""
    """A command that prints what the sandbox lacks, if anything."""
    variables: dict[Variable, Text] = {}
    files: dict[FilePath, str] = {}
    revision: str | None = Field(default=None, exclude=True)
    """In place of a hash of the rest, so that an edit that changes no episode restarts no run."""

    @property
    def digest(self) -> str:
        return self.revision or hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


def load_harnesses(names: Sequence[str], command: str | None = None) -> list[Harness]:
    """Each is a shipped one's name, `random`, or a file."""
    shipped = sorted(path.stem for path in SHIPPED.iterdir())
    names = [each for name in names for each in (DRAWN_BY_RANDOM if name == RANDOM else [name])]
    if not names or (ANY_COMMAND in names) != bool(command):
        raise HarnessError("Give --harness NAME, or --harness command with --command.")
    harnesses = []
    for name in dict.fromkeys(names):
        if name not in shipped and not name.lower().endswith(".toml"):
            choices = ", ".join([*shipped, RANDOM])
            raise HarnessError(f"There is no harness {name!r}. Give {choices} or a .toml file.")
        path = SHIPPED / f"{name}.toml" if name in shipped else Path(name).expanduser()
        harnesses.append(_read(path, {"command": command} if name == ANY_COMMAND else {}))
    return harnesses


def _read(path: Path, changes: dict[str, str | None]) -> Harness:
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        return Harness.model_validate({"name": path.stem, **fields, **changes})
    except OSError as error:
        raise HarnessError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise HarnessError(f"{path}: {describe_problems(error.errors())}.") from error
    except ValueError as error:
        raise HarnessError(f"{path} is not TOML in UTF-8: {error}.") from error
