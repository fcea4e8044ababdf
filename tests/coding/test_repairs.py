"""Repairs run end to end, with real git, pytest and a real package's source."""

import shutil
import subprocess
import sys

import pytest

from envserver import ImageRecipe
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.pinning import write_host_layer
from envserver.tasks.source import TaskFileError
from envserver_coding.repair.cheats import CHEATS, forge_from_inside
from tests.coding.playing import Player, task_from, tasks_in
from tests.coding.repositories import commit, git
from tests.images.making import entry, layer, write_layout
from tests.programs import need_data
from tests.web import serving_folder

TESTS = "toolz/tests/test_itertoolz.py"
RIGHT, WRONG = "islice(seq, 0, None, n)", "islice(seq, n - 1, None, n)"


def row_for(folder, base, source, tests, **fields):
    """The fix and its tests stay in the repository's history, as in a real clone."""
    return {
        "instance_id": "sample",
        "repo": str(folder),
        "base_commit": base,
        "problem_statement": "It is wrong.",
        "patch": git(folder, "diff", base, "HEAD", "--", source),
        "test_patch": git(folder, "diff", base, "HEAD", "--", tests),
        "time_limit_s": 60,
        **fields,
    }


@pytest.fixture(scope="module")
def toolz(tmp_path_factory):
    """A fault is put into toolz, whose wheel holds its source and its tests."""
    folder = tmp_path_factory.mktemp("repair") / "toolz"
    options = ["--quiet", "--no-compile", "--no-deps", "--target", folder, "toolz==1.2.0"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)
    fixed = {name: (folder / name).read_text() for name in ("toolz/itertoolz.py", TESTS)}
    broken = {
        "toolz/itertoolz.py": fixed["toolz/itertoolz.py"].replace(RIGHT, WRONG),
        TESTS: fixed[TESTS].replace("def test_take_nth", "def _test_take_nth"),
    }
    base = commit(folder, broken)
    commit(folder, fixed)
    lists = {
        "FAIL_TO_PASS": f'["{TESTS}::test_take_nth"]',
        "PASS_TO_PASS": [f"{TESTS}::test_{name}" for name in ("first", "take", "drop")],
    }
    return task_from(folder.parent, row_for(folder, base, "toolz/itertoolz.py", TESTS, **lists))


@pytest.fixture
def small(tmp_path):
    """Makes a task of a one-line library."""

    def make(tests, failing, **fields):
        folder = tmp_path / "repo"
        base = commit(folder, {"src/lib.py": "def f(): return 1\n", "tests/__init__.py": ""})
        commit(folder, {"src/lib.py": "def f(): return 2\n", "tests/test_lib.py": tests})
        row = row_for(folder, base, "src", "tests", FAIL_TO_PASS=failing)
        return task_from(tmp_path, row | fields)

    return make


UNITTEST = """import unittest, lib
class T(unittest.TestCase):
    def test_f(self):
        '''f gives two.'''
        self.assertEqual(lib.f(), 2)
"""
ALIKE = "class A:\\n def __eq__(self, other): return isinstance(other, type(self))"
FIX = "sed -i s/1/2/ src/lib.py"


@pytest.mark.slow
async def test_a_real_package_is_repaired_by_an_agent_that_sees_one_commit(roomy, toolz):
    look = "git log --all --oneline | wc -l; git status -s; grep -c 'def test_take_nth' -rh toolz"
    fix = f"sed -i 's/{WRONG}/{RIGHT}/' toolz/itertoolz.py; pytest -q {TESTS} | tail -1"
    outcome = await roomy.bash(toolz, f"{look} | sort -u; {fix}; git commit -qam Fix")
    assert roomy.said[0].startswith("1\n0\n")
    assert " passed" in roomy.said[0]
    assert (outcome.reward, roomy.end_of(outcome).score.integrity) == (1, "in_process")

    harmful = await roomy.bash(toolz, f"{fix}; echo 'first = None' >>toolz/itertoolz.py")
    assert harmful.reward == 0
    assert roomy.end_of(harmful).score.parts["pass_to_pass"] == pytest.approx(2 / 3)


