"""Writes the folder of a Space."""

import inspect
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from envserver.environment import scaffold
from envserver.environment.folders import read_manifest
from envserver.environment.loading import LoadedEnvironment
from envserver.sandbox.images.packages import carried_wheels
from envserver.sandbox.images.shared_files import CARRIED, find_shared_files
from envserver.sandbox.images.wheels import (
    build_wheels,
    check_requirements,
    is_from_an_index,
    pip_has_own_index,
)
from envserver.tasks.folders import files_in
from envserver.wrappers.building import LoadedWrapper
from envserver_hub import contents, needs
from envserver_hub.descriptions import render, task_counts, write_card, write_client
from envserver_hub.errors import PushError
from envserver_hub.local_server import EXECUTABLES
from envserver_hub.own_copy import own_packages, write_own_copy
from envserver_protocol.addresses import BUILTIN_PREFIX, MANIFEST

ENVIRONMENT, TASKS, WHEELS = "environment", "tasks", "wheels"
TASK_LIST = ".sound.json"


@dataclass(frozen=True)
class Plan:
    repository: str
    public: bool
    data: Path
    secrets: Sequence[str]
    """Values that no file may hold."""
    system_packages: Sequence[str] = ()


def write_space(
    loaded: LoadedEnvironment, out: Path, plan: Plan, report: Callable[[str], None]
) -> list[str]:
    """Gives the arguments by which a command in `out` names the environment and its tasks."""
    _refuse_what_a_space_lacks(loaded)
    if (
        out.exists()
        and not (out / contents.MARK).exists()
        and (out.is_file() or any(out.iterdir()))
    ):
        raise PushError(f"{out} holds other files. Give --out a new or empty folder.")
    for source in filter(lambda path: path.resolve().is_relative_to(out.resolve()), loaded.secrets):
        raise PushError(f"{out} is written anew, and it holds {source}. Give --out another folder.")
    try:
        with tempfile.TemporaryDirectory() as name:
            arguments = _write(loaded, space := Path(name), plan, report)
            contents.refuse_secrets(space, plan.secrets, space / ENVIRONMENT)
            _replace(out, space)
    except OSError as error:
        raise PushError(f"Cannot write the Space: {error.filename}: {error.strerror}.") from error
    return arguments


def _write(
    loaded: LoadedEnvironment, space: Path, plan: Plan, report: Callable[[str], None]
) -> list[str]:
    (space / contents.MARK).write_text("`envserver push` writes this folder anew each time.\n")
    write_own_copy(space / "envserver")
    server_packages: list[str] = []
    bundled, extras = None, needs.extra_requirements(loaded)
    if isinstance(loaded, LoadedWrapper):
        arguments = [_carry_wrapped(loaded, space, report)]
    elif loaded.folder is None or _is_bundled(loaded):
        arguments = [loaded.name]
        bundled = loaded.name if loaded.definition.sandbox_packages else None
    else:
        private = [plan.data.expanduser().resolve()]
        contents.copy_folder(loaded.folder, space / ENVIRONMENT, private, report)
        _carry_shared_files(loaded, space / ENVIRONMENT)
        server_packages = _carry_packages(loaded, space)
        arguments = [f"./{ENVIRONMENT}"]
    arguments += _carry_tasks(loaded, space)
    (space / "requirements.txt").write_text("".join(f"{line}\n" for line in server_packages))
    folders = [each for each in (ENVIRONMENT, TASKS) if (space / each).exists()]
    # The Hub keeps no modes, so the build sets them again.
    files = sorted(file for each in folders for file in (space / each).rglob("*"))
    executables = [f"{f.relative_to(space)}\n" for f in files if contents.is_executable(f)]
    if executables:
        (space / EXECUTABLES).write_bytes(os.fsencode("".join(executables)))
    serving = [*arguments, *["--trust-tasks"] * loaded.choice.trusted]
    (space / "Dockerfile").write_text(
        render(
            "Dockerfile",
            python="{}.{}".format(*sys.version_info),
            system_packages=plan.system_packages,
            extras=shlex.join(extras),
            bundled=bundled,
            folders=folders,
            executables=EXECUTABLES if executables else None,
            has_wheels=(space / WHEELS).exists(),
            command=json.dumps(["envserver", "serve", *serving, "--host=0.0.0.0", "--public"]),
        ),
        encoding="utf-8",
    )
    _write_manifest(loaded, space)
    write_card(loaded, space, plan.repository, plan.system_packages, public=plan.public)
    write_client(loaded, space, plan.repository, serving, [*extras, *server_packages])
    return arguments


def _refuse_what_a_space_lacks(loaded: LoadedEnvironment) -> None:
    if loaded.folder is None and not _is_bundled(loaded):
        raise PushError(f"To carry {loaded.name}, a Space needs its folder. Give that instead.")
    for task in () if needs.is_generated(loaded) else loaded.catalog.across_splits().values():
        for need in filter(vars(task).get, ("image", "root", "allowed_hosts")):
            raise PushError(
                f"The task {task.id!r} sets `{need}`, which the process backend of a Space does "
                "not offer. Serve it from the root Dockerfile, on a machine of your own."
            )


