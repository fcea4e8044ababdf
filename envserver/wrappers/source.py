"""Finds a wrapped environment's files. They are read, and never imported."""

import ast
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from envserver.environment.errors import DefinitionError
from envserver.sandbox.limits import MIB
from envserver.wrappers.address import Address
from envserver_protocol.addresses import MANIFEST

MOST_MB = 64
# Where a checkout of OpenEnv and other projects keep their packages.
_BELOW = (".", "envs", "src")
_LEFT_OUT = (".*", "__pycache__", "*.egg-info", "node_modules", "uv.lock")


@dataclass(frozen=True)
class Source:
    module: str | None
    """The name under which it is imported."""
    files: dict[str, bytes] = field(default_factory=dict)
    """By their paths below the folder that it is imported from."""
    project: str = "."
    """The folder among those that it runs in."""
    folders: list[Path] = field(default_factory=list)
    """Those that may list its packages, the nearest first."""
    installed: list[str] | None = None
    """For one that pip has installed: what its metadata says that it needs."""


def find_source(address: Address, private: Collection[Path]) -> Source:
    """Nothing in `private` is taken. Raises DefinitionError."""
    if address.module is None:
        return Source(None)
    folder = Path(address.path).expanduser().resolve()
    top, *rest = address.module.split(".")
    try:
        # A package's own folder, from which its relative imports would not work.
        if (folder / "__init__.py").exists() and folder.name.isidentifier():
            for parts in ([top, *rest], rest if top == folder.name else []):
                if parts and _file_of(folder, parts):
                    return _read(folder, [folder.name, *parts], private, is_project=True)
        for root in (folder / each for each in _BELOW):
            if _file_of(root, [top, *rest]):
                return _read(root / top, [top, *rest], private)
        source = _installed(top, rest, private)
    except OSError as error:
        raise DefinitionError(f"Cannot read {error.filename}: {error.strerror}.") from error
    if source is None and not (address.package or address.requirements):
        raise DefinitionError(
            f"The module {address.module} is neither in {folder} nor installed. Name its folder "
            "with the option ,path=FOLDER or its package with ,package=NAME."
        )
    return source or Source(address.module)


def _installed(top: str, rest: list[str], private: Collection[Path]) -> Source | None:
    # Only for a dotted name would this import anything.
    if (spec := importlib.util.find_spec(top)) is None:
        return None
    place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or top))
    if rest and not _file_of(place, rest):
        return None
    owners = (
        each
        for each in importlib.metadata.distributions(path=[str(place.parent)])
        if any(file.parts[0] == place.name for file in each.files or ())
    )
    if (owner := next(owners, None)) is None or not owner.read_text("RECORD"):
        return _read(place.with_name(top) if place.is_file() else place, [top, *rest], private)
    module, needs = ".".join([top, *rest]), owner.requires or []
    if owner.read_text("direct_url.json") is None:  # it came from an index
        return Source(module, installed=[f"{owner.name}=={owner.version}", *needs])
    files = _Files(private)
    files.add(place, Path(place.name))
    return Source(module, files.contents, top, installed=needs)


def _file_of(root: Path, parts: list[str]) -> Path | None:
    path = root.joinpath(*parts)
    return next(filter(Path.is_file, [path / "__init__.py", path.with_suffix(".py")]), None)


def _read(
    top: Path, parts: list[str], private: Collection[Path], *, is_project: bool = False
) -> Source:
    """`top` is the folder of the first of `parts`, or its file without the suffix."""
    root, files = top.parent, _Files(private)
    names = [Path(*parts[:count]) for count in range(1, len(parts) + 1)]
    packages = {name: path for name in names if (path := top.joinpath(*name.parts[1:])).is_dir()}
    # Of a checkout with many environments, only this one is wanted.
    marked = [name for name, path in packages.items() if _is_project(path)]
    project = marked[-1] if marked else Path(parts[0] if is_project else ".")
    if packages:
        taken = project if project in packages else names[0]
        files.add(packages[taken], taken)
        for above in sorted(packages.keys() & taken.parents):
            if not (file := packages[above] / "__init__.py").is_symlink():
                files.add(file, above / file.name)
    else:
        files.add(top.with_suffix(".py"), Path(f"{parts[0]}.py"))
    if not is_project:  # or its neighbours lie outside the folder that the user has named
        # Such as `models`, which OpenEnv's classes import from their own folder.
        paths = packages[project].iterdir() if project in packages else ()
        own = {name for each in paths for name in (each.stem, f"{each.stem}.py")}
        files.add_what_they_use(root, but={parts[0], *own}, also_paths=project not in packages)
    folders = [*reversed(packages.values()), root, *[root.parent] * (root.name == "src")]
    return Source(".".join(parts), files.contents, str(project), folders)


def _is_project(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or (folder / "pyproject.toml").exists()


class _Files:
    def __init__(self, private: Collection[Path]) -> None:
        self.contents: dict[str, bytes] = {}
        self._private = private
        self._bytes = 0

    def add(self, path: Path, name: Path, above: tuple[Path, ...] = ()) -> None:
        real = Path(os.path.realpath(path))
        if real in (*self._private, *above) or any(fnmatch(name.name, p) for p in _LEFT_OUT):
            return
        if path.is_dir() and not (path / "pyvenv.cfg").exists():
            for each in sorted(path.iterdir()):
                # Someone else's link must not bring in the user's own files.
                if Path(os.path.realpath(each)).is_relative_to((*above, real)[0]):
                    self.add(each, name / each.name, (*above, real))
        elif path.is_file() and str(name) not in self.contents:
            self._bytes += path.stat().st_size
            if self._bytes > MOST_MB * MIB:
                raise DefinitionError(
                    f"With {path}, the environment's files pass {MOST_MB} MiB. Move what it does "
                    "not need, or build a wheel and name that with the option ,package=FILE."
                )
            self.contents[str(name)] = path.read_bytes()

    def add_what_they_use(self, root: Path, but: set[str], *, also_paths: bool) -> None:
        """A folder may also hold a whole training run, so the rest of it is left alone."""
        present, read = {each.name for each in root.iterdir() if not each.is_symlink()}, set[str]()
        while unread := [n for n in self.contents if n.endswith(".py") and n not in read]:
            read.update(unread)
            for name in unread:
                named = set(_names_in(self.contents[name], root, also_paths=also_paths))
                for each in sorted(named & present - but):
                    self.add(root / each, Path(each))


def _names_in(code: bytes, root: Path, *, also_paths: bool) -> Iterator[str]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):  # the sandbox says so, if it matters
        return
    for node in ast.walk(tree):
        match node:
            case ast.alias(name=str(module)) | ast.ImportFrom(module=str(module), level=0):
                yield f"{(top := module.partition('.')[0])}.py"
                # `import secrets` must not bring in a folder of secrets.
                if top not in sys.stdlib_module_names and any((root / top).rglob("*.py")):
                    yield top
            case ast.Constant(value=str(text)) if also_paths:
                yield text.removeprefix("./").partition("/")[0]