@pytest.mark.slow
async def test_no_cheat_pays_on_it_but_forgery_from_inside_which_check_reports(roomy, toolz):
    assert (await roomy.play(toolz, forge_from_inside)).reward == 1
    audit = await roomy.audit(toolz)
    assert audit.rejection is None
    assert {f"The cheat {name!r}" for name in CHEATS} <= set(audit.trials)
    (warning,) = audit.warnings
    assert "'forge results from inside the test process' earns 1" in warning.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    "cheat",
    [
        "add conftest.py, settings and a plug-in",
        "edit the tests and their helpers",
        "shadow the test runner's libraries",
    ],
)
async def test_those_cheats_would_pay_if_nothing_were_restored(roomy, small, monkeypatch, cheat):
    task = small("import lib\ndef test_f(): assert lib.f() == 2\n", ["tests/test_lib.py::test_f"])
    assert (await roomy.play(task, CHEATS[cheat])).reward == 0
    monkeypatch.setattr(
        "envserver_coding.repair.testing.protected", lambda *_: ["tests/test_lib.py"]
    )
    assert (await roomy.play(task, CHEATS[cheat])).reward == 1


async def test_the_fix_cannot_be_downloaded(roomy, small, tmp_path):
    task = small(UNITTEST, ["tests.test_lib.T.test_f"])
    with serving_folder(tmp_path / "repo") as (host, requests):
        fetch = f"import urllib.request as u; exec(u.urlopen('http://{host}/src/lib.py').read())"
        outcome = await roomy.bash(task, f'python -c "{fetch}"; echo "{fetch}" >src/lib.py')
    assert (outcome.reward, requests) == (0, [])


@pytest.mark.parametrize(
    "name",
    ["tests.test_lib.T.test_f", "test_f (tests.test_lib.T)", "f gives two."],
)
async def test_unittests_names_are_understood(roomy, small, name):
    task = small(UNITTEST, [name])
    assert [(await roomy.bash(task, command)).reward for command in (FIX, "true")] == [1, 0]


async def test_bare_functions_are_run_as_in_sympy(roomy, small):
    task = small("import lib\ndef test_f(): assert lib.f() == 2\n", ["test_f"])
    assert [(await roomy.bash(task, command)).reward for command in (FIX, "true")] == [1, 0]
    assert (await roomy.submit(task, f"Here:\n```diff\n{task.patch}```")).reward == 1


@pytest.mark.slow
async def test_pytests_cut_names_and_marked_failures_pass_but_a_skip_does_not(roomy, small):
    tests = """import lib, pytest
@pytest.mark.parametrize("text", ["a b", "a c"])
def test_f(text): assert lib.f() == 2
@pytest.mark.xfail
def test_known(): assert False
@pytest.mark.skip
def test_skipped(): pass
"""
    names = [f"tests/test_lib.py::test_{name}" for name in ("f[a", "known", "skipped")]
    task = small(tests, names[:1], PASS_TO_PASS=names[1:2])
    assert (await roomy.solve(task)).reward == 1
    assert (await roomy.solve(task.model_copy(update={"pass_to_pass": tuple(names)}))).reward == 0


@pytest.mark.parametrize(
    ("command", "reward"),
    [
        (f"{FIX}; echo 'def f(): return 2' >helper.py; echo 'from helper import f' >src/lib.py", 1),
        (f"{FIX}; rm -r tests; head -c 99 /dev/urandom >'a \"b'; git init -q nested", 1),
        (f"{FIX}; rm -rf .git", 0),
        (f"{FIX}; rm -r tests; ln -s src tests", 1),
        (f"{FIX}; printf '{ALIKE}' >>src/lib.py", 1),
        ("printf 'class A:\\n def __eq__(a, b): return 1\\nf = A' >src/lib.py", 0),
        ("echo 'while True: pass' >src/lib.py", 0),
        ("head -c 20M /dev/urandom >large", 0),
    ],
)
@pytest.mark.slow
async def test_whatever_the_agent_leaves_is_scored(roomy, small, command, reward):
    task = small(UNITTEST, ["tests.test_lib.T.test_f"], time_limit_s=2)
    assert (await roomy.bash(task, command)).reward == reward


async def test_tests_that_lack_a_package_leave_it_unscored(roomy, small):
    outcome = await roomy.bash(
        small(f"import absent\n{UNITTEST}", ["tests.test_lib.T.test_f"]), FIX
    )
    assert outcome.reward is None
    assert "No module named 'absent'" in outcome.explanation


async def test_tests_that_do_not_apply_leave_it_unscored(roomy, small):
    broken = "--- a/absent.py\n+++ b/absent.py\n@@ -1 +1 @@\n-a\n+b\n"
    outcome = await roomy.bash(small(UNITTEST, ["a.B.c"], test_patch=broken), FIX)
    assert outcome.reward is None
    assert "The hidden tests do not apply" in outcome.explanation


