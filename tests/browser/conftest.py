import pytest

from envserver.environment.loading import load_environment
from envserver.episodes.sessions.registry import Sessions
from tests.browser.playing import Visitor, serving
from tests.programs import need_program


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


@pytest.fixture
def visit(start_manager):
    """`await visit("<p>...", other="<p>...")` serves `/` and `/other`, and has looked at `/`."""

    async def visit(home, limits=None, **others):
        loaded = serving({"": home, **others})
        visitor = Visitor(Sessions(await start_manager(loaded, **limits or {}), loaded))
        await visitor.reset()
        await visitor.do("look")
        return visitor

    return visit


@pytest.fixture
def connect(start_manager):
    """To the real tasks."""

    async def connect(source=None, **limits):
        loaded = load_environment("browser", source)
        return Visitor(Sessions(await start_manager(loaded, **limits), loaded))

    return connect
