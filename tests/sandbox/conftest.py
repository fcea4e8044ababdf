"""One suite for every backend: add a backend to `make_backend`, and each test runs against it."""

from functools import partial

import pytest

from envserver.sandbox.backends.namespace import NamespaceBackend
from tests.sandbox.support import Sandboxes, build_sanitized_guest


@pytest.fixture(scope="session", params=["namespace", "no-cgroups", "sanitized"])
def make_backend(request, tmp_path_factory):
    """Takes a folder and secrets. It can be pickled, so another process can call it."""
    match request.param:
        case "no-cgroups":
            return partial(NamespaceBackend, cgroups={})
        case "sanitized":
            guest = build_sanitized_guest(tmp_path_factory.mktemp("sanitized") / "guest")
            return partial(NamespaceBackend, guest=guest)
    return NamespaceBackend


@pytest.fixture(scope="session")
def shared_backend(make_backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandboxes")
    backend = make_backend(folder, [])
    yield backend, folder
    backend.close()


@pytest.fixture
async def start(shared_backend):
    """Starts a sandbox with the limits given as keywords."""
    async with Sandboxes(*shared_backend) as sandboxes:
        yield sandboxes.start


@pytest.fixture
async def sandbox(start):
    return await start()
