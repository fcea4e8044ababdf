import contextlib
import os

import pytest

from envserver.episodes.host.data_folder import image_store
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.episodes.rewards import PLAIN
from envserver.sandbox import SandboxError
from envserver.sandbox.backends.qemu.kernel import find_kernel
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.ids import host_ids
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from tests.buckets import bucket, s3_endpoint, s3_files, s3_folder  # noqa: F401
from tests.engine import docker_engine
from tests.lake.planted import copy_of_planted
from tests.own_disk import write_disk
from tests.programs import missing, need_program


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--exhaustive", action="store_true", help="also run what CI has no time for")
    parser.addoption("--trainers", action="store_true", help="also run the tests marked trainers")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow; `make test ALL=1` runs it")
    if item.get_closest_marker("exhaustive") and not item.config.getoption("--exhaustive"):
        pytest.skip("exhaustive; `make test ALL=1 ARGS=--exhaustive` runs it")
    if item.get_closest_marker("trainers") and not item.config.getoption("--trainers"):
        pytest.skip("installs a trainer; `make test-trainers` runs it")


@pytest.fixture
def sample(request):
    """`sample(items, 5)` is every fifth item, or with `--exhaustive` all of them."""
    is_exhaustive = request.config.getoption("--exhaustive")
    return lambda items, stride: items if is_exhaustive else items[::stride]


@pytest.fixture
async def start_manager(tmp_path):
    """`await start_manager(loaded, steps=3)` gives a real manager whose data is in `tmp_path`."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(
            *environments, backend="auto", image=None, images=None, rewards=PLAIN, **limits
        ):
            data = tmp_path / "data"
            store = images and images.folder
            cache = image_store(data, store).cache.folder
            if store and cache != images.cache.folder and not cache.exists():
                data.mkdir(exist_ok=True)
                cache.symlink_to(images.cache.folder)
            opening = open_manager(
                environments, data, backend, Limits(**limits), image, store, rewards=rewards
            )
            return await stack.enter_async_context(opening)

        yield start


@pytest.fixture
def planted(tmp_path_factory, tmp_path):
    return copy_of_planted(tmp_path_factory, tmp_path / "planted")


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """One store for all workers, so that each machine is booted once."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    (folder / "image-cache").mkdir(exist_ok=True)
    with contextlib.closing(ImageStore(folder / "images", folder / "image-cache")) as store:
        yield store


@pytest.fixture(scope="session")
def engine_address():
    with docker_engine() as address:
        yield address


@pytest.fixture(scope="session")
def own_disk(images):
    def import_disk(folder):
        write_disk(folder / "disk.raw", images)
        import_image(images, str(folder / "disk.raw"), "own-disk")
        remove_tree(folder)
        folder.mkdir()

    images.cache.get("tests", "own-disk", import_disk)
    return images.get("own-disk")


@pytest.fixture(scope="session")
def provide(request):
    """`with provide(name)` readies what a backend needs of the machine, or skips the test."""

    @contextlib.contextmanager
    def provide(backend):
        with pytest.MonkeyPatch.context() as patch:
            if backend == "docker":
                patch.setenv("DOCKER_HOST", request.getfixturevalue("engine_address"))
            if backend == "chroot" and os.geteuid() != 0:
                pytest.skip("only root can use chroot")
            if backend == "gvisor":
                need_program("runsc")
                if host_ids().others is None:
                    pytest.skip("this user has no range of ids")
            if backend in ("microvm", "vm"):
                need_program("qemu-system-x86_64", "qemu-system-x86")
                need_program("mkfs.erofs", "erofs-utils")
                try:
                    find_kernel()
                except SandboxError as error:
                    missing(str(error))
            yield

    return provide
