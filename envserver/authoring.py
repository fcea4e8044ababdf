"""Gathers the public names that `envserver` hands out."""

from envserver.environment.agent import Agent
from envserver.environment.base import Environment, SharedSandbox
from envserver.environment.errors import GradingError, SetupError, ToolError
from envserver.environment.route import Route, RouteSandboxes
from envserver.environment.score import Score
from envserver.environment.task import Task, TaskQuery
from envserver.environment.tools import tool
from envserver.sandbox import CompletedCommand, Process, Sandbox, SandboxBrokenError, SandboxLimits
from envserver.sandbox.building.recipes import ImageRecipe
from envserver.sandbox.calls import Call, PythonProgram
from envserver.tasks.formats import TaskFormat
from envserver.tasks.source import Row, TaskFileError, TaskSource
from envserver_protocol.curriculum import Curriculum
from envserver_protocol.errors import EnvserverError
from envserver_protocol.results import CommandResult, Image, ToolResult

__all__ = [
    "Agent",
    "Call",
    "CommandResult",
    "CompletedCommand",
    "Curriculum",
    "Environment",
    "EnvserverError",
    "GradingError",
    "Image",
    "ImageRecipe",
    "Process",
    "PythonProgram",
    "Route",
    "RouteSandboxes",
    "Row",
    "Sandbox",
    "SandboxBrokenError",
    "SandboxLimits",
    "Score",
    "SetupError",
    "SharedSandbox",
    "Task",
    "TaskFileError",
    "TaskFormat",
    "TaskQuery",
    "TaskSource",
    "ToolError",
    "ToolResult",
    "tool",
]
