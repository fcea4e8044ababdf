"""Real coding episodes, with known failures, duplicates, forks and broken tasks among them."""

import fcntl
import json
import os
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from envserver_client import Env
from tests.command_line import served

MARKUP = "</pre></td><img src=x onerror=document.title=1><script>document.title=1</script>"
HOSTILE = "=cmd|' /C calc'!A0\"; DROP TABLE steps; --\x1b[2J{0}%s"
RIGHT, WRONG = "def f():\n    return 1\n", "def f():\n    return 0\n"
ODD_ARGUMENTS = {"command": "echo 'é 😀 \\ \"x\"' 007", "timeout_s": 0.3}
LONG_SCRIPT = " ".join(f"echo word{n};" for n in range(60))
# All of them come up alike once in half a million times.
COIN_TOSSES = 20
TASKS = [
    {"id": "plain/0"},
    {"id": "plain/1"},
    {"id": "easy"},
    {"id": "hard"},
    {"id": "copied"},
    {"id": "forked"},
    {"id": "impossible", "tests": "assert f() == 1 and f() == 2"},
    {"id": "flaky", "tests": "import os\nassert f() == os.urandom(1)[0] % 2"},
    {"id": "broken", "setup": "raise ModuleNotFoundError"},
    {"id": "held-out", "split": "test"},
    {"id": MARKUP, "prompt": MARKUP},
]


@dataclass
class Planted:
    data: Path
    ids: dict[str, list[str]]
    """By what was planted."""

    @property
    def tasks(self):
        return self.data / "tasks.json"

    @property
    def every_id(self):
        return sorted(each for ids in self.ids.values() for each in ids)

    def one(self, name):
        (trajectory_id,) = self.ids[name]
        return trajectory_id


def write_tasks(path, **changes):
    """`changes` has other fields for some ids."""
    rows = [
        {"prompt": f"Return 1, for {task['id']}.", "tests": "assert f() == 1", "solution": RIGHT}
        | task
        | changes.get(task["id"], {})
        for task in TASKS
    ]
    path.write_text(json.dumps(rows))
    return path


def bash(command):
    return "bash", {"command": command}


def write(code):
    return "write_file", {"path": "solution.py", "content": code}


def play(env, task_id, *calls, **labels):
    labels = {"model": "small", "run": "first"} | labels
    start = env.reset(task_id=task_id, seed=0, labels=labels)
    return go_on(env, start, *calls)


def go_on(env, start, *calls):
    for tool, arguments in (*calls, ("submit", {})):
        env.call(tool, **arguments)
    return start.metadata["trajectory_id"]


def copy_of_planted(tmp_path_factory, data):
    """They are played once, for all workers, and are all still in the journal."""
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "planted"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "ids.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            options = ["--tasks", write_tasks(folder / "tasks.json"), "--limit=lake_s=3600"]
            options.append("--trust-tasks")  # the reports must find the impossible one themselves
            with served(folder, "coding", *options) as server, Env(server.url) as env:
                ids = _plant(env)
            (folder / "ids.json").write_text(json.dumps(ids))
    for name in ("journal", "blobs"):
        shutil.copytree(folder / name, data / name)
    shutil.copy(folder / "tasks.json", data)
    return Planted(data, json.loads((folder / "ids.json").read_text()))


def _plant(env):
    ids = defaultdict(list)

    def plant(name, *arguments, **labels):
        ids[name].append(play(env, *arguments, **labels))

    for n, name in enumerate(("alpha", "beta", "gamma", "delta")):
        task = f"plain/{n % 2}"
        plant("missing module", task, bash(f"python3 -c 'import {name}_{n}'"), write(WRONG))
        plant("missing program", task, bash(f"{name}-tool --run {n}"), write(WRONG))
        plant("syntax error", task, write(f"def {name}(:"))
        plant("passed", task, write(f"{RIGHT}# {name}"), model="large", run="second", step=n)
        plant("never solved", "impossible", write(f"{RIGHT}# {name}"))
        plant("always solved", "easy", bash(f"ls # {name * 3}"), write(f"{RIGHT}{name} = {n}"))
        plant("unscored", "broken", write(f"{RIGHT}# {name}"))
        plant("common failure", "hard", write(f"f = lambda: '{name}'"))
        plant("near duplicate", "copied", bash(f"{LONG_SCRIPT} echo {name}"), write(RIGHT))
    plant("original", "copied", write(WRONG))
    for _ in range(COIN_TOSSES):
        plant("flaky", "flaky", write(RIGHT))
    plant("rare recovery", "hard", bash("cat absent.txt"), ("bash", ODD_ARGUMENTS), write(RIGHT))
    plant("held out", "held-out", write(RIGHT))
    plant("in evaluation", "easy", write(f"{RIGHT}# evaluated"), phase="eval")
    plant("long output", "plain/0", bash("seq 5000"), bash("seq 5000"), ("fly", {}), write(WRONG))
    show = bash(f"cat <<'END'\n{HOSTILE}\n{MARKUP}\nEND")
    plant("hostile", MARKUP, show, write(f"# {MARKUP}"), run=MARKUP, model=HOSTILE, **{HOSTILE: 1})
    return ids | _plant_forks(env)


def _plant_forks(env):
    """Three of four ways on from the first step pass. The parent's own fails."""
    start = env.reset(task_id="forked", seed=0, labels={"model": "small", "run": "first"})
    env.call("bash", command="echo shared step")
    snapshot = env.snapshot()
    ids = {"parent": [go_on(env, start, write(WRONG))]}
    codes = [f"{RIGHT}# {n}" for n in range(3)] + ["f = lambda: 7"]
    ids["forks"] = [go_on(env, env.reset(snapshot=snapshot), write(code)) for code in codes]
    return ids
