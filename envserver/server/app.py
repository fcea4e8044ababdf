"""Puts the routes together: each environment under its name, and the first also at the root."""

from collections.abc import Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.routing import Mount, Router
from starlette.types import ASGIApp

from envserver.episodes.sessions import Sessions
from envserver.errors import EnvserverError
from envserver.server.access import RefuseForeignPages
from envserver.server.description_routes import description_routes
from envserver.server.episode_routes import episode_routes
from envserver.server.mcp import mcp_routes
from envserver.server.refusals import RefusalError, refusal_for
from envserver.server.task_routes import task_routes
from envserver.server.websocket import websocket_routes

OPENENV_STANDARD = "1.0.0"


def create_app(served: Sequence[Sessions]) -> ASGIApp:
    names = [sessions.loaded.name for sessions in served]
    apps = [_environment_app(sessions, names) for sessions in served]
    mounts = [Mount(f"/{name}", app) for name, app in zip(names, apps, strict=True)]
    return RefuseForeignPages(Router([*mounts, Mount("", apps[0])]))


def _environment_app(sessions: Sessions, names: list[str]) -> FastAPI:
    loaded = sessions.loaded
    app = FastAPI(
        title=f"envserver: {loaded.name}",
        description=loaded.description,
        version=OPENENV_STANDARD,
        # These pages load their scripts from elsewhere, and would run them with our origin.
        docs_url=None,
        redoc_url=None,
    )
    app.state.limits = sessions.runtime.limits
    app.include_router(websocket_routes(sessions))
    app.include_router(episode_routes(sessions))
    app.include_router(mcp_routes(sessions))
    app.include_router(description_routes(sessions, names))
    # OpenEnv puts the name before these. Seen from the root, the mount has taken it off already.
    app.include_router(task_routes(loaded), prefix=f"/{loaded.name}")
    app.include_router(task_routes(loaded), include_in_schema=False)
    for error_type in (EnvserverError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error_type, _refuse)
    return app


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return RefusalError.invalid(error.errors()).as_response()
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    return refusal_for(error).as_response()
