"""Installs into new virtual environments, as users do. These need a package index."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.acceptance.virtual_environments import commit_of_work_tree, install, install_with_uv
from tests.command_line import ENVSERVER, served
from tests.programs import missing, need_program

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

NOBODY = 65534

OLD_CLIENT = """
import sys
from openenv.core import GenericEnvClient

with GenericEnvClient(base_url=sys.argv[1]).sync() as env:
    assert env.reset(seed=0).observation["prompt"]
    listing = env.step({"tool_name": "bash", "arguments": {"command": "ls"}})
    end = env.step({"tool_name": "submit"})
    print(listing.observation["result"]["text"].strip(), end.reward, end.done)
    assert env.state()["step_count"] == 2
"""

LIGHT_CLIENT = """
import sys
from envserver_client import CodingEnv, Curriculum, UnreachableError, trl

with CodingEnv(sys.argv[1]) as env:
    env.reset(seed=0)
    print(env.bash("ls").result.text.strip(), env.submit().reward)
curriculum = Curriculum()
curriculum.offer({"task": 2})
print(curriculum.level)
for attempt in (
    lambda: CodingEnv().reset(),
    lambda: CodingEnv("me/my-space").reset(),
    lambda: __import__("envserver_client.gym"),
    lambda: trl.dataset("coding", sys.argv[1]),
):
    try:
        attempt()
    except (UnreachableError, ImportError) as error:
        print(error)
"""


@pytest.fixture
def elsewhere():
    """Unlike pytest's own folders, every user can enter it."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def repository(elsewhere):
    return commit_of_work_tree(elsewhere / "repository")


@pytest.fixture
def no_compiler(elsewhere, monkeypatch):
    """`no_compiler()` leaves only these programs on the search path."""

    def hide():
        (elsewhere / "bin").mkdir()
        for name in ("diff", "git", "sh", "uname"):
            (elsewhere / "bin" / name).symlink_to(need_program(name))
        monkeypatch.setenv("PATH", str(elsewhere / "bin"))

    return hide


def newest_python(folder):
    micromamba = [need_program("micromamba"), "create", "--quiet", "--yes", "--prefix", folder]
    subprocess.run([*micromamba, "--channel", "conda-forge", "python", "pip"], check=True)
    return folder / "bin/python"


def wheel_of(repository):
    subprocess.run([sys.executable, "-m", "build", repository], check=True)  # by way of the sdist
    return next(repository.glob("dist/*.whl"))


def git_url_of(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize(
    ("package_of", "has_compiler", "is_newest"),
    [
        (wheel_of, True, False),
        pytest.param(git_url_of, True, False, marks=pytest.mark.exhaustive),
        pytest.param(git_url_of, False, False, marks=pytest.mark.exhaustive),
        pytest.param(wheel_of, False, True, marks=pytest.mark.exhaustive),
        pytest.param(git_url_of, True, True, marks=pytest.mark.exhaustive),
    ],
)
def test_an_installed_copy_plays_episodes_for_any_user(
    elsewhere, repository, no_compiler, package_of, has_compiler, is_newest
):
    users, python = [os.geteuid()], sys.executable
    if users == [0]:
        # Root's own Python may be in a folder that others cannot enter.
        users, python = [0, NOBODY], "/usr/bin/python3"
        if not os.path.exists(python):
            missing("an ordinary user needs /usr/bin/python3 (package python3-venv)")
    package, python_with_pip = package_of(repository), sys.executable
    if is_newest:  # our own pip may be too old to run on it
        python = python_with_pip = newest_python(elsewhere / "python")
    if not has_compiler:
        no_compiler()
    programs = install(elsewhere / "venv", package, python, python_with_pip)
    shutil.rmtree(repository)
    assert list(elsewhere.glob("venv/lib/*/site-packages/envserver/py.typed"))
    # The copy that a Space carries is the same from a wheel as from a checkout.
    for name, command in {"installed": [programs / "envserver"], "checkout": ENVSERVER}.items():
        subprocess.run([*command, "push", "coding", "--out", name], cwd=elsewhere, check=True)
    diff = ["diff", "--recursive", "--ignore-matching-lines=^ARG BASE=python:"]
    subprocess.run([*diff, "installed", "checkout"], cwd=elsewhere, check=True)
    assert (elsewhere / "installed/envserver/client/envserver_protocol/requests.py").exists()

    for user in users:
        home = elsewhere / f"home-{user}"
        home.mkdir()
        os.chown(home, user, -1)
        identity = {"user": user, "group": user, "extra_groups": []} if user != users[0] else {}
        output = subprocess.check_output(
            [programs / "envserver", "run", "coding", "-n", "5", "--json"],
            cwd=home,
            env={"HOME": home, "PATH": os.defpath},
            **identity,
        )
        report = json.loads(output)
        assert (report["episodes"], report["mean_reward"], report["unscored"]) == (5, 1, 0)


def test_the_client_alone_is_small_and_plays(elsewhere, repository, no_compiler, tmp_path):
    with served(tmp_path, "coding") as server:
        no_compiler()
        programs = install(elsewhere / "venv", repository / "client")
        # From the clone's top, where a folder is named `envserver`.
        output = subprocess.check_output(
            [programs / "python", "-c", LIGHT_CLIENT, server.url], cwd=repository, text=True
        )
    listing, level, private, space, gym, trl = output.splitlines()
    assert (listing, level) == ("solution.py 0.0", "2")
    assert private.endswith("run: pip install .")
    for message, extra in {space: "hub", gym: "gym", trl: "trl"}.items():
        assert message.endswith(f"pip install './client[{extra}]'")

    (packages,) = elsewhere.glob("venv/lib/*/site-packages")
    (wheel,) = packages.glob("envserver_client-*/WHEEL")
    assert "Tag: py3-none-any" in wheel.read_text()
    subprocess.run([programs / "python", "-m", "compileall", "-q", packages], check=True)
    assert sum(file.stat().st_size for file in packages.rglob("*")) < 30e6


@pytest.mark.exhaustive
def test_the_client_of_openenv_core_plays_an_episode(elsewhere, tmp_path):
    programs = install_with_uv(elsewhere / "venv", "openenv-core==0.3.0")
    with served(tmp_path, "coding") as server:
        output = subprocess.check_output([programs / "python", "-c", OLD_CLIENT, server.url])
    assert output == b"solution.py 0.0 True\n"
