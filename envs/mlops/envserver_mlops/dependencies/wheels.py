"""Packs the releases of a generated library as wheels."""

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from envserver_mlops.dependencies.elf import machine


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    code: str
    requires: tuple[str, ...] = ()
    change: str = "Maintenance."
    """Its line of the changelog."""
    binaries: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def pin(self) -> str:
        return f"{self.name}=={self.version}"


def wheels_of(releases: Sequence[Release]) -> dict[str, bytes]:
    """By file name. Each library's releases come oldest first."""
    changelogs: dict[str, str] = {}
    wheels = {}
    for release in releases:
        earlier = changelogs.get(release.name)
        change = release.change if earlier else "The oldest supported release."
        changelogs[release.name] = f"{release.version}: {change}\n{earlier or ''}"
        tag = f"py3-none-linux_{machine()}" if release.binaries else "py3-none-any"
        name = f"{release.name}-{release.version}-{tag}.whl"
        wheels[name] = _wheel(release, tag, changelogs[release.name])
    return wheels


def _wheel(release: Release, tag: str, changelog: str) -> bytes:
    info = f"{release.name}-{release.version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {release.name}\nVersion: {release.version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in release.requires)
    is_pure = "false" if release.binaries else "true"
    files = {
        f"{release.name}/__init__.py": release.code.encode(),
        **{f"{release.name}/{path}": content for path, content in release.binaries.items()},
        f"{info}/METADATA": f"{metadata}\nChangelog\n\n{changelog}".encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n".encode(),
    }
    record = "".join(f"{path},{_digest(data)},{len(data)}\n" for path, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content)  # with a fixed date
    return packed.getvalue()


def _digest(data: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
