"""Serves an environment's own routes."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

from fastapi import APIRouter, Response
from pydantic import BaseModel

from envserver.environment.route import Route
from envserver.environment.task import Task
from envserver.episodes.sessions.registry import Sessions
from envserver.sandbox import Sandbox, SandboxError
from envserver.sandbox.calls import Call, PythonProgram
from envserver.server.heartbeats import WithHeartbeats
from envserver.server.messages import JsonRoute
from envserver.server.refusals import RefusalError, refusal_for

PAUSES_S = (0.5, 2)

logger = logging.getLogger(__name__)


def own_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)
    for path, route in sessions.loaded.definition.routes.items():
        _add(router, path, route, sessions)
    return router


def _add(router: APIRouter, path: str, route: Route, sessions: Sessions) -> None:
    sandboxes = _Sandboxes(sessions)

    async def answer(body: route.request) -> Response:  # type: ignore[name-defined]
        sessions.admission.check_own_route()
        return WithHeartbeats(respond(body))

    async def respond(body: BaseModel) -> Response:
        try:
            reply = await _despite_faults(path, lambda: route.answer(body, sandboxes))
        except Exception as error:
            cause = refusal_for(error).message
            logger.warning("%s failed. %s", path, cause)
            refusal = RefusalError("SERVER_ERROR", route.fault_status, cause, **route.fault_fields)
            return refusal.as_response()
        return Response(reply.model_dump_json(), media_type="application/json")

    router.add_api_route(path, answer, methods=["POST"], include_in_schema=False)


async def _despite_faults(path: str, attempt: Callable[[], Awaitable[BaseModel]]) -> BaseModel:
    """Some clients never try again, and none does once heartbeats have fixed the status."""
    for pause_s in PAUSES_S:
        try:
            return await attempt()
        except (SandboxError, OSError) as error:
            logger.warning("%s is tried again. %s", path, error)
        await asyncio.sleep(pause_s)
    return await attempt()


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
