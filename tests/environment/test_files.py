"""Binary starting files, and large files that all episodes share."""

import base64
import json

import httpx
import pytest

from envserver import Score, Task
from envserver.environment.loading import LoadedEnvironment, load_environment
from envserver.environment.task import version_of
from envserver.sandbox.backends import backend_names
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.shared_files import find_shared_files, shared_image
from envserver.toolkit import StandardTools
from envserver_client import Env
from envserver_protocol.requests import CallTool, Reset
from tests.command_line import run_envserver, served
from tests.scaffolds import scaffold

BINARY = bytes(range(256))
BACKENDS = [
    name if name in ("namespace", "process") else pytest.param(name, marks=pytest.mark.exhaustive)
    for name in backend_names()
]
VANDALISE = """cd "$SHARED_FILES"; chmod u+w . big; echo more >> big; truncate -s 1 big; rm -f big
echo new > other; cd ..; mv shared moved; cd "$SHARED_FILES"; ls; wc -c < big"""


def test_a_file_has_one_version_as_text_and_as_bytes():
    def version(content):
        return version_of(Task(id="a", prompt="", files={"f": content}))

    assert version("é") == version("é".encode())
    assert len({version(b"\xff"), version(b"\xfe"), version("é")}) == 3


def test_a_binary_file_is_written_listed_and_shown(tmp_path):
    folder = scaffold(tmp_path / "mine", ('{"app.log":', f'{{"raw": {BINARY!r}, "app.log":'))
    with served(tmp_path / "data", folder) as server, Env(server.url) as env:
        listed = env.tasks()
        env.reset(task_id="errors")
        written = env.call("bash", command="base64 -w0 raw; printf x >> raw").result.text
        page = httpx.get(f"{server.url}/web/?task=errors", trust_env=False, follow_redirects=True)
    assert base64.b64decode(written) == BINARY
    assert (listed[0]["binary_files"], list(listed[0]["files"])) == ({"raw": written}, ["app.log"])
    assert "binary_files" not in listed[1]
    assert "Binary, 256 Bytes" in page.text
    report = json.loads(run_envserver(tmp_path / "data", "tasks", folder, "--json").stdout)
    assert report["example"]["binary_files"] == {"raw": written}


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_shared_file_is_read_only_and_in_every_sandbox(
    backend, provide, start_manager, images, tmp_path
):
    (tmp_path / "big").write_bytes(BINARY * 2**14)

    class Reading(StandardTools[Task]):
        shared_files = (tmp_path / "big",)

        @classmethod
        def tasks(cls, query):
            return [Task(id="read", prompt="Read.")]

        async def verify(self, answer):
            async with self.fresh_sandbox() as sandbox:
                read = await sandbox.run('cat "$SHARED_FILES/big"')
            return Score(float(read.stdout == BINARY * 2**14))

    loaded = LoadedEnvironment("reading", Reading)
    with provide(backend):
        manager = await start_manager(loaded, backend=backend, images=images)
        episode = await manager.open_episode(loaded, Reset())
        sandbox = await episode.sandbox()
        assert (await sandbox.run('cat "$SHARED_FILES/big"')).stdout == BINARY * 2**14
        assert await sandbox.disk_bytes() < 2**21 or backend in ("microvm", "vm")
        reply = await episode.step(CallTool(tool_name="bash", arguments={"command": VANDALISE}))
        assert reply.observation.result.text.startswith(f"big\n{2**22}\n")
        assert (await episode.finish()).reward == 1


def test_a_changed_file_gives_another_layer_and_an_equal_one_the_same(images, tmp_path):
    def digest_with(content, folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "data").write_text(content)
        return shared_image(images, ["data"], tmp_path / folder).digest

    assert digest_with("one", "a") == digest_with("one", "b") != digest_with("three", "a")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a/f", "is a list of files"),
        (["gone"], "gone, which is not a file"),
        (["a"], "a, which is not a file"),
        (["a/f", "f"], "have the name f"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, given, message):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/f").touch(), (tmp_path / "f").touch()
    with pytest.raises(ImageError, match=message):
        find_shared_files(given, tmp_path)


@pytest.mark.slow
def test_push_carries_those_that_are_ignored_or_outside(tmp_path):
    files = ("ignored.db", "../beside.db", str(tmp_path / "far.db"))
    folder = scaffold(tmp_path / "mine", ("sandbox_packages = ()", f"shared_files = {files}"))
    (folder / ".gitignore").write_text("*.db\n")
    for file in files:
        (folder / file).write_bytes(BINARY)
    pushed = run_envserver(tmp_path / "data", "push", folder, "--out", tmp_path / "space")
    assert pushed.returncode == 0, pushed.stderr
    copy = load_environment(str(tmp_path / "space/environment"))
    found = find_shared_files(copy.definition.shared_files, copy.base)
    assert [file.read_bytes() for file in found if file.is_relative_to(copy.base)] == [BINARY] * 3
