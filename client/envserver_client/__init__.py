"""Clients for envserver, and for any other OpenEnv server. They work without the server installed.

`Env` and `AsyncEnv` play any environment, and `CodingEnv` and its like add typed tools.
The submodules named for Gymnasium and for trainers adapt them. The others are internal.
"""

from typing import TYPE_CHECKING

from envserver_client.browser import AsyncBrowserEnv, BrowserEnv
from envserver_client.coding import AsyncCodingEnv, CodingEnv
from envserver_client.env import AsyncEnv, Env
from envserver_client.errors import (
    AccessDeniedError,
    CapacityError,
    ClientError,
    EpisodeLostError,
    RequestError,
    ToolCallError,
    UnreachableError,
)
from envserver_client.math import AsyncMathEnv, MathEnv
from envserver_client.mlops import AsyncMlopsEnv, MlopsEnv
from envserver_client.office import AsyncOfficeEnv, OfficeEnv
from envserver_client.reasoning import AsyncReasoningEnv, ReasoningEnv
from envserver_client.research import AsyncResearchEnv, ResearchEnv
from envserver_client.results import StepResult, ToolStep

if TYPE_CHECKING:
    from envserver_protocol.curriculum import Curriculum
else:
    # On first use, since pydantic takes longer to import than all the rest.
    def __getattr__(name):
        if name != "Curriculum":
            raise AttributeError(f"module 'envserver_client' has no attribute {name!r}")
        from envserver_protocol.curriculum import Curriculum

        return Curriculum


__all__ = [
    "AccessDeniedError",
    "AsyncBrowserEnv",
    "AsyncCodingEnv",
    "AsyncEnv",
    "AsyncMathEnv",
    "AsyncMlopsEnv",
    "AsyncOfficeEnv",
    "AsyncReasoningEnv",
    "AsyncResearchEnv",
    "BrowserEnv",
    "CapacityError",
    "ClientError",
    "CodingEnv",
    "Curriculum",
    "Env",
    "EpisodeLostError",
    "MathEnv",
    "MlopsEnv",
    "OfficeEnv",
    "ReasoningEnv",
    "RequestError",
    "ResearchEnv",
    "StepResult",
    "ToolCallError",
    "ToolStep",
    "UnreachableError",
]
