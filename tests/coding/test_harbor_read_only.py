"""On a read-only image, a Harbor task plays as it does elsewhere or is refused at its reset."""

import pytest

from tests.coding.harbor_folders import OFFLINE, PAY_IF, import_base, write_task
from tests.coding.playing import Player, tasks_in

AS_USER = "FROM small:1\nWORKDIR /app\nUSER app"
AS_ROOT = "FROM small:1\nWORKDIR /app"
AGENT_IS_USER = f'{OFFLINE}[agent]\nuser = "app"\n'
SEPARATE = '[verifier]\nenvironment_mode = "separate"\n'


@pytest.fixture
async def player(start_manager, provide, images, tmp_path):
    import_base(images, tmp_path / "layout")
    with provide("chroot"):
        return Player(await start_manager(backend="chroot", images=images))


def load(folder, settings, dockerfile, **files):
    return tasks_in(write_task(folder, settings, environment__Dockerfile=dockerfile, **files))[0]


async def test_a_task_of_an_ordinary_user_plays(player, tmp_path):
    test = PAY_IF.format("grep -qx greetings /app/out && ! touch /usr/a")
    separate = f'artifacts = ["/app/out"]\n{OFFLINE}{SEPARATE}'
    for name, settings in {"fork": OFFLINE, "separate": separate}.items():
        task = load(tmp_path / name, settings, AS_USER, test=test)
        assert (await player.solve(task)).reward == 1, name
        assert (await player.bash(task, "echo 1 >/logs/verifier/reward.txt")).reward == 0, name


async def test_a_task_that_needs_more_is_refused_before_its_first_step(player, tmp_path):
    for name, (settings, dockerfile, cause) in {
        "root": (OFFLINE, AS_ROOT, "does not offer root"),
        "tests-as-root": (AGENT_IS_USER, AS_ROOT, "must run as the agent's user"),
        "tests-as-another": (f'{OFFLINE}[verifier]\nuser = "7"', AS_USER, "as the agent's user"),
        "separate-root": (AGENT_IS_USER + SEPARATE, AS_ROOT, "does not offer root"),
    }.items():
        player.said = None
        refused = await player.bash(load(tmp_path / name, settings, dockerfile), "true")
        assert (refused.reward, player.said) == (None, None), name
        assert cause in refused.explanation
        assert "Use a backend with writable images" in refused.explanation
