import pytest

from tests.coding.playing import Player


@pytest.fixture
async def player(start_runtime):
    return Player(await start_runtime(memory_mb=256))
