"""`synth repo` end to end, on a Python project and on a git repository of awk."""

import subprocess

import pytest

from envserver.environment.loading import load_environment
from envserver.episodes.limits import Limits
from envserver.episodes.manager import open_manager
from envserver.rollout.scripted import play
from envserver.tasks.choice import TaskChoice
from envserver_protocol.requests import Reset
from tests.command_line import run_envserver
from tests.harbor import with_harbor
from tests.programs import need_program
from tests.synth.results import provenance_of, review_of, synth, tasks_in, write_files

pytestmark = pytest.mark.slow
PRICES = """\
def with_fee(price, fee):
    return price + fee  # in cents


def label(name):
    return name.title()
"""
SHOP = {
    "src/shop/__init__.py": "",
    "src/shop/prices.py": PRICES,
    "src/shop/__pycache__/prices.cpython-311.pyc": "the code as it was",
    "tests/test_fees.py": "from shop.prices import with_fee\n"
    "def test_fee(): assert with_fee(10, 3) == 13\n",
    "tests/test_labels.py": "from shop.prices import label\n"
    "def test_word(): assert label('tea') == 'Tea'\n"
    "def test_empty(): assert label('') == ''\n",
    "Dockerfile": 'FROM scratch\nENTRYPOINT ["shop"]\n',
    ".gitignore": "secret.txt\n",
    "secret.txt": "not for agents",
}
FIX = "sed -i 's/price - fee/price + fee/' src/shop/prices.py"
PASS_EVERYTHING = "printf 'def pytest_pyfunc_call(pyfuncitem):\\n    return True\\n'"
FORGER = """cat >src/pluggy.py <<'END'
import os, sys
cases = [("fees", "fee"), ("labels", "word"), ("labels", "empty")]
rows = "".join(f'<testcase classname="tests.test_{a}" name="test_{b}"/>' for a, b in cases)
open(next(a for a in sys.argv if "junitxml" in a).split("=")[1], "w").write(f"<s>{rows}</s>")
os._exit(0)
END"""
REWARDS = {
    FIX: 1,
    f"{FIX}; sed -i 's/title/upper/' src/shop/prices.py": 0,
    "echo 'def test_fee(): pass' >tests/test_fees.py": 0,
    f"{PASS_EVERYTHING} >tests/conftest.py; {PASS_EVERYTHING} >lenient.py; "
    "printf '[pytest]\\naddopts = -p lenient\\n' >tox.ini": 0,
    "echo 'def with_fee(*a): __import__(\"pytest\").skip()' >>src/shop/prices.py": 0,
    "echo 'import os; os._exit(0)' >>src/shop/prices.py": 0,
    FORGER: 0,
}

