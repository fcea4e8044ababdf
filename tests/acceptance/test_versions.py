"""The versions that the project declares. The slow tests need a package index."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.acceptance.virtual_environments import PROJECT, commit_of_work_tree

UV = [sys.executable, "-m", "uv", "--quiet"]
# An index behind a proxy is often trusted only by the system's certificates.
UV_VARIABLES = {"UV_SYSTEM_CERTS": "1"}
TEST_TOOLS = ("hypothesis", "psutil", "pytest", "pytest-asyncio", "pytest-timeout")
# Few and quick, but between them they use most dependencies.
WITH_LOWEST_VERSIONS = (
    "tests/client/test_gym.py",
    "tests/harness/test_capture.py::test_last_messages_can_be_left_ungraded",
    "tests/harness/test_recording.py",
    "tests/hub/test_data_sets.py::test_shards_are_joined_and_splits_come_from_their_names",
    "tests/hub/test_push.py::test_a_copy_that_passes_is_uploaded",
    "tests/hub/test_visibility.py",
    "tests/lake/test_reports.py",
    "tests/server/test_http.py",
    "tests/server/test_websocket.py",
    "tests/tasks/test_source.py",
)


def uv(*arguments, **options):
    variables = UV_VARIABLES | os.environ
    return subprocess.check_output([*UV, *arguments], env=variables, text=True, **options)


def project_in(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def requirements_of(project):
    extras = project["optional-dependencies"].values()
    return {*project["dependencies"], *(each for extra in extras for each in extra)}


def test_the_client_declares_the_same_versions_as_the_whole():
    client, whole = project_in(PROJECT / "client"), project_in(PROJECT)
    assert requirements_of(client) <= requirements_of(whole)
    assert set(client["dependencies"]) <= set(whole["dependencies"])
    for field in ("version", "requires-python"):
        assert client[field] == whole[field]


def test_every_dependency_has_a_lowest_version():
    for line in project_in(PROJECT)["dependencies"]:
        assert ">=" in {each.operator for each in Requirement(line).specifier}, line


@pytest.mark.slow
@pytest.mark.parametrize("neighbour", ["verl==0.9.1", "transformers==4.57.6", "vllm==0.36.0"])
def test_the_whole_project_resolves_beside(neighbour):
    options = ["--python-version=3.12", "--extra=all", "--no-annotate"]
    resolved = uv("pip", "compile", *options, PROJECT / "pyproject.toml", "-", input=neighbour)
    assert neighbour in resolved.splitlines()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_lowest_versions_work_beside_mcp_2(tmp_path):
    """OpenEnv's library is not installed there, so `push` and harnesses must fetch it."""
    copy, python = commit_of_work_tree(tmp_path / "project"), tmp_path / "venv/bin/python"
    pins = (PROJECT / "constraints.txt").read_text().split()
    tools = [pin for pin in pins if pin.partition("==")[0] in TEST_TOOLS]
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    install = ["pip", "install", "--python", python]
    project = ["--editable", copy, "--requirement", copy / "pyproject.toml"]
    uv(*install, "--resolution=lowest-direct", *project, *tools)
    uv(*install, "--no-deps", "mcp==2.4.1")  # its dependencies would raise ours

    variables = {name: value for name, value in os.environ.items() if "PYTEST_" not in name}
    variables["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    without_extras = "not browser and not reasoning"
    options = ["--quiet", "--slow", "-k", without_extras, "--basetemp", tmp_path / "inner"]
    command = [python, "-m", "pytest", *options, *WITH_LOWEST_VERSIONS]
    subprocess.run(command, cwd=copy, env=variables, check=True)
    assert list(tmp_path.glob("cache/envserver/*/done/openenv"))
