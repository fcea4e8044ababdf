"""Serves an environment's own routes."""

import contextlib
import logging
from collections.abc import AsyncIterator

from fastapi import APIRouter, Request, Response

from envserver.environment.errors import SetupError
from envserver.environment.route import Route
from envserver.environment.task import Task
from envserver.episodes.sessions.registry import Sessions
from envserver.sandbox import Sandbox, SandboxError
from envserver.sandbox.calls import Call, PythonProgram
from envserver.server.messages import JsonRoute, unless_client_leaves
from envserver.server.refusals import RefusalError

logger = logging.getLogger(__name__)


def own_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)
    for path, route in sessions.loaded.definition.routes.items():
        _add(router, path, route, sessions)
    return router


def _add(router: APIRouter, path: str, route: Route, sessions: Sessions) -> None:
    sandboxes = _Sandboxes(sessions)

    async def answer(request: Request, body: route.request) -> Response:  # type: ignore[name-defined]
        sessions.admission.check_own_route()
        try:
            reply = await unless_client_leaves(request, route.answer(body, sandboxes))
        except (SandboxError, SetupError) as error:
            logger.warning("%s failed. %s", path, error)
            raise RefusalError("SERVER_ERROR", route.fault_status, str(error)) from error
        return Response(reply.model_dump_json(), media_type="application/json")

    router.add_api_route(path, answer, methods=["POST"], include_in_schema=False)


class _Sandboxes:
    def __init__(self, sessions: Sessions) -> None:
        self._loaded = sessions.loaded
        self._services = sessions.manager.services

    @contextlib.asynccontextmanager
    async def fresh_sandbox(self, like: Task) -> AsyncIterator[Sandbox]:
        services = self._services
        spec = await services.sandbox_specs.spec_without_episode(self._loaded, like)
        async with services.graders.turn(), services.sandboxes.fresh(spec, scratch=True) as sandbox:
            yield sandbox

    @contextlib.asynccontextmanager
    async def fresh_call(self, like: Task, program: PythonProgram) -> AsyncIterator[Call]:
        services = self._services
        spec = await services.sandbox_specs.spec_without_episode(self._loaded, like)
        async with (
            services.graders.turn(),
            services.sandboxes.call(spec, program, restricted=True) as call,
        ):
            yield call
