"""Builds without Docker. Each RUN is a sandbox, and what it wrote is a layer that is cached."""

import asyncio
import contextlib
import functools
import posixpath
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from envserver.sandbox.backend import Backend, Disk, SandboxSpec
from envserver.sandbox.building.context import Context, Copy, read_text
from envserver.sandbox.building.dockerfile import Instruction, declared, parse
from envserver.sandbox.building.request import Build
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.image import SYSTEM_PATH, Description, Image, digest_of, hex_of
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.layer_formats import pack
from envserver.sandbox.images.oci import MAX_LAYERS
from envserver.sandbox.images.staging import Staging
from envserver.sandbox.images.store import ImageStore, check_name
from envserver.sandbox.images.tree import Tree, folder_entry
from envserver.sandbox.images.writer import LayerWriter
from envserver.sandbox.limits import SandboxLimits
from envserver.sandbox.own_cgroups import usable_cpus
from envserver.sandbox.starting import start_sandbox

STEP_MEMORY_MB, STEP_PROCESSES, STEP_S = 8192, 4096, 3600
NEEDS_OVERLAYS = (
    "RUN needs a writable image, which this host cannot give. Build the image on another host, "
    "and import it here."
)


async def build_in_sandboxes(
    build: Build, store: ImageStore, open_backend: Callable[[], Awaitable[Backend]]
) -> Image:
    """Raises SandboxError. The backend is opened for the first RUN, and must use an overlay."""
    check_name(build.name)
    instructions = parse(read_text(build.dockerfile), build.passed_over)
    with store.writing() as incoming:
        staging = Staging(store, incoming, build.max_mb)
        with contextlib.closing(_Builder(build, staging, open_backend)) as builder:
            for number, instruction in enumerate(instructions, 1):
                build.report(f"Step {number}/{len(instructions)}: {instruction}")
                try:
                    await builder.follow(instruction)
                except ImageError as error:
                    is_placed = str(error).startswith("Line ")
                    raise error if is_placed else instruction.error(str(error)) from None
        return store.add(builder.described, build.name)


