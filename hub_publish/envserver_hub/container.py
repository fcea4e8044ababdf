"""Builds a Space on the user's Docker engine, and runs commands in it as the Hub will."""

import contextlib
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from envserver.sandbox.engine import connect_engine, engine_errors
from envserver.sandbox.errors import SandboxError
from envserver_hub.errors import PushError
from envserver_hub.hub import LOG_LINES

if TYPE_CHECKING:
    from docker import APIClient

# The image stays, so that the next push finds its layers.
TAG = "envserver-space"
COLOURS = re.compile(r"\x1b\[\d+m")  # the engine makes a step's errors red
WITHOUT_DOCKER = "To check it without Docker, give --backend process."


@dataclass(frozen=True)
class SpaceImage:
    engine: "APIClient"
    id: str

    def run(
        self, command: Sequence[str], variables: Mapping[str, str]
    ) -> subprocess.CompletedProcess[str]:
        """In a container with the default settings. Both streams are in `stdout`."""
        engine = self.engine
        with engine_errors("The Space's image did not run"):
            container = engine.create_container(
                self.id, list(command), environment=dict(variables), healthcheck={"test": ["NONE"]}
            )["Id"]
            try:
                engine.start(container)
                code = engine.wait(container, timeout=None)["StatusCode"]
                said = engine.logs(container).decode(errors="replace")
            finally:
                engine.remove_container(container, force=True, v=True)
        return subprocess.CompletedProcess(command, code, said)


@contextlib.contextmanager
def built_here(space: Path, report: Callable[[str], None]) -> Iterator[SpaceImage | None]:
    """Gives None if no engine answers that is like the Hub's. Raises EnvserverError."""
    try:
        engine = connect_engine()
    except SandboxError:
        yield None
        return
    with engine:
        with engine_errors("Docker did not build the Space"):
            described = engine.version()
            is_alike = (described["Os"], described["Arch"]) == ("linux", "amd64")
            image = _build(engine, space, report) if is_alike else None
        yield image


def _build(engine: "APIClient", space: Path, report: Callable[[str], None]) -> SpaceImage:
    report("Building the Space with Docker, which takes minutes the first time.")
    log, image = "", ""
    for event in engine.build(str(space), tag=TAG, forcerm=True, rm=True, decode=True):
        log += event.get("stream", "") + event.get("error", "")
        image = event.get("aux", {}).get("ID", image)
        if "error" in event:
            for line in COLOURS.sub("", log).splitlines()[-LOG_LINES:]:
                report(f"  {line}")
            raise PushError(f"The Space does not build, so nothing was published. {WITHOUT_DOCKER}")
    return SpaceImage(engine, image)
