import pytest

from envserver.environment.loading import load_environment
from envserver.episodes.sessions.registry import Sessions
from tests.office.playing import Clerk


@pytest.fixture
def connect(start_manager, images):
    """The store is shared, so that the sandboxes' packages are fetched once."""

    async def connect(source=None, **options):
        loaded = load_environment("office", source)
        return Clerk(Sessions(await start_manager(loaded, images=images, **options), loaded))

    return connect


@pytest.fixture
async def clerk(connect):
    """In a task that offers every tool for sheets and documents."""
    return await (await connect()).reset(task_id="writing/merge-letters/0", seed=0)
