"""Episodes over plain HTTP. A `session_id`, in the body or the query, carries the state."""

import asyncio

from fastapi import APIRouter
from fastapi import Request as HttpRequest

from envserver.episodes.sessions.registry import Sessions
from envserver.episodes.sessions.superseding import supersede
from envserver.server.messages import JsonRoute
from envserver.server.refusals import RefusalError
from envserver_protocol.replies import Reply, State, ToolsObservation
from envserver_protocol.requests import Action, Annotation, ListTools, Request, Reset


class SessionRequest(Request):
    session_id: str | None = None


class ResetRequest(Reset, SessionRequest):
    pass


class StepRequest(SessionRequest):
    action: Action
    # OpenEnv's clients may send these two. They change nothing.
    timeout_s: float | None = None
    request_id: str | None = None


class AnnotateRequest(Annotation, SessionRequest):
    pass


class SupersedeRequest(Request):
    run: str
    rank: int
    from_step: int
    training_id: str | None = None


def episode_routes(sessions: Sessions) -> APIRouter:
    router = APIRouter(route_class=JsonRoute)

    @router.post("/reset")
    async def reset(
        body: ResetRequest, request: HttpRequest, session_id: str | None = None
    ) -> Reply:
        """Start an episode, in a new session unless one is named."""
        if named := body.session_id or session_id:
            with sessions.hold(named) as session:
                return await session.reset(body)

        def give_up(reason: str) -> None:
            (sessions.leave if body.resume_key else sessions.close)(session.id, reason)

        # Until the reply arrives nobody knows the new session's id, so nobody else could end it.
        async def close_if_client_leaves() -> None:
            await request.receive()
            give_up("The client left before its reset was answered.")

        with sessions.hold(sessions.create()) as session:
            watching = asyncio.create_task(close_if_client_leaves())
            try:
                return await session.reset(body)
            except BaseException:
                give_up("Its first reset failed.")
                raise
            finally:
                watching.cancel()

    @router.post("/step")
    async def step(body: StepRequest, session_id: str | None = None) -> Reply:
        if isinstance(body.action, ListTools) and not (body.session_id or session_id):
            tools = sessions.loaded.descriptions_in(body.action.variety)
            return Reply(observation=ToolsObservation(tools=tools))
        with sessions.hold(_named_session(body, session_id)) as session:
            return await session.step(body.action)

    @router.get("/state")
    async def state(session_id: str | None = None) -> State:
        if not session_id:
            return State()
        with sessions.hold(session_id) as session:
            return await session.state()

    @router.post("/finish")
    async def finish(body: SessionRequest, session_id: str | None = None) -> Reply:
        """Grade the episode as it stands. Asked again, it gives the same ending."""
        with sessions.hold(_named_session(body, session_id)) as session:
            return await session.finish()

    @router.post("/annotate")
    async def annotate(body: AnnotateRequest, session_id: str | None = None) -> State:
        """Attach labels, messages or token ids to the session's latest episode."""
        with sessions.hold(_named_session(body, session_id)) as session:
            await session.annotate(body)
            return await session.state()

    @router.post("/share")
    async def share(body: SessionRequest, session_id: str | None = None) -> dict[str, str]:
        """A secret path at which any MCP client can call the episode's tools, and do no more."""
        with sessions.hold(_named_session(body, session_id)) as session:
            return {"path": f"/mcp/{await sessions.share(await session.episode())}"}

    @router.post("/snapshot")
    async def snapshot(body: SessionRequest, session_id: str | None = None) -> dict[str, str]:
        """A secret with which any number of resets can start from the episode as it is now."""
        with sessions.hold(_named_session(body, session_id)) as session:
            return {"snapshot": await session.snapshot()}

    @router.post("/supersede")
    async def supersede_run(body: SupersedeRequest) -> dict[str, int]:
        """Label the episodes that a training run rolled back."""
        data = sessions.manager.data
        marked = await asyncio.to_thread(supersede, data, **body.model_dump())
        return {"superseded": marked}

    @router.post("/close")
    async def close(body: SessionRequest, session_id: str | None = None) -> State:
        """End the session. An episode that is still running is abandoned."""
        return await sessions.close_and_wait(_named_session(body, session_id))

    return router


def _named_session(body: SessionRequest, in_query: str | None) -> str:
    if session_id := body.session_id or in_query:
        return session_id
    message = (
        "Give session_id, in the body or the query. It is in the metadata that /reset returns."
    )
    raise RefusalError("SESSION_ERROR", 400, message)
