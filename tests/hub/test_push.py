"""The real `huggingface_hub` pushes to a stand-in Hub, whose Spaces run without Docker."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from tests.command_line import ENVSERVER, served, variables
from tests.hub.containers import WITHOUT_LANDLOCK
from tests.hub.stand_in_hub import TOKEN, Repository
from tests.hub.stand_in_space import BuildError, StartError
from tests.scaffolds import edit

pytestmark = pytest.mark.slow  # `push` runs OpenEnv's validator

WITHOUT_PROOF = """
from envserver.cli import main
from envserver_hub.publishing import _Copy
assert _Copy.prove
_Copy.prove = lambda copy: None
main()
"""
PLAY = """
import sys
from envserver_client import Env
with Env("me/my-env", token=sys.argv[1] or None) as env:
    env.reset(task_id="errors")
    print(env.call("submit", answer="2").reward)
"""
ODD_TOOL = '''    @tool
    async def odd(
        self,
        a: Literal["x"] | None = None,
        b: Literal["y"] | int = 1,
        c: list[int] = Field(default_factory=list),
    ) -> str:
        """It "quotes"."""
        return repr((a, b, c))

    async def verify'''
CALL_ODD_TOOL = """
import sys, my_env
with my_env.MyEnv(sys.argv[1]).sync() as env:
    env.reset()
    print(*(step.observation.result["text"] for step in (env.odd(), env.odd("x", "y", [2]))))
