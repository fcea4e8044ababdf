"""Turns Harbor's settings for a container into those of a sandbox, or refuses them by name."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

from envserver import ImageRecipe, Row
from envserver_coding.archives import digest_of
from envserver_coding.harbor.files import entries_as_they_are, read_text
from envserver_coding.harbor.settings import Machine, Network

OPEN_FOLDERS = ("/logs/agent", "/logs/verifier", "/logs/artifacts", "/tests", "/solution")
COMPOSE_FILES = ("docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml")
_HOST_VARIABLE = re.compile(r"\A\$\{(\w+)(?::-([^}]*))?\}\Z")  # a whole value, as in Harbor
_ENTRYPOINT = re.compile(r"^[ \t]*ENTRYPOINT\s+(?!\[\s*\]\s*$)", re.IGNORECASE | re.MULTILINE)


def refuse_unsupported(row: Row, table: str, machine: Machine, folder: Path) -> None:
    """`folder` may have its Dockerfile."""
    dockerfile = folder / "Dockerfile"
    build = read_text(row.folder, dockerfile) if dockerfile.exists() else ""
    features = {
        f"{name} (several containers)": (folder / name).exists() for name in COMPOSE_FILES
    } | {
        "mcp_servers": machine.mcp_servers,
        "gpus": machine.gpus,
        "tpu": machine.tpu,
        f"os = {machine.os!r}": machine.os.lower() != "linux",
        "an ENTRYPOINT in the Dockerfile": _ENTRYPOINT.search(build),
    }
    if refused := [name for name, is_used in features.items() if is_used]:
        raise row.error(table, f"not supported: {', '.join(refused)}")


def image_of(row: Row, machine: Machine, folder: Path, user: str | None) -> ImageRecipe | None:
    """None if neither the settings nor `folder` give one."""
    adjusted: dict[str, Any] = {"user": user, "workdir": machine.workdir}
    if machine.docker_image:
        return ImageRecipe(base=machine.docker_image, open_folders=OPEN_FOLDERS, **adjusted)
    if not (folder / "Dockerfile").exists():
        return None
    version = digest_of(entries_as_they_are(row.folder, folder))
    return ImageRecipe(folder=folder, version=version, open_folders=OPEN_FOLDERS, **adjusted)


def with_room_for(image: ImageRecipe, artifacts: list[str]) -> ImageRecipe:
    """So that a verifier that is not root can take them in. One right below / is a folder."""
    paths = [PurePosixPath(each) for each in artifacts if each.startswith("/")]
    folders = [path if len(path.parts) == 2 and not path.suffix else path.parent for path in paths]
    return image.model_copy(update={"open_folders": (*image.open_folders, *map(str, folders))})


def limits_of(machine: Machine) -> dict[Any, float]:
    limits = {
        "cpus": machine.cpus,
        "memory_mb": machine.memory_mb or machine.memory,
        "disk_mb": machine.storage_mb or machine.storage,
    }
    return {name: value for name, value in limits.items() if value}


def hosts_of(row: Row, machine: Machine, *phases: Network) -> tuple[str, ...]:
    """The last of `phases` that has a mode decides."""
    for each in (machine, *phases):
        if each.allowed_hosts and each.network_mode != "allowlist":
            raise row.error("allowed_hosts", 'needs network_mode = "allowlist"')
    deciding = next((each for each in reversed(phases) if each.network_mode), machine)
    mode = deciding.network_mode or ("public" if machine.allow_internet else "no-network")
    return row.allowed_hosts("allowed_hosts", ["*"] if mode == "public" else deciding.allowed_hosts)


def expanded(row: Row, table: str, variables: dict[str, str]) -> dict[str, str]:
    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        value = row.host_variable(name)
        if value is None and default is None:
            message = f"reads the host's variable {name}; set it, and give --allow-variable {name}"
            raise row.error(f"{table}.env", message)
        return value or default or ""

    return {name: _HOST_VARIABLE.sub(value_of, text) for name, text in variables.items()}


def without_host_variables(row: Row, variables: dict[str, str]) -> dict[str, str]:
    """For the solution, whose commands the journal keeps. Only defaults are used."""
    for found in (each for text in variables.values() for each in _HOST_VARIABLE.finditer(text)):
        if found[2] is None:
            raise row.error("solution.env", f"not supported: the host's variable {found[1]}")
    return {name: _HOST_VARIABLE.sub(r"\2", text) for name, text in variables.items()}
