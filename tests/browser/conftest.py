import pytest

from envserver.environment.loading import load_environment
from envserver.episodes.sessions.registry import Sessions
from tests.browser.playing import Visitor, serving
from tests.programs import need_program

WEAKER = ("process", "chroot")


@pytest.fixture(autouse=True)
def _with_chromium(monkeypatch):
    need_program("chromium-headless-shell")
    monkeypatch.setenv("ENVSERVER_BROWSER_WARM", "0")


@pytest.fixture
def settings(monkeypatch):
    """`settings(episodes=4)`, before anything is served."""

    def settings(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"ENVSERVER_BROWSER_{name.upper()}", str(value))

    return settings


@pytest.fixture(params=["auto", *(pytest.param(b, marks=pytest.mark.exhaustive) for b in WEAKER)])
def backend(request):
    return request.param


@pytest.fixture
def serve(start_manager, backend, provide, images):
    async def serve(loaded, **limits):
        with provide(backend):
            manager = await start_manager(loaded, backend=backend, images=images, **limits)
        return Visitor(Sessions(manager, loaded))

    return serve


@pytest.fixture
def visit(serve):
    """`await visit("<p>...", other="<p>...")` serves `/` and `/other`, and has looked at `/`."""

    async def visit(home, limits=None, **others):
        visitor = await serve(serving({"": home, **others}), **limits or {})
        await visitor.reset()
        await visitor.do("look")
        return visitor

    return visit


@pytest.fixture
def connect(serve):
    """To the real tasks."""

    async def connect(source=None, **limits):
        return await serve(load_environment("browser", source), **limits)

    return connect
