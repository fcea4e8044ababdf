"""Clients for envserver, and for any other OpenEnv server.

`envserver_client.gym` and `envserver_client.trl` adapt them. Other submodules are internal.
"""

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
from envserver_client.mlops import AsyncMlopsEnv, MlopsEnv
from envserver_client.office import AsyncOfficeEnv, OfficeEnv
from envserver_client.research import AsyncResearchEnv, ResearchEnv
from envserver_client.results import StepResult, ToolStep

__all__ = [
    "AccessDeniedError",
    "AsyncBrowserEnv",
    "AsyncCodingEnv",
    "AsyncEnv",
    "AsyncMlopsEnv",
    "AsyncOfficeEnv",
    "AsyncResearchEnv",
    "BrowserEnv",
    "CapacityError",
    "ClientError",
    "CodingEnv",
    "Env",
    "EpisodeLostError",
    "MlopsEnv",
    "OfficeEnv",
    "RequestError",
    "ResearchEnv",
    "StepResult",
    "ToolCallError",
    "ToolStep",
    "UnreachableError",
]
