import contextlib
import itertools

import pytest

from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.store import ImageStore
from tests.images.making import write_layout


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(ImageStore(tmp_path / "store", tmp_path / "cache")) as store:
        yield store
    remove_tree(tmp_path / "cache")


@pytest.fixture
def add(store, tmp_path):
    """Imports an image of these layers, through an OCI layout."""
    numbers = itertools.count()

    def add(name, *layers, **settings):
        layout = write_layout(tmp_path / f"layout{next(numbers)}", *layers, **settings)
        return import_image(store, str(layout), name)

    return add


@pytest.fixture
def namespaces(store, tmp_path):
    with contextlib.closing(NamespaceBackend(tmp_path / "sandboxes", [], store)) as backend:
        yield backend


@pytest.fixture
def run_in(namespaces):
    async def run_in(image, command, *, root=False):
        spec = SandboxSpec(image, root)
        async with await start_sandbox(namespaces, SandboxLimits(), spec=spec) as sandbox:
            return (await sandbox.run(command)).text

    return run_in


@pytest.fixture
def with_root(namespaces):
    if "root" in namespaces.lacks:
        pytest.skip("this user has no range of ids")
