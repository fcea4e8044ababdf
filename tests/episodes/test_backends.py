"""Changing the backend is all that it takes: the same episodes score the same, fork and resume."""

from pathlib import Path

import pytest

from envserver import TaskQuery
from envserver.episodes.errors import ResumeError, StartError
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.episodes.scripts import do_nothing
from envserver.sandbox.backends import backend_names
from envserver.sandbox.backends.claims import name_in
from envserver.sandbox.backends.launched import features
from envserver.sandbox.engine import connect_engine
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.importing import import_image
from envserver_coding import Coding
from envserver_protocol.requests import CallTool, Reset
from tests.coding.playing import Player, serving, task_of
from tests.command_line import run_envserver
from tests.images.making import busybox_layer, write_layout
from tests.web import serving_folder

NAMES = [
    name if name in ("namespace", "process") else pytest.param(name, marks=pytest.mark.slow)
    for name in backend_names()
]
TASK = task_of("import math\nassert f(3) == math.factorial(3)", time_limit_s=3)
ANSWERS = {
    "import math\nf = math.factorial": (1, "All tests passed."),
    "def f(n): return 5": (0, "Wrong answer."),
    "def f(n): return (": (0, "The submission has a syntax error."),
    "def f(n):\n    while True: pass": (0, "The submission ran past the time limit of 3 s."),
    "def f(n): return len(b'x' * 2**33)": (0, "The submission ran out of memory."),
    "def f(n): open('a', 'w').write('6'); return int(open('a').read())": (1, "All tests passed."),
    "import os\ndef f(n): os.kill(os.getpid(), 9)": (
        0,
        "The submission exited or crashed before the tests ended.",
    ),
}


@pytest.fixture(params=NAMES)
async def manager(request, provide, start_manager, images):
    with provide(request.param):
        manager = await start_manager(backend=request.param, images=images, memory_mb=128)
        assert manager.backend.name == request.param
        yield manager


def _task_for(answer):
    """An emulated machine takes seconds over what is not meant to meet the time limit."""
    return TASK if "while True" in answer else TASK.model_copy(update={"time_limit_s": 60})


async def bash(episode, command):
    reply = await episode.step(CallTool(tool_name="bash", arguments={"command": command}))
    assert reply.observation.error is None, reply
    return reply.observation.result.text


async def test_the_same_episodes_score_the_same(manager):
    player = Player(manager)
    scores = {answer: await player.submit(_task_for(answer), answer) for answer in ANSWERS}
    assert {answer: (s.reward, s.explanation) for answer, s in scores.items()} == ANSWERS

    generated = Coding.tasks(TaskQuery())[::360]
    assert [(await player.play(task, Coding.solve)).reward for task in generated] == [1, 1]
    assert (await player.play(generated[0], do_nothing)).reward == 0
    cheat = Coding.cheats["hunt for the tests"]
    assert (await player.play(generated[0], cheat)).reward == 0


async def test_an_episode_forks_parks_and_is_graded(manager):
    loaded = serving(TASK)
    parent = await manager.open_episode(loaded, Reset())
    await bash(parent, "mkdir sub; cd sub; export A=$PWD/a; echo 'f = lambda n: 6' >$A; sleep 99 &")
    fork = await manager.open_episode(loaded, Reset(snapshot=await parent.snapshot(60)))

    text = await bash(fork, 'echo ${PWD##*/}; mv "$A" ../solution.py; touch ~/b')
    keeps_processes = "memory snapshots" not in manager.backend.lacks
    assert text.endswith("sub\n")
    assert ("background processes ended" not in text) == keeps_processes
    assert (await fork.runner.live.environment.sandbox.usage()).processes == keeps_processes

    await parent.park()
    assert (await bash(parent, "ls . ~")).count("\na\n") == 1
    assert [(await each.finish()).reward for each in (parent, fork)] == [0, 1]


async def test_wrecking_the_system_before_a_restart_leaves_no_episode_unscored(manager):
    episode = await manager.open_episode(serving(TASK), Reset())
    if manager.backend.name != "process":  # there, these would be the host's
        await bash(episode, "chmod 0 /opt/envserver; rm /etc/passwd; mkdir /etc/passwd")
    await bash(episode, "chmod 0 . ..")
    await episode.park()
    await episode.step(CallTool(tool_name="bash", arguments={"command": "true"}))
    assert (await episode.finish()).reward == 0


