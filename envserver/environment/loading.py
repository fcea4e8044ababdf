"""Finds environments by their entry points or in folders, and readies them to be played."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from envserver.environment.base import Environment, converses
from envserver.environment.catalog import Catalog
from envserver.environment.errors import DefinitionError
from envserver.environment.folders import import_class, mistakes_located, read_manifest
from envserver.environment.task import Task
from envserver.environment.tools import SUBMIT, Tool, tool_methods, tools_of
from envserver.environment.variety import vary
from envserver.tasks.choice import TaskChoice
from envserver_protocol.addresses import ENTRY_POINTS, is_folder, is_wrapped, wrapped_name
from envserver_protocol.replies import ShownTool, ToolDescription


class LoadedEnvironment:
    """An environment's class under a name, with its tools checked and its tasks read."""

    def __init__(
        self,
        name: str,
        definition: type[Environment[Any]],
        source: TaskChoice | None = None,
        folder: Path | None = None,
    ) -> None:
        _require_complete(definition, may_lack={"verify"} if definition.families else set())
        for family in definition.families.values():
            _require_complete(family, may_lack=set())
        self.name = name
        self.folder = folder
        self.definition = definition
        summary = inspect.cleandoc(definition.__doc__ or name).split("\n\n")[0]
        self.description = " ".join(summary.split())
        self.every_tool = tools_of(definition, *definition.families.values())
        listed = {each for names in definition.tool_sets for each in names}
        for unknown in listed - set(self.every_tool):
            raise DefinitionError(f"{_location_of(definition)}`tool_sets` has no tool {unknown!r}.")
        always = self.every_tool.keys() - listed
        self.tool_sets = [{*names, *always} for names in definition.tool_sets or [()]]
        self.tools = self._chosen(self.tool_sets[0])
        self.tool_descriptions = [tool.description for tool in self.tools.values()]
        self.choice = (source or TaskChoice()).through_list()
        if not definition.needs_proof:
            self.choice = replace(self.choice, trusted=True)
        tasks = self.choice.open(definition.task_sets)
        self.catalog = Catalog(definition, tasks, self.choice.only, folder)

    def class_for(self, task: Task) -> type[Environment[Any]]:
        """The one that sets up, grades and solves it."""
        families = self.definition.families
        found = next((families[kind] for kind in type(task).__mro__ if kind in families), None)
        if found is None and inspect.isabstract(self.definition):
            kind, name = type(task).__name__, self.definition.__name__
            raise DefinitionError(f"{name} has no `verify`, and none of its `families` is {kind}.")
        return found or self.definition

    def tools_for(self, task: Task) -> Mapping[str, Tool]:
        definition = self.class_for(task)
        for name in set(task.tools or ()) - set(self.every_tool):
            raise DefinitionError(f"The task {task.id!r} offers {name!r}, which is not a tool.")
        own = self.tools.keys() & tool_methods(definition).keys()
        tools = self._chosen(own if task.tools is None else task.tools)
        if converses(definition):
            tools.pop(SUBMIT, None)
        return tools

    def shown_in(self, variety: int, task: Task | None = None) -> list[ShownTool]:
        shown = vary(self.every_tool, self.tool_sets, variety)
        if task is None:
            return shown
        every = tool_methods(self.class_for(task)) if task.tools is None else ()
        offered = {*every, *self.tools_for(task)}
        return [each for each in shown if each.tool in offered]

    def descriptions_in(self, variety: int | None) -> list[ToolDescription]:
        if variety is None:
            return self.tool_descriptions
        return [each.description for each in self.shown_in(variety)]

    def _chosen(self, names: Collection[str]) -> dict[str, Tool]:
        return {name: tool for name, tool in self.every_tool.items() if name in (*names, SUBMIT)}

    @property
    def converses(self) -> bool:
        """Whether any of its tasks may be a conversation."""
        return any(map(converses, (self.definition, *self.definition.families.values())))

    @property
    def secrets(self) -> list[Path]:
        """The paths that hold its answers, which no sandbox may see."""
        package = sys.modules[self.definition.tasks.__module__.partition(".")[0]]
        code = getattr(package, "__path__", None) or [getattr(package, "__file__", None)]
        source = self.catalog.source.path if self.catalog.source else None
        return [Path(path) for path in (*code, source, self.folder) if path is not None]

    @property
    def base(self) -> Path:
        """What the local files among its packages are relative to."""
        return self.folder or Path(inspect.getfile(self.definition)).parent


def installed_environments() -> list[str]:
    """Those that need no extra come first, so that a server's root has one that runs anywhere."""
    points = sorted(entry_points(group=ENTRY_POINTS), key=lambda p: (bool(p.extras), p.name))
    return list(dict.fromkeys(point.name for point in points))


def name_of(environment: str) -> str:
    """Under which it is served. None of its code is run."""
    if is_wrapped(environment):
        return wrapped_name(environment)
    return (
        read_manifest(Path(environment).expanduser()).name
        if is_folder(environment)
        else environment
    )


def load_environment(name: str, source: TaskChoice | None = None) -> LoadedEnvironment:
    """By name or folder. Raises DefinitionError, or TaskFileError for a fault in `source`."""
    if is_folder(name):
        folder = Path(name).expanduser().resolve()
        manifest = read_manifest(folder)
        with mistakes_located(folder):
            definition = import_class(folder, manifest.envserver.class_path)
            return LoadedEnvironment(manifest.name, definition, source, folder)
    found = entry_points(group=ENTRY_POINTS)
    if name not in found.names:
        choices = ", ".join(installed_environments())
        raise DefinitionError(
            f"No environment is named {name!r}. Choose from: {choices}; or give a folder."
        )
    definition = found[name].load()
    if not (isinstance(definition, type) and issubclass(definition, Environment)):
        raise DefinitionError(f"{found[name].value} is not a subclass of envserver.Environment.")
    return LoadedEnvironment(name, definition, source)


def _require_complete(definition: type[Environment[Any]], may_lack: set[str]) -> None:
    if lacking := sorted(definition.__abstractmethods__ - may_lack):
        missing = " and ".join(f"`{name}`" for name in lacking)
        raise DefinitionError(
            f"{_location_of(definition)}{definition.__name__} must define {missing}."
        )
    for method in (definition.setup, definition.verify, definition.teardown, definition.solve):
        if not inspect.iscoroutinefunction(inspect.unwrap(method)):
            raise DefinitionError(f"{_location_of(method)}write `async def {method.__name__}`.")


def _location_of(definition: Callable[..., object]) -> str:
    try:
        return f"{inspect.getfile(definition)}, line {inspect.getsourcelines(definition)[1]}: "
    except (OSError, TypeError):  # it was typed into an interpreter
        return ""
