import pytest
from hypothesis.internal.conjecture import providers

from tests.fuzz.fuzzing import Fuzzer
from tests.images.conftest import store  # noqa: F401
from tests.server.conftest import server, start_server  # noqa: F401


@pytest.fixture
def fuzz(request, monkeypatch):
    # hypothesis also draws the literals of whichever modules are loaded, and has no setting against
    # it. The examples would then depend on the tests that ran before.
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    providers.CONSTANTS_CACHE.cache.clear()
    return Fuzzer(is_long=request.config.getoption("--exhaustive"))