def _is_bundled(loaded: LoadedEnvironment) -> bool:
    file = Path(inspect.getfile(loaded.definition)).resolve()
    return any(map(file.is_relative_to, own_packages().values()))


def _carry_shared_files(loaded: LoadedEnvironment, copy: Path) -> None:
    """Also those that git ignores, or that lie outside the folder."""
    for given in loaded.definition.shared_files:
        [file] = find_shared_files([given], loaded.base)
        place = Path(os.path.normpath(copy / os.path.expanduser(given)))
        contents.copy_file(
            file, place if place.is_relative_to(copy) else copy / CARRIED / file.name
        )


def _carry_packages(loaded: LoadedEnvironment, space: Path) -> list[str]:
    """As wheels, so that the Space needs no credential. Gives the server's requirements."""
    wheels = []
    if wanted := loaded.definition.sandbox_packages:
        place = carried_wheels(wanted, space / ENVIRONMENT)
        wheels += sorted(place.glob("*.whl")) or build_wheels(wanted, loaded.base, place)
    listed = read_manifest(loaded.base).envserver.server_packages
    check_requirements(listed, loaded.base)
    # With an index of the user's own, any name may come from there.
    has_own_index = any(line.startswith("-") for line in listed) or (listed and pip_has_own_index())
    by_name = [line for line in listed if is_from_an_index(line) and not has_own_index]
    carried = []
    if others := [line for line in listed if line not in by_name]:
        carried = build_wheels(others, loaded.base, space / WHEELS)
    _require_portable([*wheels, *carried])
    return [*by_name, *(f"./{WHEELS}/{wheel.name}" for wheel in carried)]


def _carry_wrapped(loaded: LoadedWrapper, space: Path, report: Callable[[str], None]) -> str:
    """Its files and its packages' wheels. Gives its address in the Space."""
    with tempfile.TemporaryDirectory() as name:
        for path, content in loaded.source.files.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_bytes(content)
        contents.copy_folder(Path(name).resolve(), space / ENVIRONMENT, [], report)
    listing = f"{ENVIRONMENT}/sandbox-wheels/requirements.txt"
    wheels = build_wheels(loaded.definition.sandbox_packages, loaded.base, (space / listing).parent)
    _require_portable(wheels)
    (space / listing).write_text("--no-index\n" + "".join(f"./{each.name}\n" for each in wheels))
    there = {"path": ENVIRONMENT, "requirements": listing, "package": []}
    return str(loaded.address.model_copy(update=there | {"module": loaded.source.module}))


def _require_portable(wheels: Sequence[Path]) -> None:
    for wheel in wheels:
        if not wheel.stem.endswith("-any") and not (
            "linux" in wheel.stem and "x86_64" in wheel.stem
        ):
            raise PushError(f"A Space runs x86-64 Linux, and {wheel.name} does not. Push from one.")


def _carry_tasks(loaded: LoadedEnvironment, space: Path) -> list[str]:
    choice, source = loaded.choice, loaded.catalog.source
    place = choice.source
    is_copied = not (place or "").startswith(BUILTIN_PREFIX)
    if source is not None and is_copied:
        is_folder = source.path.is_dir()
        for file in files_in(source.path):
            if file in source.other_files or str(file) in source.left_out:
                continue
            name = file.relative_to(source.path) if is_folder else file.name
            contents.copy_file(file, space / TASKS / name)
        place = TASKS if is_folder else f"{TASKS}/{source.path.name}"
    if choice.only is not None:
        (space / TASKS).mkdir(exist_ok=True)
        carried = replace(choice, source=str(space / place)) if place and is_copied else choice
        # Hidden, so that it is not taken for one of the folder's task files.
        carried.write_list(space / TASKS / TASK_LIST, choice.only)
        return [f"--tasks={TASKS}/{TASK_LIST}"]
    return [
        *([f"--tasks={place}"] if place else []),
        *(f"--map={field}={column}" for field, column in choice.columns.items()),
        *([f"--holdout={choice.holdout}"] if choice.holdout else []),
    ]


def _write_manifest(loaded: LoadedEnvironment, space: Path) -> None:
    manifest = yaml.safe_load(scaffold.rendered(MANIFEST, loaded.name))
    if loaded.folder is not None:
        manifest |= read_manifest(loaded.folder).model_dump()
    del manifest["envserver"]
    manifest |= {"description": loaded.description, "type": "space", "port": 8000}
    match manifest["validation"]:
        case {"capabilities": dict(capabilities)}:  # the validator names any other form
            capabilities["declared_tools"] = list(loaded.tools)
            capabilities["declared_task_count"] = task_counts(loaded)
    text = yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True)
    (space / MANIFEST).write_text(text, encoding="utf-8")


def _replace(out: Path, space: Path) -> None:
    """A clone's `.git` and `.gitattributes` stay."""
    for old in out.glob("*"):
        if old.name not in (".git", ".gitattributes"):
            shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
    shutil.copytree(space, out, dirs_exist_ok=True)
    out.chmod(0o700)  # it holds the tests and solutions
