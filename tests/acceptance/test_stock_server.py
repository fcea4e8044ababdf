"""Our generic clients, against OpenEnv's own server."""

import asyncio
import importlib.util
import inspect
import socket
import subprocess
import sys

import httpx
import pytest

from envserver_client import (
    AsyncEnv,
    CapacityError,
    Env,
    RequestError,
    ToolCallError,
)
from tests.programs import missing

if importlib.util.find_spec("openenv") is None:
    missing("OpenEnv's library is not installed; `make test ALL=1` installs it")

from tests.acceptance import stock_server


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = [sys.executable, stock_server.__file__, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
    with process:
        try:
            # The socket already listens, so this waits until the server is up or has died.
            httpx.get(f"{address}/walk/health", timeout=120, trust_env=False).raise_for_status()
            yield address
        finally:
            process.kill()


class Awaitable:
    """Lets one test drive both clients."""

    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        async def call(*arguments, **keywords):
            result = getattr(self._env, name)(*arguments, **keywords)
            return await result if inspect.isawaitable(result) else result

        return call


@pytest.fixture(params=[Env, AsyncEnv])
async def connect(request, url):
    clients = []

    def connect(path):
        clients.append(Awaitable(request.param(f"{url}/{path}")))
        return clients[-1]

    yield connect
    for client in clients:
        await client.close()


async def test_an_episode_is_played_with_dicts_and_with_the_environments_own_actions(connect):
    env = connect("walk")
    start = await env.reset(seed=2, episode_id="first", goal=7)
    assert (start.observation.position, start.observation.goal) == (2, 7)
    assert (start.reward, start.done) == (None, False)

    middle = await env.step({"distance": 1})
    assert (middle.observation.position, middle.reward, middle.done) == (3, -0.25, False)
    assert middle.metadata == {"moved": 1}

    end = await env.step(stock_server.Move(distance=4))
    assert (end.observation.position, end.reward, end.done) == (7, 1, True)
    assert await env.state() == {"episode_id": "first", "step_count": 2}

    assert (await env.reset()).observation.position == 0
    assert (await env.state())["step_count"] == 0


@pytest.mark.parametrize("action", [{"distance": "far"}, {}, {"distance": 1, "speed": 2}])
async def test_a_bad_action_is_refused_and_the_episode_goes_on(connect, action):
    env = connect("walk")
    await env.reset(seed=2)
    with pytest.raises(RequestError):
        await env.step(action)
    assert (await env.step({"distance": 1})).observation.position == 3


async def test_a_full_server_refuses_a_reset_until_a_place_is_free(connect):
    first, second = connect("one-place"), connect("one-place")
    await reset_once_there_is_room(first)
    with pytest.raises(CapacityError):
        await second.reset()
    assert (await first.step({"distance": 1})).observation.position == 1

    await first.close()
    await reset_once_there_is_room(second)
    assert (await second.step({"distance": 2})).observation.position == 2


async def test_a_refused_reset_can_be_sent_again_at_once(connect):
    first, second = connect("one-place"), connect("one-place")
    await reset_once_there_is_room(first)
    for _ in range(300):  # each races with the closing of the previous one's socket
        with pytest.raises(CapacityError):
            await second.reset()


async def reset_once_there_is_room(env):
    """OpenEnv may free a place a moment after its socket has closed."""
    async with asyncio.timeout(30):
        while True:
            try:
                return await env.reset()
            except CapacityError:
                await env.close()


async def test_finish_says_that_it_needs_an_envserver_and_the_episode_goes_on(connect):
    env = connect("walk")
    await env.reset(seed=2)
    with pytest.raises(RequestError, match=r"finish needs .*envserver"):
        await env.finish()
    assert (await env.step({"distance": 1})).observation.position == 3


async def test_tools_are_listed(connect):
    [tool] = await connect("notebook").tools()
    assert (tool["name"], tool["description"]) == ("note", "Add a note, and read them all.")
    assert tool["input_schema"]["required"] == ["text"]


async def test_an_environment_without_tools_says_so(connect):
    with pytest.raises(RequestError, match="offers no tools"):
        await connect("walk").tools()


async def test_calls_share_an_episode(connect):
    env = connect("notebook")
    await env.reset()
    await env.call("note", text="milk")
    assert (await env.call("note", text="tea")).result["data"] == "milk, tea"


async def test_the_text_of_a_call_is_what_the_tool_returned(connect):
    env = connect("notebook")
    await env.reset()
    assert (await env.call("note", text="milk")).text == "milk"


@pytest.mark.parametrize(("tool", "named"), [("absent", "absent"), ("note", "text")])
async def test_a_mistake_in_a_call_is_an_observation(connect, tool, named):
    env = connect("notebook")
    await env.reset()
    mistake = await env.call(tool)
    assert mistake.text.startswith("Error: ")
    assert named in mistake.text
    with pytest.raises(ToolCallError, match=named):
        _ = mistake.result
    assert (await env.call("note", text="milk")).result["data"] == "milk"
