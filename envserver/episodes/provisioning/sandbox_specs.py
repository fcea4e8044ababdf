"""Turns what a task asks for into the `SandboxSpec` that its sandboxes are started with."""

import functools
import hashlib
import itertools

from envserver.environment.loading import LoadedEnvironment
from envserver.environment.task import Task
from envserver.episodes.errors import ResumeError
from envserver.episodes.limits import Limits
from envserver.episodes.spec import EpisodeSpec
from envserver.journal.records import Start
from envserver.sandbox import Backend, SandboxError, SandboxSpec
from envserver.sandbox.building.recipes import ImageRecipe, Recipes
from envserver.sandbox.images.agent_layers import joined
from envserver.sandbox.images.image import Image, logs_in_as_root
from envserver.sandbox.images.packages import packages_image
from envserver.sandbox.images.shared_files import shared_image
from envserver.sandbox.images.store import ImageStore
from envserver.sandbox.threads import Memo

MOST_REPORTED = 64


def needs_of(task: Task) -> str | None:
    """A name for the image and the packages that it asks for, which is the same on any machine."""
    if task.image is None and not task.packages:
        return None
    return hashlib.sha256(repr((task.image, task.packages)).encode()).hexdigest()[:12]


class SandboxSpecs:
    def __init__(
        self, backend: Backend, limits: Limits, images: ImageStore, default_image: str | None
    ) -> None:
        self._backend = backend
        self._limits = limits
        self.images = images
        self.default_image = default_image
        self._packages = Memo()
        self._added_layers: list[Image] = []
        self._recipes = Recipes(images, backend.folder.parent)
        self._needed: dict[str, None] = {}
        self._rebuilt: dict[str, str] = {}
        """By the digest of what another machine has built, that of the same built here."""

    @property
    def lately_needed(self) -> list[str]:
        return list(itertools.islice(reversed(self._needed), MOST_REPORTED))

    async def image_for(self, task: Task) -> tuple[str | None, str]:
        """Its name, unless it is the backend's own, and its digest. Raises SandboxError."""
        image = await self._image_of(task)
        if needs := needs_of(task):
            self._needed[needs] = self._needed.pop(needs, None)
        if isinstance(task.image, ImageRecipe):
            assert image is not None
            return task.image.base or image.digest, image.digest
        return (
            task.image or self.default_image,
            image.digest if image else self._backend.image_digest,
        )

    async def packages_for(self, loaded: LoadedEnvironment, task: Task | None = None) -> str | None:
        """The digest of their layer, which is built the first time. Raises ImageError."""
        wanted = loaded.definition.sandbox_packages
        if task is not None and task.packages:
            wanted = (*wanted, "--only-binary=:all:", *task.packages)
        layers = list(self._added_layers)
        if wanted:
            build = functools.partial(packages_image, self.images, wanted, loaded.base)
            layers.insert(0, await self._packages.get((loaded.definition, *wanted), build))
        if files := loaded.definition.shared_files:
            share = functools.partial(shared_image, self.images, files, loaded.base)
            layers.append(await self._packages.get(loaded.definition, share))
        if len(layers) > 1:
            join = functools.partial(joined, self.images, layers)
            layers = [await self._packages.get(tuple(each.digest for each in layers), join)]
        return layers[0].digest if layers else None

    def add_layer(self, layer: Image) -> None:
        """For every episode that starts from now on."""
        self._added_layers.append(layer)

    def spec_for(self, episode: EpisodeSpec, start: Start) -> SandboxSpec:
        """An episode keeps its image, though the name may pass to another. Raises ImageError."""
        image = self._use(start.image_digest) if start.image else None
        packages = self._use(start.packages) if start.packages else None
        return self._spec_of(episode.task, image, packages, episode.limits)

    async def make_what_it_lacks(self, loaded: LoadedEnvironment, task: Task, start: Start) -> None:
        """For an episode from another machine. Two builds of one recipe have different digests."""
        try:
            if isinstance(task.image, ImageRecipe) and not self._has(start.image_digest):
                self._rebuilt[start.image_digest] = (await self.image_for(task))[1]
            if start.packages and not self._has(start.packages):
                own = await self.packages_for(loaded, task)
                self._rebuilt[start.packages] = own or start.packages
        except SandboxError as error:
            raise ResumeError(str(error)) from error

    async def spec_like(
        self, other: Task, episode: EpisodeSpec, agents: SandboxSpec
    ) -> SandboxSpec:
        """For another task, in an episode whose agent has the sandbox `agents`."""
        image = agents.image if other.image == episode.task.image else await self._image_of(other)
        limits = episode.server_limits.with_requested(other.limits)
        return self._spec_of(other, image, agents.packages, limits)

    def require_able_to_continue(self, episode: EpisodeSpec, start: Start) -> None:
        """Raises ResumeError, which leaves the episode as it is."""
        if start.backend != self._backend.form:
            name = start.backend.partition(" ")[0]
            is_same = name == self._backend.name
            remedy = "on a host like its first" if is_same else f"with --backend {name}"
            raise ResumeError(
                f"Its files are in the form of the {start.backend} backend, and this server uses "
                f"{self._backend.form}. Serve {remedy}."
            )
        try:
            self.spec_for(episode, start)
        except SandboxError as error:
            raise ResumeError(str(error)) from error

    async def shared_spec(self, loaded: LoadedEnvironment) -> SandboxSpec:
        """For a sandbox that belongs to no episode."""
        name, packages = self.default_image, await self.packages_for(loaded)
        return SandboxSpec(
            self.images.use(name) if name else None,
            packages=self.images.use(packages) if packages else None,
        )

    async def spec_without_episode(self, loaded: LoadedEnvironment, task: Task) -> SandboxSpec:
        digest = await self.packages_for(loaded, task)
        packages = self.images.use(digest) if digest else None
        limits = self._limits.with_requested(task.limits)
        return self._spec_of(task, await self._image_of(task), packages, limits)

    async def close(self) -> None:
        await self._recipes.close()

    def _use(self, digest: str) -> Image:
        return self.images.use(self._rebuilt.get(digest, digest))

    def _has(self, digest: str) -> bool:
        try:
            return bool(self._use(digest))
        except SandboxError:
            return False

    async def _image_of(self, task: Task) -> Image | None:
        if isinstance(task.image, ImageRecipe):
            self._backend.require_capability("images")
            return await self._recipes.image_of(task.image)
        name = task.image or self.default_image
        return self.images.use(name) if name else None

    def _spec_of(
        self, task: Task, image: Image | None, packages: Image | None, limits: Limits
    ) -> SandboxSpec:
        root, read_only = task.root, False
        if isinstance(task.image, ImageRecipe) and image is not None:
            read_only = task.accepts_read_only_image and self._backend.has_read_only_images
            root = root or (logs_in_as_root(image) and not read_only)
        own_limits = None if vars(limits) == vars(self._limits) else limits
        variables = tuple(task.variables.items())
        hosts = task.allowed_hosts
        spec = SandboxSpec(image, root, hosts, packages, variables, own_limits, read_only)
        self._backend.require(spec)
        if task.needs_loopback:
            self._backend.require_capability("network")
        return spec
