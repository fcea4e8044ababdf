"""Puts the routes together. Each environment is a complete OpenEnv server under its own path."""

from collections.abc import Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Router

from envserver.environment.loading import LoadedEnvironment
from envserver.episodes.manager import EpisodeManager
from envserver.episodes.sessions.admission import Admission
from envserver.episodes.sessions.registry import Sessions
from envserver.server.description_routes import description_routes
from envserver.server.episode_routes import episode_routes
from envserver.server.mcp import mcp_routes
from envserver.server.member_routes import member_routes
from envserver.server.metrics import metrics_routes
from envserver.server.own_routes import own_routes
from envserver.server.playground import playground_routes
from envserver.server.refusals import RefusalError, refusal_for
from envserver.server.task_routes import task_routes
from envserver.server.websocket import websocket_routes
from envserver_protocol.errors import EnvserverError

OPENENV_STANDARD = "1.0.0"


class EnvironmentRouter(Router):
    """The environments that a server offers. More can be mounted while it runs."""

    def __init__(self, manager: EpisodeManager, admission: Admission) -> None:
        super().__init__()
        self.manager = manager
        self._admission = admission
        self._served: list[Sessions] = []
        self._own_paths: list[str] = []

    def offer(self, loaded: LoadedEnvironment, paths: Sequence[str], names: list[str]) -> None:
        """`names` are the environments that it lists as its server's."""
        sessions = Sessions(self.manager, loaded, self._admission)
        self._served.append(sessions)
        self._own_paths += [path + own for path in paths for own in loaded.definition.routes]
        app = _environment_app(sessions, names, self._own_paths)
        self.routes += [Mount(path, app) for path in paths]
        # The root matches every path, so it must come last.
        self.routes.sort(key=lambda route: not getattr(route, "path", ""))

    def end_sessions(self, reason: str) -> None:
        for sessions in self._served:
            sessions.leave_all(reason)
        self.manager.drain()


def _environment_app(sessions: Sessions, names: list[str], own_paths: list[str]) -> FastAPI:
    loaded = sessions.loaded
    app = FastAPI(
        title=f"envserver: {loaded.name}",
        description=loaded.description,
        version=OPENENV_STANDARD,
        # These pages load their scripts from elsewhere, and would run them with our origin.
        docs_url=None,
        redoc_url=None,
    )
    app.state.limits = sessions.manager.limits
    app.include_router(websocket_routes(sessions))
    app.include_router(episode_routes(sessions))
    app.include_router(own_routes(sessions))
    app.include_router(mcp_routes(sessions))
    app.include_router(metrics_routes(sessions.manager))
    app.include_router(description_routes(sessions, names))
    app.include_router(playground_routes(sessions, names))
    if sessions.manager.member:
        app.include_router(member_routes(sessions, names, own_paths))
    # OpenEnv puts the name before these. Seen from the root, the mount has taken it off already.
    listing = task_routes(loaded, sessions.manager.proofs, sessions.manager.backend.has_terminals)
    app.include_router(listing, prefix=f"/{loaded.name}")
    app.include_router(listing, include_in_schema=False)
    for error_type in (EnvserverError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error_type, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return RefusalError.invalid(error.errors()).as_response()
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    return refusal_for(error).as_response()
