import asyncio
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver.episodes.execution.diffs import bounded_diff
from envserver.journal import Journal, JournalError
from envserver_protocol.requests import Annotation, Reset
from tests.programs import need_program
from tests.sums import SECRET
from tests.waiting import eventually, nothing_left

FORMAT_1 = Path(__file__).parent / "journal-format-1"


async def test_an_episode_is_recorded_whole(begin):
    labels = {"model": "m", "sampling": {"temperature": 0.7}, "system_prompt": "Be brief."}
    playing = await begin(Reset(task_id="sum-3", seed=5, episode_id="mine", labels=labels))
    await playing.bash("echo out; echo err >&2; echo 6 > total; echo second >> notes.txt; exit 4")
    await playing.call("count", by=2)
    await playing.call("submit")
    for _ in range(2):
        playing.episode.annotate(Annotation(labels={"step": 9}, token_ids=[1, 2]))
    trajectory = playing.trajectory()

    start = trajectory.start
    assert (start.environment, start.task_id, start.seed) == ("sums", "sum-3", 5)
    assert (start.episode_id, start.split, start.level) == ("mine", "train", 2)
    assert (start.backend, start.image_digest[:7]) == ("namespace", "sha256:")
    assert [tool.name for tool in start.tools] == ["bash", "count", "wait", "submit"]
    assert trajectory.labels == {**labels, "step": 9}
    assert [note.token_ids for note in trajectory.notes] == [[1, 2]]

    first, second, _ = (step.result for step in trajectory.steps)
    (command,) = first.commands
    assert (command.stdout.text, command.stderr.text, command.exit_code) == ("out\n", "err\n", 4)
    assert command.cpu_s > 0
    assert command.peak_memory_bytes > 100_000
    assert first.seconds >= command.seconds > 0
    assert {(file.path, file.change, file.diff) for file in first.files} == {
        ("total", "added", "@@ -0,0 +1,1 @@\n+6"),
        ("notes.txt", "modified", "@@ -1,1 +1,2 @@\n first\n+second"),
    }
    assert (second.files, second.commands, second.state) == ([], [], {"count": 2})

    end = trajectory.end
    assert (end.status, end.score.reward, end.grader_output.text) == ("submitted", 1, SECRET)
    assert end.submitted_files["total"].sha256 == hashlib.sha256(b"6\n").hexdigest()
    assert playing.manager.journal.blobs.read(end.submitted_files["total"]) == b"6\n"


async def test_the_task_version_tells_tasks_apart_and_repeats(begin):
    resets = [Reset(task_id="sum-1"), Reset(task_id="sum-1"), Reset(task_id="sum-2")]
    first, again, other = [(await begin(reset)).episode.start.task_version for reset in resets]
    assert first == again != other


async def test_the_intent_is_on_disk_while_the_step_runs(playing):
    step = asyncio.create_task(playing.call("wait", seconds=200))
    await eventually(lambda: playing.trajectory().steps)
    assert playing.trajectory().steps[0].result is None
    await playing.episode.abandon("Seen.")
    await step


async def test_quick_edits_of_the_same_size_are_each_seen(playing):
    for number in range(30):
        await playing.bash(f"echo {number % 10} > f")
    await playing.bash("rm f")
    changes = [[file.change for file in step.result.files] for step in playing.trajectory().steps]
    assert changes == [["added"], *[["modified"]] * 29, ["deleted"]]


async def test_hostile_files_are_recorded_within_bounds(playing, tmp_path):
    await playing.bash(
        r"touch $'bad\xff\nname'; mkfifo pipe; ln -s /dev/zero endless; ln -s . loop;"
        "head -c 20M /dev/zero > big; seq 10000 > lines"
    )
    await playing.bash("mkdir many; cd many; touch $(seq 3000)")
    assert (await playing.call("submit", answer="6")).reward == 1
    trajectory = playing.trajectory()
    files = {file.path: file for file in trajectory.steps[0].result.files}
    assert set(files) == {"bad\\udcff\nname", "pipe", "endless", "loop", "big", "lines"}
    assert len(files["lines"].diff) <= 8192
    assert not trajectory.steps[1].result.files_complete
    big = trajectory.end.submitted_files["big"]
    assert (big.size, big.sha256) == (20 << 20, None)
    assert sum(path.stat().st_size for path in tmp_path.glob("data/journal/*/*")) < 100_000


RUNS = st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([1, 1, 2, 30])), max_size=12)
LINES = RUNS.map(lambda runs: "".join(f"{letter}\n" * count for letter, count in runs))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(old=LINES, new=LINES)
def test_patch_turns_the_old_text_into_the_new(tmp_path_factory, old, new):
    patch = need_program("patch")
    file = tmp_path_factory.mktemp("diff") / "file"
    file.write_text(old)
    if diff := bounded_diff(old.encode(), new.encode()):
        subprocess.run([patch, "-su", file], input=diff + "\n", text=True, check=True)
    assert file.read_text() == new


def test_repeated_lines_are_never_given_to_difflib(monkeypatch):
    monkeypatch.delattr("difflib.SequenceMatcher")
    assert bounded_diff(b"a\nb\n" * 30_000, b"a\n" * 199).startswith("@@ -1,60000 +1,199 @@")


async def test_the_journal_is_private_in_a_folder_that_is_not(begin, tmp_path):
    (tmp_path / "data").mkdir(mode=0o755)
    await (await begin()).call("submit")
    assert {(tmp_path / "data" / name).stat().st_mode & 0o777 for name in ("journal", "blobs")} == {
        0o700
    }


async def test_a_journal_that_cannot_be_written_ends_the_episode_unscored(playing, tmp_path):
    shutil.rmtree(tmp_path / "data" / "journal")
    end = await playing.call("submit", answer="6")
    assert (end.reward, end.metadata.status) == (None, "error")
    assert "Cannot write" in end.metadata.reason
    await nothing_left(playing.manager)


@pytest.fixture
def stored(tmp_path):
    """A journal as the first release wrote it. The files must never be changed."""
    shutil.copytree(FORMAT_1, tmp_path / "stored")
    return Journal(tmp_path / "stored"), next(tmp_path.glob("stored/journal/*/*"))


def test_format_1_opens_whole(stored):
    journal, path = stored
    trajectory = journal.read(path.stem[:12])
    steps = [record for step in trajectory.steps for record in (step.intent, step.result)]
    records = [trajectory.start, trajectory.ready, *steps, trajectory.end, *trajectory.notes]
    written = [json.loads(line) for line in path.read_text().splitlines()]
    assert [record.model_dump(mode="json", exclude_unset=True) for record in records] == written
    assert journal.blobs.read(trajectory.end.submitted_files["total"]) == b"6\n"


def test_a_torn_last_record_is_left_out(stored):
    journal, path = stored
    path.write_bytes(path.read_bytes()[:-10])
    trajectory = journal.read("last")
    assert (trajectory.end.status, trajectory.notes) == ("submitted", [])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"format":1', '"format":3', "journal format 3"),
        ('"record":"end"', '"record":"end', r"line \d+: is damaged"),
        ('"status":"submitted"', '"status":"odd"', "is damaged.*status"),
    ],
)
def test_an_unreadable_journal_says_why(stored, old, new, words):
    journal, path = stored
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(JournalError, match=words):
        journal.read("last")


@pytest.mark.parametrize("wanted", ["", "nope", "../../etc/passwd", "*", "20261225-" + "0" * 500])
def test_an_unknown_trajectory_is_refused(stored, wanted):
    with pytest.raises(JournalError, match="has no trajectory"):
        stored[0].read(wanted)
