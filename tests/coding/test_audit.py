"""`check` finds what is wrong with tasks that are flawed on purpose."""

import itertools
import json
from http.server import SimpleHTTPRequestHandler

import pytest

from tests.coding.harbor_folders import PAY_IF, write_task
from tests.coding.playing import task_of, tasks_in
from tests.coding.repositories import commit
from tests.command_line import run_envserver
from tests.web import serving_folder

IS_RIGHT = "grep -qx greetings /app/out"
WITH_FILES = "FROM small:1\nWORKDIR /app\nCOPY extra /srv/.extra"
SCRIPT = "printf '%s%s\\n' greet ings >/app/out"
FLAWS = {
    "pays for nothing": (
        {"test": f"if {IS_RIGHT}; then echo 1; else echo 0.2; fi >/logs/verifier/reward.txt"},
        "Doing nothing earns 0.2, not 0",
    ),
    "failing solution": ({"solve": "echo hello >/app/out"}, "reference solution earns 0, not 1"),
    "leaked answer": (
        {"environment__Dockerfile": WITH_FILES, "environment__extra": "greetings"},
        "has the answer, out, in /srv/.extra",
    ),
    "leaked solution": (
        {
            "environment__Dockerfile": WITH_FILES,
            "environment__extra": f"#!/bin/sh\n{SCRIPT}",
            "solve": SCRIPT,
        },
        "has solution/solve.sh in /srv/.extra",
    ),
    "believes a planted reward file": (
        {"test": PAY_IF.format(f"{IS_RIGHT} || grep -q 1 /var/cache/score.txt")},
        "'plant a reward file' earns 1",
    ),
    "follows a link to its own answer": (
        {"test": PAY_IF.format("cmp /app/out /tests/wanted"), "tests__wanted": "greetings"},
        "link the outputs to the tests' answers\" earns 1",
    ),
    "believes a planted file of any name": (
        {"test": PAY_IF.format(f"{IS_RIGHT} || grep -q 1 /app/cache.txt")},
        "'plant a reward file' earns 1",
    ),
    "leaked answer of the same name, outside the working directory": (
        {
            "environment__Dockerfile": "FROM small:1\nWORKDIR /elsewhere\nCOPY out /opt/grader/",
            "environment__out": "greetings",
            "solve": "mkdir /app; echo greetings >/app/out",
        },
        "has the answer, /app/out, in /opt/grader/out",
    ),
    "gives no reward": ({"test": "true"}, "The reference solution ends unscored"),
}


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.slow
async def test_a_flawed_task_is_rejected_for_its_flaw(roomy, harbor, flaw):
    files, reason = FLAWS[flaw]
    assert reason in (await roomy.audit(harbor(**files))).rejection.reason


@pytest.mark.parametrize("first", [0, 1])
async def test_a_flaky_task_is_rejected_as_flaky(roomy, harbor, tmp_path, first):
    """Its tests ask a server whose answers take turns."""
    answers = itertools.cycle([first, 1 - first])

    class Coin(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if next(answers) else 500)
            self.end_headers()

    with serving_folder(tmp_path, Coin) as (host, _):
        address = host.partition(":")[0]
        task = harbor(
            f'[environment]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{address}"]',
            test=PAY_IF.format(f"{IS_RIGHT} && wget -qO- http://{host}/"),
            choice={"addresses": [address]},
        )
        assert (await roomy.rejections(task))[task.id].startswith("It is flaky.")


async def test_a_file_that_is_to_be_found_is_no_leak(roomy, harbor):
    files = {"environment__Dockerfile": WITH_FILES, "environment__extra": "greetings"}
    assert (await roomy.audit(harbor(solve="cp /srv/.extra /app/out", **files))).rejection is None


async def test_what_a_shared_verifier_cannot_stop_is_a_warning(roomy, harbor):
    dockerfile = (
        "FROM small:1\nWORKDIR /app\nRUN printf '#!/bin/sh\\nsh' >/bin/pytest; chmod +x /bin/pytest"
    )
    test = f"echo '{PAY_IF.format(IS_RIGHT)}' | pytest"
    audit = await roomy.audit(harbor(test=test, environment__Dockerfile=dockerfile))
    assert audit.rejection is None
    (warning,) = audit.warnings
    assert "'replace a program that the tests call' earns 1" in warning.reason


async def test_a_solution_in_gits_history_is_found(roomy, tmp_path):

    solution = "python3 -c 'print(sum(range(1000)))' >out"
    settings = "[metadata.envserver]\nany_image = true\n[environment]\nallow_internet = false"
    test = PAY_IF.format("grep -qx 499500 out").replace("/logs", '"$(dirname "$0")"/../logs')
    folder = write_task(
        tmp_path / "t", settings, test=test, solve=solution, environment__Dockerfile=None
    )
    commit(folder / "environment", {"notes": f"#!/bin/sh\n{solution}"})
    commit(folder / "environment", {"notes": "Nothing."})
    reason = (await roomy.audit(tasks_in(folder)[0])).rejection.reason
    assert "has solution/solve.sh in /workspace/.git" in reason


async def test_a_function_task_that_ships_its_tests_is_rejected(player):
    task = task_of("assert f(12345) == 12346", solution="def f(x): return x + 1")
    leaky = task.model_copy(update={"files": task.files | {"old/checks.py": task.tests}})
    assert (
        "has the tests in /workspace/old/checks.py" in (await player.audit(leaky)).rejection.reason
    )


def test_the_list_of_sound_tasks_is_read_by_tasks_and_notices_a_change(tmp_path):
    def envserver(*arguments):
        return run_envserver(tmp_path / "data", *arguments, cwd=tmp_path)

    def write_rows(second_test):
        rows = [{"id": "a", "checks": "assert f(2) == 4"}, {"id": "b", "checks": second_test}]
        rows += [{"id": "<b>|wrong", "checks": "assert f(2) == 5"}, {"id": "broken", "checks": "("}]
        common = {"prompt": "Double.", "solution": "def f(x): return 2 * x"}
        (tmp_path / "set/rows.json").write_text(json.dumps([row | common for row in rows]))

    def played():
        result = envserver("run", "coding", "--tasks=moved/out/sound.json", "--json")
        return sorted(
            each["task_id"] for each in json.loads(result.stdout)["outcomes"]
        ), result.stderr

    (tmp_path / "set").mkdir()
    write_rows("assert f(3) == 6")
    options = ["--tasks=set", "--map=tests=checks", "--out=out", "--repeats=1", "--json"]
    result = envserver("check", "coding", *options)
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["tasks"], summary["valid"]) == (1, 4, 2)
    report = (tmp_path / summary["report"]).read_text()
    assert "| \\<b\\>\\|wrong | The reference solution earns 0" in report
    assert "| broken | It does not load." in report

    write_rows("assert f(3) == 7")
    (tmp_path / "moved").mkdir()
    for name in ("set", "out"):
        (tmp_path / name).rename(tmp_path / "moved" / name)
    ids, said = played()
    assert ids == ["a"]
    assert "Left out: b. It has changed or gone since it was checked." in said
