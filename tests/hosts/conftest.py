import pytest

from tests.hosts.kinds import CONTAINERS, made


@pytest.fixture
def make(request):
    def make(name, *shared, **changes):
        engine = request.getfixturevalue("engine_address") if name in CONTAINERS else None
        return made(name, *shared, engine=engine, **changes)

    return make