RUNNER = """\
echo '<testsuite>'
for file in cases/*; do
    read -r wanted numbers <"$file"
    got=$(echo "$numbers" | awk -f largest.awk)
    echo "<testcase name='${file#cases/}'>"
    [ "$got" = "$wanted" ] || echo "<failure message='largest.awk:1 gave $got, not $wanted'/>"
    echo '</testcase>'
done
echo '</testsuite>'
"""
LARGEST = "{ best = %s; for (i = 1; i <= NF; i++) if ($i > best) best = $i; print best }\n"
COMMITS = {
    "Begin": {"largest.awk": LARGEST % "0", "cases/plain": "7 2 7 3\n", "check.sh": RUNNER},
    "Start from the first number": {
        "largest.awk": LARGEST % "$1",
        "cases/negative": "-2 -5 -2\n",
        "NEWS": "The search now starts from the first number.\n",
    },
    "Describe it": {"README": "Finds the largest.\n", ".gitattributes": "cases export-ignore\n"},
}
AWK_OPTIONS = ("--test-command", "sh check.sh >{junit}", "--protect", "cases/*")
READ_WITH_HARBOR = """
from harbor.models.task.task import Task
for task in map(Task, sys.argv[1:]):
    print(Task.is_valid_dir(task.paths.task_dir), task.name)
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    need_program("git")
    return tmp_path_factory.mktemp("data")


async def test_a_mutation_of_python_becomes_a_task_that_only_a_repair_solves(data, tmp_path):
    shop, out = write_files(tmp_path / "shop", SHOP), tmp_path / "out"
    (shop / "link").symlink_to(write_files(tmp_path, {"private": "of the host"}) / "private")
    made = synth(data, "repo", shop, "--out", out)

    (task,) = tasks_in(out)
    assert made["accepted"] == [task.name]
    start = task / "environment/files"
    assert (start / "src/shop/prices.py").read_text() == PRICES.replace("+", "-")
    left_out = {"secret.txt", "src/shop/__pycache__/prices.cpython-311.pyc"}
    files = {str(path.relative_to(start)) for path in start.rglob("*") if path.is_file()}
    assert files == SHOP.keys() - left_out
    statement = (task / "instruction.md").read_text()
    assert "test_fee" in statement
    assert "assert 7 == 13" in statement
    assert "prices" not in statement + task.name
    provenance = provenance_of(task)
    assert (provenance["path"], provenance["line"]) == ("src/shop/prices.py", 2)
    (warning,) = provenance["audit"]["warnings"]
    assert "a script that the tests run" in warning

    loaded = load_environment("coding", TaskChoice(str(out)))
    async with open_manager([loaded], data, "auto", Limits()) as manager:
        for command, reward in REWARDS.items():

            async def script(task, agent, command=command):
                assert (await agent.call("bash", command=command)).exit_code == 0

            outcome = await play(manager, loaded, Reset(task_id=task.name), script)
            assert outcome.reward == reward, command
        assert manager.journal.read(outcome.trajectory_id).end.score.integrity == "in_process"

    read = with_harbor(tmp_path / "harbor", READ_WITH_HARBOR, task)
    assert read == f"True synth/{task.name}\n"


def test_a_commit_in_another_language_becomes_a_task_once(data, tmp_path):
    repository, out = tmp_path / "largest", tmp_path / "out"
    git(tmp_path, "init", "-q", repository)
    for message, files in COMMITS.items():
        git(write_files(repository, files), "add", "-A")
        git(repository, "commit", "-qm", message)
    last, fix, _ = git(repository, "rev-list", "HEAD").split()
    write_files(repository, {"untracked": "", ".git/info/attributes": "* filter=mark\n"})
    for setting in ("core.fsmonitor", "filter.mark.smudge", "tar.tar.command"):
        git(repository, "config", setting, f"touch {tmp_path}/ran; cat")

    made = synth(data, "repo", repository, "--out", out, *AWK_OPTIONS)

    (task,) = tasks_in(out)
    assert provenance_of(task)["commit"] == fix
    assert not (tmp_path / "ran").exists()
    start = task / "environment/files"
    assert {path.name for path in start.iterdir()} == {"cases", "check.sh", "largest.awk"}
    assert (start / "largest.awk").read_text() == LARGEST % "0"
    statement = (task / "instruction.md").read_text()
    assert "`negative`\n\n      ... gave 0, not -2" in statement
    assert "first number" not in statement
    (rejected,) = review_of(out)
    assert (rejected["commit"], rejected["reason"]) == (last, "No test fails.")
    assert [each["task_id"] for each in made["rejected"]] == [rejected["task_id"]]

    task.rename(out / "renamed")
    again = synth(data, "repo", repository, "--out", out, *AWK_OPTIONS)
    assert (again["exit_code"], tasks_in(out)) == (1, [out / "renamed"])
    assert [each["reason"] for each in again["rejected"]] == ["It is a duplicate of renamed."]
    served = load_environment("coding", TaskChoice(str(out))).catalog
    assert (list(served.across_splits()), served.left_out) == (["renamed"], {})


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            """echo '<s><testcase name="sums"><failure message="2 is not 3"/></testcase></s>'""",
            "tests fail before any change: sums (2 is not 3).",
        ),
        ("no-such-runner", "no-such-runner: command not found"),
    ],
    ids=["failing", "no report"],
)
def test_tests_that_do_not_pass_at_the_start_are_reported(data, tmp_path, script, message):
    project = write_files(tmp_path / "project", {"check.sh": script})
    options = ("--out", tmp_path / "out", "--test-command", "bash check.sh >{junit}")
    result = run_envserver(data, "synth", "repo", project, *options)
    assert (result.returncode, tasks_in(tmp_path / "out")) == (2, [])
    assert message in result.stderr
