"""The kernel that boots our images, and the initramfs that it is given."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from envserver.sandbox.errors import SandboxError
from envserver.sandbox.images.staging import open_decompressed
from envserver.sandbox.programs import GUEST, GUEST_PATH, MACHINE

VARIABLE = "ENVSERVER_KERNEL"
# Those that a kernel has built in are not found, and not needed.
MODULES = (
    *("virtio_mmio", "virtio_pci", "virtio_blk", "virtio_console"),
    *("crc32c_generic", "erofs", "ext4", "overlay"),
)
CONSOLE = (5, 1)


@dataclass(frozen=True)
class Kernel:
    file: Path
    modules: Path


def find_kernel() -> Kernel:
    """The user's choice, or else the newest in /boot, with those made for machines first."""
    chosen = os.environ.get(VARIABLE)
    candidates = [Path(chosen).resolve()] if chosen else list(Path("/boot").glob("vmlinuz-*"))
    for file in sorted(candidates, key=_preference, reverse=True):
        version = file.name.removeprefix("vmlinuz-")
        for modules in (
            file.parent.parent / lib / "modules" / version for lib in ("lib", "usr/lib")
        ):
            if os.access(file, os.R_OK) and modules.is_dir():
                return Kernel(file, modules)
    raise SandboxError(
        "It needs a Linux kernel that this user can read: `apt install linux-image-cloud-amd64`, "
        f"or unpack that package with `dpkg -x` and set {VARIABLE} to its boot/vmlinuz-VERSION."
    )


def write_initramfs(kernel: Kernel, file: Path) -> None:
    entries = [
        *((folder, stat.S_IFDIR, b"") for folder in ("dev", "opt", "opt/envserver")),
        ("dev/console", stat.S_IFCHR, b""),
        ("init", stat.S_IFREG, MACHINE.read_bytes()),
        (GUEST_PATH[1:], stat.S_IFREG, GUEST.read_bytes()),
        *((f"module{n}", stat.S_IFREG, module) for n, module in enumerate(_modules(kernel))),
        ("TRAILER!!!", 0, b""),
    ]
    with file.open("wb") as archive:
        for number, (name, kind, content) in enumerate(entries, 1):
            device = CONSOLE if kind == stat.S_IFCHR else (0, 0)
            fields = (
                number,
                kind | 0o755,
                0,
                0,
                1,
                0,
                len(content),
                0,
                0,
                *device,
                len(name) + 1,
                0,
            )
            header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
            for part in (header.encode(), content):  # cpio's `newc` aligns both to four bytes
                archive.write(part + bytes(-len(part) % 4))


def _preference(file: Path) -> tuple[bool, list[int]]:
    return "cloud" in file.name, [int(number) for number in re.findall(r"\d+", file.name)]


def _modules(kernel: Kernel) -> Iterator[bytes]:
    """Each after those that it needs. An unpacked package has no `modules.dep`."""
    files = {
        file.name.partition(".")[0].replace("-", "_"): file
        for file in kernel.modules.glob("kernel/**/*.ko*")
    }

    def with_its_needs(name: str) -> Iterator[bytes]:
        if file := files.pop(name.replace("-", "_"), None):
            with open_decompressed(file) as content:
                module = content.read()
            needs = re.search(rb"\0depends=([^\0]*)", module)
            for needed in needs[1].decode().split(",") if needs else ():
                yield from with_its_needs(needed)
            yield module

    for name in MODULES:
        yield from with_its_needs(name)
