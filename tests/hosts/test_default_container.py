"""In a real default container, a repair plays from an image, and so does a harness."""

import json

import pytest

from envserver.sandbox.images.pinning import write_host_layer
from tests.coding.repositories import commit, git
from tests.harness.small_agent import agent
from tests.images.making import entry, layer, write_layout

pytestmark = pytest.mark.slow

TEST = """import unittest, lib
class T(unittest.TestCase):
    def test_f(self):
        self.assertEqual(lib.f(), 2)
"""
# The model must listen on the container's own loopback. The fix needs a file of the image.
PLAY = """
import json, subprocess, sys
from tests.harness.engine import Engine, shell
folder, harness = sys.argv[1:]
def envserver(*words):
    command = [sys.executable, "-P", "-m", "envserver", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
def play(*options):
    words = ["run", "coding", f"--tasks={folder}/tasks.json", "--image=library", "--json"]
    return json.loads(envserver(*words, *options))
envserver("image", "import", f"{folder}/layout", "--name=library")
model = Engine(shell("sed -i s/1/$(cat /usr/share/right)/ lib.py"))
by_harness = ["--harness=command", f"--command={harness}", "--model=m", f"--policy={model.url}"]
played = {"reference": play(), "nothing": play("--policy=noop"), "harness": play(*by_harness)}
print(json.dumps(played))
"""


@pytest.fixture
def repair(tmp_path):
    """A folder with a task and its image, which has Python, git and the repository."""
    repository = tmp_path / "testbed"
    base = commit(repository, {"lib.py": "def f(): return 1\n", "tests/__init__.py": ""})
    files = [path for path in repository.rglob("*") if path.is_file()]
    on_top = [entry(str(f.relative_to(tmp_path)), content=f.read_bytes()) for f in files]
    commit(repository, {"lib.py": "def f(): return 2\n", "tests/test_lib.py": TEST})
    row = {
        "instance_id": "library",
        "repo": "own/library",
        "image": "library",
        "base_commit": base,
        "problem_statement": "f must give 2.",
        "patch": git(repository, "diff", base, "HEAD", "--", "lib.py"),
        "test_patch": git(repository, "diff", base, "HEAD", "--", "tests"),
        "FAIL_TO_PASS": ["tests.test_lib.T.test_f"],
    }
    (shared := tmp_path / "shared").mkdir()
    (shared / "tasks.json").write_text(json.dumps([row]))
    write_host_layer(tmp_path / "system.tar", [], compact=True, programs=["git"])
    write_layout(
        shared / "layout",
        (tmp_path / "system.tar").read_bytes(),
        layer(*on_top, entry("usr/share/right", content=b"2")),
        compress=bytes,
        WorkingDir="/testbed",
        Env=["PATH=/opt/envserver/bin:/usr/bin:/bin"],
    )
    return shared


def test_a_repair_plays_from_an_image_by_its_reference_and_by_a_harness(make, repair):
    with make("container", repair) as host:
        ended = host.run("python", "-c", PLAY, repair, agent())
    assert ended.returncode == 0, ended.stderr
    played = json.loads(ended.stdout)
    rewards = {name: each["mean_reward"] for name, each in played.items()}
    assert rewards == {"reference": 1, "nothing": 0, "harness": 1}, (played, ended.stderr)
    assert {each["backend"] for each in played.values()} == {"chroot"}
