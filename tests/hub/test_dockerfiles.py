"""A real engine builds what was pushed, and the root Dockerfile."""

import functools
import json
import subprocess
import sys

import pytest
from websockets.sync.client import connect

from envserver import Agent, ToolError
from envserver.environment.loading import load_environment
from envserver_hub.hub import NO_BACKEND
from envserver_protocol.results import AnyResult
from envserver_protocol.speech import MESSAGE
from tests.hub.containers import PROJECT, WITHOUT_LANDLOCK, built_and_run, engine_with_base
from tests.hub.stand_in_hub import TOKEN
from tests.hub.stand_in_space import StartError
from tests.scaffolds import edit, with_packages
from tests.wheels import write_wheel

pytestmark = [pytest.mark.exhaustive, pytest.mark.timeout(1200)]

# With no envserver: the stock client, the Space's own, and that one as OpenEnv finds it.
PLAY = """
import sys
sys.modules.update(envserver=None, envserver_client=None)
from my_env import MyEnv
from openenv import AutoAction
from openenv.core import GenericEnvClient

url, headers = sys.argv[1], {"Authorization": f"Bearer {sys.argv[2]}"}
with GenericEnvClient(base_url=url, headers=headers).sync() as env:
    env.reset(task_id="oldest")
    print(env.step({"tool_name": "submit", "arguments": {"answer": "Grace"}}).reward)
with MyEnv(url, headers=headers).sync() as env:
    print(env.reset(task_id="errors").observation.task_id)
    print(env.bash("cat /opt/space/environment/environment.py").observation.result["exit_code"])
    print(env.step(AutoAction.from_env("my_env")(tool_name="absent")).observation.error["error_type"])
    print(env.submit(env.bash("two").observation.result["text"]).reward, env.state().step_count)
"""
USES_PROGRAMS = (
    "id -u; git init -q r && echo 'int main() {}' >a.cc && g++ a.cc && ./a.out && echo ran"
)


@pytest.fixture(scope="module")
def engine(images):
    with engine_with_base(images.cache) as (client, address):
        client.address = address
        yield client


@pytest.fixture
def build(engine):
    return functools.partial(built_and_run, engine)


class StockAgent(Agent):
    """A reference solution acts through OpenEnv's own client."""

    seed = 0

    def __init__(self, client):
        self.client, self.last = client, None

    async def call(self, tool, /, **arguments):
        action = {"tool_name": tool, "arguments": arguments}
        if tool == MESSAGE:
            action = {"type": "message", **arguments}
        self.last = await self.client.step(action)
        if error := self.last.observation.get("error"):
            raise ToolError(error["message"])
        return AnyResult.model_validate(self.last.observation["result"])


@pytest.mark.parametrize("name", ["coding", "office", "browser", "reasoning"])
async def test_a_bundled_space_is_played_and_refuses_without_landlock(
    envserver, hub, engine, tmp_path, name
):
    from openenv.core import GenericEnvClient

    result = envserver("push", name, "me/a", "--count=1", DOCKER_HOST=engine.address)
    assert result.returncode == 0, result.stderr
    assert "`envserver check` in the Space's image" in result.stderr

    loaded, headers = load_environment(name), {"Authorization": f"Bearer {TOKEN}"}
    async with GenericEnvClient(hub.spaces["me/a"].url, headers=headers) as client:
        agent = StockAgent(client)
        for task in loaded.catalog.tasks()[:5]:
            await client.reset(task_id=task.id, seed=agent.seed)
            if name == "coding":
                assert (await agent.call("bash", command=USES_PROGRAMS)).text == "1000\nran\n"
            await loaded.class_for(task).solve(task, agent)
            if not agent.last.done:
                await agent.call("submit")
            assert agent.last.reward == 1, task.id

    (uploaded,) = tmp_path.glob("hub/*/Dockerfile")
    weaker = built_and_run(engine, uploaded.parent, {}, ["python", "-c", WITHOUT_LANDLOCK])
    with pytest.raises(StartError, match="It needs Landlock") as refusal, weaker:
        pass
    assert NO_BACKEND.search(str(refusal.value))
    assert "Traceback" not in str(refusal.value)


def test_the_check_has_the_programs_and_the_user_of_the_space(envserver, engine, hub, folder):
    command = 'test "$(id -u)" = 1000 && hello --greeting=2'
    edit(folder / "environment.py", '"grep -c ^ERROR app.log"', repr(command))
    push = functools.partial(envserver, "push", folder, "-n1", DOCKER_HOST=engine.address)
    assert "`envserver check` failed" in push().stderr
    assert "The Space does not build" in push("--system-package=no-such-package").stderr
    assert hub.repositories == {}
    result = push("--system-package=hello")
    assert "earned its reward there" in result.stderr, result.stderr


def test_a_pushed_space_is_built_and_played_by_both_clients(envserver, hub, folder, tmp_path):
    write_wheel(folder, "two", f"def main(): print(2)\n# {'large' * 300_000}")
    for change in with_packages(["./two-1-py3-none-any.whl"], "two"):
        edit(folder / "environment.py", *change)
    # The server's own package lies outside the folder, and only commands may not see it.
    wheel = write_wheel(tmp_path / "elsewhere", "oldest", "NAME = 'Grace'")
    edit(folder / "openenv.yaml", "server_packages: []", f"server_packages: [{wheel}]")
    edit(folder / "environment.py", '"Grace"', '__import__("oldest").NAME')

    result = envserver("push", folder, "me/my-env", PYTHONPATH=str(wheel))
    assert result.returncode == 0, result.stderr
    assert hub.large_files

    (uploaded,) = tmp_path.glob("hub/*/Dockerfile")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*install, tmp_path / "client", uploaded.parent], check=True)
    play = [sys.executable, "-c", PLAY, hub.spaces["me/my-env"].url, TOKEN]
    printed = subprocess.check_output(play, cwd=tmp_path / "client", text=True)
    assert printed.split() == ["1.0", "errors", "1", "tool_not_found", "1.0", "4"]


def test_the_root_dockerfile_serves_an_episode(build):
    solution = "def ticket_label(number):\n    return f'JOB/{number:06}'\n"
    with build(PROJECT, {"ENVSERVER_TOKEN": "secret"}) as connect_inside:
        headers = {"Authorization": "Bearer secret"}
        with connect(
            "ws://server/coding/ws", sock=connect_inside(), additional_headers=headers
        ) as ws:

            def ask(kind, **data):
                ws.send(json.dumps({"type": kind, "data": data}))
                return json.loads(ws.recv())["data"]

            ask("reset", task_id="ticket-label/0")
            looked = ask("step", tool_name="bash", arguments={"command": "id -u; ls /opt/venv"})
            assert looked["observation"]["result"]["text"].startswith("1000\nls: cannot open")
            assert ask("step", tool_name="submit", arguments={"answer": solution})["reward"] == 1
