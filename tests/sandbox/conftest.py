"""One suite for every backend: add a backend to `KINDS`, and each test runs against it."""

from functools import partial

import pytest

from envserver.sandbox.backends import backend_class
from tests.sandbox.support import Sandboxes, VmOnOwnDisk, build_sanitized_guest

KINDS = [
    *("namespace", "namespace-no-cgroups", "namespace-sanitized", "process", "process-no-cgroups"),
    "chroot-no-cgroups",  # as in a container
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("docker", "gvisor", "microvm", "vm")),
]


@pytest.fixture(scope="session", params=KINDS)
def make_backend(request, tmp_path_factory, images, provide):
    """Takes a folder and secrets. It can be pickled, so another process can call it."""
    name, _, variant = request.param.partition("-")
    with provide(name):
        make = partial(backend_class(name), images=images)
        if variant == "no-cgroups":
            make = partial(make, cgroups={})
        elif variant == "sanitized":
            guest = build_sanitized_guest(tmp_path_factory.mktemp("sanitized") / "guest")
            make = partial(make, guest=guest)
        elif name == "vm":
            make = partial(VmOnOwnDisk, images=images, disk=request.getfixturevalue("own_disk"))
        yield make


@pytest.fixture(scope="session")
def shared_backend(make_backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandboxes")
    backend = make_backend(folder, [])
    yield backend, folder
    backend.close()


@pytest.fixture
def backend(shared_backend):
    return shared_backend[0]


@pytest.fixture
def needs(backend):
    """Skips the test unless the backend declares this capability. What it lacks, it must refuse."""

    def needs(capability):
        if capability in backend.lacks:
            pytest.skip(f"{backend.name} does not offer {capability}")

    return needs


@pytest.fixture
async def start(shared_backend):
    """Starts a sandbox with the limits given as keywords."""
    async with Sandboxes(*shared_backend) as sandboxes:
        yield sandboxes.start


@pytest.fixture
async def sandbox(start):
    return await start()
