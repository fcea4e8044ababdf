"""Files are damaged while the server is stopped, as a power cut leaves them."""

import json
import shutil

import pytest

from envserver.episodes.errors import ResumeError
from envserver.episodes.recovery import directories
from envserver.journal import JournalError
from envserver.lake import Lake
from envserver.lake.location import lake_of, open_journal
from envserver.lake.store.files import Store
from envserver.lake.upkeep import keep_up
from tests.episodes.restarting import UNSCORED, outcome


def zeroed(content, start, stop):
    return content[:start] + bytes(len(content[start:stop])) + content[stop:]


DAMAGE = {
    "empty": lambda content: b"",
    "zeros": lambda content: bytes(len(content)),
    "zeroed start": lambda content: zeroed(content, 0, 1),
    "zeroed middle": lambda content: zeroed(content, len(content) // 2, len(content) // 2 + 1),
    "zeroed tail": lambda content: zeroed(content, len(content) - 1, len(content)),
    "torn tail": lambda content: content[:-1],
    "no last line": lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    "missing": None,
}
SOME = ["empty", "zeros", "missing"]


def damage(path, how):
    path.unlink() if how == "missing" else path.write_bytes(DAMAGE[how](path.read_bytes()))


def move_to_lake(data):
    keep_up(data, Store(lake_of(data)), 0)


@pytest.fixture(autouse=True)
async def running(host):
    await host.start()


async def solved(host, **reset):
    player = await host.reset(**reset)
    await player.do("bash", command="echo 6 > total")
    return player


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_damaged_journal_ends_unscored_and_is_cleaned_up(host, has_ended):
    kinds = [how for how in DAMAGE if not (has_ended and how == "missing")]
    ids = {}
    for how in [*kinds, "whole"]:
        player = await solved(host, resume_key=how)
        ids[how] = player.start.metadata.trajectory_id
        if has_ended:
            await player.call("submit")
    await host.stop()
    for how in kinds:
        damage(next(host.data.glob(f"journal/*/{ids[how]}.jsonl")), how)
    await host.start()
    assert len(list(host.data.glob("episodes/*"))) == (not has_ended)
    assert (await (await host.reset(resume_key="whole")).session.finish()).reward == 1
    for _ in range(2):
        endings = {how: outcome((await host.reset(resume_key=how)).start) for how in kinds}
        assert endings == dict.fromkeys(kinds, UNSCORED)
        move_to_lake(host.data)
        assert host.manager.journal.files() == []
    with Lake(host.data) as lake:
        rows = lake.sql("SELECT status FROM episodes ORDER BY status")
        assert [row["status"] for row in rows] == ["error"] * len(kinds) + ["submitted"]
        assert lake.warnings == []


async def test_a_zeroed_note_takes_no_score_from_an_episode_in_the_lake(host):
    await (await solved(host, resume_key="k")).call("submit")
    (file,) = host.manager.journal.files()
    await host.stop()
    move_to_lake(host.data)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(bytes(100))
    await host.start()
    assert (await host.reset(resume_key="k")).start.reward == 1


@pytest.mark.parametrize("reboots", [False, True])
async def test_an_episode_whose_files_are_damaged_is_not_resumed(host, monkeypatch, reboots):
    cases = [(name, how) for name in ("total", "lease.json") for how in SOME]
    ids = {}
    for case in [*cases, ("disk", "gone"), "whole"]:
        ids[case] = (await solved(host, resume_key=str(case))).start.metadata.trajectory_id
    await host.stop()
    for name, how in cases:
        damage(next((host.data / "episodes" / ids[name, how]).rglob(name)), how)
    shutil.rmtree(host.data / "episodes" / ids["disk", "gone"] / "disk")
    if reboots:
        monkeypatch.setattr(directories, "_boot_id", lambda: "a later one")
    await host.start()
    for case in [*cases, ("disk", "gone")]:
        start = (await host.reset(resume_key=str(case))).start
        assert (case, start.done, start.reward) == (case, True, None)
    assert (await (await host.reset(resume_key="whole")).call("submit")).reward == 1


async def test_a_parked_episode_whose_files_are_damaged_does_not_wake(host):
    player = await solved(host, resume_key="k")
    await player.session._episode.park_if_quiet()
    damage(next(host.data.glob("episodes/*/disk/**/total")), "zeros")
    with pytest.raises(ResumeError, match="damaged"):
        await player.session.snapshot()
    assert outcome(await player.call("submit")) == UNSCORED


async def test_files_that_a_dead_server_left_are_not_trusted_after_a_reboot(host, monkeypatch):
    await solved(host, resume_key="k")
    (lease,) = host.data.glob("episodes/*/lease.json")
    while_awake = lease.read_text()
    await host.stop()
    lease.write_text(while_awake)
    await host.start()
    await host.stop()
    assert json.loads(lease.read_text())["expires"]
    monkeypatch.setattr(directories, "_boot_id", lambda: "a later one")
    await host.start()
    assert outcome((await host.reset(resume_key="k")).start) == UNSCORED


@pytest.mark.parametrize(
    ("pattern", "how", "spoils_forks"),
    [
        *(("layers/*/files/**/total", how, True) for how in SOME),
        ("layers/*/pin", "missing", True),
        ("snapshots/*/pin*", "missing", False),
        ("snapshots/*/snapshot.json", "zeros", False),
        ("journal/*/PARENT.jsonl", "zeros", True),
        ("journal/*/PARENT.jsonl", "no last line", True),
    ],
)
async def test_a_damaged_snapshot_starts_no_fork(host, pattern, how, spoils_forks):
    parent = await solved(host, resume_key="parent")
    snapshot = await parent.session.snapshot()
    await host.reset(snapshot=snapshot, resume_key="fork")
    await host.stop()
    pattern = pattern.replace("PARENT", parent.start.metadata.trajectory_id)
    damage(next(host.data.glob(pattern)), how)
    await host.start()
    with pytest.raises(ResumeError, match=r"damaged|No snapshot"):
        await host.reset(snapshot=snapshot)
    fork = await host.reset(snapshot=snapshot, resume_key="fork")
    assert (await fork.session.finish()).reward == (None if spoils_forks else 1)


async def test_a_damaged_key_starts_a_new_episode(host):
    first = await host.reset(resume_key="k")
    (key,) = host.data.glob("keys/*/*")
    key.unlink()
    key.touch()
    assert (await host.reset(resume_key="k")).start.metadata != first.start.metadata
    assert key.is_symlink()


@pytest.mark.parametrize("moves_first", [False, True])
async def test_a_damaged_blob_is_never_read_and_spoils_no_later_episode(host, moves_first):
    journal = open_journal(host.data)
    await (await solved(host)).call("submit")
    content = journal.read("last").end.submitted_files["total"]
    if moves_first:
        move_to_lake(host.data)
    damage(next(host.data.rglob(content.sha256)), "zeros")
    with pytest.raises(JournalError, match="damaged"):
        journal.blobs.read(content)
    await (await solved(host)).call("submit")
    assert journal.blobs.read(content) == b"6\n"
    move_to_lake(host.data)
    assert (list(host.data.glob("blobs/*/*")), journal.blobs.read(content)) == ([], b"6\n")


async def test_a_damaged_blob_does_not_reach_the_lake(host):
    await (await solved(host)).call("submit")
    damage(next(host.data.glob("blobs/*/*")), "empty")
    move_to_lake(host.data)
    assert list(host.data.glob("**/blobs/*/*")) == host.manager.journal.files() == []