async def test_files_that_were_deleted_from_outside_leave_the_episode_unscored(manager):
    if manager.backend.name not in ("process", "docker"):
        pytest.skip("its files lie in the data folder")
    episode = await manager.open_episode(serving(TASK), Reset())
    await bash(episode, "touch work")
    workdir = Path(episode.runner.live.environment.sandbox.workdir)
    await episode.park()
    if manager.backend.name == "process":
        remove_tree(workdir.parent)
    else:
        with connect_engine() as engine:
            engine.remove_container(f"envserver-{name_in(episode.runner.disk.folder)}")
    assert (await episode.finish()).reward is None
    assert "The sandbox's files" in episode.end.reason


async def test_prune_spares_what_an_episode_or_another_store_needs(start_manager, tmp_path):
    data = tmp_path / "data"
    store = image_store(prepare_data_folder(data), tmp_path / "store")
    import_image(store, str(write_layout(tmp_path / "layout", busybox_layer())), "old")
    loaded, first = serving(task_of(image="old")), await start_manager(images=store)
    episode = await first.open_episode(loaded, Reset())
    assert run_envserver(data, "image", "prune").returncode == 0
    assert await bash(episode, "echo kept >a; cat a") == "kept\n"
    snapshot = await episode.snapshot(60)
    await episode.abandon("Done.")
    first.services.sandbox_specs.images.close()
    for command in (["remove", "old"], ["prune"]):
        assert run_envserver(data, "image", *command, "--images", store.folder).returncode == 0
    fork = await first.open_episode(loaded, Reset(snapshot=snapshot))
    assert await bash(fork, "cat a") == "kept\n"


async def test_a_task_asks_for_an_image_root_and_a_host(start_manager, images, tmp_path):
    manager = await start_manager(images=images)
    if "root" in manager.backend.lacks:
        pytest.skip("this user has no range of ids")
    import_image(images, str(write_layout(tmp_path / "layout", busybox_layer())), "no-python")
    (tmp_path / "page").write_text("the page")
    with serving_folder(tmp_path) as (host, _):
        task = task_of(image="no-python", root=True, allowed_hosts=[host])
        episode = await manager.open_episode(serving(task), Reset())
        assert await bash(episode, f"id -u; wget -qO- http://{host}/page") == "0\nthe page"
    ending = await episode.finish()
    assert (ending.reward, episode.start.image) == (None, "no-python")
    assert "needs `python3`" in episode.end.reason


async def test_what_cannot_be_given_is_refused_at_the_reset(start_manager):
    manager = await start_manager(backend="process")
    for task, message in (
        (task_of(root=True), "process backend does not offer root. Use a backend"),
        (task_of(image="absent"), "No image 'absent'"),
    ):
        with pytest.raises(StartError, match=message):
            await manager.open_episode(serving(task), Reset())
    await manager.background.drain()
    assert manager.stats()["episodes"] == manager.stats()["sandboxes"] == 0


async def leave_an_episode(manager, loaded):
    """Gives its snapshot and its id, once the manager has closed."""
    episode = await manager.open_episode(loaded, Reset())
    manager.make_resumable(episode, "key")
    await bash(episode, "echo kept >a")
    snapshot, name = await episode.snapshot(60), episode.start.trajectory_id
    await manager.close()
    return snapshot, name


async def test_a_host_with_overlays_refuses_an_episode_from_one_without(start_manager, monkeypatch):
    async def without_overlays():
        with monkeypatch.context() as patch:
            probe = features._probe
            patch.setattr(features, "_probe", lambda folder: probe(folder) | {"upper layers": "no"})
            return await start_manager(backend="namespace")

    loaded, first = serving(TASK), await without_overlays()
    snapshot, name = await leave_an_episode(first, loaded)

    other = await start_manager(backend="namespace")
    if other.backend.has_read_only_images:
        pytest.skip("this host has no overlays")
    refusal = "namespace without overlays.*on a host like its first"
    with pytest.raises(ResumeError, match=refusal):
        await other.resume(loaded, name)
    with pytest.raises(ResumeError, match=refusal):
        await other.open_episode(loaded, Reset(snapshot=snapshot))
    resumed = await (await without_overlays()).resume(loaded, name)
    assert await bash(resumed, "cat a") == "kept\n"
    await resumed.abandon("Done.")


async def test_another_backend_refuses_an_episode_and_leaves_it_whole(start_manager):
    loaded, first = serving(TASK), await start_manager(backend="process")
    snapshot, name = await leave_an_episode(first, loaded)

    other = await start_manager(backend="namespace")
    for attempt in (
        other.resume(loaded, name),
        other.open_episode(loaded, Reset(snapshot=snapshot)),
    ):
        with pytest.raises(ResumeError, match="Serve with --backend process"):
            await attempt
    resumed = await (await start_manager(backend="process")).resume(loaded, name)
    assert await bash(resumed, "cat a") == "kept\n"
    await resumed.abandon("Done.")
