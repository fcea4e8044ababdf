"""Images that a task describes, and that are made when it is first played."""

import asyncio
import contextlib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from envserver.sandbox.building.builders import Builder, build_image
from envserver.sandbox.building.context import read_text
from envserver.sandbox.building.dockerfile import parse
from envserver.sandbox.building.request import Build
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.images.image import Description, Image, digest_of, hex_of
from envserver.sandbox.images.importing import REGISTRY_PREFIX, add_image, import_image
from envserver.sandbox.images.staging import DEFAULT_MAX_MB, Staging
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.images.tree import Tree, folder_entry
from envserver.sandbox.images.writer import LayerWriter
from envserver.sandbox.threads import in_thread

BUILDS_AT_ONCE = 2
# They describe a container, and change no file of its image.
PASSED_OVER = ("CMD", "EXPOSE", "LABEL", "MAINTAINER", "STOPSIGNAL")


class ImageRecipe(BaseModel):
    """Give `base` or `folder`. Commands run as the image's user, also where that is root."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    base: str | None = None
    """An image in the store, or else in a registry."""
    folder: Path | None = Field(default=None, exclude=True)
    """Holds a Dockerfile."""
    version: str = ""
    """Of the folder's content. What was built is used again for as long as this is the same."""
    user: str | None = None
    workdir: str | None = None
    open_folders: tuple[str, ...] = ()
    """Made for every user to write in, unless they exist."""


class Recipes:
    """Makes each once, however many episodes wait for it. What failed is tried again."""

    def __init__(self, store: ImageStore, sandboxes: Path) -> None:
        self._store = store
        self._sandboxes = sandboxes
        self._making: dict[ImageRecipe, asyncio.Task[Image]] = {}
        self._slots = asyncio.Semaphore(BUILDS_AT_ONCE)

    async def image_of(self, recipe: ImageRecipe) -> Image:
        """Raises ImageError."""
        making = self._making.get(recipe)
        if making is None or (making.done() and making.exception()):
            making = self._making[recipe] = asyncio.create_task(self._make(recipe))
        return await asyncio.shield(making)

    async def close(self) -> None:
        for making in self._making.values():
            making.cancel()
        await asyncio.gather(*self._making.values(), return_exceptions=True)

    async def _make(self, recipe: ImageRecipe) -> Image:
        plain = ImageRecipe(base=recipe.base, folder=recipe.folder, version=recipe.version)
        if recipe != plain:
            return await in_thread(self._adjust, await self.image_of(plain), recipe)
        name = recipe.base or _name_for(recipe.version or recipe.folder)
        with contextlib.suppress(ImageError):
            return self._store.use(name)
        try:
            async with self._slots:
                await self._fetch_or_build(recipe.folder, name)
        except SandboxError as error:
            subject = recipe.base or f"of {recipe.folder}"
            raise ImageError(f"The image {subject} could not be made. {error}") from error
        return self._store.use(name)

    async def _fetch_or_build(self, folder: Path | None, name: str) -> None:
        if folder is None:
            await in_thread(import_image, self._store, REGISTRY_PREFIX + name, name)
        else:
            dockerfile = folder / "Dockerfile"
            build = Build(folder, dockerfile, name, is_trusted=False, passed_over=PASSED_OVER)
            await build_image(build, self._store, self._sandboxes, _builder_for(build))

    def _adjust(self, base: Image, recipe: ImageRecipe) -> Image:
        name = _name_for((base.digest, recipe.model_dump()))
        with contextlib.suppress(ImageError):
            return self._store.use(name)
        if base.disk:
            raise ImageError(f"{recipe.base} is a disk image, which a task cannot adjust.")

        def describe(staging: Staging) -> Description:
            tree, below = Tree(base.layers), base.description
            tree.owner(user := recipe.user or below.user or "0")
            with LayerWriter(file := staging.new_file(), tree) as layer:
                for path in map(tree.resolve, recipe.open_folders):
                    if tree.entry(path) is None:
                        layer.add(folder_entry(path, 0o777))
            layers = (*below.layers, staging.add_layer(file))
            changes = {"layers": layers, "user": user, "workdir": recipe.workdir or below.workdir}
            return below.model_copy(update=changes)

        return self._store.use(add_image(self._store, name, DEFAULT_MAX_MB, describe).digest)


def _builder_for(build: Build) -> Builder:
    """Our own where it can: its steps are not root on the host."""
    try:
        parse(read_text(build.dockerfile), build.passed_over)
    except ImageError:
        return "auto"
    return "sandbox"


def _name_for(content: object) -> str:
    return f"tasks/{hex_of(digest_of(repr(content).encode()))[:16]}"
