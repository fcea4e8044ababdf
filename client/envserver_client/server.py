"""One environment's address, and what can be asked of it over HTTP. Runs on the background loop."""

import asyncio
import json
import logging
import os
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlsplit

from envserver_client.errors import (
    AccessDeniedError,
    ClientError,
    RequestError,
    UnreachableError,
    error_for,
)
from envserver_client.results import Fields
from envserver_protocol.addresses import is_loopback
from envserver_protocol.speech import SAY_MARK
from envserver_protocol.text import encodable

if TYPE_CHECKING:
    import httpx

CONNECT_WITHIN_S = 10
DESCRIBE_WITHIN_S = 30
TASKS_A_PAGE = 2000

logger = logging.getLogger(__name__)

_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
# Making a pool takes tens of milliseconds, so clients share them. A forked child has a new loop.
_pools: weakref.WeakKeyDictionary[object, dict[bool, "httpx.AsyncClient"]]
_pools = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Server:
    url: str
    token: str | None = field(default=None, repr=False)

    @classmethod
    def at(cls, url: str, token: str | None = None) -> Self:
        """Takes an address as people write it. The token is by default its password."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            shown = url.rpartition("@")[2]
            raise UnreachableError(f"{shown!r} is not an address such as http://localhost:8000.")
        token = (
            token or unquote(parts.password or "") or os.environ.get("ENVSERVER_TOKEN", "")
        ).strip()
        if not (token.isascii() and token.isprintable()):
            raise AccessDeniedError("A token can hold only printable ASCII characters.")
        path = parts.path.rstrip("/").removesuffix("/ws")
        host = parts.netloc.rpartition("@")[2]
        return cls(f"{_SCHEMES[parts.scheme]}://{host}{path}", token or None)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def is_local(self) -> bool:
        """Then no proxy applies, whatever the variables say."""
        return is_loopback(urlsplit(self.url).hostname or "")

    async def serving(self, environment: str) -> "Server":
        """The part of this server that plays `environment`."""
        if await self.name() == environment:
            return self
        names = await self.get("/list_environments")
        if environment not in names:
            raise RequestError(
                f"{self.url} serves {', '.join(names)}. Start it with "
                f"`envserver serve {environment}`."
            )
        beside = Server(f"{self.url}/{environment}", self.token)
        await beside.name()
        return beside

    async def name(self) -> str:
        return str((await self.get("/metadata")).get("name"))

    async def tools(self, variety: int | None = None) -> list[Fields]:
        if variety is not None:
            listing = await self.post(
                "/step", {"action": {"type": "list_tools", "variety": variety}}
            )
            return list(listing.observation.tools)
        return await self._mcp_tools(for_speech=False)

    async def speech_tools(self) -> list[Fields]:
        """For a conversation, the one that stands for a plain reply."""
        return await self._mcp_tools(for_speech=True)

    async def _mcp_tools(self, *, for_speech: bool) -> list[Fields]:
        reply = await self.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        if "result" not in reply:
            raise RequestError(f"{self.url} offers no tools. Its /schema describes its actions.")
        return [
            Fields(name=tool.name, description=tool.description, input_schema=tool.inputSchema)
            for tool in reply.result.tools
            if (SAY_MARK in (tool.get("_meta") or ())) is for_speech
        ]

    async def splits(self) -> list[str]:
        return [split.name for split in await self.get(f"/{await self.name()}/splits")]

    async def num_tasks(self, split: str | None = None, level: int | None = None) -> Fields:
        """With `on_demand`, the server must parse a row to list it, and may then leave it out."""
        return Fields(await self._ask_about_tasks("num_tasks", split, level))

    async def tasks(
        self, split: str | None = None, level: int | None = None, count: int | None = None
    ) -> list[Fields]:
        split = split or (await self.splits())[0]
        offered = await self.num_tasks(split, level)
        wanted, start = min(count or offered["num_tasks"], offered["num_tasks"]), 0
        if offered.get("on_demand") and wanted > TASKS_A_PAGE:
            logger.warning("Listing %d tasks, which the server must parse one by one.", wanted)
        tasks: list[Fields] = []
        while len(tasks) < wanted and start < offered["num_tasks"]:
            stop = start + min(wanted - len(tasks), TASKS_A_PAGE)
            tasks += await self.task_range(split, level, start, stop)
            start = stop
        return tasks

    async def task_range(
        self, split: str | None, level: int | None, start: int, stop: int
    ) -> list[Fields]:
        page = await self._ask_about_tasks("task_range", split, level, start=start, stop=stop)
        return list(page.tasks)

    async def task(
        self, task_id: str, split: str | None, former_wording: bool = False
    ) -> Fields | None:
        """None if it has no such task, or cannot find one by its id."""
        query: dict[str, object] = {"task_id": task_id, "split": split}
        query |= {"former_wording": True} if former_wording else {}
        try:
            return Fields((await self.post(f"/{await self.name()}/task", query)).task)
        except RequestError:
            return None

    async def _ask_about_tasks(
        self, route: str, split: str | None, level: int | None, **more: int
    ) -> Any:
        query: dict[str, object] = {"split": split or (await self.splits())[0], **more}
        query |= {} if level is None else {"level": level}
        return await self.post(f"/{await self.name()}/{route}", query)

    async def get(self, path: str) -> Any:
        return await self._request("GET", path, None, DESCRIBE_WITHIN_S)

    async def post(self, path: str, body: object) -> Any:
        return await self._request("POST", path, encode(body), None)

    def unreachable(self, error: BaseException) -> ClientError:
        cause = str(error) or type(error).__name__
        return UnreachableError(
            f"No server answers at {self.url} ({cause}). Start one with `envserver serve`, or give "
            "no URL to get a private one."
        )

    def refused(self, status: int, path: str, body: bytes) -> ClientError:
        """For an HTTP answer that is not the expected one."""
        refusal = _json_or_none(body)
        refusal = refusal if isinstance(refusal, dict) else {}
        if status in (401, 403):
            advice = "refused the token. Check it" if self.token else "wants a token. Pass token="
            reason = refusal.get("message") if status == 403 else None
            return AccessDeniedError(reason or f"{self.url} {advice}.")
        if "code" in refusal:
            return error_for(refusal["code"], refusal.get("message", ""))
        if status in (400, 422, 501):
            return RequestError(f"{self.url}{path} refused the request: {refusal.get('detail')}")
        return UnreachableError(
            f"{self.url}{path} does not answer as OpenEnv does (HTTP {status}). Check the URL."
        )

    async def _request(self, method: str, path: str, body: str | None, wait_s: float | None) -> Any:
        import httpx  # here, since it would double the time that importing a client takes

        pools = _pools.setdefault(asyncio.get_running_loop(), {})
        if self.is_local not in pools:
            # No bound, or slow verdicts would hold up every other request.
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
            pools[self.is_local] = httpx.AsyncClient(trust_env=not self.is_local, limits=limits)
        try:
            response = await pools[self.is_local].request(
                method,
                self.url + path,
                content=body,
                headers={"Content-Type": "application/json", **self.headers},
                timeout=httpx.Timeout(wait_s, connect=CONNECT_WITHIN_S),
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise self.unreachable(error) from error
        answer = _json_or_none(response.content) if response.is_success else None
        if answer is None:
            raise self.refused(response.status_code, path, response.content)
        return answer


def encode(message: object) -> str:
    try:
        text = json.dumps(message, ensure_ascii=False, allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise RequestError(f"This cannot be sent as JSON: {error}.") from error
    return encodable(text, escape=False)


def decode(message: str | bytes) -> Any:
    return json.loads(message, object_hook=Fields)


def _plain(value: Any) -> object:
    """Takes pydantic's models, such as OpenEnv's actions, and NumPy's numbers."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _json_or_none(body: bytes) -> Any:
    try:
        return decode(body)
    except ValueError:
        return None
