"""What `push --out` writes, and what it never does."""

import json

import pytest
import yaml

from envserver.environment.loading import load_environment
from envserver.environment.task import version_of
from envserver.tasks.choice import TaskChoice
from tests.hub.stand_in_hub import TOKEN
from tests.scaffolds import WITH_OWN_TOOL, edit

pytestmark = pytest.mark.slow
CANARY = "canary-that-must-stay-here"


def files_in(space):
    return {str(f.relative_to(space)): f.read_bytes() for f in space.rglob("*") if f.is_file()}


def test_what_is_private_is_left_out(envserver, folder, tmp_path):
    private = [".env", "prod.env", ".git/config", "sub/.netrc", "token", "id_rsa", "v/pyvenv.cfg"]
    private += ["sub/github_token.txt", "sub/secrets.yaml", "sub/ignored.log"]
    (folder / ".gitignore").write_text("*.log\n")
    for path in [*private, "old/journal/a", "old/blobs/a", "kept/a", "../outside"]:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(CANARY)
    (folder / "sub/notes.txt").write_text("notes")
    for name, target in {"out": "../outside", "settings": ".env", "twin": "sub/notes.txt"}.items():
        (folder / name).symlink_to(target)
    for _ in range(2):  # the first Space must not end up in the second
        result = envserver("push", folder, "--out", folder / "space", "--data", folder / "kept")
        assert (
            "Left out of the Space: .env, .git, .gitignore, id_rsa, kept, old, out" in result.stderr
        )
    written = files_in(folder / "space")
    assert not [path for path, content in written.items() if CANARY.encode() in content]
    own = {path.removeprefix("environment/") for path in written if path.startswith("environment")}
    scaffolded = {"README.md", "environment.py", "openenv.yaml", "test_environment.py"}
    assert own == scaffolded | {"sub/notes.txt", "twin"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", f"key = {TOKEN[:-1]}b"),
        ("notes.txt", CANARY),
        ("notes.txt", "ghp_" + "a" * 36),
        ("requirements.txt", "a @ https://user:other@example.invalid/a.whl"),
    ],
)
def test_a_file_that_holds_a_secret_stops_it(envserver, folder, tmp_path, name, text):
    (folder / name).write_text(text)
    result = envserver("push", folder, "--out", tmp_path / "space", "--secret=KEY", KEY=CANARY)
    assert f"environment/{name} holds a token or a secret" in result.stderr
    assert not (tmp_path / "space").exists()


def test_the_card_is_made_from_the_environment_and_its_text_stays_text(envserver, folder, tmp_path):
    edit(folder / "environment.py", "Answer questions", "<b>A | b</b>: [answer](x) questions")
    for change in (*WITH_OWN_TOOL, ("Run a shell", "Run | a shell")):
        edit(folder / "environment.py", *change)
    envserver("push", folder, "me/my-env", "--out", tmp_path / "space")
    _, settings, card = (tmp_path / "space/README.md").read_text().split("---\n", 2)
    settings = yaml.safe_load(settings)
    assert (settings["sdk"], settings["base_path"], settings["tags"][0]) == (
        "docker",
        "/web",
        "openenv",
    )
    assert len(settings["short_description"]) <= 60
    assert r"\<b\>A \| b\</b\>: \[answer\](x)" in card
    assert r"| `bash(command)` | Run \| a shell command" in card
    assert "| train | 2 |" in card
    assert 'trl.environment("my_env", url="me/my-env")' in card


def test_own_tasks_go_along_with_their_options(envserver, tmp_path):
    row = {"question": "Double n.", "tests": "assert f(1) == 2", "solution": "def f(n): return 2*n"}
    tasks = tmp_path / "my tasks.jsonl"
    tasks.write_text("".join(json.dumps({"id": n, **row}) + "\n" for n in range(20)))
    options = ["--tasks", tasks, "--map", "prompt=question", "--holdout", "0.5"]
    assert envserver("push", "coding", "--out", tmp_path / "space", *options).returncode == 0
    written = files_in(tmp_path / "space")
    assert written["tasks/my tasks.jsonl"] == tasks.read_bytes()
    served = '"coding", "--tasks=tasks/my tasks.jsonl", "--map=prompt=question", "--holdout=0.5"'
    assert served in written["Dockerfile"].decode()
    counts = yaml.safe_load(written["openenv.yaml"])["validation"]["capabilities"]
    assert sum(counts["declared_task_count"].values()) == 20


def test_out_replaces_only_a_space_and_keeps_its_git_folder(envserver, folder, tmp_path):
    assert "holds other files" in envserver("push", folder, "--out", folder).stderr
    assert (folder / "environment.py").exists()
    space = tmp_path / "space"
    envserver("push", folder, "--out", space)
    assert "is written anew" in envserver("push", space / "environment", "--out", space).stderr
    (space / ".git").mkdir()
    (folder / "README.md").unlink()
    assert envserver("push", folder, "--out", space).returncode == 0
    assert ((space / ".git").exists(), (space / "environment/README.md").exists()) == (True, False)


def test_a_task_that_a_space_cannot_run_is_refused(envserver, folder, tmp_path):
    edit(folder / "environment.py", 'id="oldest",', 'id="oldest", root=True,')
    assert "'oldest' sets `root`" in envserver("push", folder, "--out", tmp_path / "s").stderr


@pytest.mark.parametrize(
    ("source", "kept"), [("rows.json", "b"), ("builtin:repair", "almanac/drifting-dates")]
)
def test_a_list_of_sound_tasks_is_carried_with_its_source(envserver, tmp_path, source, kept):
    rows = [{"id": name, "prompt": "One.", "tests": "assert f() == 1"} for name in "ab"]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    choice = TaskChoice(source if ":" in source else str(tmp_path / source))
    task = load_environment("coding", choice).catalog.with_id(kept)
    choice.write_list(tmp_path / "sound.json", {kept: version_of(task)})
    envserver("push", "coding", "--tasks", tmp_path / "sound.json", "--out", tmp_path / "space")
    (tmp_path / "rows.json").unlink()
    assert "--tasks=tasks/.sound.json" in (tmp_path / "space/Dockerfile").read_text()
    there = load_environment("coding", TaskChoice(str(tmp_path / "space/tasks/.sound.json")))
    assert list(there.catalog.across_splits()) == [kept]


@pytest.mark.parametrize(
    ("arguments", "present", "absent"),
    [
        (["coding", "--system-package=jq"], ["g++ git jq make"], ["rustc", "playwright"]),
        (["coding", "--tasks=builtin:terminal"], ["git jq less"], ["rustc"]),
        (["browser"], ["chromium-headless-shell", "'playwright>="], ["git"]),
        (["reasoning"], ["reasoning-gym==", "bundled_wheels reasoning"], ["chromium"]),
    ],
)
def test_the_build_installs_what_the_tasks_need(envserver, tmp_path, arguments, present, absent):
    assert envserver("push", *arguments, "--out", tmp_path / "space").returncode == 0
    build = (tmp_path / "space/Dockerfile").read_text()
    assert [text for text in (*present, *absent) if text in build] == present


def test_only_a_name_is_taken_for_a_system_package(envserver, folder, tmp_path):
    result = envserver("push", folder, "--out", tmp_path / "s", "--system-package=git; true")
    assert "cannot name a Debian package" in result.stderr
