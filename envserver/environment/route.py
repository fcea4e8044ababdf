"""An HTTP route of an environment's own, for another tool's clients."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel

from envserver.environment.task import Task
from envserver.sandbox import Sandbox
from envserver.sandbox.calls import Call, PythonProgram


class RouteSandboxes(Protocol):
    """Each has the image, packages and limits of a task, and waits its turn as a verifier does."""

    def fresh_sandbox(self, like: Task) -> AbstractAsyncContextManager[Sandbox]: ...

    def fresh_call(
        self, like: Task, program: PythonProgram
    ) -> AbstractAsyncContextManager[Call]: ...


@dataclass(frozen=True)
class Route:
    """It takes a POST with a `request` in JSON. It starts no episode, and is not journalled."""

    request: type[BaseModel]
    answer: Callable[[Any, RouteSandboxes], Awaitable[BaseModel]]
    """After a fault of the host, it is called again, up to twice."""
    fault_status: int = 500
    """For any error that `answer` ends with, unless a slow reply has begun with 200."""
    fault_fields: Mapping[str, object] = field(default_factory=dict)
    """What the JSON of such an error has beside its `message`."""