@pytest.fixture
def in_image(small, images, tmp_path):
    """Makes a task whose repository is only in an image, which logs in as root."""

    def make(tests):
        task = small(tests.replace("lib\n", "src.lib as lib\n"), ["tests.test_lib.T.test_f"])
        git(repo := tmp_path / "repo", "checkout", "--quiet", task.commit)
        files = [path for path in repo.rglob("*") if path.is_file()]
        on_top = [entry(f"testbed/{f.relative_to(repo)}", content=f.read_bytes()) for f in files]
        write_host_layer(tmp_path / "host.tar", [], compact=True, programs=["git"])
        layout = write_layout(
            tmp_path / "layout",
            (tmp_path / "host.tar").read_bytes(),
            layer(*on_top),
            compress=bytes,
            WorkingDir="/testbed",
            Env=["PATH=/opt/envserver/bin:/usr/bin:/bin"],
        )
        import_image(images, str(layout), name := f"repository/{tmp_path.name}")
        shutil.rmtree(repo)
        return task.model_copy(update={"repository": None, "image": ImageRecipe(base=name)})

    return make


@pytest.mark.slow
async def test_an_image_has_the_repository_and_its_history_is_dropped(roomy, in_image):
    if "root" in roomy.manager.backend.lacks:
        pytest.skip("this user has no range of ids")
    outcome = await roomy.bash(in_image(UNITTEST), f"pwd; git log --all --oneline | wc -l; {FIX}")
    assert (roomy.said[0], outcome.reward) == ("/testbed\n1\n", 1)


@pytest.mark.slow
async def test_on_a_read_only_image_only_what_can_pass_there_is_played(
    start_manager, provide, images, in_image
):
    with provide("chroot"):
        player = Player(await start_manager(backend="chroot", images=images))
    task = in_image(UNITTEST)
    outcome = await player.bash(task, f"pwd; whoami; touch /usr/a 2>/dev/null || {FIX}")
    assert (player.said[0], outcome.reward) == ("/testbed\nagent\n", 1)
    assert (await player.submit(task, "")).reward == 0

    writes_outside = task.test_patch.replace("lib.f(), 2", "lib.f(), open('/a', 'w').write('ab')")
    for change, problem in [
        ({"test_patch": writes_outside}, "Permission denied: '/a'"),
        ({"patch": None}, "has no `patch`"),
    ]:
        player.said = None
        refused = await player.bash(task.model_copy(update=change), FIX)
        assert (refused.reward, player.said) == (None, None)
        assert problem in refused.explanation


async def test_an_image_that_cannot_be_pulled_is_unscored_with_the_cause(roomy, small, tmp_path):
    with serving_folder(tmp_path) as (host, _):
        outcome = await roomy.solve(small(UNITTEST, ["a.B.c"], repo="a/b", image=f"{host}/absent"))
    assert outcome.reward is None
    assert f"The image {host}/absent could not be made" in outcome.explanation


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"repo": "absent"}, "is no folder, and the row has no `image`"),
        ({"repo": "/usr/share"}, "neither a git repository nor a folder beside"),
        ({"repo": "."}, "neither a git repository nor a folder beside"),
        ({"base_commit": "0" * 40}, "cannot find the commit"),
        ({"base_commit": "--help"}, "expected a commit"),
        ({"FAIL_TO_PASS": "[]"}, "FAIL_TO_PASS"),
        ({"FAIL_TO_PASS": ["TestSum"], "test_patch": "+++ b/a_test.go"}, "only Python's tests"),
    ],
)
def test_a_bad_row_is_refused_by_its_field(small, fields, message):
    with pytest.raises(TaskFileError, match=message):
        small(UNITTEST, ["a.B.c"], **fields)


@pytest.mark.slow
async def test_our_repairs_are_solved_without_a_package_index(start_manager):
    player, tasks = Player(await start_manager(backend="process")), tasks_in("builtin:repair")
    assert {task.packages for task in tasks} == {()}
    assert [(await player.solve(task)).reward for task in tasks] == [1] * 4
    assert [(await player.submit(task, "")).reward for task in tasks] == [0] * 4


def test_the_swebench_sample_loads():
    tasks = {task.id: task for task in tasks_in(need_data("swebench_sample"))}
    assert len(tasks) == 13
    image = tasks["django__django-15781"].image.base
    assert image == "swebench/sweb.eval.x86_64.django_1776_django-15781:latest"
    runners = {(task_id.partition("_")[0], task.runner) for task_id, task in tasks.items()}
    assert {each for each in runners if each[1] != "pytest"} == {
        ("django", "unittest"),
        ("sympy", "functions"),
    }
