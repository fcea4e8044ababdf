"""Turns an image into the launcher's options for a root and its ids."""

import functools
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envserver.sandbox.backend import Disk, SandboxSpec
from envserver.sandbox.backends.launched.handle import Storage
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images import host
from envserver.sandbox.images.image import AGENT_HOME, SHARED_FOLDER, SHARED_VARIABLE, Image, Login
from envserver.sandbox.images.init_layer import with_init_layer
from envserver.sandbox.images.layer_formats import erofs_to_mount, unpacked
from envserver.sandbox.images.packages import variables_with_packages, with_packages
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.programs import GUEST_PATH, Word
from envserver.sandbox.threads import Memo

ADVICE = {
    "opening .*: Permission denied": (
        "Under root, the interpreter and --data must not lie below another user's 0700 folder."
    ),
    "newuidmap|newgidmap": "Check this user's lines in /etc/subuid and /etc/subgid.",
    "overlay": "Put --data on a local disk such as ext4, XFS or btrfs; not NFS or an overlay.",
    "namespaces: No space": "A sysctl user.max_*_namespaces is 0, or has been reached.",
    "namespaces|_map|setgroups|mounts private": (
        "It needs user namespaces, which Docker's default profile and the sysctl "
        "kernel.apparmor_restrict_unprivileged_userns=1 forbid."
    ),
}


@dataclass(frozen=True)
class Root:
    login: Login
    options: Sequence[Word]
    first_options: Sequence[Word] = ()
    """For a root to which nothing has been written yet."""

    def options_on(self, storage: Storage | None, disk: Disk | None) -> list[Word]:
        """Readies the storage too. With none, add `--scratch-bytes`."""
        layers = reversed(disk.layers) if disk else ()
        options: list[Word] = [word for layer in layers for word in ("--layer", layer)]
        if not options and (storage is None or not storage.files.exists()):
            options += self.first_options
        if storage is not None:
            storage.folder.mkdir(exist_ok=True)
            host_ids().give(storage.folder)
            storage.remove_work_folder()
            options += ["--storage", storage.folder]
        return [*options, *self.options]


class Roots:
    def __init__(
        self, folder: Path, secrets: Sequence[Path], images: ImageStore, guest: Path
    ) -> None:
        self._folder = folder
        self._images = images
        self._prepared = Memo()
        self.host = host.HostImage(folder / "image", secrets)
        # A copy, so that nothing a command does to it can reach the installed program.
        self._guest = Path(shutil.copyfile(guest, folder / "guest"))
        self._guest.chmod(0o755)
        host_ids().give(self._guest, *(folder / "image").rglob("*"))

    async def of(self, spec: SandboxSpec, *, all_ids: bool = False) -> Root:
        """The first time for an image, it waits until that is unpacked."""
        root = await self._with_packages(spec, all_ids)
        if spec.packages is None or SHARED_VARIABLE not in spec.packages.description.variables:
            return root
        # In a layer alone, they could be replaced by an agent that owns its root.
        shared = await self._unpacked(spec.packages, spec.packages.layers[-1]) / SHARED_FOLDER[1:]
        return replace(root, options=[*root.options, "--bind", shared, SHARED_FOLDER])

    async def _with_packages(self, spec: SandboxSpec, all_ids: bool) -> Root:
        if spec.image is not None:
            image = with_packages(spec.image, spec.packages)
            prepare = functools.partial(self.of_image, image, root=spec.root)
            return await self._prepared.get((image, spec.root), prepare)
        root = self._of_host(spec.root, all_ids or spec.root)
        if spec.packages is None:
            return root
        options: list[Word] = []
        for file in spec.packages.layers:
            options += ["--layer", await self._unpacked(spec.packages, file)]
        variables = variables_with_packages(root.login.variables, spec.packages)
        login = replace(root.login, variables=variables)
        return Root(login, [*options, *root.options], root.first_options)

    async def _unpacked(self, image: Image, layer: Path) -> Path:
        unpack = functools.partial(unpacked, layer, self._images.cache)
        return await self._prepared.get((image, layer), unpack)

    def of_image(self, image: Image, *, root: bool) -> Root:
        """It blocks."""
        prepared, cache = with_init_layer(image, self._images, root=root), self._images.cache
        options: list[Word] = []
        for layer in reversed(prepared.layers):
            if erofs := erofs_to_mount(layer, cache):
                (mounted := self._folder / f"erofs-{layer.stem}").mkdir(exist_ok=True)
                options += ["--erofs", erofs, mounted, "--layer", mounted]
            else:
                options += ["--layer", unpacked(layer, cache)]
        return Root(prepared.login, [*options, *self.login_options(prepared.login, all_ids=True)])

    def _of_host(self, root: bool, all_ids: bool) -> Root:
        login = host.ROOT if root else host.AGENT
        # With only its own id, the agent owns all of the generated root already.
        owned = ["--own", login.workdir, "--own", AGENT_HOME] if all_ids and not root else []
        options = ["--layer", self.host.root, *self.host_mount_options]
        return Root(login, [*options, *self.login_options(login, all_ids)], owned)

    @functools.cached_property
    def host_mount_options(self) -> list[str]:
        options = []
        for mount in self.host.mounts:
            verb = "--bind" if mount.shown else "--hide"
            options += [verb, str(self.host.source(mount)), str(mount.path)]
        return options

    def login_options(self, login: Login, all_ids: bool) -> list[Word]:
        ids = host_ids()
        has_all = all_ids and ids.others is not None
        return [
            *(ids.widest() if has_all else ids.single(login.user)),
            *("--user", login.user, "--group", login.group if has_all else login.user),
            # A mount cannot be deleted or replaced, so a sandbox that starts again gets our guest.
            *("--bind", self._guest, GUEST_PATH),
        ]


def advice_on(failure: Exception) -> str:
    return next((text for sign, text in ADVICE.items() if re.search(sign, str(failure))), "")
