"""Boots a machine once for each image and size, and saves it for all others to start from."""

import functools
import math
import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from envserver.sandbox.backends.launched.roots import Roots
from envserver.sandbox.backends.qemu import parts
from envserver.sandbox.backends.qemu.hardware import VERSION, Hardware, may_have_kvm, qemu_version
from envserver.sandbox.backends.qemu.kernel import find_kernel
from envserver.sandbox.backends.qemu.machine import DISK, MEMORY, Machine
from envserver.sandbox.errors import SandboxError
from envserver.sandbox.ids import AGENT_ID
from envserver.sandbox.images.cache import Cache
from envserver.sandbox.images.image import (
    AGENT_HOME,
    WORKDIR,
    Image,
    Login,
    digest_of,
    digest_of_file,
    hex_of,
    variables_for,
)
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.programs import GUEST, MACHINE

# Beside `memory_mb`: for our kernel, and for the user's own OS.
KERNEL_MB, SYSTEM_MB = 160, 512
# On a KVM that works, ours boots within a second or two.
KVM_BOOT_S, BOOT_S, OWN_BOOT_S = 15, 180, 900
NO_HOOK = f"A disk image needs cloud-init, or this in its start-up scripts: {parts.START_LINE}"


@dataclass(frozen=True)
class Template:
    hardware: Hardware
    login: Login
    folder: Path
    """Holds its disk and its memory."""

    @property
    def identity(self) -> str:
        """Equal for machines that can take over each other's saved state."""
        return self.folder.parent.name


class Templates:
    def __init__(self, board: str, roots: Roots, cache: Cache) -> None:
        self.uses_kvm = may_have_kvm()
        self._board = board
        self._roots = roots
        self._cache = cache

    def make(self, image: Image, root: bool, limits: SandboxLimits) -> Template:
        """It blocks, the first time for as long as a boot takes."""
        folder, login = self._parts(image, root)
        extra_mb = SYSTEM_MB if image.disk else KERNEL_MB
        size = (limits.memory_mb + extra_mb, math.ceil(limits.cpus))
        hardware = Hardware(self._board, *size, self.uses_kvm, folder, bool(image.disk))
        boot = functools.partial(self._boot_once, image, login, limits)
        if not hardware.uses_kvm:
            return boot(hardware)
        emulated = replace(hardware, uses_kvm=False)
        try:
            return boot(hardware)
        except SandboxError:
            template = boot(emulated)  # which proves that KVM was at fault
        self.uses_kvm = False
        return template

    def _boot_once(
        self, image: Image, login: Login, limits: SandboxLimits, hardware: Hardware
    ) -> Template:
        def boot(folder: Path) -> None:
            if image.disk:
                parts.write_disk_over(image.disk, folder / DISK)
            else:
                parts.write_empty_disk(folder / DISK, limits.disk_mb)
            _boot_and_save(hardware, folder)

        disk = image.disk or limits.disk_mb
        host = (qemu_version(), platform.node())  # the state holds the rate of the host's clock
        key = (VERSION, hardware, disk, host)
        return Template(hardware, login, self._cached(image, "state", key, boot))

    def _parts(self, image: Image, root: bool) -> tuple[Path, Login]:
        programs = (digest_of_file(GUEST), digest_of_file(MACHINE))
        if image.disk:
            user, name, home = (0, "root", "/root") if root else (AGENT_ID, "agent", AGENT_HOME)
            login = Login(user, user, WORKDIR, variables_for(name, home))
            return self._cached(image, "tools", programs, parts.write_parts_of_disk), login
        kernel, mounted = find_kernel(), self._roots.of_image(image, root=root)
        write = functools.partial(parts.write_parts_of_layers, mounted, kernel)
        key = (programs, digest_of_file(kernel.file), root)
        return self._cached(image, "parts", key, write), mounted.login

    def _cached(self, image: Image, kind: str, key: object, make: Callable[[Path], None]) -> Path:
        variant = hex_of(digest_of(repr(key).encode()))[:12]
        return self._cache.get(hex_of(image.digest), f"{kind}{variant}", make)


def boot_s(hardware: Hardware) -> float:
    return OWN_BOOT_S if hardware.boots_itself else KVM_BOOT_S if hardware.uses_kvm else BOOT_S


def _boot_and_save(hardware: Hardware, folder: Path) -> None:
    machine = Machine(hardware, folder, [], state=None, is_kept=False)
    try:
        machine.wait_until_up(boot_s(hardware))
        machine.save_and_halt(folder / MEMORY)
    except SandboxError as error:
        raise SandboxError(f"{error} {NO_HOOK if hardware.boots_itself else ''}".strip()) from error
    finally:
        machine.launcher.channel.close()
        machine.launcher.wait()
        machine.close()
