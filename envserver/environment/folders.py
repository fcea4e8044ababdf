"""An environment in a folder: its `openenv.yaml`, and importing its class."""

import contextlib
import hashlib
import importlib
import inspect
import itertools
import re
import shlex
import sys
import traceback
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envserver.environment.base import Environment
from envserver.environment.errors import DefinitionError
from envserver_protocol.addresses import MANIFEST
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import describe_problems

PACKAGE_PREFIX = "envserver_folder_"
# The first environment also answers at the root, where these are its routes.
ROUTES = """annotate close finish health list_environments mcp member metadata metrics num_tasks
    place reset schema share snapshot splits state stats step supersede task task_range
    tasks web ws"""

_STOCK_CLASS = re.compile(r"^class (\w+)\(\s*[\w.]*Environment\b", re.MULTILINE)
_imported: set[Path] = set()


class Settings(BaseModel):
    """The manifest's `envserver` block."""

    model_config = ConfigDict(extra="forbid")

    class_path: str = Field("environment", alias="class", pattern=r"^\w+(\.\w+)*(:\w+)?$")
    """`module`, if it defines one environment, or `module:Class`."""
    server_packages: list[str] = []


class Manifest(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    envserver: Settings = Settings.model_validate({})


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    _refuse_stock_class(folder)
    try:
        manifest = Manifest.model_validate(yaml.safe_load(file.read_bytes()) or {})
    except FileNotFoundError:
        raise DefinitionError(f"{folder} has no {MANIFEST}. `envserver new` writes one.") from None
    except OSError as error:
        raise DefinitionError(f"{file} cannot be read: {error.strerror}.") from error
    except yaml.YAMLError as error:
        fault = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise DefinitionError(f"{file} is not valid YAML: {fault}") from error
    except ValidationError as error:
        raise DefinitionError(f"{file}: {describe_problems(error.errors())}.") from error
    if problem := problem_with_name(manifest.name):
        raise DefinitionError(f"{file}: {problem}")
    return manifest


def problem_with_name(name: str) -> str | None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
        return f"{name!r} cannot name an environment. Use a letter, then letters, digits, _ and -."
    if name in ROUTES.split():
        return f"{name!r} is one of the server's routes. Choose another name."
    return None


def import_class(folder: Path, class_path: str) -> type[Environment[Any]]:
    """Call it within `mistakes_located`."""
    module_name, _, class_name = class_path.partition(":")
    file = folder / f"{module_name.replace('.', '/')}.py"
    if not file.exists() and not file.with_suffix("").is_dir():
        raise DefinitionError(f"There is no {file}. Set `envserver.class` in {MANIFEST}.")
    _refuse_clashes(folder)
    sys.path.insert(0, str(folder))
    try:
        module = importlib.import_module(f"{_package_for(folder)}.{module_name}")
    finally:
        sys.path.append(sys.path.pop(sys.path.index(str(folder))))
    found = [
        each
        for name, each in inspect.getmembers(module, inspect.isclass)
        if issubclass(each, Environment) and class_name in ("", name)
        if Path(inspect.getfile(each)).resolve().is_relative_to(folder)
    ]
    found = [each for each in found if not any(each in other.__mro__[1:] for other in found)]
    if len(found) != 1:
        raise DefinitionError(
            f"{module.__file__} must define {class_name or 'one class'} as a subclass of "
            f"Environment. Among several, choose with `envserver.class` in {MANIFEST}."
        )
    return found[0]


@contextlib.contextmanager
def mistakes_located(folder: Path) -> Iterator[None]:
    """Turns what the folder's code raises into one line that says where."""
    try:
        yield
    except EnvserverError:
        raise
    except SyntaxError as error:
        raise DefinitionError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
        place = f"{own[-1].filename}, line {own[-1].lineno}" if own else folder
        raise DefinitionError(f"{place}: {_explain(error)}") from error


def _refuse_stock_class(folder: Path) -> None:
    """By its text, since importing someone else's class would run it on the host."""
    found = None
    for file in itertools.chain(*map(folder.glob, ("*.py", "server/*.py", "*/environment.py"))):
        with contextlib.suppress(OSError):
            text = file.read_text(errors="replace")
            if re.search(r"^\s*(from|import) envserver\b", text, re.MULTILINE):
                return
            if re.search(r"^\s*from openenv", text, re.M) and (name := _STOCK_CLASS.search(text)):
                module = ".".join(file.relative_to(folder).with_suffix("").parts)
                found = found or f"openenv:{module}:{name[1]},path={folder},reward_range=LOW:HIGH"
    if found:
        raise DefinitionError(
            f"{folder} holds an OpenEnv environment, and not one of envserver's. To wrap it, give "
            f"this in place of the folder, with the range of its returns: {shlex.quote(found)}"
        )


def _explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"{error.title} is not valid. {describe_problems(error.errors())}."
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{error}. Install its package with pip, and list that under `server_packages` in "
            f"{MANIFEST}. One that only commands need goes in the class's `sandbox_packages`."
        )
    return f"{type(error).__name__}: {error}"


def _package_for(folder: Path) -> str:
    """A name of its own, since every folder has an `environment.py`."""
    name = f"{PACKAGE_PREFIX}{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = module_from_spec(spec)
    _imported.add(folder)
    importlib.invalidate_caches()
    return name


def _refuse_clashes(folder: Path) -> None:
    """Python would silently give this folder the other's module."""
    for path in folder.iterdir():
        taken = getattr(sys.modules.get(path.name.removesuffix(".py")), "__file__", None)
        if taken and any(Path(taken).is_relative_to(other) for other in _imported - {folder}):
            raise DefinitionError(
                f"{path} has the name of {taken}, which another environment has imported. Rename "
                f"one, or import both with `from . import {path.stem}`."
            )