class _Builder:
    def __init__(
        self, build: Build, staging: Staging, open_backend: Callable[[], Awaitable[Backend]]
    ) -> None:
        self.described = Description()
        self._build = build
        self._staging = staging
        self._store = staging.store
        self._open_backend = open_backend
        self._backend: Backend | None = None
        self._tree = Tree([])
        self._arguments: dict[str, str] = {}
        self._before_from: dict[str, str] = {}

    async def follow(self, instruction: Instruction) -> None:
        if instruction.name == "RUN":
            await self._run(instruction)
        else:
            await asyncio.to_thread(getattr(self, f"_{instruction.name.lower()}"), instruction)

    def close(self) -> None:
        if self._backend is not None:
            self._backend.close()

    @property
    def _variables(self) -> dict[str, str]:
        return self._arguments | self.described.variables

    @property
    def _folder(self) -> str:
        return self.described.workdir or "/"

    @functools.cached_property
    def _context(self) -> Context:
        return Context(self._build.folder)

    def _from(self, instruction: Instruction) -> None:
        reference = instruction.words(self._arguments)[0]
        self._before_from, self._arguments = self._arguments, {}
        if reference != "scratch":
            try:
                base = self._store.get(reference)
            except ImageError:
                base = import_image(self._store, f"docker://{reference}", reference)
            if base.disk:
                raise ImageError(f"{reference} is a disk image, on which nothing can be built.")
            self.described, self._tree = base.description, Tree(base.layers)
        self._change(variables={"PATH": SYSTEM_PATH} | self.described.variables)

    def _arg(self, instruction: Instruction) -> None:
        given = self._build.arguments
        self._arguments |= declared(instruction, self._variables, given, self._before_from)

    def _env(self, instruction: Instruction) -> None:
        words = instruction.words(self._variables)
        if "=" not in words[0] and len(words) > 1:  # the older form, `ENV name a value`
            words = [f"{words[0]}={' '.join(words[1:])}"]
        pairs = [word.partition("=") for word in words]
        if not all(name and sign for name, sign, _ in pairs):
            raise ImageError("ENV takes NAME=VALUE.")
        self._change(variables=self.described.variables | {name: text for name, _, text in pairs})

    def _user(self, instruction: Instruction) -> None:
        self._change(user=" ".join(instruction.words(self._variables)))
        self._tree.owner(self.described.user or "0")

    def _workdir(self, instruction: Instruction) -> None:
        path = " ".join(instruction.words(self._variables))
        self._change(workdir=posixpath.normpath(posixpath.join(self._folder, path)))
        self._tree.require_folder(self._folder)
        real = self._tree.resolve(self._folder)
        if self._tree.entry(real) is None:
            with LayerWriter(file := self._staging.new_file(), self._tree) as layer:
                layer.add(folder_entry(real, owner=self._tree.owner(self.described.user or "0")))
            self._stack(self._keep(file))

    def _copy(self, instruction: Instruction) -> None:
        expand = functools.partial(instruction.expand, variables=self._variables)
        listed = instruction.json_form()
        *sources, destination = (
            map(expand, listed) if listed else instruction.words(self._variables)
        )
        mode = expand(instruction.flags.get("chmod", ""))
        if not sources or not re.fullmatch("([0-7]{3,4})?", mode):
            raise ImageError("COPY takes sources and a destination, and --chmod an octal mode.")
        user = expand(instruction.flags.get("chown", "0"))
        copy = Copy(
            sources,
            posixpath.join(self._folder, destination + ("/" if destination == "." else "")),
            self._tree.owner(f"{user}:{user}" if user.isdecimal() else user),
            int(mode, 8) if mode else None,
        )
        self._context.write_layer(copy, self._tree, file := self._staging.new_file())
        self._stack(self._keep(file))

    async def _run(self, instruction: Instruction) -> None:
        command = instruction.json_form() or ["/bin/sh", "-c", instruction.text]
        inputs = (self.described.digest, command, sorted(self._arguments.items()))
        key = hex_of(digest_of(repr(inputs).encode()))
        if layer := self._store.layer_of_step(key):
            self._build.report("  cached")
        else:
            layer = await self._run_in_sandbox(command)
            self._store.remember_step(key, layer)
        await asyncio.to_thread(self._stack, layer)

    async def _run_in_sandbox(self, command: list[str]) -> str:
        try:
            self._backend = self._backend or await self._open_backend()
        except SandboxError as error:
            raise ImageError(f"{NEEDS_OVERLAYS} {error}") from error
        if self._backend.has_read_only_images:  # its files would be copies, and not the changes
            raise ImageError(f"{NEEDS_OVERLAYS} {self._backend.remark}")
        is_root = self._tree.owner(self.described.user or "0")[0] == 0
        spec = SandboxSpec(self._store.image_of(self.described), is_root, self._build.allowed_hosts)
        limits = SandboxLimits(
            memory_mb=STEP_MEMORY_MB,
            processes=STEP_PROCESSES,
            cpus=usable_cpus(),
            disk_mb=self._build.max_mb,
            command_s=STEP_S,
        )
        disk, file = Disk(self._backend.folder / "step"), self._staging.new_file()
        try:
            async with await start_sandbox(self._backend, limits, spec=spec, disk=disk) as sandbox:
                # An image should come with its bytecode.
                variables = {"PYTHONDONTWRITEBYTECODE": ""} | self._variables
                result = await sandbox.run(command, cwd=self._folder, env=variables)
            for line in result.text.splitlines():
                self._build.report(f"  {line}")
            if result.exit_code:
                raise ImageError(f"RUN failed: {' '.join(result.text.split())[-300:]}")
            await asyncio.to_thread(pack, disk.folder / "upper", file)
        finally:
            await asyncio.to_thread(remove_tree, disk.folder)
        return await asyncio.to_thread(self._keep, file)

    def _keep(self, file: Path) -> str:
        layer = self._staging.add_layer(file)
        self._staging.commit()
        return layer

    def _stack(self, layer: str) -> None:
        if len(self.described.layers) >= MAX_LAYERS:
            raise ImageError(f"An image can have only {MAX_LAYERS} layers. Join some steps.")
        self._tree.add(self._store.layer_file(layer))
        self._change(layers=(*self.described.layers, layer))

    def _change(self, **fields: object) -> None:
        self.described = self.described.model_copy(update=fields)
