"""Which Harbor folders load, and the terminal tasks that we ship."""

import json

import pytest

from envserver.tasks.source import TaskFileError
from envserver_coding import Coding
from tests.coding.harbor_folders import OFFLINE, write_task
from tests.coding.playing import Player, tasks_in
from tests.command_line import run_envserver
from tests.harbor import with_harbor

ALLOW = '[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{}"]'
READ_WITH_HARBOR = """
from harbor.models.task.task import Task
tasks = map(Task, pathlib.Path(sys.argv[1]).iterdir())
print(sum(Task.is_valid_dir(task.paths.task_dir) for task in tasks))
"""


@pytest.mark.parametrize(
    ("settings", "files", "message"),
    [
        (OFFLINE, {"environment__docker-compose_yaml": ""}, "not supported: docker-compose.yaml"),
        ("[[environment.mcp_servers]]\nname = 'a'", {}, "not supported: mcp_servers"),
        ("[environment]\ngpus = 1\nos = 'windows'", {}, "not supported: gpus, os = 'windows'"),
        (OFFLINE, {"environment__Dockerfile": "FROM a\nENTRYPOINT b"}, "an ENTRYPOINT"),
        (OFFLINE, {"trajectory_json": "{}"}, "'trajectory.json': not supported"),
        ("[verifier]\nretries = 2", {}, "'verifier.retries': not supported"),
        (
            "[agent]\ntimeout_sec = 'soon'",
            {},
            "'agent.timeout_sec': Input should be a valid number",
        ),
        ("[agent", {}, "is not valid TOML"),
        ("[environment.env]\nA = '${HOME}'", {}, "give --allow-variable HOME"),
        (ALLOW.format("169.254.0.0/16"), {}, "give --allow-address 169.254.0.0/16"),
        (ALLOW.format("8.0.0.0/5"), {}, "is a private address"),
        ("[agent]\nallowed_hosts = ['a.org']", {}, 'needs network_mode = "allowlist"'),
        ("artifacts = ['/app/../etc']", {}, "may not have `..`"),
        ("[[steps]]\nname = '../other'", {}, "'steps.0.name'"),
        (OFFLINE, {"tests__test_sh": None}, "'tests/test.sh': is missing"),
        (OFFLINE, {"instruction_md": None}, "'instruction.md': is missing"),
        (OFFLINE, {"environment__Dockerfile": None}, "needs environment/Dockerfile"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, settings, files, message):
    with pytest.raises(TaskFileError) as refusal:
        tasks_in(write_task(tmp_path / "task", settings, **files))
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["instruction.md", "tests/more", "environment/Dockerfile"])
def test_no_link_brings_in_a_file_of_the_host(tmp_path, name):
    (tmp_path / "canary").write_text("FROM a")
    link = write_task(tmp_path / "task") / name
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path / "canary")
    with pytest.raises(TaskFileError, match="leads out of the task's folder"):
        tasks_in(tmp_path / "task")


@pytest.mark.parametrize(
    ("settings", "hosts"),
    [
        ("", ("*",)),
        ("[environment]\nallow_internet = false", ()),
        (ALLOW.format("*.a.org"), ("*.a.org",)),
    ],
)
def test_network_modes(tmp_path, settings, hosts):
    assert tasks_in(write_task(tmp_path / "task", settings))[0].allowed_hosts == hosts


def test_a_broken_task_is_named_and_the_others_are_served(tmp_path):
    any_image = f"{OFFLINE}[metadata.envserver]\nany_image = true"
    test = 'echo 1 >"$(dirname "$0")/../logs/verifier/reward.txt"'
    write_task(tmp_path / "set/good", any_image, test=test, environment__Dockerfile=None)
    write_task(tmp_path / "set/more/bad", "[environment]\ngpus = 2")
    options = ["--tasks", tmp_path / "set", "--policy=noop", "--json"]
    result = run_envserver(tmp_path / "data", "run", "coding", *options)
    assert [each["task_id"] for each in json.loads(result.stdout)["outcomes"]] == ["good"]
    assert "Left out: more/bad." in result.stderr
    assert "not supported: gpus" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend", ["process", pytest.param("chroot", marks=pytest.mark.exhaustive)]
)
async def test_our_terminal_tasks_need_no_image_no_root_and_no_network(
    start_manager, provide, images, backend
):
    with provide(backend):
        player = Player(await start_manager(backend=backend, images=images))
    assert [(await player.solve(task)).reward for task in tasks_in("builtin:terminal")] == [1] * 15


async def test_with_no_loopback_a_task_with_a_service_is_refused_and_not_failed(start_manager):
    manager = await start_manager(backend="process")
    manager.backend.capabilities -= {"network"}
    tasks = {task.id: task for task in tasks_in("builtin:terminal")}
    assert [name for name, task in tasks.items() if task.needs_loopback] == ["start-service"]
    outcome = await Player(manager).solve(tasks["start-service"])
    assert outcome.reward is None
    assert "process backend does not offer network" in outcome.explanation


@pytest.mark.slow
async def test_our_terminal_tasks_pay_nothing_for_nothing_and_three_are_checked_in_full(roomy):
    tasks = {task.id: task for task in tasks_in("builtin:terminal")}
    assert [(await roomy.submit(task, "")).reward for task in tasks.values()] == [0] * 15
    for name in ("count-stock", "fix-backup-script", "start-service"):
        audit = await roomy.audit(tasks[name])
        assert (audit.rejection, audit.warnings) == (None, [])


@pytest.mark.slow
def test_our_terminal_tasks_load_in_harbors_own_reader(tmp_path):
    assert with_harbor(tmp_path, READ_WITH_HARBOR, Coding.task_sets["terminal"]) == "15\n"
