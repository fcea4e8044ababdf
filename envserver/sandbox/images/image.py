"""An image, and who a sandbox's commands are in it."""

import hashlib
import json
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

WORKDIR = "/workspace"
AGENT_HOME = "/home/agent"
SHARED_FOLDER, SHARED_VARIABLE = "/opt/envserver/shared", "SHARED_FILES"
READ_ONLY_VARIABLE = "ENVSERVER_READ_ONLY_IMAGE"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

Digest = Annotated[str, Field(pattern="^sha256:[0-9a-f]{64}$")]


class Description(BaseModel):
    """All that envserver keeps of an image. Its hash is the image's digest."""

    model_config = ConfigDict(frozen=True)

    layers: tuple[Digest, ...] = ()
    """Of uncompressed tar files, the lowest first."""
    disk: Digest | None = None
    """Of a bootable qcow2 file, in place of layers."""
    variables: dict[str, str] = {}
    workdir: str = ""
    user: str = ""

    def encode(self) -> bytes:
        return json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True).encode()

    @property
    def digest(self) -> str:
        return digest_of(self.encode())


@dataclass(frozen=True)
class Image:
    digest: str
    description: Description = field(compare=False)
    layers: tuple[Path, ...] = field(compare=False)
    disk: Path | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Login:
    user: int
    group: int
    workdir: str
    variables: Mapping[str, str]
    shell: str = "bash"


def logs_in_as_root(image: Image) -> bool:
    return image.description.user.partition(":")[0] in ("", "0", "root")


def variables_for(name: str, home: str) -> dict[str, str]:
    """What a sandbox has, unless its image says otherwise."""
    return {
        "PATH": SYSTEM_PATH,
        "HOME": home,
        "USER": name,
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "PAGER": "cat",
        # Cached bytecode goes stale when a file is edited twice in a second, as agents do.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def hex_of(digest: str) -> str:
    return digest.removeprefix("sha256:")


def architecture() -> str:
    """This machine's, as images name it."""
    machine = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
