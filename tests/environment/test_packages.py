"""The packages that an environment names for its sandboxes."""

import subprocess

import pytest

from envserver.environment.loading import load_environment
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.pinning import write_host_layer
from envserver_protocol.requests import Reset
from tests.command_line import run_envserver
from tests.episodes.test_backends import NAMES, bash
from tests.programs import need_program
from tests.scaffolds import scaffold, with_packages
from tests.web import serving_folder
from tests.wheels import PASSWORD, PrivateIndex, write_wheel

pytestmark = pytest.mark.slow
# A build backend that needs nothing from an index.
BACKEND = "import shutil\ndef build_wheel(to, *_, **__):\n    shutil.copy({0!r}, to); return {0!r}"
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'


def write_repository(folder):
    wheel = write_wheel(folder, "from_git", "VALUE = 1")
    (folder / "backend.py").write_text(BACKEND.format(wheel.name))
    (folder / "pyproject.toml").write_text(PROJECT)
    git = [need_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return f"git+{folder.as_uri()}"


def test_three_sources_are_built_once_and_no_credential_is_kept(tmp_path):
    data, log_in = tmp_path / "data", {"INDEX_PASSWORD": PASSWORD, "PIP_EXTRA_INDEX_URL": ""}
    write_wheel(tmp_path / "index/indexed", "indexed", "VALUE = 1")
    source = "import indexed, from_git\ndef main(): print(indexed.VALUE + from_git.VALUE)"
    with serving_folder(tmp_path / "index", PrivateIndex) as (host, _):
        packages = [
            f"--index-url http://user:${{INDEX_PASSWORD}}@{host}",
            write_repository(tmp_path / "repository"),
            "./wheels/nearby-1-py3-none-any.whl",
        ]
        folder = scaffold(tmp_path / "mine", *with_packages(packages, "nearby"))
        write_wheel(folder / "wheels", "nearby", source, requires=["indexed"])
        assert "INDEX_PASSWORD, which is not set" in run_envserver(data, "check", folder).stderr
        refused = run_envserver(data, "check", folder, **log_in | {"INDEX_PASSWORD": "wrong-one"})
        assert "pip could not get" in refused.stderr
        assert "wrong-one" not in refused.stderr
        assert run_envserver(data, "check", folder, **log_in).returncode == 0
        space = tmp_path / "space"
        assert run_envserver(data, "push", folder, "--out", space, **log_in).returncode == 0

    assert run_envserver(data, "check", folder).returncode == 0
    assert run_envserver(tmp_path / "other", "check", space / "environment").returncode == 0
    kept = [file for top in (data, space) for file in top.rglob("*") if file.is_file()]
    assert any(file.suffix == ".tar" for file in kept)
    assert not [file for file in kept if PASSWORD.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        ([f"git+https://user:{PASSWORD}@127.0.0.1:1/a.git@main"], "has a credential in it"),
        ([f"a @ https://{PASSWORD}@127.0.0.1:1/a.whl"], "has a credential in it"),
        ("numpy", "Packages are a list"),
        (["--no-index", "./absent-1-py3-none-any.whl"], "absent-1-py3-none-any.whl"),
    ],
)
def test_a_bad_list_is_refused_at_the_start(tmp_path, packages, message):
    folder = scaffold(tmp_path / "mine", *with_packages(packages, "true"))
    for command in (["serve"], ["push", "--out", tmp_path / "space"]):
        result = run_envserver(tmp_path / "data", *command, folder)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
        assert PASSWORD not in result.stderr
    assert not (tmp_path / "space").exists()


@pytest.fixture
def loaded(tmp_path):
    folder = scaffold(tmp_path / "mine", *with_packages(["./two-1-py3-none-any.whl"], "two"))
    write_wheel(folder, "two", "def main(): print(2)")
    return load_environment(str(folder))


async def assert_has_packages(manager, loaded):
    episode = await manager.open_episode(loaded, Reset())
    assert await bash(episode, "two; python -c 'import two; two.main()'") == "2\n2\n"
    await bash(episode, "echo broken >$(python -c 'import two; print(two.__file__)')")
    assert await bash(await manager.open_episode(loaded, Reset()), "two") == "2\n"


@pytest.mark.parametrize("backend", [*NAMES[:-1]])  # `vm` shares all of this with `microvm`
async def test_every_backend_has_them(loaded, backend, provide, start_manager, images):
    with provide(backend):
        await assert_has_packages(
            await start_manager(loaded, backend=backend, images=images), loaded
        )


async def test_they_go_on_top_of_an_image(loaded, start_manager, images, tmp_path):
    write_host_layer(tmp_path / "root.tar", [], compact=True)
    import_image(images, str(tmp_path / "root.tar"), "with-python")
    manager = await start_manager(loaded, images=images, image="with-python")
    episode = await manager.open_episode(loaded, Reset())
    assert await bash(episode, "PATH=$PATH:/opt/envserver/bin two") == "2\n"