"""


@pytest.fixture
def push_unproven(hub, folder, tmp_path):
    """The command without `check` and the validator, which take most of its time."""

    def push(*arguments):
        command = [sys.executable, "-P", "-c", WITHOUT_PROOF, "push", folder, *arguments]
        environment = variables(tmp_path / "data", **hub.variables())
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return push


def play(hub, tmp_path, token="", **changes):
    environment = variables(tmp_path, **hub.variables() | changes)
    command = [sys.executable, "-c", PLAY, token]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_space_is_pushed_played_woken_and_pushed_again(
    envserver, push_unproven, hub, folder, tmp_path
):
    (folder / "large.bin").write_bytes(large := os.urandom(3 << 20))
    settings = ["--variable", "A=b=c", "--secret", "KEY", "--json"]
    result = envserver("push", folder, "me/my-env", *settings, KEY="a-secret-value")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["space"] == "me/my-env"
    pushed, space = hub.repositories["me/my-env"], hub.spaces["me/my-env"]
    assert (pushed.variables, pushed.secrets) == ({"A": "b=c"}, {"KEY": "a-secret-value"})
    assert (pushed.private, pushed.files["environment/large.bin"]) == (True, large)
    assert list(hub.large_files.values()) == [large]
    assert len(list(tmp_path.glob("hub/*.data/journal/*/*"))) == 1

    assert "no Space me/my-env. If it is private" in play(hub, tmp_path, HF_TOKEN="").stderr
    assert play(hub, tmp_path, TOKEN, HF_TOKEN="").stdout == "1.0\n"
    space.sleep()
    ran = envserver("run", folder, "--url", "me/my-env", "--json")
    assert json.loads(ran.stdout)["mean_reward"] == 1
    assert "Waiting for the Space me/my-env" in ran.stderr

    (folder / "large.bin").unlink()
    result = push_unproven("me/my-env", "--public")
    assert "read its tests and solutions" in result.stderr
    assert (result.returncode, pushed.private) == (0, False)
    assert space.runtime == {"stage": "RUNNING", "sha": pushed.sha}
    assert "environment/large.bin" not in pushed.files
    assert ".gitattributes" in pushed.files

    space.tokens_seen.clear()
    assert [play(hub, tmp_path, token).stdout for token in ("", TOKEN)] == ["1.0\n"] * 2
    assert space.tokens_seen == set()
    assert "is public, so this would publish" in envserver("push", folder, "me/my-env").stderr


def test_each_refusal_is_explained_and_the_push_can_be_repeated(
    envserver, push_unproven, hub, folder
):
    assert "There is no token" in envserver("push", folder, HF_TOKEN="").stderr
    assert "It refused the token" in envserver("push", folder, "--token=hf_wrong").stderr
    assert "cannot name a Space" in envserver("push", folder, "a/b/c").stderr
    hub.repositories["me/app"] = Repository(files={"app.py": b"mine"})
    assert "would delete its files, such as app.py" in envserver("push", folder, "me/app").stderr
    assert "right to write to other's" in push_unproven("other/a").stderr
    (folder / "large.bin").write_bytes(os.urandom(2 << 20))
    for part, status, message in (
        ("whoami", 429, "rate limit. Push again in 42 s"),
        ("create", 402, "need a paid plan"),
        ("/large/", 400, "The upload failed for me/my_env"),
    ):
        hub.failures = {part: status}
        result = push_unproven("--public")
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
    half_made = hub.repositories["me/my_env"]
    assert (half_made.private, list(half_made.files)) == (True, [".gitattributes"])
    hub.failures = {}
    assert (
        "earned its reward" in push_unproven("--public", "--secret=ENVSERVER_TOKEN=its-own").stderr
    )
    again = push_unproven("--public")
    assert (again.returncode, "No episode was played" in again.stderr) == (0, True)


@pytest.mark.exhaustive
def test_a_space_on_which_the_solution_fails_is_reported(envserver, folder):
    edit(folder / "environment.py", "grep -c ^ERROR app.log", "echo 2 >/tmp/a && cat /tmp/a")
    assert "`envserver check` failed" in envserver("push", folder, "-n1").stderr
    result = envserver("push", folder, "-n1", "--backend=namespace", "--public")
    assert "the solution of 'errors' does not earn its reward there" in result.stderr


def test_the_client_package_takes_any_signature(envserver, folder, tmp_path):
    imports = "from typing import Literal\nfrom pydantic import Field\nfrom envserver"
    edit(folder / "environment.py", "import Agent,", "import tool, Agent,")
    edit(folder / "environment.py", "from envserver", imports)
    edit(folder / "environment.py", "    async def verify", ODD_TOOL)
    envserver("push", folder, "--out", tmp_path / "space")
    with served(tmp_path / "data", folder) as server:
        program = [sys.executable, "-c", CALL_ODD_TOOL, server.url]
        printed = subprocess.check_output(program, cwd=tmp_path / "space/client", text=True)
    assert printed == "(None, 1, []) ('x', 'y', [2])\n"


def test_a_copy_that_passes_is_uploaded(envserver, hub, folder):
    result = envserver("push", folder, "--count=1")
    assert "Running `openenv validate`." in result.stderr
    assert (result.returncode, len(hub.repositories)) == (0, 1), result.stderr


@pytest.mark.parametrize("fault", ["a file that is left out", "the manifest"])
def test_nothing_is_uploaded_unless_the_copy_passes(envserver, hub, folder, fault):
    if fault == "a file that is left out":
        (folder / ".hidden").touch()
        needs = "open(__file__.replace('environment.py', '.hidden'))\nTASKS = ["
        edit(folder / "environment.py", "TASKS = [", needs)
    else:
        edit(folder / "openenv.yaml", "floor_margin: 0.5", "floor_margin: 0")
    command = "openenv validate" if fault == "the manifest" else "envserver check"
    assert f"`{command}` failed, so nothing" in envserver("push", folder).stderr
    assert hub.repositories == {}


@contextlib.contextmanager
def failing_build(folder, variables):
    raise BuildError("Step 3 failed\n\x1b[2Jthe cause")
    yield


@pytest.mark.parametrize("build", [failing_build])
def test_a_failed_build_prints_its_log(envserver, push_unproven, folder):
    result = push_unproven()
    assert "  Step 3 failed\n  \\x1b[2Jthe cause\n" in result.stderr
    assert (result.returncode, "did not start (BUILD_ERROR)" in result.stderr) == (2, True)
    assert "does not answer (BUILD_ERROR)" in envserver("run", folder, "--url=me/my_env").stderr


@contextlib.contextmanager
def without_landlock(folder, _):
    serve = [*ENVSERVER, "serve", "./environment", "--port=0", "--backend=process"]
    ended = subprocess.run(
        [sys.executable, "-c", WITHOUT_LANDLOCK, *serve],
        cwd=folder,
        env=variables(folder.with_suffix(".data")),
        capture_output=True,
        text=True,
    )
    raise StartError(ended.stderr)
    yield


@pytest.mark.parametrize("build", [without_landlock])
def test_a_hub_on_which_no_sandbox_starts_is_named_as_the_cause(push_unproven):
    result = push_unproven()
    assert "no sandbox can start on the Hub's machine" in result.stderr
    assert (result.returncode, "It needs Landlock" in result.stderr) == (2, True)


def test_without_docker_the_check_has_only_the_programs_of_the_space(envserver, hub, folder):
    command = "git init -q a && echo 1 | awk '{print $1 + 1}'"
    edit(folder / "environment.py", '"grep -c ^ERROR app.log"', repr(command))
    assert envserver("check", folder, "-n1", "--backend=process").returncode == 0
    result = envserver("push", folder, "-n1")
    assert "add its Debian package" in result.stderr
    assert (result.returncode, hub.repositories) == (2, {})
    edit(folder / "environment.py", "sandbox_packages = ()", 'system_packages = ("git",)')
    result = envserver("push", folder, "-n1")
    assert result.returncode == 0, result.stderr
    assert b"--no-install-recommends git " in hub.repositories["me/my_env"].files["Dockerfile"]
