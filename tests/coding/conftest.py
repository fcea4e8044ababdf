import itertools

import pytest

from tests.coding.harbor_folders import import_base, write_task
from tests.coding.playing import Player, tasks_in


@pytest.fixture
async def player(start_manager):
    return Player(await start_manager(memory_mb=256))


@pytest.fixture
async def roomy(start_manager, images):
    """With the default limits, and the images and packages that other tests have made."""
    return Player(await start_manager(images=images))


@pytest.fixture
def harbor(roomy, images, tmp_path):
    """Writes a Harbor task and loads it. It takes the arguments of `write_task`."""
    if "root" in roomy.manager.backend.lacks:
        pytest.skip("this user has no range of ids")
    import_base(images, tmp_path / "layout")
    numbers = itertools.count()

    def load(*arguments, choice=None, **files):
        folder = write_task(tmp_path / f"task{next(numbers)}", *arguments, **files)
        return tasks_in(folder, **choice or {})[0]

    return load
